"""The transform, centre, spread and filling of each continuous input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Array, Floats, Namespace, Tensor
from neurotab.base.errors import RecipeError
from neurotab.base.privacy import round_to_spread
from neurotab.features.imputation import fit_equations, impute
from neurotab.features.preparation import Gaps, Scaling, Transform

# A wild value at scoring time must not overflow float32 inside the network.
_LOWEST, _HIGHEST = np.array(-1e6), np.array(1e6)
SOFTNESS = 1 / 3.0**2


@dataclass(frozen=True, kw_only=True)
class Scaler:
    """Straightens, fills and scales the continuous inputs. Every array is (scalar,)."""

    log_unit: Tensor  # 0 where no logarithm is taken
    rooted: Tensor
    centre: Tensor
    spread: Tensor
    fill: Tensor  # in scaled units
    softness: Tensor  # 1 / limit² where values are clipped softly, else 0
    imputed: Tensor
    precision: Tensor | None = None  # (scalar, scalar), of the scaled values
    mean: Tensor | None = None

    def scale(self, xp: Namespace, scalars: Array) -> Array:
        """(row, scalar) with gaps -> (row, scalar) without."""
        if self._straightens:
            scalars = straighten(xp, scalars, self.log_unit, self.rooted)
        gaps = xp.isnan(scalars)
        scaled = (scalars - xp.asarray(self.centre)) / xp.asarray(self.spread)
        scaled = xp.where(gaps, xp.asarray(self.fill), scaled)
        scaled = xp.minimum(xp.maximum(scaled, xp.asarray(_LOWEST)), xp.asarray(_HIGHEST))
        if self.precision is not None and self.mean is not None:
            wanted = gaps & xp.asarray(self.imputed)
            scaled = impute(xp, scaled, wanted, self.mean, self.precision)
        return scaled / xp.sqrt(1.0 + scaled * scaled * xp.asarray(self.softness))

    @cached_property
    def _straightens(self) -> bool:
        return bool(self.log_unit.any() or self.rooted.any())


def straighten(xp: Namespace, scalars: Array, log_unit: Tensor, rooted: Tensor) -> Array:
    """Take logarithms and roots of the chosen columns, mirrored for negative values."""
    logged = log_unit > 0
    size = xp.abs(scalars)
    if rooted.any():
        size = xp.where(xp.asarray(rooted), xp.sqrt(size), size)
    if logged.any():
        size = xp.where(
            xp.asarray(logged), xp.log(1.0 + size / xp.asarray(log_unit + ~logged)), size
        )
    return xp.where(scalars < 0.0, -size, size)


@dataclass(frozen=True)
class ScalarSteps:
    """What to do to one continuous input."""

    name: str
    scaling: Scaling
    transform: Transform = "none"
    gaps: Gaps = "median"


def fit_scaler(scalars: Floats, steps: Sequence[ScalarSteps], *, rounded: bool) -> Scaler:
    """Learn from (row, scalar), which holds NaN for gaps.

    A median or a range is some row's cell, so the figures of real rows are `rounded`.
    """
    fitted = [_fit_one(*pair, rounded) for pair in zip(scalars.T, steps, strict=True)]
    figures: Floats = np.reshape(fitted, (-1, 6))
    log_unit, rooted, centre, spread, typical, reach = figures.T
    if rounded:
        is_scaled = np.array([step.scaling != "none" for step in steps], dtype=bool)
        # One value throughout has no spread to round by, but must still end up near 0.
        size = np.where(reach > 0, reach, np.abs(typical))
        spread = np.where(is_scaled & (reach == 0), size, spread)
        size = np.where(is_scaled, np.minimum(size, spread), size)
        centre, typical = (round_to_spread(x, size, digits=2) for x in (centre, typical))
        spread = round_to_spread(spread, spread)
    spread = np.where(spread > 0, spread, 1.0)
    scaler = Scaler(
        log_unit=log_unit,
        rooted=rooted > 0,
        centre=centre,
        spread=spread,
        fill=(typical - centre) / spread,
        softness=np.zeros(len(steps)),
        imputed=np.array([step.gaps == "mice" for step in steps], dtype=bool),
    )
    if scaler.imputed.any():
        first_guess = scaler.scale(np, scalars)
        mean, precision = fit_equations(first_guess, np.isnan(scalars) & scaler.imputed)
        if rounded:
            mean, precision = (round_to_spread(x, x, digits=4) for x in (mean, precision))
        scaler = replace(scaler, mean=mean, precision=precision)
    return replace(scaler, softness=np.array([SOFTNESS * (s.scaling == "robust") for s in steps]))


def _fit_one(column: Floats, step: ScalarSteps, rounded: bool) -> tuple[float, ...]:
    """The log unit, whether it is rooted, the centre, spread and filling, and the usual reach."""
    known = np.sort(column[~np.isnan(column)])
    if not known.size:
        return 0.0, False, 0.0, 1.0, 0.0, 1.0
    two_valued = not ((known > known[0]) & (known < known[-1])).any()
    log_unit, rooted = _choose_transform(known, step, two_valued)
    if rounded:
        log_unit = float(f"{log_unit:.1e}")
    known = _straighten_one(known, log_unit, rooted)
    low, median, high = sorted_quantiles(known, np.array([0.25, 0.5, 0.75]))
    half_range = known[-1] / 2 - known[0] / 2
    if step.scaling == "none":
        centre, spread = 0.0, 1.0
    elif step.scaling == "z_score":
        centre, spread = mean_and_deviation(known)
    elif two_valued:
        centre, spread = known[0] + half_range, half_range
    else:
        centre, spread = median, (high - low) or half_range
    # Between two values, the median would pick a side.
    typical = mean_and_deviation(known)[0] if two_valued else median
    reach = (high - low) or half_range
    return log_unit, rooted, centre, spread, typical, reach


def sorted_quantiles(ordered: Floats, shares: Floats) -> Floats:
    """`numpy.quantile` of values that are already sorted, at a fraction of its cost."""
    position = shares * (len(ordered) - 1)
    below, above = ordered[np.floor(position).astype(int)], ordered[np.ceil(position).astype(int)]
    quantiles: Floats = below + (above - below) * (position % 1)
    return quantiles


def varied_quantiles(cells: Floats, shares: Floats) -> Floats:
    """The distinct cells at these shares of a column, of which a common value takes less.

    >>> varied_quantiles(np.r_[[0.0] * 81, 1:10], np.array([0, 0.25, 0.75, 1])).tolist()
    [0.0, 5.0, 9.0]
    """
    values, rows = np.unique(cells, return_counts=True)
    ranks = np.cumsum(np.sqrt(rows))
    return np.unique(values[np.searchsorted(ranks[:-1], shares * ranks[-1])])


def mean_and_deviation(values: Floats) -> tuple[float, float]:
    """Safe for values whose squares would overflow."""
    # Dividing by a power of two loses no digits.
    unit = math.ldexp(0.5, math.frexp(np.abs(values).max())[1])
    first = values[0] / unit
    shifted = values / unit - first
    return float((first + shifted.mean()) * unit), float(shifted.std() * unit)


def skewness(values: Floats) -> float:
    """The third standardised moment; 0 for a constant."""
    mean, deviation = mean_and_deviation(values)
    standard = (values - mean) / (deviation or 1.0)
    return float(np.mean(standard * standard * standard))


def _choose_transform(known: Floats, step: ScalarSteps, two_valued: bool) -> tuple[float, bool]:
    if step.transform == "none" or (step.transform == "auto" and (known[0] < 0 or two_valued)):
        return 0.0, False
    if known[0] < 0 and step.transform != "signed_log":
        raise RecipeError(
            f"Column {step.name!r} has negative values, such as {known[0]:g}, so it has no "
            f'{step.transform}. Give it transform = "none" or "auto".'
        )
    # log(1 + x) as usual, in smaller units where the values lie below 1 and it would do nothing.
    positive = known[known > 0]
    unit = min(1.0, float(positive[len(positive) // 100])) if positive.size else 1.0
    choices = {"none": (0.0, False), "sqrt": (0.0, True), "log": (unit, False)}
    if step.transform == "signed_log":
        return choices["log"]
    if step.transform != "auto":
        return choices[step.transform]
    return min(choices.values(), key=lambda c: abs(skewness(_straighten_one(known, *c))))


def _straighten_one(known: Floats, log_unit: float, rooted: bool) -> Floats:
    straight: Floats = straighten(np, known, np.array([log_unit]), np.array([rooted]))
    return straight
