"""Choosing the cut-off from costs, or from a wanted recall or precision.

Training reduces its held-out results to the few cut-offs that can ever be the best.
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints, Tensor, line_up
from neurotab.base.errors import OptionError

# A recall or precision in these steps gets the very cut-off that all rows would give.
_STEPS = 1000
_ROUNDING = 1e-12

Goal = Literal["cost", "recall", "precision"]


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """What acting from each cut-off up would have done on held-out rows, from no one to everyone.

    With weights, the counts are weights, scaled to add up to `rows`.
    """

    cutoffs: Tensor  # (point,), falling; one is 0.5
    caught: Tensor  # (point,) positive rows at or over the cut-off
    false_alarms: Tensor  # (point,) negative rows at or over it
    rows: int
    source: str

    def is_valid(self) -> bool:
        """Say whether the loaded arrays are of one length."""
        return line_up(self.cutoffs, self.caught, self.false_alarms)


def make_tradeoff(is_positive: Bools, score: Floats, weights: Floats, source: str) -> Tradeoff:
    """Count what each cut-off catches. A cut-off lies halfway between two rows' scores."""
    negated, level = np.unique(-score, return_inverse=True)
    scores, weights = -negated, weights / weights.mean()
    caught, false_alarms = (
        np.concatenate([[0.0], np.bincount(level, weights * side).cumsum()])
        for side in (is_positive, ~is_positive)
    )
    halfway = np.maximum((scores[:-1] + scores[1:]) / 2, np.nextafter(scores[1:], 2))
    cutoffs = np.concatenate([[max(1.0, np.nextafter(scores[0], 2))], halfway, [0.0]])

    # A cut-off that adds only negatives is never the best, whatever the goal.
    kept = np.flatnonzero(np.diff(caught, prepend=-1.0))
    if len(kept) > 2 * _STEPS:
        shares = np.arange(1, _STEPS + 1) / _STEPS
        choices = (
            kept[_convex_hull(false_alarms[kept], caught[kept])],
            _first_with_recall(caught, shares),
            _last_with_precision(caught, false_alarms, shares),
        )
        kept = np.concatenate(choices)
    kept = np.union1d(kept, [len(scores)])
    half = np.count_nonzero(scores >= 0.5)
    place = np.count_nonzero(cutoffs[kept] > 0.5)
    return Tradeoff(
        cutoffs=np.insert(cutoffs[kept], place, 0.5),
        caught=np.insert(caught[kept], place, caught[half]),
        false_alarms=np.insert(false_alarms[kept], place, false_alarms[half]),
        rows=len(score),
        source=source,
    )


def _precisions(caught: Floats, false_alarms: Floats) -> Floats:
    """The precision at each point, or 0 where no row is flagged."""
    return caught / np.maximum(caught + false_alarms, np.finfo(float).tiny)


def _first_with_recall(caught: Floats, wanted: Floats | float) -> Ints:
    """The point with the highest cut-off among those with the wanted recall."""
    return np.asarray(np.searchsorted(caught, caught[-1] * (1 - _ROUNDING) * wanted))


def _last_with_precision(caught: Floats, false_alarms: Floats, wanted: Floats | float) -> Ints:
    """The first point with the best recall among those with the wanted precision, or else 0."""
    best_from_here = np.maximum.accumulate(_precisions(caught, false_alarms)[::-1])[::-1]
    last = np.searchsorted(-best_from_here, _ROUNDING - wanted, side="right") - 1
    return np.asarray(np.searchsorted(caught, caught[np.maximum(last, 0)]))


def _convex_hull(x: Floats, y: Floats) -> Ints:
    """The corners of the ROC curve's upper hull, on which the cheapest cut-off always lies."""
    kept = np.arange(len(x))
    while True:
        across, up = np.diff(x[kept]), np.diff(y[kept])
        is_dent = up[:-1] * across[1:] <= up[1:] * across[:-1]
        if not is_dent.any():
            return kept
        kept = np.delete(kept, np.flatnonzero(is_dent) + 1)


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What a missed positive costs, what acting on a row costs, and how often acting works."""

    miss_cost: float
    action_cost: float
    save_rate: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Aim:
    """What a cut-off is for, as `choose_threshold` takes it. A model keeps it for `retrain`."""

    miss_cost: float | None = None
    action_cost: float | None = None
    save_rate: float | None = None
    recall: float | None = None
    precision: float | None = None

    def to_dict(self) -> dict[str, float]:
        """Return the parts that were given."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def costs(self) -> Costs | None:
        """The costs, if they were given."""
        return _costs(self.miss_cost, self.action_cost, self.save_rate)

    @property
    def flags(self) -> str:
        """The same, as `threshold` takes it on the command line.

        >>> Aim(miss_cost=500.0, action_cost=20.0).flags
        '--miss-cost 500 --action-cost 20'
        """
        pairs = self.to_dict().items()
        return " ".join(f"--{name.replace('_', '-')} {value:.15g}" for name, value in pairs)


