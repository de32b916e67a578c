"""Which columns a model leans on, and how its prediction moves with them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

ASSOCIATION_NOTE = (
    "These are associations that the model found, not causes: "
    "changing a column need not change the outcome."
)


@dataclass(frozen=True, kw_only=True)
class Importance:
    """How much the loss rises when one column is shuffled, with a 95% interval."""

    column: str
    value: float
    low: float
    high: float
    share: float  # of the rises of all columns
    is_clear: bool  # more than chance and more than a trifle


@dataclass(frozen=True, kw_only=True)
class Effect:
    """The average prediction when every row is given the same value in one column."""

    column: str
    kind: str  # the column's
    labels: tuple[str, ...]  # (point,) in the user's terms
    positions: tuple[float | None, ...]  # (point,) on an axis; None for a category or a gap
    # By class, or by the target's name for a number. Of many classes, those that move most.
    predicted: dict[str, tuple[float, ...]]


@dataclass(frozen=True, kw_only=True)
class Drivers:
    """Permutation importance (Breiman, 2001) and partial dependence (Friedman, 2001)."""

    importances: tuple[Importance, ...]  # largest first
    effects: tuple[Effect, ...]  # of the leading clear columns, in the same order
    metric: Literal["log_loss", "mae"]
    loss: float  # with nothing shuffled
    rows: int  # how many were measured
    source: str  # the rows from which those were drawn, as a phrase
    unmeasured: int = 0  # columns of a wide table that moved the prediction too little to follow up

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self) | {"note": ASSOCIATION_NOTE}
