"""The little that the metrics read of a target."""

from types import SimpleNamespace

VALUES = SimpleNamespace(task="regression", classes=(), positive_index=None)


def two_classes(positive_index=1):
    return SimpleNamespace(task="binary", classes=("a", "b"), positive_index=positive_index)


def many_classes(count):
    return SimpleNamespace(
        task="multiclass", classes=tuple("abcdefghij"[:count]), positive_index=None
    )
