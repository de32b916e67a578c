"""A target for each task."""

from neurotab.table import Target

VALUES = Target(name="y", task="regression")


def two_classes(positive_index=1):
    return Target(name="y", task="binary", classes=("a", "b"), positive="ab"[positive_index])


def many_classes(count):
    return Target(name="y", task="multiclass", classes=tuple("abcdefghij"[:count]))
