"""Arithmetic on groupings. A grouping gives each row a code, which is equal within a group."""

import numpy as np

from neurotab.base.arrays import Ints

# Of the rows, that one group may have. A larger one would leave some of five folds empty.
LARGEST_SHARE = 0.2


def dense(groups: Ints) -> Ints:
    """The same grouping, numbered from 0 in the order of first appearance."""
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    numbers: Ints = np.argsort(np.argsort(first))[codes]
    return numbers


def merge_groups(first: Ints, second: Ints) -> Ints:
    """Rows are in one group if a chain of either grouping links them."""
    # Each group of `first` points at a lower one that it is linked to. Joining whole trees, and not
    # just neighbours, gets through a long chain in a few rounds (Shiloach and Vishkin, 1982).
    root = np.arange(first.max() + 1)
    while True:
        labels = root[first]
        lowest = np.full(second.max() + 1, len(root))
        np.minimum.at(lowest, second, labels)
        if np.array_equal(lowest[second], labels):
            return dense(labels)
        np.minimum.at(root, labels, lowest[second])
        while not np.array_equal(root[root], root):
            root = root[root]


def pairs_in(sizes: Ints) -> float:
    """The pairs of rows that share a group."""
    return float(sizes @ (sizes - 1.0)) / 2


def repeating_share(sizes: Ints) -> float:
    """The share of the rows that are not alone in their group, given each group's rows."""
    return float(sizes[sizes > 1].sum() / sizes.sum())


def typical_size(sizes: Ints) -> float:
    """The size of the group that an average row is in."""
    return float(sizes @ sizes.astype(float)) / float(sizes.sum())
