"""Finding the same subject in several rows, such as a customer seen month after month.

A model can recognise a subject, so rows of one must not be on both sides of a test. The evidence is
in the cells: other columns stay fixed within a subject, and its rows come in even numbers or in
runs. None of that tells a customer from a town, which new rows will mention again. So unless there
is nothing to gain from knowing a subject, training keeps what is known, and tests both ways.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from neurotab.analysis.checks.copies import row_hashes
from neurotab.analysis.checks.evidence import CLEAR, likeness, outcomes_of, smoothness
from neurotab.analysis.checks.identifiers import is_serial
from neurotab.analysis.checks.linkage import (
    FEWEST_SUBJECTS,
    FIXED,
    Coded,
    Matches,
    joint_codes,
    some_pairs,
)
from neurotab.base.arrays import Floats, Ints
from neurotab.base.groups import LARGEST_SHARE, dense, merge_groups, repeating_share, typical_size
from neurotab.base.sampling import random_rows
from neurotab.table import Schema, StoredValues, Table, Target, parse_groups
from neurotab.table.names import named_as_code, named_as_subject
from neurotab.table.table import is_nested

_MOST_ROWS, _MOST_CELLS = 200_000, 3_000_000
_COLUMNS_COMPARED = 48
_FEWEST_NAMED = 10
_FEW_ROWS, _SOME_ROWS, _ONE_RUN = 6, 12, 60  # in the subject of an average row
_TELLING = 0.05  # how seldom two strangers agree in all of a subject's attributes
ONE_OUTCOME = 0.97  # the likeness of the targets within a subject
_MOST_FIXED = 0.6  # of the columns, which makes a subject's rows near copies


@dataclass(frozen=True, kw_only=True)
class Subjects:
    """Which rows are about the same subject, and how that shows."""

    groups: Ints  # (row,) dense
    column: str | None = None  # the one that tells them apart, if one does
    attributes: tuple[str, ...] = ()  # the used columns that stay the same within one
    labels: tuple[str, ...] = ()  # used columns that only name them, and say nothing of a new one
    # Used columns by which to know one again, if its earlier rows would say more than its cells do.
    known_by: tuple[str, ...] = ()
    are_occasional: bool = False  # most rows have no other of their subject
    are_like_towns: bool = False  # many rows each, and uneven numbers: levels rather than people


@dataclass(frozen=True)
class _Survey:
    """The rows that are searched, and their columns. Those that tell most come first."""

    rows: Ints
    share: float  # of all rows. A sample parts as many rows from their subject's others.
    used: list[Coded]
    unused: list[Coded]
    outcomes: list[Floats]


def find_subjects(
    table: Table,
    schema: Schema,
    values: Floats | StoredValues,
    truth: Floats,
    target: Target,
    *,
    skip: Collection[str] = (),
    keep: Collection[str] = (),
) -> Subjects | None:
    """Look for subjects. Columns in `skip`, such as the time, mark none; those in `keep` stay."""
    survey = _survey(table, schema, values, truth, target, skip)
    days = {place for place, variable in enumerate(schema.variables) if variable.is_day}
    keys = [
        (key, fixed)
        for key in (*survey.unused, *survey.used)
        if key.place not in days and (fixed := _fixed_within(key, survey)) is not None
    ]
    if keys:
        # A customer has the attributes of their town, and more.
        key, fixed = max(
            keys,
            key=lambda pair: (
                len(pair[1]) + (pair[0].place is not None),
                _is_label(pair[0], survey),
                len(pair[0].counts),
            ),
        )
        subjects = _judged(dense(parse_groups(table, key.name)), key, fixed, survey, keep)
        # All the rows show how often subjects repeat, which a sample could only hint at.
        if survey.share == 1 or _are_enough(np.bincount(subjects.groups), fixed, survey, share=1):
            return subjects
    if (matches := Matches.of(survey.used, survey.share)) is None:
        return None
    if fixed := matches.attributes():
        if len(fixed) == len(matches.columns) or not _are_enough(
            joint_codes(fixed)[1], fixed, survey, survey.share
        ):
            return None  # Exact copies are grouped in any case.
        hashes = row_hashes(np.column_stack(_cells(values, fixed)))
        return _judged(dense(hashes.view(np.int64)), None, fixed, survey, keep)
    if near := matches.near_copies():
        groups: Ints = np.arange(len(truth))
        for links in near.links(_cells(values, near.columns)):
            groups = merge_groups(groups, links)
        if (sizes := np.bincount(groups)).max() <= LARGEST_SHARE * len(groups):
            return Subjects(groups=groups, are_occasional=repeating_share(sizes) < 0.5)
    return None


def _survey(
    table: Table,
    schema: Schema,
    values: Floats | StoredValues,
    truth: Floats,
    target: Target,
    skip: Collection[str],
) -> _Survey:
    most = min(_MOST_ROWS, max(_MOST_CELLS // (len(schema.variables) or 1), 5000))
    rows = np.sort(random_rows(len(truth), most))
    share = len(rows) / len(truth)
    used = [
        Coded.of(v.column.name, cells[rows], is_ordered=not v.is_code, place=place)
        for place, (v, cells) in enumerate(zip(schema.variables, values.T, strict=True))
        if v.column.name not in skip
    ]
    unused = []
    for name in {column.name for column in schema.unused}.difference(skip):
        if not is_nested(cells := table.column(name)):
            cells = cells.gather(rows)
            if FEWEST_SUBJECTS / 2 <= cells.n_unique() < (1 - 0.02 * share) * cells.count():
                hashes = (cells.hash().to_numpy() >> np.uint64(12)).astype(float)
                hashes[cells.is_null().to_numpy()] = np.nan
                unused.append(Coded.of(name, hashes, is_ordered=False, place=None))

    def by_content(column: Coded) -> tuple[float, bytes]:
        """Neither a column's name nor its place in the table may sway a choice."""
        return column.chance, column.codes[:50].tobytes()

    used = sorted((column for column in used if column.chance < 0.99), key=by_content)
    unused.sort(key=by_content)
    return _Survey(rows, share, used, unused, outcomes_of(truth[rows], target))


