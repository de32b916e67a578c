"""Asking a model for something that training may not have kept."""

from typing import TypeVar

from neurotab.base.errors import OptionError

_Part = TypeVar("_Part")


def require_kept(part: _Part | None, purpose: str) -> _Part:
    """Return `part`, or explain why the model lacks it."""
    if part is None:
        raise OptionError(
            f"This model keeps nothing for {purpose}, as it was fitted as a scikit-learn "
            "estimator. Train it with neurotab.train or `neurotab train`."
        )
    return part
