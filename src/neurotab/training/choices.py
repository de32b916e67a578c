"""What training was asked to do, as a model keeps it for `retrain`.

Every field of `Options` is kept, unless it is listed here. So a new option is repeated with no
further code. It must be plain data, and must not hold a path or a table.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from neurotab.model.trained import Choices
from neurotab.network.recipe import Recipe
from neurotab.training.options import Options

# These say where one run's files are, or where it works. `retrain` takes them afresh.
PER_RUN: tuple[str, ...] = ("test", "device", "cluster", "report", "encoding", "sheet", "progress")
PER_RUN += ("join", "as_of")
# These are kept in another form. A recipe may be a path, and a class may be one row's own label.
KEPT_ELSEWHERE = ("recipe", "positive")


def saved_fields() -> list[str]:
    """The fields of `Options` that a model keeps as they were given."""
    return [each.name for each in fields(Options) if each.name not in PER_RUN + KEPT_ELSEWHERE]


def record_choices(options: Options, tuned: Sequence[Recipe] = ()) -> Choices:
    """`tuned` are the designs that a search added to the default's."""
    return Choices(
        options={name: _plain(getattr(options, name)) for name in saved_fields()},
        recipe=options.network,
        tuned=tuple(tuned),
        had_test_table=options.test is not None,
    )


def _plain(value: object) -> Any:
    """Return an option's value as JSON holds it.

    >>> _plain({"a": np.int64(3), "b": ("x", 0.5), "c": np.True_})
    {'a': 3, 'b': ['x', 0.5], 'c': True}
    """
    if value is None or isinstance(value, bool | np.bool_):
        return value if value is None else bool(value)
    if isinstance(value, timedelta):
        return value.days
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(each) for each in value]
    return str(value)
