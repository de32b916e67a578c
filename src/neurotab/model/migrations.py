"""Upgrading the description in an older model file, as plain JSON data, to today's format.

A change sees dicts and lists, in which an array stands as the name of its tensor. It imports no
saved dataclass, since those go on changing and an old format does not.
"""

import json
from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 2

Json = dict[str, Any]

# For each format, the changes that lead to the next, in order. Each edits the model in place.
_STEPS: dict[int, tuple[Callable[[Json], None], ...]] = {
    1: (),
}


def upgrade(description: str, version: int) -> str:
    """The JSON text of a model in format `version`, as today's format spells it."""
    if version == FORMAT_VERSION:
        return description
    model = json.loads(description)
    for older in range(version, FORMAT_VERSION):
        for change in _STEPS[older]:
            change(model)
    return json.dumps(model)
