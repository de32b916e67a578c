"""Finding by trial the whole numbers that are really codes, and the columns that act together.

The trial needs no network. An additive model takes what each column says by itself, in a few bands.
A candidate passes if its levels' averages in the other folds clearly predict what is left.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from neurotab.analysis.checks.evidence import outcomes_of, smoothness
from neurotab.base.arrays import Floats, Ints
from neurotab.base.privacy import OwnedRows
from neurotab.base.sampling import random_rows
from neurotab.features.combinations import (
    MOST_VARIABLES,
    Combination,
    CombinationSums,
    fit_combinations,
)
from neurotab.features.encoder import FLAGGED_LEVELS, encoded_classes
from neurotab.features.ratios import Ratio, Ratios
from neurotab.features.target_encoding import SMOOTHING
from neurotab.training.dataset import Dataset

_MOST_ROWS, _MOST_CELLS = 60_000, 3_000_000
_MOST_BANDS, _LEVELS_IN_A_BAND, _PASSES = 16, 3, 3
# Standard errors. Each pair of rows counts from both sides, so this is nearer three true ones.
_CLEAR = 4.5
# Shares of what the additive model leaves. Networks come close to a ratio by themselves.
_WORTH_A_COMBINATION, _WORTH_A_RATIO = 0.001, 0.01

_PAIRED, _EXTENDED = 12, 8  # how many categories are tried in pairs, and how many pairs in threes
_FEWEST_LEVELS = 20  # of a pair. The networks learn a smaller table by themselves.
_MOST_COMBINED_INPUTS = 128
_ECHO = 0.85  # of a category's gain: the most that is left when another divides its rows at random
_UNIT_OF_FRACTIONS = 1000.0

_COMPARED, _MOST_RATIOS, _ROWS_FOR_RATIOS, _BANDS_OF_A_RATIO = 8, 6, 12_000, 24


@dataclass(frozen=True)
class _Candidate:
    combination: Combination
    codes: Ints  # (row,) its levels, numbered from 0 with none left out

    @cached_property
    def levels(self) -> int:
        return int(self.codes.max()) + 1

    def joined(self, other: "_Candidate") -> "_Candidate":
        ours, theirs = self.combination, other.combination
        both = Combination(ours.places + theirs.places, ours.units + theirs.units)
        return _Candidate(both, _numbered(self.codes * other.levels + other.codes))


class _Verdict(NamedTuple):
    evidence: float
    gain: float  # the share of the squared error that it removes

    def passes(self, worth: float) -> bool:
        return self.evidence > _CLEAR and self.gain > worth


class FeatureSearch:
    """What the trials find in one dataset. Each is made when it is first asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._variables = dataset, dataset.schema.variables
        self._verdicts: dict[frozenset[int], _Verdict] = {}

    @cached_property
    def combination_sums(self) -> CombinationSums | None:
        """The target's totals by the levels of the `combinations` that there is room for."""
        dataset, rows = self._dataset, self._dataset.sample.rows
        classes = encoded_classes(dataset.target, rows.truth)
        if not (found := self.combinations[: _MOST_COMBINED_INPUTS // (1 + len(classes))]):
            return None
        owned = OwnedRows(rows.values, dataset.subjects)
        return fit_combinations(dataset.source, owned, found, classes, int(rows.folds.max()) + 2)

    @cached_property
    def combinations(self) -> list[Combination]:
        """Single columns first, and then pairs and threes with the most useful first."""
        variables, eligible = self._variables, self._eligible
        categories = [each for place, each in eligible.items() if variables[place].is_code]
        # What tells a known subject is a category too, however many columns it takes.
        key = [
            c for at, c in eligible.items() if variables[at].column.name in self._dataset.known_by
        ]
        subjects = [reduce(_Candidate.joined, key[: MOST_VARIABLES - 2])] if len(key) > 1 else []
        found = [*subjects, *self._codes]
        paired = self._most_telling([*found, *categories])[:_PAIRED]
        found += [each for each in categories if each.levels > FLAGGED_LEVELS]
        pairs = self._passing(_joins(combinations(paired, 2)))
        threes = _joins((pair, third) for pair in pairs[:_EXTENDED] for third in paired)
        return [each.combination for each in found + self._passing([*pairs, *threes])]

    @cached_property
    def ratios(self) -> Ratios | None:
        """Ratios and differences. Each adds to what those before it say."""
        codes = {each.combination.places for each in self._codes}
        numbers = [
            _Candidate(each.combination, self._bands[place])
            for place, each in self._eligible.items()
            if not (self._variables[place].is_code or (place,) in codes)
            and each.levels > _BANDS_OF_A_RATIO
        ]
        if len(numbers) < 2:
            return None
        places = [each.combination.places[0] for each in self._most_telling(numbers)[:_COMPARED]]
        some = slice(_ROWS_FOR_RATIOS)
        values, left, folds = self._values[some], self._left[:, some], self._folds[some]
        bands = dict(self._banded_ratios(places, values))
        found: list[Ratio] = []
        while len(found) < _MOST_RATIOS:
            verdicts = {ratio: _try(own, left, folds) for ratio, own in bands.items()}
            if not (
                bands := {r: b for r, b in bands.items() if verdicts[r].passes(_WORTH_A_RATIO)}
            ):
                break
            found.append(max(bands, key=lambda ratio: verdicts[ratio].gain))
            left = _residuals(left, [bands.pop(found[-1])])
        return Ratios.fit(found, values) if found else None

    def _banded_ratios(self, places: Sequence[int], values: Floats) -> Iterator[tuple[Ratio, Ints]]:
        variables = self._variables
        ratios = [
            Ratio(first, second, divides)
            for first, second in combinations(places, 2)
            for divides in (False, True)
            if variables[first].is_day == variables[second].is_day
            and not (divides and variables[first].is_day)
        ]
        if not ratios:
            return
        with np.errstate(over="ignore"):
            computed = Ratios.fit(ratios, values).read(np, values)
        for ratio, cells in zip(ratios, computed.T, strict=True):
            if not np.isinf(cells).any():
                ordered = np.sort(cells)
                edges = ordered[:: max(1, len(ordered) // _BANDS_OF_A_RATIO)]
                yield ratio, np.searchsorted(edges, cells, "right")

    @cached_property
    def _codes(self) -> list[_Candidate]:
        """Whole numbers whose values say more than their order does. A few need no help."""
        whole = [
            each
            for place, each in self._eligible.items()
            if self._variables[place].is_amount
            and each.combination.units == (1.0,)
            and _MOST_BANDS < each.levels < 0.9 * len(each.codes)
        ]
        return [
            each
            for each in self._passing(whole)
            for cells in [self._values[:, each.combination.places[0]]]
            if not smoothness(cells, list(self._outcomes)).is_smooth
        ]

    def _most_telling(self, candidates: Sequence[_Candidate]) -> list[_Candidate]:
        return sorted(candidates, key=lambda c: -_try(c.codes, self._outcomes, self._folds).gain)

    def _passing(self, candidates: Iterable[_Candidate]) -> list[_Candidate]:
        """The most useful first. Of several that divide the rows alike, the first is kept."""
        found: dict[tuple[float, int], _Candidate] = {}
        for each in candidates:
            verdict, places = self._verdict(each), each.combination.places
            # A pair would pass on nothing but what one of its two says alone.
            alone = [self._verdict(self._alone[place]).gain for place in places if places[1:]]
            if verdict.passes(_WORTH_A_COMBINATION + _ECHO * max([0.0, *alone])):
                found.setdefault((-round(verdict.gain, 10), each.levels), each)
        return [found[key] for key in sorted(found)]

    def _verdict(self, candidate: _Candidate) -> _Verdict:
        if (key := frozenset(candidate.combination.places)) not in self._verdicts:
            self._verdicts[key] = _try(candidate.codes, self._left, self._folds)
        return self._verdicts[key]

    @cached_property
    def _rows(self) -> Ints:
        """Those that the trials use, in random order."""
        rows = len(self._dataset.sample.rows)
        return random_rows(rows, min(_MOST_ROWS, _MOST_CELLS // len(self._variables)))

    @cached_property
    def _values(self) -> Floats:
        return self._dataset.sample.rows.values[self._rows]

    @cached_property
    def _folds(self) -> Ints:
        return self._dataset.sample.rows.folds[self._rows]

    @cached_property
    def _outcomes(self) -> Floats:
        """(outcome, row), each with a mean of zero."""
        outcomes = outcomes_of(self._dataset.sample.rows.truth[self._rows], self._dataset.target)
        return np.array([outcome - outcome.mean() for outcome in outcomes])

    @cached_property
    def _left(self) -> Floats:
        return _residuals(self._outcomes, list(self._bands.values()))

    @cached_property
    def _alone(self) -> dict[int, _Candidate]:
        """Each input as a category, by its place."""
        found = {}
        for place in self._dataset.inputs:
            values, codes = np.unique(self._values[:, place], return_inverse=True)
            unit = _UNIT_OF_FRACTIONS if (values % 1 > 0).any() else 1.0
            found[place] = _Candidate(Combination((place,), (unit,)), codes)
        return found

    @cached_property
    def _bands(self) -> dict[int, Ints]:
        return {p: _bands(c.codes, self._variables[p].is_code) for p, c in self._alone.items()}

    @cached_property
    def _eligible(self) -> dict[int, _Candidate]:
        """A constrained column must keep its order, and a period's number will not come again."""
        variables, timeline = self._variables, self._dataset.timeline
        periods = {
            place
            for place, each in enumerate(variables)
            if timeline and each.column.name == timeline.column and not each.is_day
        }
        return {
            place: each
            for place, each in self._alone.items()
            if not (variables[place].label or variables[place].column.direction or place in periods)
        }


def _numbered(codes: Ints) -> Ints:
    if codes.max() > 8 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    numbers: Ints = np.cumsum(np.bincount(codes) > 0)[codes] - 1
    return numbers


def _bands(codes: Ints, is_category: bool) -> Ints:
    """A category's commonest levels, or a few stretches of a number's."""
    sizes = np.bincount(codes)
    if is_category:
        bands = np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), FLAGGED_LEVELS)
    elif len(sizes) <= _MOST_BANDS:
        return codes
    else:
        count = min(_MOST_BANDS, len(sizes) // _LEVELS_IN_A_BAND)
        bands = (sizes.cumsum() - sizes // 2 - 1) * count // len(codes)
    of_rows: Ints = bands[codes]
    return of_rows


def _residuals(outcomes: Floats, bands: Sequence[Ints]) -> Floats:
    """(outcome, row): what an additive model leaves, fitted by backfitting."""
    left, sizes = outcomes.copy(), [np.bincount(own) + SMOOTHING for own in bands]
    for residual in left:
        for own, size in [*zip(bands, sizes, strict=True)] * _PASSES:
            residual -= (np.bincount(own, residual) / size)[own]
    return left


def _joins(pairs: Iterable[tuple[_Candidate, _Candidate]]) -> Iterator[_Candidate]:
    """Each pair as one candidate, unless it says no more than one of its parts."""
    for first, second in pairs:
        if set(first.combination.places).isdisjoint(second.combination.places):
            both = first.joined(second)
            if both.levels >= max(_FEWEST_LEVELS, 1.05 * max(first.levels, second.levels)):
                yield both


def _try(codes: Ints, left: Floats, folds: Ints) -> _Verdict:
    shape = (int(folds.max()) + 1, int(codes.max()) + 1)
    cells = folds * shape[1] + codes

    def elsewhere(amounts: Floats | None) -> Floats:
        totals = np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape)
        others: Floats = (totals.sum(axis=0) - totals).ravel()
        return others

    rows = elsewhere(None)
    trust = (rows > 1) / (rows + SMOOTHING)
    guesses = np.array([(elsewhere(residual) * trust)[cells] for residual in left])
    products = np.sum(guesses * left, axis=0)
    total, size = float(products.sum()), float(np.sum(guesses * guesses) * np.sum(left * left))
    spread = float(np.sum(products * products)) ** 0.5
    return _Verdict(total / (spread or 1.0), total * abs(total) / (size or 1.0))
