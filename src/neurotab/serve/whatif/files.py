"""What the page says of a dropped file, and how a log finds its joined table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from neurotab.analysis.explain.words import texts_in
from neurotab.base.arrays import Floats
from neurotab.base.errors import NeurotabError
from neurotab.base.words import count, listed
from neurotab.events.derivation import AS_OF
from neurotab.events.subjects import SubjectTable
from neurotab.model.score import Scored
from neurotab.model.trained import TrainedModel
from neurotab.model.whose import whose_columns
from neurotab.report.outcome import outcome_words, reason_words
from neurotab.report.wording import amount, percent
from neurotab.serve.description import Json
from neurotab.serve.isolation import check_in_subprocess
from neurotab.serve.messages import Refusal
from neurotab.serve.predicting import MAX_FILE_BYTES
from neurotab.serve.whatif.answer import score_title
from neurotab.serve.whatif.fields import Field
from neurotab.table import Table, Upload, read_batches, read_table
from neurotab.table.table import as_text

_ROWS, _REASONS, _NAMING_COLUMNS = 10, 2, 2
# Many classes have no one score to rank by.
_LIST_NAMES = {"binary": "call list", "regression": "ranked list"}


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
        "list_name": _LIST_NAMES.get(trained.target.task),
        "most_bytes": MAX_FILE_BYTES,
    }


def rows_to_list(text: str) -> int:
    """Read the length of a call list, as it was typed."""
    with suppress(ValueError):
        return int(text)
    raise Refusal(422, f"“Rows to list” cannot be {text!r}. Give digits, such as 500.", "query")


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


class Preview:
    """Feed it a file's scored batches. It keeps the highest rows, or of many classes the first."""

    def __init__(self, trained: TrainedModel, fields: Sequence[Field], *, is_list: bool) -> None:
        """If `is_list`, the batches hold only the rows of a call list."""
        self._trained, self._fields, self._is_list = trained, fields, is_list
        self._is_ranked = trained.target.task != "multiclass"
        self._kept: list[Scored[Table]] = []  # each of one row
        self._naming: list[str] = []  # the columns that say whose a row is
        self._rows = self._picked = 0

    def add(self, batch: Scored[Table]) -> None:
        """Count a batch, and keep those of its rows that are the highest so far."""
        if not self._rows:
            naming = dict.fromkeys([*whose_columns(self._trained, batch.rows), *batch.subject])
            self._naming = [name for name in naming if name != AS_OF][:_NAMING_COLUMNS]
        risks = self._risks(batch)
        self._rows += len(risks)
        self._picked += int(np.count_nonzero(risks >= self._trained.cutoff))
        for at in np.argsort(-risks, kind="stable")[:_ROWS, None]:
            self._kept.append(Scored(batch.rows.take(at), batch.values[at], batch.predicted[at]))
        self._kept = sorted(self._kept, key=lambda row: -self._risks(row).item())[:_ROWS]

    def describe(self) -> Json:
        """A sentence on the whole file, and a table of the rows that were kept."""
        which = "highest scores" if self._is_ranked else "first rows"
        heads = [", ".join(self._naming) or "Row", score_title(self._trained)]
        return {
            "summary": self._summary(),
            "caption": f"The {which}. Choose one to try changes to it.",
            "heads": heads + ["Strongest reasons"] * bool(self._trained.background),
            "rows": [self._describe(row) for row in self._kept],
        }

    def _risks(self, batch: Scored[Table]) -> Floats:
        return batch.predicted[:, self._trained.target.positive_index or 0] * self._is_ranked

    def _summary(self) -> str:
        trained, rows = self._trained, count(self._rows, "row")
        scored = f"Listed {rows}, highest score first" if self._is_list else f"Scored {rows}"
        table = self._kept[0].rows if self._kept else None
        if trained.derivation and isinstance(table, SubjectTable) and not self._is_list:
            scored += f", one for each active {trained.derivation.layout.per} in {table.name}"
        if trained.target.task != "binary":
            return f"{scored}."
        picked = f"{outcome_words(trained)} for {self._picked:,} of them"
        return f"{scored}. The model predicts {picked}."

    def _describe(self, row: Scored[Table]) -> Json:
        target, table, (predicted,) = self._trained.target, row.rows, row.predicted
        if self._is_ranked:
            figure = (percent if target.classes else amount)(self._risks(row).item())
        else:
            figure = f"{target.classes[predicted.argmax()]} ({percent(predicted.max())})"
        names = (as_text(table.column(name))[0] for name in self._naming)
        return {
            "who": ", ".join(name or "(blank)" for name in names) or table.row_name(0),
            "figure": figure,
            "reasons": self._reasons(row),
            "texts": [
                field.refill(table.cell(field.column.name, 0), row.values[0, own].tolist())
                for field, own in zip(self._fields, self._trained.schema.slices, strict=True)
            ],
        }

    def _reasons(self, row: Scored[Table]) -> list[str]:
        trained = self._trained
        if trained.background is None:
            return []
        shared = trained.contributions(row.values, texts=texts_in(trained.schema, row.rows))
        phrase = partial(reason_words, is_probability=bool(trained.target.classes))
        return [*filter(None, shared.reasons(_REASONS, phrase=phrase)[0])]
