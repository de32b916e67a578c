"""The base of every section of a recipe: frozen, and strict about keys and values."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from neurotab.base.errors import RecipeError, suggest


class _SpecType(type(BaseModel)):  # type: ignore[misc]
    def __call__(cls, **fields: Any) -> Any:
        """Turn pydantic's report into one message. Nested sections are built without this call."""
        try:
            return super().__call__(**fields)
        except ValidationError as error:
            raise RecipeError(_explain(error.errors())) from None


class Spec(BaseModel, metaclass=_SpecType):
    """A group of settings. A misspelt key or an impossible value raises `RecipeError`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, fields: object) -> object:
        if isinstance(fields, dict):
            for key in fields:
                if key not in cls.model_fields:
                    raise ValueError(
                        f"there is no key {key!r}. {suggest(str(key), cls.model_fields)}"
                    )
        return fields


def _explain(problems: list[ErrorDetails]) -> str:
    first = problems[0]
    # A value that fits no side of a union fails once per side, under the side's type name.
    sides = [p for p in problems if p["loc"][:-1] == first["loc"][:-1] and _is_side(p["loc"])]
    path = first["loc"][:-1] if sides else first["loc"]
    where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in path)
    if first["type"] == "value_error":
        reason = first["msg"].removeprefix("Value error, ")
        return f"In {where}, {reason}" if where else reason[0].upper() + reason[1:]
    if first["type"] == "missing":
        return f"{where} is needed."
    wanted = " or ".join(p["msg"].removeprefix("Input should be ") for p in sides or [first])
    return f"{where} cannot be {first['input']!r}. It should be {wanted}."


def _is_side(path: tuple[int | str, ...]) -> bool:
    return bool(path) and str(path[-1]).startswith(("constrained-", "literal["))
