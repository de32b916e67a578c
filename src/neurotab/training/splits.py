"""Dividing rows into folds, periods and test rows.

`groups` is a dense code for each row, and a group is never divided.
"""

import math
from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.groups import dense
from neurotab.base.sampling import own_random
from neurotab.features.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Rows in memory, and which of them belong together."""

    rows: Rows
    groups: Ints  # (row,) dense
    origins: Ints | None = None  # (row,) their `source_rows`, if they are of the training table

    def take(self, chosen: Ints | Bools) -> "Sample":
        """The chosen rows."""
        origins = None if self.origins is None else self.origins[chosen]
        return Sample(
            rows=self.rows.take(chosen), groups=dense(self.groups[chosen]), origins=origins
        )


def assign_folds(truth: Floats, groups: Ints, folds: int, seed: int) -> Ints:
    """Deal groups of like size and target to the folds in turn, so that the folds are alike."""
    rng = own_random(seed)
    sizes = np.bincount(groups)
    offsets = truth / 2 - truth.min() / 2  # halved, so that no difference overflows
    # Rounded, so that groups of one class tie whatever their size.
    typical = (np.bincount(groups, offsets / (offsets.max() or 1.0)) / sizes).round(12)
    ranked = np.lexsort((rng.random(len(sizes)), np.round(np.log(sizes)), typical))
    if len(sizes) < 50 * folds and sizes.max() > 2 * sizes.min() + 2:
        return _balance(sizes, typical, folds, rng)[groups]
    # Each round's order is random, or a numeric target would fix the folds whatever the seed.
    rounds = np.tile(np.arange(folds), (math.ceil(len(sizes) / folds), 1))
    is_numeric = len(np.unique(typical)) > max(len(sizes) / 10, 10)
    dealt = rng.permuted(rounds, axis=1) if is_numeric else rounds
    of_group = np.empty(len(sizes), np.intp)
    of_group[ranked] = dealt.ravel()[: len(sizes)]
    return of_group[groups]


def _balance(sizes: Ints, typical: Floats, folds: int, rng: np.random.Generator) -> Ints:
    """For a few uneven groups: the largest first, each to the emptiest fold short of its class."""
    _, classes, counts = np.unique(typical, return_inverse=True, return_counts=True)
    filled, of_group = np.zeros(folds), np.empty(len(sizes), np.intp)
    dealt = np.zeros((len(counts), folds))
    for group in np.lexsort((rng.random(len(sizes)), -sizes)):
        fold = of_group[group] = np.lexsort((filled, dealt[classes[group]]))[0]
        filled[fold] += sizes[group]
        # The commonest class is left free to even out the sizes.
        dealt[classes[group], fold] += classes[group] != counts.argmax()
    return of_group


def shuffled_rows(groups: Ints, seed: int) -> Ints:
    """Rows in random order, with each group's together.

    Without groups, this is the order from which scikit-learn's `train_test_split` cuts.
    """
    places = np.argsort(np.random.RandomState(seed).permutation(groups.max() + 1))
    return np.argsort(places[groups], kind="stable")


def cut_near(ordered_groups: Ints | Floats, wanted: int) -> int:
    """The boundary between two groups that is nearest to `wanted`. There must be one."""
    boundaries = np.flatnonzero(np.diff(ordered_groups)) + 1
    return int(boundaries[np.abs(boundaries - wanted).argmin()])


def split_at_random(
    groups: Ints, classes: Ints | None, share: float, seed: int
) -> tuple[Ints, Ints]:
    """Training rows, in random order, and test rows. Every class keeps a training row."""
    order = shuffled_rows(groups, seed)
    is_test = np.zeros(len(groups), bool)
    is_test[order[: cut_near(groups[order], math.ceil(share * len(groups)))]] = True
    if classes is not None:
        for untrained in np.setdiff1d(classes, classes[~is_test]):
            is_test &= groups != groups[np.argmax(classes == untrained)]
    return order[~is_test[order]], np.flatnonzero(is_test)


def split_by_time(times: Floats, groups: Ints, share: float, seed: int) -> tuple[Bools, Bools]:
    """Earlier rows and the latest ones, with no moment and no group on both sides."""
    ordered = np.sort(times)
    is_late = times >= ordered[cut_near(ordered, round((1 - share) * len(times)))]
    tested = np.zeros(groups.max() + 1, bool)
    tested[groups[is_late]] = True
    if np.count_nonzero(~is_late & ~tested[groups]) < np.count_nonzero(~is_late) / 2:
        # Most groups span both periods. A third give their late rows, and the others their early.
        spanning = np.intersect1d(groups[is_late], groups[~is_late])
        tested[own_random(seed).permutation(spanning)[len(spanning) // 3 or 1 :]] = False
    return ~is_late & ~tested[groups], is_late & tested[groups]
