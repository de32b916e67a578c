"""Constrained columns along which the target clearly moves the other way.

The model cannot follow such a move, so it is left in the errors of held-out rows: they are high in
one stretch of the column, and low in a later one. A model that merely rises too steeply leaves the
same pattern, so its own rise between the two stretches is taken off. Columns that move with the
constrained one take over some of its effect, so the errors are also regressed on the closest. Where
they could take over all of it, only the target itself can still show the move.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from neurotab.analysis.checks.evidence import centred_ranks
from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.groups import dense
from neurotab.base.privacy import Blur, holders
from neurotab.base.sampling import random_rows
from neurotab.base.threads import single_threaded_blas
from neurotab.base.words import as_options
from neurotab.features.monotone import output_sign
from neurotab.features.scaling import mean_and_deviation, varied_quantiles
from neurotab.predictor.predictor import HeldOut
from neurotab.table import Schema, Target, Variable

_EDGES = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])  # quantiles
_FEWEST_SUBJECTS = 20  # in a stretch
_MOST_ROWS, _PROBED_ROWS = 50_000, 200  # in all, and of each bin
_COMPANIONS = 8
# Standard errors. There are many more pairs of stretches than ways to compare the two ends.
_CLEAR_AT_ENDS, _CLEAR = 3.3, 4.2
_WORTH, _LARGE = 0.1, 0.5  # of the errors' deviation
_REPLACEABLE = 0.8  # the share of a column's variance in rank that its companions explain


def check_directions(schema: Schema, target: Target, held_out: HeldOut) -> tuple[Finding, ...]:
    """Find the constraints that the data contradict, over all of a column or over a part of it."""
    if not schema.constraints:
        return ()
    chosen = random_rows(len(held_out.rows), _MOST_ROWS)
    rows, groups = held_out.rows.take(chosen), dense(held_out.groups[chosen])
    held_out = replace(held_out, rows=rows, groups=groups, predicted=held_out.predicted[chosen])
    places = [place for place, variable in enumerate(schema.variables) if not variable.is_code]
    graded, found = np.column_stack([centred_ranks(rows.values[:, at]) for at in places]), []
    with single_threaded_blas():
        for at, place in enumerate(places):
            variable, own = schema.variables[place], graded[:, at]
            if not ((sign := output_sign(variable, target)) and own.any()):
                continue
            closest = np.argsort(-np.abs(own @ graded), kind="stable")
            closest = closest[closest != at][:_COMPANIONS]
            stretches, companions = _Stretches(held_out, place, sign), graded[:, closest]
            stand_in = None
            pair = stretches.against_the_model(companions)
            if pair is None and _explained(own, companions) > _REPLACEABLE:
                pair = stretches.against_the_target()
                stand_in = schema.variables[places[closest[0]]].column.name
            if pair is not None:
                found.append(_finding(variable, target, stretches.middles(pair), stand_in))
    return tuple(found)


@dataclass(frozen=True)
class _Stretches:
    """Every pair of a lower and a higher run of one column's bins."""

    held_out: HeldOut
    place: int
    sign: int  # in which the last output must move

    def against_the_model(self, companions: Floats) -> int | None:
        """The pair between which the target most clearly falls, other things being equal."""
        falls, errors = self._falls(self._errors, companions)
        needed = np.maximum(errors, _WORTH)
        if not (falls > needed).any():
            return None
        margins = (falls - self._rises) / needed
        return int(margins.argmax()) if margins.max() > 1 else None

    def against_the_target(self) -> int | None:
        """The pair of ends between which the target alone falls far, while the model lies level."""
        truth = self.held_out.rows.truth
        centred = truth - mean_and_deviation(truth)[0]
        falls, errors = self._falls(self.sign * centred, np.zeros((len(truth), 0)))
        if not (is_large := self._at_ends & (falls > np.maximum(2 * errors, _LARGE))).any():
            return None
        best = int(np.where(is_large, falls / errors, 0).argmax())
        return best if self._rises[best] < _WORTH else None

    def middles(self, pair: int) -> list[float]:
        """A round value from the middle of each stretch."""
        cells = self.held_out.rows.values[:, self.place]
        inside = (np.append(bins, False)[self._bins] for bins in self._pairs[:, pair])
        middles = np.array([np.quantile(cells[own], 0.5, method="lower") for own in inside])
        rounded: list[float] = Blur(cells, self.held_out.groups).rounded(middles).tolist()
        return rounded

    @cached_property
    def _errors(self) -> Floats:
        errors: Floats = self.sign * (self.held_out.rows.truth - self.held_out.predicted[:, -1])
        return errors

    @cached_property
    def _unit(self) -> float:
        return mean_and_deviation(self._errors)[1] or 1.0

    @cached_property
    def _bins(self) -> Ints:
        """(row,), with the gaps in a bin after all others."""
        cells = self.held_out.rows.values[:, self.place]
        known = ~np.isnan(cells)
        bins = np.searchsorted(varied_quantiles(cells[known], _EDGES), cells)
        return np.where(known, bins, bins[known].max() + 1)

    @cached_property
    def _count(self) -> int:
        return int(self._bins[~np.isnan(self.held_out.rows.values[:, self.place])].max()) + 1

    @cached_property
    def _pairs(self) -> Bools:
        """(2, pair, bin): which bins make up the lower stretch, and which the higher."""
        bins = np.arange(self._count)
        ends = np.array(list(combinations_with_replacement(range(self._count + 1), 4))).T[..., None]
        pairs = (bins >= ends[::2]) & (bins < ends[1::2])
        subjects = holders(self._bins, self._count + 1, self.held_out.groups)[:-1]
        enough: Bools = pairs[:, (pairs @ subjects >= _FEWEST_SUBJECTS).all(axis=0)]
        return enough

    @property
    def _at_ends(self) -> Bools:
        return self._pairs[0, :, 0] & self._pairs[1, :, -1]

    @cached_property
    def _shares(self) -> Floats:
        """(2, pair, bin): each bin's share of the stretch."""
        sizes = self._pairs * np.bincount(self._bins, self.held_out.rows.weights)[: self._count]
        shares: Floats = sizes / sizes.sum(axis=2, keepdims=True)
        return shares

    def _falls(self, amounts: Floats, companions: Floats) -> tuple[Floats, Floats]:
        """For each pair: how far the mean of (row,) `amounts` falls, and how far luck may reach."""
        design = np.c_[self._bins[:, None] == np.arange(self._count + 1), companions]
        weighted = design * self.held_out.rows.weights[:, None]
        # (row, bin): each bin's mean, with the companions held equal, as a weighted sum of rows.
        pulls = weighted @ np.linalg.pinv(design.T @ weighted, hermitian=True)[:, : self._count]
        groups, scaled = self.held_out.groups, amounts / self._unit
        by_subject = np.column_stack([np.bincount(groups, own * scaled) for own in pulls.T])
        contrasts = self._shares[0] - self._shares[1]
        # A subject's rows share their errors. And a stretch may lack a rare class by luck, which
        # would make its errors look steady, so none counts as steadier than the table.
        variances = [(contrasts @ (x.T @ x) * contrasts).sum(axis=1) for x in (by_subject, pulls)]
        clear = np.where(self._at_ends, _CLEAR_AT_ENDS, _CLEAR)
        return contrasts @ by_subject.sum(axis=0), clear * np.sqrt(np.maximum(*variances))

    @cached_property
    def _rises(self) -> Floats:
        """For each pair, what the model gains as its rows go from low values to high ones."""
        values, count = self.held_out.rows.values, self._count
        probed = [np.resize(np.flatnonzero(self._bins == b), _PROBED_ROWS) for b in range(count)]
        predict = next(iter(self.held_out.predictors.values())).predict
        means = []  # (bin of the rows, bin of the values)
        for own in probed:
            changed = np.tile(values[own], (count, 1))
            changed[:, self.place] = values[np.concatenate(probed), self.place]
            means.append(predict(changed)[:, -1].reshape(count, -1).mean(axis=1))
        lower, higher = self._shares
        rises: Floats = ((lower + higher) / 2 @ means * (higher - lower)).sum(axis=1)
        return self.sign * rises / self._unit


def _explained(column: Floats, others: Floats) -> float:
    """The share of a centred column's variance that a line through `others` explains."""
    shared = column @ others
    return float(shared @ np.linalg.pinv(others.T @ others) @ shared / (column @ column))


def _finding(
    variable: Variable, target: Target, middles: list[float], stand_in: str | None
) -> Finding:
    name, direction = variable.column.name, str(variable.column.direction)
    what = repr(target.name)
    if target.positive is not None:
        what = f"the chance that {what} is {target.positive!r}"
    low, high = map(variable.show, middles)
    move = (
        f"{what} clearly {'falls' if direction == 'increasing' else 'rises'} as {name!r} goes from "
        f"about {low} to about {high}"
    )
    if stand_in is None:
        rest = (
            f"other things being equal, {move}. The model keeps the constraint, and is less "
            "accurate for it. Check the direction, and that none of its values stands for a gap."
        )
    else:
        rest = (
            f"{move}. The model keeps the constraint by giving the column next to no effect, and "
            f"follows others that move with it, such as {stand_in!r}. Check the direction, or "
            "constrain those too."
        )
    message = f"The data disagree with {as_options(direction, [name])}: {rest}"
    return Finding(kind="direction", columns=(name,), message=message)
