"""Deciding from a log's cells what its columns are, and so which inputs it gives."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, suggest
from neurotab.base.privacy import LISTED_ROWS
from neurotab.base.sampling import random_rows
from neurotab.events.derivation import YEAR, Amount, Category, Derivation
from neurotab.events.log import Layout, Log, label_code, label_codes
from neurotab.table import Table
from neurotab.table.infer import guess_kind
from neurotab.table.kinds.column import Cells, Guess, few_are_bad, stop_at_bad_cell
from neurotab.table.kinds.date import DateColumn, read_dates
from neurotab.table.kinds.number import NumberColumn, read_numbers
from neurotab.table.names import named_as_code
from neurotab.table.table import as_text, is_nested

_KINDS = ("number", "category", "date", "unused")
_TYPED_ROWS, _SURVEYED_EVENTS = 100_000, 300_000
_SECONDS_SINCE_1970 = (3e8, 4e9)  # from 1979, and clear of dates such as 20180903
_NEARLY_ALL = 0.95
_FEW_VALUES = 12
_MOST_LEVELS, _MOST_SHARES, _SHARES_IN_ALL = 50, 8, 32
_COMMON = 0.005  # of the subjects


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A log's columns, before any event is read."""

    layout: Layout
    sample: Table
    unused: dict[str, str] = field(default_factory=dict)  # with the reason for each
    notes: tuple[str, ...] = ()


def survey_columns(
    table: Table,
    per: str,
    time: str,
    *,
    ignored: Collection[str],
    kinds: Mapping[str, str],
    markers: Mapping[str, Sequence[str]],
) -> Survey:
    """Tell the numbers from the labels. Every name is exactly the table's."""
    sample = table.take(np.sort(random_rows(len(table), _TYPED_ROWS)))
    layout, notes = _with_time(per, Cells(sample, time, markers.get(time, ())))
    numbers, labels, unused = [], [], {}
    for name, header in zip(table.cells.columns, table.headers, strict=True):
        if name in (per, time):
            continue
        cells, kind = Cells(sample, name, markers.get(name, ())), kinds.get(name)
        if kind not in (None, *_KINDS):
            raise OptionError(
                f"--kind {name}={kind}: a log has no such kind. {suggest(str(kind), _KINDS)}"
            )
        if name in ignored or kind == "unused":
            unused[name] = "you asked to ignore it"
        elif name in table.unreadable or is_nested(cells.series):
            unused[name] = "its cells hold lists or records"
        elif name != header.strip() and not kind:
            unused[name] = "it has no name of its own"
        elif kind == "number" or (not kind and (guess := guess_kind(cells)).kind is NumberColumn):
            fitted = NumberColumn.fit(cells, Guess(NumberColumn) if kind else guess, keep=True)
            assert isinstance(fitted.column, NumberColumn)
            numbers.append(fitted.column)
            notes += fitted.notes
        elif kind == "date" or (not kind and guess.kind is DateColumn):
            unused[name] = "a second date, which may have been filled in after the event"
        else:
            labels.append(name)
    missing = {name: tuple(own) for name, own in markers.items()}
    layout = replace(layout, numbers=tuple(numbers), labels=tuple(labels), missing=missing)
    return Survey(layout=layout, sample=sample, unused=unused, notes=notes)


def _with_time(per: str, cells: Cells) -> tuple[Layout, tuple[str, ...]]:
    reading = read_dates(cells)
    if not few_are_bad(cells, reading) or np.isnan(reading.values).all():
        seconds = read_numbers(cells).values
        low, high = _SECONDS_SINCE_1970
        if np.mean((low < seconds) & (seconds < high)) > 0.5:
            return Layout(per=per, time=DateColumn(name=cells.name), counts_seconds=True), ()
        stop_at_bad_cell(cells, reading, "date", DateColumn.example, None)
    fitted = DateColumn.fit(cells, Guess(DateColumn, reading), keep=True)
    assert isinstance(fitted.column, DateColumn)
    return Layout(per=per, time=fitted.column), fitted.notes


