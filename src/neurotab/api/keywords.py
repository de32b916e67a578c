"""Showing a verb's `**keywords` one by one, to `help` and to notebooks."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import TypeVar

_Verb = TypeVar("_Verb", bound=Callable[..., object])


def with_keywords(keywords: type) -> Callable[[_Verb], _Verb]:
    """`keywords` is a dataclass, or a `TypedDict` of options that are None by default."""
    if is_dataclass(keywords):
        each = list(inspect.signature(keywords).parameters.values())
    else:
        each = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in keywords.__annotations__.items()
        ]

    def decorate(verb: _Verb) -> _Verb:
        signature = inspect.signature(verb)
        *own, _ = signature.parameters.values()
        verb.__signature__ = signature.replace(parameters=[*own, *each])  # type: ignore[attr-defined]
        return verb

    return decorate