def _cells(values: Floats | StoredValues, columns: Sequence[Coded]) -> list[Floats]:
    wanted = {column.place for column in columns}
    found = {place: cells for place, cells in enumerate(values.T) if place in wanted}
    return [found[column.place or 0] for column in columns]


def _sizes(key: Coded) -> Ints:
    """The rows of each of a column's values. Each gap is a subject of its own."""
    if not math.isnan(key.levels[-1]):
        return key.counts
    return np.append(key.counts[:-1], np.ones(key.counts[-1], np.intp))


def _are_enough(sizes: Ints, fixed: Sequence[Coded], survey: _Survey, share: float) -> bool:
    """Where few rows repeat a subject, new rows will as seldom, and shuffled folds are right.

    `sizes` counts this `share` of the rows.
    """
    repeating = repeating_share(sizes) / share
    if sizes.max() > LARGEST_SHARE * sizes.sum():
        return False
    return repeating >= 0.5 or (
        repeating >= 0.05 and len(fixed) >= _MOST_FIXED * min(len(survey.used), _COLUMNS_COMPARED)
    )


def _fixed_within(key: Coded, survey: _Survey) -> list[Coded] | None:
    """If a column's values are subjects, the other used columns that stay fixed within each."""
    sizes, is_named = _sizes(key), named_as_subject(key.name)
    repeating = int(np.count_nonzero(sizes > 1))
    if repeating < (_FEWEST_NAMED if is_named else FEWEST_SUBJECTS):
        return None
    if sizes.max() > LARGEST_SHARE * len(key.codes):
        return None
    first, second = key.pairs
    if math.isnan(key.levels[-1]):
        filled = np.flatnonzero(key.codes < len(key.counts) - 1)
        first, second = (filled[rows] for rows in some_pairs(key.codes[filled], key.counts))
    others = [c for c in survey.used[:_COLUMNS_COMPARED] if c is not key and c.chance < FIXED]
    fixed = [column for column in others if column.agreement(first, second) >= FIXED]
    if key.is_ordered and len(fixed) == len(others) > 0:
        return None  # It repeats only in exact copies.
    if not _are_enough(sizes, fixed, survey, survey.share):
        return None
    attributes = [column for column in fixed if not _follows(column, key)]
    typical = typical_size(sizes)
    # A survey's weight is worked out from a few coarse columns, such as sex and region.
    are_telling = _is_label(key, survey) or math.prod(c.chance for c in attributes) < _TELLING
    if (len(attributes) >= 2 and are_telling) or (is_named and not key.is_ordered):
        return fixed
    is_panel = _are_even(sizes) or (
        typical <= _ONE_RUN and np.mean(np.diff(key.codes) != 0) < 1.5 * len(sizes) / len(key.codes)
    )
    are_small = (
        typical <= _SOME_ROWS if attributes else typical <= _FEW_ROWS and _is_label(key, survey)
    )
    if repeating < 2 * FEWEST_SUBJECTS or not (is_panel or are_small):
        return None
    return fixed if _tells_rows_apart(key, survey) else None