class ChosenCutoff(float):
    """A cut-off that knows its aim, so that `with_cutoff(chosen.cutoff)` keeps both."""

    aim: Aim


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one policy would have done on the held-out rows. With weights, counts are weighted."""

    cutoff: float
    flagged: float
    caught: float
    missed: float
    false_alarms: float
    recall: float
    precision: float | None  # None where no row is flagged
    cost: float | None  # None without costs


@dataclass(frozen=True, kw_only=True)
class Threshold:
    """The chosen cut-off beside the three obvious policies."""

    goal: Goal
    wanted: float | None  # the recall or precision asked for
    costs: Costs | None
    positive: str
    rows: int  # the held-out rows, over which counts and costs are totals
    source: str
    chosen: Outcome
    half: Outcome  # the cut-off 0.5
    everyone: Outcome
    no_one: Outcome

    @property
    def cutoff(self) -> float:
        """Act on rows whose probability is at least this."""
        cutoff = ChosenCutoff(self.chosen.cutoff)
        wanted = {} if self.wanted is None else {str(self.goal): float(self.wanted)}
        cutoff.aim = Aim(**(asdict(self.costs) if self.costs else {}), **wanted)
        return cutoff

    @property
    def gains(self) -> dict[str, float]:
        """The cost saved over `half`, `everyone` and `no_one`. It is empty without costs."""
        others = {"half": self.half, "everyone": self.everyone, "no_one": self.no_one}
        return {
            name: other.cost - self.chosen.cost
            for name, other in others.items()
            if other.cost is not None and self.chosen.cost is not None
        }

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {"cutoff": self.chosen.cutoff, **asdict(self), "gains": self.gains}


def choose_threshold(
    tradeoff: Tradeoff,
    positive: str,
    *,
    miss_cost: float | None = None,
    action_cost: float | None = None,
    save_rate: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
) -> Threshold:
    """Find the cheapest cut-off, the highest with `recall`, or the best recall with `precision`.

    Costs that come with a recall or a precision price that choice, and do not alter it.
    """
    costs = _costs(miss_cost, action_cost, save_rate)
    caught, false_alarms = tradeoff.caught, tradeoff.false_alarms
    if not caught[-1]:
        raise OptionError(
            f"No held-out row has the class {positive!r}, so no cut-off can be "
            "judged. Train on more rows of that class."
        )
    goal: Goal
    if recall is not None and precision is not None:
        raise OptionError("Give --recall or --precision, not both: each sets the cut-off.")
    if recall is not None:
        goal, point = "recall", int(_first_with_recall(caught, _share("recall", recall)))
    elif precision is not None:
        wanted = _share("precision", precision)
        goal, point = "precision", int(_last_with_precision(caught, false_alarms, wanted))
        if not caught[point]:
            best = math.floor(_precisions(caught, false_alarms).max() * 1000) / 1000
            raise OptionError(
                f"No cut-off reached a precision of {precision:g} on the held-out rows. "
                f"Ask for {best:g} or less."
            )
    elif costs:
        goal, point = "cost", int(_total_costs(tradeoff, costs).argmin())
    else:
        raise OptionError(
            "Say what the cut-off is for: give --miss-cost and --action-cost, "
            "or a wanted --recall or --precision."
        )
    return Threshold(
        goal=goal,
        wanted=recall or precision,
        costs=costs,
        positive=positive,
        rows=tradeoff.rows,
        source=tradeoff.source,
        chosen=outcome_at(tradeoff, point, costs),
        half=outcome_at(tradeoff, int(np.argmax(tradeoff.cutoffs == 0.5)), costs),
        everyone=outcome_at(tradeoff, -1, costs),
        no_one=outcome_at(tradeoff, 0, costs),
    )


def _share(option: str, share: float) -> float:
    if not 0 < share <= 1:
        raise OptionError(
            f"--{option} cannot be {share:g}. Give a share over 0 and up to 1, such as 0.8."
        )
    return share


def _costs(miss: float | None, action: float | None, save_rate: float | None) -> Costs | None:
    if miss is None and action is None and save_rate is None:
        return None
    if miss is None or action is None:
        raise OptionError(
            "Give both --miss-cost (what losing one positive row costs) "
            "and --action-cost (what acting on one row costs)."
        )
    for option, cost in (("miss-cost", miss), ("action-cost", action)):
        if not 0 <= cost < 1e100:
            raise OptionError(f"--{option} cannot be {cost:g}. Give an amount of 0 or more.")
    rate = 1.0 if save_rate is None else _share("save-rate", save_rate)
    return Costs(miss_cost=float(miss), action_cost=float(action), save_rate=float(rate))


def _total_costs(tradeoff: Tradeoff, costs: Costs) -> Floats:
    lost = tradeoff.caught[-1] - costs.save_rate * tradeoff.caught
    flagged = tradeoff.caught + tradeoff.false_alarms
    return np.asarray(costs.miss_cost * lost + costs.action_cost * flagged, np.float64)


def outcome_at(tradeoff: Tradeoff, point: int, costs: Costs | None) -> Outcome:
    """What acting from one of the cut-offs would have done. Some row must be positive."""
    caught, false_alarms = float(tradeoff.caught[point]), float(tradeoff.false_alarms[point])
    positives, flagged = float(tradeoff.caught[-1]), caught + false_alarms
    return Outcome(
        cutoff=float(tradeoff.cutoffs[point]),
        flagged=flagged,
        caught=caught,
        missed=positives - caught,
        false_alarms=false_alarms,
        recall=caught / positives,
        precision=caught / flagged if flagged else None,
        cost=float(_total_costs(tradeoff, costs)[point]) if costs else None,
    )
