"""Telling copies of a row from rows that agree by chance."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Floats, Ints
from neurotab.base.groups import dense, pairs_in, repeating_share
from neurotab.base.sampling import random_rows
from neurotab.table import StoredValues, Table
from neurotab.table.table import is_nested

_SAMPLE_ROWS = 20_000
_LEAST_COPIES = 0.005


def row_hashes(values: Floats | StoredValues) -> NDArray[np.uint64]:
    """(row, column) -> (row,). Model files keep some of these, so the mixing must never change."""
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        # One bit pattern for every NaN, and one for both zeros.
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        # The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
        hashes += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            hashes ^= hashes >> np.uint64(shift)
            hashes *= np.uint64(factor)
    return hashes


def chance_of_match(values: Floats) -> float:
    """The chance that two unrelated rows agree in every cell, were the columns independent."""
    sample = values[:: max(1, len(values) // _SAMPLE_ROWS)]
    chance = 1.0
    for column in sample.T:
        counts = np.unique(column, return_counts=True)[1]
        chance *= 2 * pairs_in(counts) / max(len(sample) * (len(sample) - 1), 1)
        if chance < 1e-30:
            break
    return chance


def find_copies(values: Floats | StoredValues) -> Ints | None:
    """A code per row, equal for copies. None if there are none, or if chance explains them."""
    hashes = row_hashes(values)
    if np.diff(np.sort(hashes)).all():
        return None
    _, first, codes, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    rows, distinct = len(values), len(counts)
    # From one of each row, so that the copies do not make their own values look common.
    expected = chance_of_match(values[first[:: max(1, distinct // _SAMPLE_ROWS)]]) * (rows - 1)
    observed = 2 * pairs_in(counts) / rows
    # Related columns also agree more than independent ones would, but then in large crowds.
    is_beyond_chance = expected < 0.01 or (
        observed > 1.5 * expected
        and rows <= 4 * distinct
        # One of each row also makes common values look rare, which in a narrow table matters more.
        and observed > 1.25 * chance_of_match(values[random_rows(rows, _SAMPLE_ROWS)]) * (rows - 1)
    )
    return codes if is_beyond_chance and distinct >= 10 else None


def whole_copies(copies: Ints | None, table: Table, others: Iterable[str]) -> Ints | None:
    """Keep the copies that agree in some `others` too, such as the columns that were set aside."""
    if copies is None:
        return None
    hashes = copies.astype(np.uint64)
    for cells in map(table.column, others):
        if not is_nested(cells):
            hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + cells.hash().to_numpy()
    whole = dense(hashes.view(np.int64))
    return whole if whole.max() + 1 < len(whole) else None


def recurring_share(copies: Ints) -> float:
    """How often a new row will be a copy of one of these: as often as one of these is (Good, 1953).

    It is 0 where most rows have a copy: that comes from pasting a file twice, not from its source.
    """
    share = repeating_share(np.bincount(copies))
    return share if share < 0.5 else 0.0


def check_copies(copies: Ints | None, *, stay_together: bool) -> tuple[Finding, ...]:
    """`copies` is what `whole_copies` gave."""
    if copies is None:
        return ()
    if (extra := len(copies) - int(copies.max()) - 1) < _LEAST_COPIES * len(copies):
        return ()
    effect = (
        "Copies stay together in every split, so the scores are honest, but they count more "
        "than once."
        if stay_together
        else "They could not all be kept on one side of each split, so the scores may be too good."
    )
    message = (
        f"{extra:,} of the {len(copies):,} rows repeat an earlier row in every column but the "
        f"target. {effect} If they are accidents, remove them and train again."
    )
    return (Finding(kind="duplicates", message=message),)
