"""How well scores put the positive rows first, whatever the cut-off."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.metrics.confidence import Estimate
from neurotab.metrics.losses import shares_of, sums_by, weighted_sum


@dataclass(frozen=True)
class Ranking:
    """Rows sorted once into levels of equal score, highest first. Masses are shares of weight."""

    is_positive: Bools  # (row,)
    level: Ints  # (row,)
    scores: Floats  # (level,)
    positives: Floats  # (level,)
    negatives: Floats  # (level,)

    @classmethod
    def of(cls, is_positive: Bools, score: Floats, weights: Floats | None = None) -> Self:
        shares = shares_of(weights, len(score))
        is_positive = np.asarray(is_positive, dtype=bool)
        if not (counted := shares > 0).all():
            is_positive, score, shares = is_positive[counted], score[counted], shares[counted]
        negated, level = np.unique(-score, return_inverse=True)
        positives = sums_by(level, shares * is_positive)
        return cls(is_positive, level, -negated, positives, sums_by(level, shares * ~is_positive))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    def gains(self) -> tuple[Floats, Floats]:
        """Return the shares of all rows and of the positives taken, level by level from zero."""
        return running_share(self.positives + self.negatives), running_share(self.positives)

    def area_under_roc(self) -> Estimate:
        """The influences are DeLong's (1988) placements; a tie counts as half."""
        positive, negative = self.positives.sum(), self.negatives.sum()
        negatives_below = 1 - (self.negatives.cumsum() - self.negatives / 2) / negative
        positives_above = (self.positives.cumsum() - self.positives / 2) / positive
        value = weighted_sum(self.positives, negatives_below) / positive
        return self._estimate(
            value, (negatives_below - value) / positive, (positives_above - value) / negative
        )

    def average_precision(self) -> Estimate:
        positive, taken = self.positives.sum(), (self.positives + self.negatives).cumsum()
        precision = self.positives.cumsum() / taken
        value = weighted_sum(self.positives, precision) / positive
        # A row moves the precision at its own level and at every level under it.
        reach = self.positives / taken
        lowers = (reach * precision)[::-1].cumsum()[::-1]
        raises = reach[::-1].cumsum()[::-1] - lowers
        return self._estimate(value, (precision - value + raises) / positive, -lowers / positive)

    def recall_in_top(self, share: float) -> Estimate:
        """Return the share of positives in the top `share` of rows. Ties are split evenly."""
        taken, caught = self.gains()
        before, value, after = np.interp([share / 2, share, share * 3 / 2], taken, caught)
        inside = np.clip((share - taken[:-1]) / (self.positives + self.negatives), 0, 1)
        # A row that enters the top pushes out rows at its edge, and the positives among them.
        displaced = (after - before) / share * (inside - share)
        gained = (inside - value) / self.positives.sum()
        return self._estimate(value, gained - displaced, -displaced)

    def _estimate(self, value: float, if_positive: Floats, if_negative: Floats) -> Estimate:
        influence = np.where(self.is_positive, if_positive[self.level], if_negative[self.level])
        return Estimate(float(value), influence)


def running_share(mass: Floats) -> Floats:
    """Return the running total of `mass` as a share, from exactly zero to exactly one."""
    total = np.concatenate([[0.0], mass.cumsum()])
    share: Floats = total / (total[-1] or 1.0)
    return share


def auc(is_positive: Bools, score: Floats, weights: Floats | None = None) -> float:
    """Return the chance that a positive row outscores a negative one; 0.5 if either is absent."""
    ranking = Ranking.of(is_positive, score, weights)
    return ranking.area_under_roc().value if ranking.has_both_classes else 0.5
