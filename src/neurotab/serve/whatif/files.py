"""What the page says of a dropped file, and how a log finds its joined table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurotab.analysis.explain.words import texts_in
from neurotab.base.errors import NeurotabError
from neurotab.base.words import count, listed
from neurotab.events.subjects import SubjectTable
from neurotab.model.score import Scored
from neurotab.model.trained import TrainedModel
from neurotab.report.outcome import outcome_words, reason_words, score_words
from neurotab.report.wording import amount, percent
from neurotab.serve.description import Json
from neurotab.serve.isolation import check_in_subprocess
from neurotab.serve.predicting import MAX_FILE_BYTES
from neurotab.serve.whatif.fields import Field
from neurotab.table import Table, Upload, read_batches, read_table

_ROWS, _REASONS = 10, 2


def describe(trained: TrainedModel) -> Json:
    """What to drop, and which options it has."""
    log = trained.derivation
    hint = "It needs the model's columns, and comes back with a score for each row."
    if log:
        hint = f"It needs the columns {listed(log.layout.names)}, with one event in each row."
    if log and log.joined:
        hint += f" Drop the table that gives each {log.layout.per!r} its {listed(log.joined)} too."
    return {
        "is_log": log is not None,
        "hint": hint,
        "has_reasons": trained.background is not None,
        "most_bytes": MAX_FILE_BYTES,
    }


def is_joined(trained: TrainedModel, upload: Upload, options: Mapping[str, Any]) -> bool:
    """Say whether a file that could not be scored is the table that goes with a log."""
    if (log := trained.derivation) and log.joined:
        reading = {name: options[name] for name in ("encoding", "sheet") if name in options}
        with suppress(NeurotabError):
            first = next(read_batches(upload, needed=[log.layout.per, *log.joined], **reading))
            is_log = all(map(first.has, log.layout.names)) or log.are_derived(first.cells.columns)
            return not is_log and first.has(log.layout.per) and any(map(first.has, log.joined))
    return False


def read_joined(trained: TrainedModel, upload: Upload, **reading: Any) -> Table:
    """Read that table with options of its own, which need not be the log's."""
    check_in_subprocess(upload)
    log = trained.derivation
    needed = [log.layout.per, *log.joined] if log else []
    return read_table(upload, needed=needed, only_data=True, **reading)


@dataclass(frozen=True)
class _Row:
    risk: float
    scored: Scored[Table]  # of this row alone


class Preview:
    """Feed it a file's scored batches. It keeps the highest rows, or of many classes the first."""

    def __init__(self, trained: TrainedModel, fields: Sequence[Field]) -> None:
        self._trained, self._fields = trained, fields
        self._is_ranked = trained.target.task != "multiclass"
        self._kept: list[_Row] = []
        self._rows = self._picked = 0

    def add(self, batch: Scored[Table]) -> None:
        """Count a batch, and keep those of its rows that are the highest so far."""
        risks = batch.predicted[:, self._trained.target.positive_index or 0] * self._is_ranked
        self._rows += len(risks)
        self._picked += int(np.count_nonzero(risks >= self._trained.cutoff))
        for at in np.argsort(-risks, kind="stable")[:_ROWS, None]:
            alone = Scored(batch.rows.take(at), batch.values[at], batch.predicted[at])
            self._kept.append(_Row(risks[at].item(), alone))
        self._kept = sorted(self._kept, key=lambda row: -row.risk)[:_ROWS]

    def describe(self) -> Json:
        """A sentence on the whole file, and a table of the rows that were kept."""
        trained, rows = self._trained, [row.scored for row in self._kept]
        summary = f"Scored {count(self._rows, 'row')}"
        if rows and trained.derivation and isinstance(rows[0].rows, SubjectTable):
            summary += (
                f", one for each active {trained.derivation.layout.per} in {rows[0].rows.name}"
            )
        summary += "."
        if trained.target.task == "binary":
            summary += f" The model predicts {outcome_words(trained)} for {self._picked:,} of them."
        who = self._who(rows[0].rows) if rows else None
        score = score_words(trained) if self._is_ranked else f"likeliest {outcome_words(trained)}"
        which = "highest scores" if self._is_ranked else "first rows"
        return {
            "summary": summary,
            "caption": f"The {which}. Choose one to try changes to it.",
            "heads": [
                who or "Row",
                score[0].upper() + score[1:],
                *["Strongest reasons"] * bool(trained.background),
            ],
            "rows": [self._describe(row, who) for row in rows],
        }

    def _who(self, table: Table) -> str | None:
        log = self._trained.derivation
        name = log.layout.per if log else self._trained.provenance.group
        return table.find(name) if name and table.has(name) else None

    def _describe(self, row: Scored[Table], who: str | None) -> Json:
        target, (predicted,) = self._trained.target, row.predicted
        if not self._is_ranked:
            figure = f"{target.classes[predicted.argmax()]} ({percent(predicted.max())})"
        else:
            figure = (percent if target.classes else amount)(predicted[target.positive_index or 0])
        name = row.rows.row_name(0) if who is None else row.rows.cell(who, 0)
        return {
            "who": "(blank)" if name is None else str(name),
            "figure": figure,
            "reasons": self._reasons(row),
            "texts": [
                field.refill(row.rows.cell(field.column.name, 0), row.values[0, own].tolist())
                for field, own in zip(self._fields, self._trained.schema.slices, strict=True)
            ],
        }

    def _reasons(self, row: Scored[Table]) -> list[str]:
        trained = self._trained
        if trained.background is None:
            return []
        shared = trained.contributions(row.values, texts=texts_in(trained.schema, row.rows))
        return [
            reason_words(*each.values(), is_probability=bool(trained.target.classes))
            for each in shared.to_dict()["rows"][0]["contributions"][:_REASONS]
        ]