def choose_inputs(
    plain: Derivation, log: Log, survey: Survey, day: int, chosen: Collection[str]
) -> tuple[Derivation, dict[str, str]]:
    """Add what the other columns give, and say why some give nothing.

    Only events up to and including `day` have a say. The user has `chosen` the kinds of some.
    """
    events, cells = _some_events(log, day)
    numbers = {column.name for column in survey.layout.numbers}
    outcome, unused = plain.outcome, dict[str, str]()
    amounts, labels, orders = list[Amount](), list[str](), list[str]()
    for name, column in cells.items():
        own = events.with_columns(cell=column).drop_nulls()
        is_chosen = name in chosen or name == outcome.column
        may_be_label = name not in numbers or not (is_chosen or (own["cell"] % 1 != 0).any())
        distinct = own["cell"].n_unique()
        may_be_outcome = name == outcome.column and (
            outcome.kind == "event" or set(own["cell"].unique()) == {0, 1}
        )
        if may_be_outcome and len(own) and _is_attribute(own):
            raise OptionError(
                f"{name!r} never changes within a subject, so it is a label, and says nothing of "
                "when. Give it in a --join table, with --as-of: the day when it was still to come."
            )
        if not is_chosen and (distinct == 0 or (distinct == 1 and len(own) == len(events))):
            unused[name] = "the same value in every event" if distinct else "it is empty"
        elif may_be_label and not is_chosen and _names_subject(own):
            unused[name] = f"another name for {plain.layout.per!r}"
        elif may_be_label and not is_chosen and _names_order(own):
            orders.append(name)
        elif not is_chosen and name in numbers and _follows_time(own):
            unused[name] = "it only counts up with time"
        elif may_be_label and (name not in numbers or _are_codes(name, own["cell"].to_numpy())):
            if not is_chosen and distinct > max(_NEARLY_ALL * len(own), _MOST_LEVELS):
                unused[name] = "an identifier or free text: nearly every event has its own"
            else:
                labels.append(name)
        else:
            is_attribute = name != outcome.column and _is_attribute(own)
            amounts.append(Amount(name=name, is_attribute=is_attribute))
    for name in orders[1:]:
        unused[name] = f"it marks the same orders as {orders[0]!r}"

    # The finest amount is the likeliest to be the money.
    if varying := [amount.name for amount in amounts if not amount.is_attribute]:
        lead = max(varying, key=lambda name: (name == outcome.column, cells[name].n_unique()))
        refunds = events.filter(cells[lead] < 0)
        has_refunds = (
            refunds["subject"].n_unique() >= LISTED_ROWS and len(refunds) < len(events) / 2
        )
        others = (amount for amount in amounts if amount.name != lead)
        amounts = [Amount(name=lead, leads=True, has_refunds=has_refunds), *others]
    shares = min(_MOST_SHARES, max(2, _SHARES_IN_ALL // max(len(labels), 1)))
    categories = []
    for name in labels:
        codes = as_labels(cells[name])
        category = _category(name, events.with_columns(cell=codes).drop_nulls(), survey, shares)
        if name == outcome.column:
            category = _with_level(category, outcome.value)
        if category.is_attribute and not category.levels:
            unused[name] = "one label for each subject, and too many different ones"
        else:
            categories.append(category)

    kept = {amount.name for amount in amounts}
    layout = replace(
        survey.layout,
        numbers=tuple(column for column in survey.layout.numbers if column.name in kept),
        labels=(*(category.name for category in categories), *orders[:1]),
    )
    derivation = replace(
        plain,
        layout=layout,
        amounts=tuple(amounts),
        categories=tuple(categories),
        order=orders[0] if orders else None,
        has_busy_days=events.n_unique() < _NEARLY_ALL * len(events),
        has_years=plain.horizon < YEAR / 2 and day - plain.first_day > YEAR + 4 * plain.horizon,
    )
    return derivation, unused


def as_labels(cells: pl.Series) -> pl.Series:
    """A log's labels, or whole numbers that proved to be labels, as `label_codes` reads them."""
    return label_codes(cells.cast(pl.Int64, strict=False)) if cells.dtype.is_float() else cells


def _some_events(log: Log, day: int) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """The subject and day of all the events of some subjects, and their other cells."""
    every = np.arange(len(log.ids))
    starts, stops = log.start(every), log.until(every, day)
    known = np.flatnonzero(stops > starts)
    known = known[random_rows(len(known), len(known))]
    enough = np.searchsorted((stops - starts)[known].cumsum(), _SURVEYED_EVENTS)
    known = np.sort(known[: max(enough, 100 * LISTED_ROWS)])
    parts = log.stretches(starts[known], stops[known])
    subjects, events = map(np.concatenate, zip(*parts, strict=True))
    cells = {name: column.gather(events) for name, column in log.cells.items()}
    return pl.DataFrame({"subject": subjects, "day": log.days(events)}), cells


def _names_subject(events: pl.DataFrame) -> bool:
    pairs = events.n_unique(["subject", "cell"])
    sides = (events[side].n_unique() for side in ("subject", "cell"))
    return pairs > _MOST_LEVELS and min(sides) > _NEARLY_ALL * pairs and pairs < len(events)


def _names_order(events: pl.DataFrame) -> bool:
    """Say whether values repeat, but hardly ever beyond one subject's one day."""
    distinct, repeats = events["cell"].n_unique(), len(events) - events["cell"].n_unique()
    beyond = events.n_unique() - distinct
    return distinct > _MOST_LEVELS and repeats > 0.02 * len(events) and beyond < 0.1 * repeats


def _follows_time(events: pl.DataFrame) -> bool:
    """Such as a week, a year or a row's number. A month or a weekday comes round again."""
    if events["cell"].n_unique() < 2:
        return False
    if events.n_unique(["day", "cell"]) < 1.05 * events["day"].n_unique() < len(events) / 3:
        return bool(events["cell"].value_counts(normalize=True)["proportion"].max() < 0.9)  # type: ignore[operator]
    return bool(abs(events.select(pl.corr("day", "cell", method="spearman")).item()) > 0.98)


def _are_codes(name: str, cells: Floats) -> bool:
    """Tell whole numbers that were handed out from counts and prices."""
    values, counts = np.unique(cells, return_counts=True)
    if len(values) <= _FEW_VALUES or values[0] < 0:
        return named_as_code(name)
    # Prices favour round endings. Counts and sums thin out smoothly toward their large values.
    is_round = np.isin(values % 10, (0, 5, 9)).mean() > 0.6
    pairs = counts[1:] + counts[:-1]
    is_rough = np.mean(np.abs(np.diff(counts)) > 2 * np.sqrt(pairs) + 0.25 * pairs) > 0.15
    low, lower, upper, high = np.quantile(cells, [0, 0.25, 0.75, 1])
    is_flat = upper - lower > 0.4 * (high - low) and 2 * len(values) > high - low > 100
    is_long = low >= 10_000 and math.floor(math.log10(low)) == math.floor(math.log10(high))
    return named_as_code(name) or bool(not is_round and (is_rough or is_flat or is_long))


def _is_attribute(events: pl.DataFrame) -> bool:
    """Say whether subjects differ, and those with several events hardly ever change."""
    is_other = pl.col("cell") != events["cell"].mode().min()
    subjects = events.group_by("subject").agg(
        days=pl.col("day").n_unique(), values=pl.col("cell").n_unique(), differs=is_other.any()
    )
    seldom = (pl.col("values") > 1).sum() < 0.01 * pl.col("differs").sum()
    return bool(subjects.filter(pl.col("days") > 1).select(seldom).item())


def _category(name: str, events: pl.DataFrame, survey: Survey, most_shares: int) -> Category:
    written = as_text(survey.sample.column(name)).str.strip_chars().str.strip_suffix(".0")
    spellings = (
        written.alias("level")
        .value_counts()
        .sort("count", "level", descending=[True, False])
        .with_columns(cell=pl.col("level").map_batches(label_codes, pl.UInt32))
        .unique("cell", keep="first")
    )
    subjects = events["subject"].n_unique()
    common = (
        events.group_by("cell")
        .agg(holders=pl.col("subject").n_unique(), events=pl.len())
        .filter(pl.col("holders") >= max(LISTED_ROWS, _COMMON * subjects))
        .join(spellings, "cell")
        .sort("holders", "level", descending=[True, False])
        .head(_MOST_LEVELS)
    )
    is_attribute = bool(len(events)) and _is_attribute(events)
    levels = tuple(common["level"])
    # A share of a few products among thousands is noise, and so is the latest of them.
    covers = common["events"].head(_MOST_LEVELS if is_attribute else 2 * _MOST_SHARES).sum()
    levels = levels if covers > len(events) / 2 else ()
    shares = () if is_attribute else levels[:most_shares]
    return Category(name=name, levels=levels, shares=shares, is_attribute=is_attribute)


def _with_level(category: Category, value: str) -> Category:
    """The value that the user asks about gets its inputs, however rare it is."""
    code = label_code(value)

    def added(levels: tuple[str, ...]) -> tuple[str, ...]:
        return levels if levels and code in label_codes(pl.Series(levels)) else (*levels, value)

    levels, shares = added(category.levels), added(category.shares)
    return replace(category, levels=levels, shares=shares, is_attribute=False)
