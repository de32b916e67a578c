"""The one path from new rows to scores, which every interface takes.

Rows come in batches, as tables or as records. Each batch is read, predicted, perhaps thinned to the
riskiest rows, and given its intervals and reasons. The result shows itself as a frame or as dicts.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from numbers import Integral, Real
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from neurotab.analysis.explain.adverse import USUAL_REASONS, Adverse, Outcome
from neurotab.analysis.explain.words import Texts, texts_in
from neurotab.analysis.extrapolation import OutOfRange, RangeCounter, check_out_of_range
from neurotab.base.arrays import Bools, Floats
from neurotab.base.errors import OptionError
from neurotab.base.threads import CallsInOrder, Progress, run_repeatably, silent
from neurotab.events.subjects import SubjectTable, call_list
from neurotab.metrics import decide
from neurotab.model.trained import TrainedModel, require_kept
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
from neurotab.table.io.frames import INPUT_SUFFIX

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
    value: str | None = None
    scores_only: bool = False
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


@dataclass(slots=True)
class Surprises:
    """Collects what was odd about the rows, over any number of calls or batches."""

    counts: Counts = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    examples: dict[tuple[Surprise, str], object] = field(default_factory=dict)  # the first cells
    ranges: RangeCounter | None = None

    @property
    def notes(self) -> list[str]:
        """One sentence for each."""
        if not (self.counts or self.ranges):
            return self.skipped
        outside = self.ranges.notes if self.ranges else []
        return [*self.skipped, *count_notes(self.counts, self.examples), *outside]


@dataclass(slots=True)
class Scored(Generic[_Rows]):
    """Some rows, with their inputs and the model's outputs."""

    rows: _Rows
    values: Floats  # (row, variable)
    predicted: Floats  # (row, class) or (row, 1)
    # Further columns by name, each (row,): the interval, the reasons and the value at risk.
    added: dict[str, Any] = field(default_factory=dict)


class Scorer:
    """Scores rows with one model. Build it once and keep it; any thread may call it."""

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained
        self._low, self._high = trained.extents.limits(trained.schema)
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
        if asked.top is not None:
            _check_count("--top", asked.top, "rows, such as 500")
            if self.trained.target.task == "multiclass":
                raise OptionError(
                    "--top ranks by the chance of the positive class, or by a predicted number, "
                    "and this model has many classes. Sort its output by a probability_ column."
                )
        if asked.value is not None and self._positive is None:
            raise OptionError(
                "--value multiplies a column by the chance of the positive class, "
                "so it needs a model of two classes."
            )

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
            if key not in surprises.counts and surprise in (
                "new category",
                "rare category",
                "far value",
            ):
                own = schema.slices[schema.names.index(name)]
                odd = is_far[:, own] if surprise == "far value" else values[:, own] < 0
                surprises.examples[key] = rows.cell(name, int(odd.argmax()) // odd.shape[1])
            surprises.counts[key] = surprises.counts.get(key, 0) + cells
        return values

    def _far(self, values: Floats, is_outside: Bools) -> Bools:
        is_far = np.zeros_like(is_outside)
        places = set(np.flatnonzero(is_outside.any(axis=0)).tolist())
        for own in self.trained.extents.each:
            if own.variable in places:
                is_far[:, own.variable] = own.is_far(values[:, own.variable])
        return is_far

    def score(
        self,
        batches: Iterable[_Rows],
        asked: Request,
        surprises: Surprises,
        in_order: CallsInOrder | None = None,
        progress: Progress = silent,
    ) -> Iterator[Scored[_Rows]]:
        """Yield each batch with its scores; or with `top`, one batch of the highest rows.

        `in_order` does the arithmetic elsewhere. `progress` is called while reasons are worked out.
        Rows that are out of range are judged as a whole, so their error comes after the last batch.
        """
        self.check(asked)
        scored = self._predicted(batches, asked, surprises, in_order)
        # Reasons are slow, so they wait until the rows are chosen.
        if asked.top is not None:
            scored = iter([self._highest(scored, asked.top)])
        if asked.explain or asked.interval is not None:
            # These may go to a cluster, which the request itself may name.
            wanted = asked.interval, asked.explain, asked.against(self.trained.target)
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
        return scores if asked.scores_only else list(map(_join_record, scored.rows.rows, scores))

    def as_frame(self, scored: Scored[Table], asked: Request) -> pl.DataFrame:
        """The table's cells, unless only scores were asked for, and then its scores."""
        scored = self._stamped(scored) if asked.stamp else scored
        columns = [pl.Series(column) for column in scored.predicted.T]
        if self._labels:
            decided = decide(self.trained.target, scored.predicted, self.trained.cutoff)
            columns.insert(0, pl.Series(self._labels).gather(decided))
        added = {
            name: pl.Series(cells.tolist(), dtype=pl.String)
            if cells.dtype == object
            else pl.Series(cells, nan_to_null=True)
            for name, cells in scored.added.items()
        }
        scores = pl.DataFrame(dict(zip(self._names, columns, strict=True)) | added)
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
                added["value_at_risk"] = predicted[:, self._positive] * amounts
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

    def _highest(self, batches: Iterable[Scored[_Rows]], count: int) -> Scored[_Rows]:
        """The `count` riskiest rows, highest first. Ties keep their order, and NaN comes last."""

        def best(each: Scored[_Rows]) -> Scored[_Rows]:
            risks = each.added.get("value_at_risk", each.predicted[:, self._positive or 0])
            chosen = np.argsort(-risks, kind="stable")[:count]
            added = {name: cells[chosen] for name, cells in each.added.items()}
            return Scored(
                each.rows.take(chosen), each.values[chosen], each.predicted[chosen], added
            )

        return reduce(lambda kept, batch: best(_joined(kept, batch)), map(best, batches))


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
    adverse: Adverse | None,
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
        sign, pooled = (adverse.sign, adverse.classes) if adverse else (0, ())
        reasons = []
        if len(values):
            shared = trained.contributions(values, progress, pooled, texts)
            reasons = shared.reasons(count, sign=sign)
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
