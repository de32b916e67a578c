"""The one path from new rows to scores, which every interface takes.

Rows come in batches, as tables or as records. Each batch is read, predicted, perhaps thinned to the
riskiest rows, and given its intervals and reasons. The result shows itself as a frame or as dicts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from numbers import Integral, Real
from typing import Any, Generic, TypeVar, cast

import numpy as np
import polars as pl

from neurotab.analysis.explain.adverse import USUAL_REASONS, Adverse, Outcome
from neurotab.analysis.explain.reasons import Phrase
from neurotab.analysis.explain.words import Texts, texts_in
from neurotab.analysis.extrapolation import OutOfRange, RangeCounter, check_out_of_range
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.threads import CallsInOrder, Progress, run_repeatably, silent
from neurotab.base.words import listed
from neurotab.events.subjects import SubjectTable, call_list
from neurotab.metrics import decide
from neurotab.model.codes import FEWEST_ROWS, CodeCounter, find_codes
from neurotab.model.latest import Ledger, highest
from neurotab.model.trained import TrainedModel, require_kept
from neurotab.model.whose import row_numbers, whose_columns
from neurotab.table import (
    BadCells,
    CellError,
    Counts,
    Record,
    Records,
    Surprise,
    Table,
    Target,
    check_bad_cells,
    count_notes,
    join_scores,
    parse_numbers,
)
from neurotab.table.io.frames import INPUT_SUFFIX, from_records
from neurotab.table.io.spool import ReadAgain
from neurotab.table.table import require_polars

_FEW_ROWS = 200
_WITH_AN_EXAMPLE = ("new category", "rare category", "far value")

_Rows = TypeVar("_Rows", Table, Records)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(slots=True, kw_only=True)
class Request:
    """What is asked besides the prediction. `Model.predict` documents each option."""

    explain: int = 0
    adverse: bool = False
    adverse_outcome: Outcome = None
    interval: float | None = None
    top: int | None = None
    rank_by: Outcome = None
    per: str | None = None
    time: str | None = None
    value: str | None = None
    scores_only: bool = False
    ids_only: bool = False
    keep: str | Sequence[str] = ()
    stamp: bool = False
    bad_cells: BadCells = "stop"
    out_of_range: OutOfRange = "stop"

    def __post_init__(self) -> None:
        if self.adverse or self.adverse_outcome is not None:
            if self.adverse not in (True, False):
                raise OptionError(
                    f"--adverse is true or false, not {self.adverse!r}. "
                    "To say which outcome is the bad one, use --adverse-outcome."
                )
            self.adverse, self.explain = True, self.explain or USUAL_REASONS

    def against(self, target: Target) -> Adverse | None:
        """What counts against a row, if only such reasons are wanted."""
        return Adverse.of(target, self.adverse_outcome) if self.adverse else None

    def ranked(self, target: Target) -> Adverse:
        """The outcome whose chance, or the end of the numbers, comes first."""
        if self.rank_by is not None or target.task != "multiclass":
            return Adverse.of(target, self.rank_by, "--rank-by")
        if against := self.against(target):
            return against
        raise OptionError(
            "--top and --value go by the chance of one outcome, and this model has many classes. "
            f"Name one with --rank-by, among {listed(target.classes)}."
        )

    def pooled(self, target: Target) -> tuple[int, ...]:
        """Of many classes, those whose chance the reasons explain, if not the likeliest's."""
        chosen = self.ranked(target) if self.rank_by is not None else self.against(target)
        return chosen.classes if chosen else ()


@dataclass(slots=True)
class Surprises:
    """Collects what was odd about the rows, over any number of calls or batches."""

    counts: Counts = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    examples: dict[tuple[Surprise, str], object] = field(default_factory=dict)  # the first cells
    ranges: RangeCounter | None = None
    codes: CodeCounter | None = None

    @property
    def notes(self) -> list[str]:
        """One sentence for each."""
        if not (self.counts or self.ranges or self.codes):
            return self.skipped
        outside = self.ranges.notes if self.ranges else []
        unknown = self.codes.notes if self.codes else []
        return [*self.skipped, *count_notes(self.counts, self.examples), *outside, *unknown]


