"""What training keeps for later questions. Each has a capped size, and none holds a table's row."""

from dataclasses import dataclass

from neurotab.base.arrays import Tensor
from neurotab.model.bins import Bins


@dataclass(frozen=True, kw_only=True)
class Background:
    """Synthetic rows, against which a row's prediction is explained."""

    values: Tensor  # (row, column)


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


@dataclass(frozen=True, kw_only=True)
class SpreadTerm:
    """How much one column's value widens or narrows a range."""

    column: int  # its place in `values`
    bins: Bins
    factors: Tensor  # (bin,)


@dataclass(frozen=True, kw_only=True)
class Spread:
    """The usual size of a row's error: a curve over its prediction, times a factor per term."""

    predictions: Tensor  # (knot,), rising
    sizes: Tensor  # (knot,)
    terms: tuple[SpreadTerm, ...]


@dataclass(frozen=True, kw_only=True)
class Ranges:
    """Held-out errors (truth less prediction), each in units of its own row's spread."""

    spread: Spread
    errors: Tensor  # (point,), rising
    at_most: Tensor  # (point,) the share of rows with this error or a lower one
    at_least: Tensor  # (point,) the share with this error or a higher one
    rows: int


@dataclass(frozen=True, kw_only=True)
class ColumnSummary:
    """How one used column was spread over a sample of the training rows."""

    bins: Bins
    counts: tuple[int, ...]  # (bin,)
    mean: float | None  # of a number or a date
    # Outside these a value is foreign: a new category, or a number far from all known ones.
    lowest: float
    highest: float
    foreign_share: float  # the share of foreign values to expect in more rows of the same kind


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """The smallest hashes of the training rows. They show a repeat, and cannot give a row back."""

    hashes: Tensor  # uint32 (hash,), rising
    limit: int  # every training row's hash up to this one is kept
    chance: float  # the share of fresh rows that would match by coincidence
