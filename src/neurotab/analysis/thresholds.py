"""Choosing the cut-off from costs, or from a wanted recall or precision."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from neurotab.analysis.kept import require_kept
from neurotab.analysis.tradeoff import first_with_recall, last_with_precision, precisions
from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError
from neurotab.model.summaries import Tradeoff
from neurotab.model.trained import TrainedModel

Goal = Literal["cost", "recall", "precision"]


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What a missed positive costs, what acting on a row costs, and how often acting works."""

    miss_cost: float
    action_cost: float
    save_rate: float = 1.0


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
        return self.chosen.cutoff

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
        return {"cutoff": self.cutoff, **asdict(self), "gains": self.gains}


def choose_threshold(
    model: TrainedModel,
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
    if model.target.positive is None:
        raise OptionError(
            f"A cut-off needs a model of two classes, and this one's task is {model.target.task}."
        )
    tradeoff = require_kept(model.tradeoff, "choosing a cut-off")
    costs = _costs(miss_cost, action_cost, save_rate)
    caught, false_alarms = tradeoff.caught, tradeoff.false_alarms
    if not caught[-1]:
        raise OptionError(
            f"No held-out row has the class {model.target.positive!r}, so no cut-off can be "
            "judged. Train on more rows of that class."
        )
    goal: Goal
    if recall is not None and precision is not None:
        raise OptionError("Give --recall or --precision, not both: each sets the cut-off.")
    if recall is not None:
        goal, point = "recall", int(first_with_recall(caught, _share("recall", recall)))
    elif precision is not None:
        wanted = _share("precision", precision)
        goal, point = "precision", int(last_with_precision(caught, false_alarms, wanted))
        if not caught[point]:
            best = math.floor(precisions(caught, false_alarms).max() * 1000) / 1000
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
        positive=model.target.positive,
        rows=tradeoff.rows,
        source=tradeoff.source,
        chosen=_outcome(tradeoff, point, costs),
        half=_outcome(tradeoff, int(np.argmax(tradeoff.cutoffs == 0.5)), costs),
        everyone=_outcome(tradeoff, -1, costs),
        no_one=_outcome(tradeoff, 0, costs),
    )


def with_threshold(model: TrainedModel, threshold: Threshold) -> TrainedModel:
    """Return the model with the chosen cut-off. Its `evaluation` still states its own."""
    return replace(model, cutoff=threshold.cutoff)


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


def _outcome(tradeoff: Tradeoff, point: int, costs: Costs | None) -> Outcome:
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
