"""The call list: `predict --top` as a workbook that can be handed to those who make the calls."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import BinaryIO

import numpy as np
import polars as pl

from neurotab.analysis.explain.reasons import Phrase
from neurotab.base.privacy import without_folders
from neurotab.base.words import count, short
from neurotab.events.subjects import SubjectTable
from neurotab.model.evaluate import Assessment
from neurotab.model.score import Request, Scored
from neurotab.model.trained import TrainedModel
from neurotab.model.whose import row_numbers, whose_columns
from neurotab.report.outcome import reason_words, score_words
from neurotab.report.wording import amount, percent, stamp_sentence, verdict
from neurotab.table import Table
from neurotab.table.io.excel_list import Field, Listing, write_listing
from neurotab.table.io.frames import flat_frame
from neurotab.table.table import as_text

_MOST_NAMING = 4  # columns before the score
# As `percent` has it, rounding never turns a chance into none or all.
_PERCENT = '[>=0.9995]">99.9%";[<0.0005]"<0.1%";0.0%'


def reason_phrase(model: TrainedModel, asked: Request) -> Phrase:
    """How to word a reason, so that it speaks of the score that the list shows."""
    is_turned = model.target.task == "binary" and asked.ranked(model.target).sign < 0
    return partial(_reason, bool(model.target.classes), -1 if is_turned else 1)


def _reason(is_probability: bool, sign: int, column: str, value: str, change: float) -> str:
    return reason_words(column, value, sign * change, is_probability=is_probability)


def write_call_list(
    model: TrainedModel,
    scored: Scored[Table],
    asked: Request,
    first: Table,
    notes: Sequence[str],
    stream: BinaryIO,
) -> None:
    """Lay out the ranked rows, and write them. `first` is the input's first batch."""
    rows, ranked = scored.rows, asked.ranked(model.target)
    if scored.shown is not None:
        naming, others = list(scored.shown), []
    else:
        naming = [*whose_columns(model, first)[:_MOST_NAMING], *scored.subject]
        others = rows.cells.columns
        if (log := model.derivation) and isinstance(rows, SubjectTable):
            others = others[: others.index(log.inputs[0].name)]
        if asked.scores_only:
            naming, others = others[:2] if isinstance(rows, SubjectTable) else [], []
    who = _inputs(rows, naming := list(dict.fromkeys(naming)), wraps=True)
    is_numbered = not who or len({*zip(*(as_text(f.cells) for f in who), strict=True)}) < len(rows)
    who += [Field("Row", row_numbers(rows), "0")] * is_numbered
    leading = [Field("Rank", pl.Series(np.arange(1, len(rows) + 1)), "0"), *who]
    classes = model.target.classes
    of_class = " or ".join(classes[at] for at in ranked.places(model.target)) if classes else None
    score = score_words(model, of_class)
    leading += _scores(model, scored, asked, score)
    stamp = [
        Field(f"Model {name}", pl.Series([text] * len(rows), dtype=pl.String))
        for name, text in model.stamp.items()
    ]
    by = f"{score} times {asked.value}" if asked.value else score
    order = "lowest" if ranked.sign < 0 and not classes else "highest"
    title = f"{count(len(rows), 'row')} ranked by the {by}, {order} first"
    made = datetime.now(UTC)
    listing = Listing(
        name="Call list" if classes else "Ranked list",
        title=title,
        leading=leading,
        frozen=2,
        others=[*_inputs(rows, [n for n in others if n not in naming]), *stamp * asked.stamp],
        about=[
            ("This list", f"{title}."),
            ("Made", f"On {made:%Y-%m-%d at %H:%M} UTC, from {without_folders(rows.name)}."),
            *_about(model, scored, asked, is_numbered=is_numbered),
            *(("" if at else "Notes", note) for at, note in enumerate(notes)),
        ],
        footer=f"Model {model.id}, {made:%Y-%m-%d}",
    )
    write_listing(listing, stream, first)


