"""A few wild targets or weights, which would ruin the model for every other row.

A slip leaves a gap: in an honest heavy tail, each of the largest values is not much further from
the next than the others are (Rényi, 1953).
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from neurotab.analysis.checks.evidence import ranks
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.table import StoredValues

_CODE = re.compile(r"-1|-9|-?(?:9{2,}[98]?|8{3,}|7{3,})(?:\.9+)?")
_FEWEST_ROWS, _TAIL_ROWS = 30, 60
_MOST_SLIPS = 0.01  # of the rows, or else three
_LEAST_LEAP = 2.5  # from the furthest honest value to the nearest slip, as seen from the median
_LEAST_EVIDENCE = 12.0  # minus the log of the chance that an honest tail has such a gap
_FEWEST_EFFECTIVE_ROWS = 20


def find_codes(truth: Floats) -> list[float]:
    """Values such as -999 that repeat, and stand so far from the rest that they mean "unknown"."""
    known, codes = truth[~np.isnan(truth)], list[float]()
    while len(known) >= _FEWEST_ROWS:
        ends = (float(known.min()), float(known.max()))
        code = next((end for end in ends if _is_code(end, known)), None)
        if code is None:
            break
        codes.append(code)
        known = known[known != code]
    return codes


def _is_code(value: float, known: Floats) -> bool:
    if not _CODE.fullmatch(f"{value:.15g}"):
        return False
    # A second code, such as -99 beside -999, is no ordinary value either.
    distinct, counts = np.unique(known, return_counts=True)
    near = np.argsort(np.abs(distinct - value))[1:3]
    seconds = [
        at
        for at in near
        if counts[at] > 1 and distinct[at] < 0 and _CODE.fullmatch(f"{distinct[at]:.15g}")
    ]
    others = known[~np.isin(known, [value, *distinct[seconds]])]
    repeats = int(np.count_nonzero(known == value))
    if repeats < 2 or repeats > len(others) or len(distinct) < 12:
        return False
    low, high = float(others.min()), float(others.max())
    if value < 0 <= low:
        # Among counts, -1 may be just the next one down.
        return value < -1 or low > 0 or bool((others % 1).any())
    return min(abs(value - low), abs(value - high)) > 0.5 * (high - low)


def find_slips(truth: Floats) -> Ints:
    """The rows whose targets lie beyond a gap that no tail explains, such as a slipped point."""
    known = np.flatnonzero(~np.isnan(truth))
    if len(known) < _FEWEST_ROWS:
        return known[:0]
    offsets, most = truth[known] - np.median(truth[known]), max(3, int(_MOST_SLIPS * len(known)))
    usual = float(np.quantile(np.abs(offsets), 0.9))
    slips = []
    for side in (offsets, -offsets):
        beyond = np.flatnonzero(side > 0)
        furthest = beyond[np.argsort(-side[beyond], kind="stable")[: most + _TAIL_ROWS + 1]]
        # A short side is measured by the long one, or any value a little out would be wild.
        heights = np.log(np.maximum(side[furthest], usual / 2))
        spacings: Floats = -np.diff(np.log(side[furthest])) * np.arange(1, len(furthest))
        found = [
            (_evidence_of_slips(leaps, spacings[count : count + _TAIL_ROWS]), count)
            for count in range(1, min(most, len(spacings) - _FEWEST_ROWS // 3) + 1)
            if (leaps := heights[:count] - heights[count])[-1] > np.log(_LEAST_LEAP)
        ]
        if clear := [count for evidence, count in found if evidence > _LEAST_EVIDENCE]:
            slips.append(known[furthest[: clear[-1]]])
    return np.sort(np.concatenate([known[:0], *slips]))


def _evidence_of_slips(leaps: Floats, rest: Floats) -> float:
    """Minus the log of the chance that a tail with the `rest` of these spacings leaps so far.

    The largest values' leaps from the next one down add up to a gamma variable. The chance allows
    for the rest giving only an estimate of the tail's weight.
    """

    def surprise(total: float, count: int) -> float:
        ratio = total / (float(rest.sum()) or 1e-9)
        mean = len(rest) * ratio / (1 + ratio)
        terms = [n * math.log(mean) - math.lgamma(n + 1) for n in range(count)]
        return len(rest) * math.log1p(ratio) - float(np.logaddexp.reduce(terms))

    # Slips of one size leave one wide gap, and those of several sizes a few narrower ones.
    return max(surprise(len(leaps) * leaps[-1], 1), surprise(leaps.sum(), len(leaps)) - 2)


def are_explained(rows: Ints, values: Floats | StoredValues) -> bool:
    """Say whether some column marks these rows out, as a flag marks the few corporate accounts."""
    is_theirs: Bools = np.isin(np.arange(len(values)), rows)
    for cells in values.T:
        places = ranks(cells)
        own = places[is_theirs]
        between = (places >= own.min()) & (places <= own.max())
        if between.sum() <= max(3 * len(rows), 0.05 * len(cells)) and (
            len(rows) > 2
            or (
                between.sum() == len(rows)
                and np.ptp(own) < 2 / len(cells)
                and min(own.min(), 1 - own.max()) < 2 / len(cells)
            )
        ):
            return True
    return False


@dataclass(frozen=True)
class HeavyRow:
    """The weightiest row of a table whose weights leave too few to learn from."""

    row: int
    share: float  # of all the weight
    effective_rows: float  # how many equal rows would tell as much as all (Kish, 1965)


def find_heavy_row(weights: Floats) -> HeavyRow | None:
    """Look for weights under which a handful of rows decide everything."""
    shares = weights / weights.sum()
    effective = 1 / float(shares @ shares)
    if effective >= min(_FEWEST_EFFECTIVE_ROWS, len(weights) / 5):
        return None
    return HeavyRow(int(shares.argmax()), float(shares.max()), effective)