def _follows(column: Coded, key: Coded) -> bool:
    """Say whether a column is worked out from a number, as an age band is from an age."""
    if not key.is_ordered:
        return False
    by_key = np.empty(len(key.counts), np.intp)
    by_key[key.codes] = column.codes
    steps, leaps = np.diff(by_key), by_key - by_key[random_rows(len(by_key), len(by_key))]
    if column.is_ordered:
        return bool(np.abs(steps).mean() < 0.4 * np.abs(leaps).mean())
    return bool(np.mean(steps != 0) < 0.4 * np.mean(leaps != 0))


def _are_even(sizes: Ints) -> bool:
    """Say whether groups differ less in size than draws from any list of categories would."""
    mean = rate = float(sizes.mean())
    for _ in range(30):  # Poisson's rate, given that a category with no row goes unseen
        rate = mean * -math.expm1(-rate)
    drawn = max(mean * (1 + rate - mean), 1e-9)
    return bool(sizes.var() / drawn < 1 - CLEAR * math.sqrt(2 / len(sizes)))


def _tells_rows_apart(key: Coded, survey: _Survey) -> bool:
    """Say whether rows that share a value share their target, as mere neighbours do not."""
    known = ~np.isnan(key.levels[key.codes])
    codes, outcomes = key.codes[known], [outcome[known] for outcome in survey.outcomes]
    if likeness(codes, outcomes).evidence < CLEAR + 1:
        return False
    if not key.is_ordered:
        return True
    # What is left of each target, given the average of the values on either side.
    near, sizes = np.array([1.0, 1, 1, 0, 1, 1, 1]), np.bincount(codes)
    left = [
        outcome
        - (
            np.convolve(np.bincount(codes, outcome) / sizes, near, "same")
            / np.convolve(np.ones(len(sizes)), near, "same")
        )[codes]
        for outcome in outcomes
    ]
    return (
        likeness(codes, left).correlation > 0.15
        and smoothness(key.levels[key.codes], survey.outcomes).roughness > 0.5
    )


def _is_label(column: Coded, survey: _Survey) -> bool:
    """Say whether a column's values are only names, or numbers that were handed out."""
    if not column.is_ordered:
        return True
    known = column.levels[~np.isnan(column.levels)]
    if (known % 1).any():
        return False
    # Counting them out leaves no two subjects with one number, and few numbers without a subject.
    is_packed = np.ptp(known) * survey.share < 1.5 * len(known)
    # Or else they are long, and spread as evenly as a measurement seldom is.
    is_even = known[0] >= 100_000 and is_serial(known)
    return named_as_code(column.name) or bool(
        len(known) >= 2 * FEWEST_SUBJECTS and (is_packed or is_even)
    )


def _judged(
    groups: Ints, key: Coded | None, fixed: Sequence[Coded], survey: _Survey, keep: Collection[str]
) -> Subjects:
    """Decide what may be learned about each subject."""
    surveyed = dense(groups[survey.rows])
    sizes = np.bincount(groups)
    is_like_a_category = typical_size(sizes) > _SOME_ROWS and not _are_even(sizes)

    def may_name(column: Coded) -> bool:
        """Whole numbers that many rows share, with a subject's attributes, are codes too."""
        is_code = column is key and is_like_a_category and not (column.levels % 1 > 0).any()
        return is_code or _is_label(column, survey)

    used = [*([key] if key and key.place is not None else []), *fixed]
    labels = [
        column.name
        for column in used
        if len(column.counts) >= 0.98 * (len(key.counts) if key else surveyed.max() + 1)
        and column.name not in keep
        and may_name(column)
        and not (
            column.is_ordered
            and smoothness(column.levels[column.codes], survey.outcomes).evidence > CLEAR
        )
    ]
    alike = likeness(surveyed, survey.outcomes)
    are_occasional = repeating_share(sizes) < 0.5
    is_worth_knowing = (
        alike.evidence > CLEAR
        and not are_occasional
        # Where a subject has one outcome, to know the subject is to have been told the answer.
        and (alike.correlation < ONE_OUTCOME or is_like_a_category)
        and not (key and named_as_subject(key.name) and key.name not in keep)
    )
    known_by = [key.name] if key and key.place is not None else [column.name for column in fixed]
    # A salary may tell customers apart, but it does not name them.
    is_name = key is not None and (may_name(key) or not fixed)
    return Subjects(
        groups=groups,
        column=key.name if key and is_name else None,
        attributes=tuple(dict.fromkeys(column.name for column in (fixed if is_name else used))),
        labels=tuple(labels),
        known_by=tuple(dict.fromkeys(known_by)) if is_worth_knowing else (),
        are_occasional=are_occasional,
        are_like_towns=is_like_a_category and key is not None and key.place is not None,
    )