def _inputs(rows: Table, names: Sequence[str], *, wraps: bool = False) -> list[Field]:
    """Some of the input's columns, under their own headers."""
    headers = dict(zip(rows.cells.columns, rows.headers, strict=True))
    return [
        Field(headers.get(cells.name) or cells.name, cells, wraps=wraps)
        for cells in flat_frame(rows.only(names).cells)
    ]


def _scores(
    model: TrainedModel, scored: Scored[Table], asked: Request, words: str
) -> Iterator[Field]:
    """The score, and whatever was asked besides."""
    target, added = model.target, scored.added
    scores = pl.Series(scored.predicted[:, asked.ranked(target).places(target)].sum(axis=1))
    shape = _PERCENT if target.classes else _shape(scores)
    yield Field(words[0].upper() + words[1:], scores, shape, stands_out=True)
    if asked.value:
        values = pl.Series(added["value_at_risk"], nan_to_null=True)
        yield Field(f"{asked.value} at risk", values, _shape(values), stands_out=True)
    if asked.interval is not None:
        yield Field("Likely from", pl.Series(added["lower"]), shape)
        yield Field("Likely up to", pl.Series(added["upper"]), shape)
    reasons = [cells for name, cells in added.items() if name.startswith("reason_")]
    for rank, cells in enumerate(reasons, 1):
        yield Field(f"Reason {rank}", pl.Series(cells.tolist(), dtype=pl.String), wraps=True)


def _shape(amounts: pl.Series) -> str:
    """Excel's format for about three digits of a typical amount.

    >>> _shape(pl.Series([1250.5, 980.0])), _shape(pl.Series([0.02, 0.031]))
    ('#,##0', '#,##0.0000')
    """
    sizes = np.abs(amounts.drop_nulls().to_numpy())
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    decimals = min(max(0, 2 - math.floor(math.log10(typical))), 15)
    return "#,##0" + ("." + "0" * decimals) * (decimals > 0)


def _about(
    model: TrainedModel, scored: Scored[Table], asked: Request, *, is_numbered: bool
) -> Iterator[tuple[str, str]]:
    """Which model made the list, how far to trust it, and how to read each column."""
    target, tested, made = model.target, Assessment.at_cutoff(model), model.provenance
    yield "Model", f"{stamp_sentence(model)} It learned from {count(made.rows, 'row')}."
    where = f"It was measured on {tested.source}"
    if tested.cutoff is not None and tested.cutoff != model.cutoff:
        where += f", at a cut-off of {percent(tested.cutoff)} in place of its own"
    scope = "That describes the model as a whole, and not this list."
    yield "How good it is", f"{verdict(tested, target)} {scope} {where}."
    for finding in model.findings:
        if finding.spoils(model.schema):
            yield "Warning", finding.message
    if is_numbered:
        yield (
            "Row",
            "The row's place in the table that was scored, counting from 1 under the header.",
        )
    places = asked.ranked(target).places(target)
    usual = sum(model.prior[at] for at in places)
    if target.classes:
        chances = scored.predicted[:, places].sum(axis=1)
        here = f" On this list it averages {percent(chances.mean())}." if len(chances) else ""
        usually = f"Over all the rows that the model learned from, it was {percent(usual)}."
        yield "Chance", usually + here
    else:
        yield "Prediction", f"The rows that the model learned from average {amount(usual)}."
    if model.has_chosen_cutoff and places == [target.positive_index]:
        reach = np.count_nonzero(scored.predicted[:, places] >= model.cutoff)
        cutoff = f"The model says to act from a chance of {percent(model.cutoff)}"
        yield "Cut-off", f"{cutoff}, which {reach:,} of these {len(scored.rows):,} reach."
    if asked.value:
        yield "At risk", f"The chance times {short(asked.value)}. The list is in this order."
    if asked.interval is not None:
        share = f"{100 * asked.interval:.4g}%"
        yield "Likely range", f"The true number falls in this range for about {share} of all rows."
    if asked.explain:
        what = "chance, in points of per cent," if target.classes else "prediction"
        which = "those that count against the row" if asked.adverse else "the strongest"
        yield (
            "Reasons",
            f"Each says how far one cell moves the {what} from that of a typical row. Only {which} "
            "are listed. They show what the model went by, which need not be a cause.",
        )