@dataclass(slots=True)
class Scored(Generic[_Rows]):
    """Some rows, with their inputs and the model's outputs."""

    rows: _Rows
    values: Floats  # (row, variable)
    predicted: Floats  # (row, class) or (row, 1)
    # Further columns by name, each (row,): the interval, the reasons and the value at risk.
    added: dict[str, Any] = field(default_factory=dict)
    # The only columns of the input to give back, if some were chosen. With none, a row's number.
    shown: tuple[str, ...] | None = None
    subject: tuple[str, ...] = ()  # the columns by which each subject's latest row was found


class Scorer:
    """Scores rows with one model. Build it once and keep it; any thread may call it."""

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained
        self._low, self._high = trained.extents.limits(trained.schema)
        self._codes = [code for code in find_codes(trained).values() if not code.is_subject]
        self._labels, self._positive = trained.target.labels, trained.target.positive_index
        self._names = ("prediction", *(f"probability_{name}" for name in trained.target.classes))

    def check(self, asked: Request) -> None:
        """Refuse an option that is impossible, or that does not suit this model."""
        check_bad_cells(asked.bad_cells)
        check_out_of_range(asked.out_of_range)
        if asked.explain != 0:
            _check_count("--explain", asked.explain, "reasons, such as 3")
            require_kept(self.trained.background, "explaining rows")
            asked.against(self.trained.target)
        if (level := asked.interval) is not None:
            if not isinstance(level, Real):
                raise OptionError(f"--interval cannot be {level!r}. Give a share, such as 0.9.")
            self.trained.require_error_model().check_level(level)
        if asked.value is not None and not self._labels:
            raise OptionError(
                "--value multiplies a column by the chance of an outcome, "
                "so it needs a model of two classes or more."
            )
        if asked.top is not None:
            _check_count("--top", asked.top, "rows, such as 500")
        elif asked.per is not None or asked.time is not None:
            raise OptionError("--per and --time say which rows --top ranks. Give --top too.")
        if asked.top is not None or asked.value is not None:
            target = self.trained.target
            ranked, against = asked.ranked(target), asked.against(target)
            if against and against.classes != ranked.classes:
                raise OptionError("--rank-by and --adverse-outcome must name the same classes.")
        elif asked.rank_by is not None:
            raise OptionError("--rank-by says what --top ranks by. Give --top too.")

    def read(self, rows: Table | Records, bad_cells: BadCells, surprises: Surprises) -> Floats:
        """Read rows as the model's inputs, and note what was odd about them."""
        schema = self.trained.schema
        try:
            parsed = schema.read(rows, bad_cells)
        except CellError as error:
            log = self.trained.derivation
            if log and isinstance(rows, Records) and not log.are_derived(map(str, rows.rows[0])):
                error.args = (f"{error} {log.records_note}",)
            raise
        values, counts = parsed.values, parsed.counts
        surprises.skipped += rows.notes
        if self._codes and len(values) >= FEWEST_ROWS:
            surprises.codes = surprises.codes or CodeCounter(self._codes)
            surprises.codes.add(values)
        is_far = is_outside = (values < self._low) | (values > self._high)
        outside = np.count_nonzero(is_outside)
        has_any = outside and outside > self.trained.extents.count_codes(values)
        # A table's next batch may have some, whereas records come all at once.
        if has_any or not isinstance(rows, Records):
            if surprises.ranges is None:
                surprises.ranges = RangeCounter(schema, self.trained.extents, rows.name)
            surprises.ranges.add(values, is_outside)
        if has_any:
            is_far = self._far(values, is_outside)
            far_cells = schema.any_by_column(is_far).sum(axis=0).tolist()
            counts |= {
                ("far value", c): n for c, n in zip(schema.names, far_cells, strict=True) if n
            }
        for key, cells in counts.items():
            surprise, name = key
            if key not in surprises.counts and surprise in _WITH_AN_EXAMPLE:
                own = schema.slices[schema.names.index(name)]
                odd = is_far[:, own] if surprise == "far value" else values[:, own] < 0
                surprises.examples[key] = rows.cell(name, int(odd.argmax()) // odd.shape[1])
            surprises.counts[key] = surprises.counts.get(key, 0) + cells
        return values

    def _far(self, values: Floats, is_outside: Bools) -> Bools:
        is_far = np.zeros_like(is_outside)
        has_outside = np.any(is_outside, axis=0).tolist()
        for own in self.trained.extents.each:
            if has_outside[own.variable]:
                rows = np.flatnonzero(is_outside[:, own.variable])
                is_far[rows, own.variable] = own.is_far(values[rows, own.variable])
        return is_far

    def score(
        self,
        batches: Iterable[_Rows],
        asked: Request,
        surprises: Surprises,
        in_order: CallsInOrder | None = None,
        progress: Progress = silent,
        *,
        read_again: ReadAgain | None = None,
        phrase: Phrase | None = None,
    ) -> Iterator[Scored[_Rows]]:
        """Yield each batch with its scores; or with `top`, one batch of the highest rows.

        `in_order` does the arithmetic elsewhere. `progress` is called while reasons are worked out.
        Rows that are out of range are judged as a whole, so their error comes after the last batch.
        `read_again` gives the same batches, which spares `top` a copy. `phrase` words the reasons.
        """
        self.check(asked)
        scored = self._predicted(batches, asked, surprises, in_order)
        # Reasons are slow, so they wait until the rows are chosen.
        if asked.top is not None or asked.ids_only or asked.keep:
            scored = self._chosen(scored, asked, surprises, read_again)
        if asked.explain or asked.interval is not None:
            # These may go to a cluster, which the request itself may name.
            target = self.trained.target
            sign = against.sign if (against := asked.against(target)) else 0
            wanted = asked.interval, asked.explain, sign, asked.pooled(target), phrase
            extras = partial(_extras, self.trained, *wanted, progress)
            calls = (
                (each, partial(extras, each.values, each.predicted, texts))
                for each in scored
                for texts in [texts_in(self.trained.schema, each.rows) if asked.explain else {}]
            )
            done = in_order(calls) if in_order and asked.explain else _here(calls)
            scored = (replace(each, added=added | each.added) for each, added in done)
        return scored

    def _stamped(self, scored: Scored[_Rows]) -> Scored[_Rows]:
        stamp = self.trained.stamp.items()
        added = {f"model_{name}": np.full(len(scored.values), text, object) for name, text in stamp}
        return replace(scored, added=scored.added | added)

    def as_records(self, scored: Scored[Records], asked: Request) -> list[dict[str, Any]]:
        """Each record's cells, unless only scores were asked for, and then its scores."""
        scored = self._stamped(scored) if asked.stamp else scored
        labels, positive, rows = self._labels, self._positive, scored.predicted.tolist()
        # `metrics.decide` in plain Python, which for one row is faster than NumPy.
        if positive is not None:
            cutoff, either = self.trained.cutoff, (labels[1 - positive], labels[positive])
            rows = [(either[row[positive] >= cutoff], *row) for row in rows]
        elif labels:
            rows = [(labels[row.index(max(row))], *row) for row in rows]
        scores = [dict(zip(self._names, row, strict=True)) for row in rows]
        for name, cells in scored.added.items():
            for row, cell in zip(scores, cells.tolist(), strict=True):
                row[name] = cell if cell == cell else None
        if scored.shown is not None:
            return list(map(_join_record, _shown_cells(scored.rows, scored.shown), scores))
        return scores if asked.scores_only else list(map(_join_record, scored.rows.rows, scores))

    def as_frame(self, scored: Scored[Table], asked: Request) -> pl.DataFrame:
        """The table's cells, unless only scores were asked for, and then its scores."""
        scored = self._stamped(scored) if asked.stamp else scored
        numbers = zip(self._names[bool(self._labels) :], scored.predicted.T, strict=True)
        columns = [_series(name, cells, pl.Float64) for name, cells in numbers]
        if self._labels:
            decided = decide(self.trained.target, scored.predicted, self.trained.cutoff)
            # `gather` would plan a query, which takes longer than all else here.
            labels = pl.Series(self._names[0], self._labels)
            columns.insert(0, labels[_series("", decided.astype(np.uint32), pl.UInt32)])
        columns += [
            pl.Series(name, cells.tolist(), pl.String)
            if cells.dtype == object
            else pl.Series(name, cells, nan_to_null=True)
            for name, cells in scored.added.items()
        ]
        scores = pl.DataFrame(columns)
        if scored.shown:
            return join_scores(scored.rows.only(scored.shown), scores)
        if scored.shown is not None:
            return scores.insert_column(0, row_numbers(scored.rows))
        if (log := self.trained.derivation) and isinstance(scored.rows, SubjectTable):
            return call_list(log, scored.rows, scores, asked.scores_only)
        return scores if asked.scores_only else join_scores(scored.rows, scores)

    def _predicted(
        self,
        batches: Iterable[_Rows],
        asked: Request,
        surprises: Surprises,
        in_order: CallsInOrder | None,
    ) -> Iterator[Scored[_Rows]]:
        predict = self.trained.predictor.predict
        calls = (
            ((rows, values), partial(predict, values))
            for rows in batches
            for values in [self.read(rows, asked.bad_cells, surprises)]
        )
        for (rows, values), predicted in (in_order or _here)(calls):
            added = {}
            if asked.value is not None:
                amounts = self._amounts(rows, values, asked.value, asked.bad_cells)
                places = asked.ranked(target := self.trained.target).places(target)
                added["value_at_risk"] = predicted[:, places].sum(axis=1) * amounts
            yield Scored(rows, values, predicted, added)
        if surprises.ranges and asked.out_of_range == "stop":
            surprises.ranges.check()

    def _amounts(
        self, rows: Table | Records, values: Floats, name: str, bad_cells: BadCells
    ) -> Floats:
        """A column that the model uses is read as training read it, gaps and notation included."""
        schema, found = self.trained.schema, rows.find(name)
        for column, own in zip(schema.used, schema.slices, strict=True):
            if rows.find(column.name) != found:
                continue
            first, *others = column.variables
            if first.is_amount and not others:
                return values[:, own.start]
            if first.levels and not any(map(str.isdigit, "".join(first.levels))):
                raise OptionError(
                    f"--value takes a column of amounts, such as each customer's spending, and "
                    f"{found!r} holds categories."
                )
        return parse_numbers(rows, found, bad_cells=bad_cells)

    def _chosen(
        self,
        batches: Iterator[Scored[_Rows]],
        asked: Request,
        surprises: Surprises,
        read_again: ReadAgain | None,
    ) -> Iterator[Scored[_Rows]]:
        """Keep only the rows, and the input's columns, that were asked for."""
        first = next(batches)
        table: Table = _as_table(first.rows)
        batches = chain([first], batches)
        shown: list[str] | None = None
        if asked.ids_only or asked.keep:
            named = [asked.keep] if isinstance(asked.keep, str) else asked.keep
            # Without a record, there is no column to find.
            shown = [table.find(name) for name in named if table.headers]
            shown = whose_columns(self.trained, table) + shown if asked.ids_only else shown
        if asked.top is not None:
            ledger = Ledger(self.trained, asked.per, asked.time, asked.bad_cells, read_again)
            with ledger:
                best: Scored[_Rows] = self._highest(batches, asked, ledger, table)
            surprises.skipped += ledger.notes
            batches = iter([best])
            shown = [*best.subject[:1], *(shown or ())] if asked.ids_only else shown
        columns = None if shown is None else tuple(dict.fromkeys(shown))
        return (replace(each, shown=columns) for each in batches)

    def _highest(
        self, batches: Iterable[Scored[_Rows]], asked: Request, ledger: Ledger, first: Table
    ) -> Scored[_Rows]:
        """The riskiest rows, highest first, of those that no later row replaces."""
        target, count = self.trained.target, asked.top or 0
        ranked = asked.ranked(target)
        sign = 1 if target.classes else ranked.sign

        def risks(each: Scored[_Rows]) -> Floats:
            found: Floats | None = each.added.get("value_at_risk")
            if found is None:
                found = sign * each.predicted[:, ranked.places(target)].sum(axis=1)
            return found

        def best(each: Scored[_Rows]) -> Scored[_Rows]:
            chosen = highest(risks(each), count)
            added = {name: cells[chosen] for name, cells in each.added.items()}
            return Scored(
                each.rows.take(chosen), each.values[chosen], each.predicted[chosen], added
            )

        kept = None
        for batch in batches:
            table = batch.rows if isinstance(batch.rows, Table) else first
            ledger.add(table, risks(batch), batch.predicted)
            kept = best(_joined(kept, best(batch)) if kept else batch)
        if (latest := ledger.latest(count)) is None:
            return cast(Scored[_Rows], kept)
        entries = latest.entries
        # Records come all at once.
        rows = batch.rows.take(entries.places) if isinstance(batch.rows, Records) else latest.rows
        values = self.trained.schema.read(latest.rows, "missing").values
        added = {} if asked.value is None else {"value_at_risk": entries.risks}
        return Scored(rows, values, entries.predicted, added, subject=latest.columns)


def _series(name: str, cells: Floats | Ints, dtype: type[pl.DataType]) -> pl.Series:
    """Polars takes a few numbers sooner from a list, and its first array imports `numpy.ma`."""
    return pl.Series(name, cells.tolist() if len(cells) <= _FEW_ROWS else cells, dtype)


def _as_table(rows: Table | Records) -> Table:
    if isinstance(rows, Table):
        return rows
    require_polars()
    return from_records(rows.name, rows.rows)


def _shown_cells(rows: Records, names: Sequence[str]) -> list[Record]:
    """Some cells of each record, or else its number. One that it lacks is blank."""
    if not names:
        numbers = row_numbers(rows)
        return [{numbers.name: number} for number in numbers]

    def cell(name: str, row: int) -> object:
        with suppress(CellError):
            return rows.cell(name, row)
        return None

    return [{name: cell(name, row) for name in names} for row in range(len(rows))]


def _here(calls: Iterable[tuple[_Item, Callable[[], _Result]]]) -> Iterator[tuple[_Item, _Result]]:
    return ((item, call()) for item, call in calls)


def repeatably(
    calls: Iterable[tuple[_Item, Callable[[], _Result]]],
) -> Iterator[tuple[_Item, _Result]]:
    """Run calls here, to the last digit as a cluster would. It costs as much as scoring a row."""
    return ((item, run_repeatably(call)) for item, call in calls)


def _joined(first: Scored[_Rows], second: Scored[_Rows]) -> Scored[_Rows]:
    return Scored(
        first.rows.followed_by(second.rows),
        np.concatenate([first.values, second.values]),
        np.concatenate([first.predicted, second.predicted]),
        {name: np.concatenate([cells, second.added[name]]) for name, cells in first.added.items()},
    )


def _extras(
    trained: TrainedModel,
    level: float | None,
    explain: int,
    sign: int,
    pooled: tuple[int, ...],
    phrase: Phrase | None,
    progress: Progress,
    values: Floats,
    predicted: Floats,
    texts: Texts,
) -> dict[str, Any]:
    """The interval and the reasons, each as an array over the rows."""
    extras: dict[str, Any] = {}
    if level is not None:
        intervals = trained.intervals(values, predicted, level)
        extras = {"lower": intervals.lower, "upper": intervals.upper}
    if count := min(explain, len(trained.schema.used)):
        reasons = []
        if len(values):
            shared = trained.contributions(values, progress, pooled, texts)
            reasons = shared.reasons(count, sign=sign, phrase=phrase)
        by_rank = np.array(reasons, dtype=object).reshape(len(values), count).T
        extras |= {f"reason_{rank}": cells for rank, cells in enumerate(by_rank, 1)}
    return extras


def _check_count(option: str, count: object, what: str) -> None:
    if not isinstance(count, Integral) or int(count) < 1:
        raise OptionError(f"{option} cannot be {count!r}. Give a number of {what}.")


def _join_record(record: Record, scores: dict[str, Any]) -> dict[str, Any]:
    """A record's cells, then its scores. As in a table, an input `prediction` gains `_input`."""
    joined = {**record, **scores}
    if len(joined) == len(record) + len(scores):
        return joined
    inputs: dict[str, Any] = {}
    for name, cell in record.items():
        if name in scores:
            while name in joined or name in inputs:
                name += INPUT_SUFFIX
        inputs[name] = cell
    return inputs | scores
