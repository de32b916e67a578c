"""The base of every section of a recipe: frozen, and strict about keys and values."""

import re
import reprlib
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from neurotab.base.errors import RecipeError, suggest

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)  # pydantic gives it no public name

_SIDE = re.compile(r"constrained-|literal\[|(str|int|float|bool)$")
_KINDS = {
    "tuple": "a list",
    "dict": "a table of keys",
    "model": "a table of keys",
    "string": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
}


class _SpecType(ModelMetaclass):
    def __call__(cls, /, **fields: Any) -> Any:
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
    sides = sides if len(sides) > 1 else []
    where = ".".join(map(_show_key, first["loc"][:-1] if sides else first["loc"]))
    if first["type"] == "value_error":
        reason = first["msg"].removeprefix("Value error, ")
        return f"In {where}, {reason}" if where else reason[0].upper() + reason[1:]
    if first["type"] == "missing":
        return f"{where} is needed."
    if first["type"] == "too_long":
        sizes = first["ctx"]
        return (
            f"{where} has {sizes['actual_length']:,} entries. The limit is {sizes['max_length']}."
        )
    wanted = " or ".join(dict.fromkeys(_wanted(problem) for problem in sides or [first]))
    return f"{where} cannot be {reprlib.repr(first['input'])}. It should be {wanted}."


def _is_side(path: tuple[int | str, ...]) -> bool:
    return len(path) > 1 and bool(_SIDE.match(str(path[-1])))


def _show_key(key: int | str) -> str:
    if isinstance(key, int):
        return str(key + 1)
    return key if key.isidentifier() else repr(key)


def _wanted(problem: ErrorDetails) -> str:
    """In the words of a TOML file, where pydantic's would be Python's."""
    kind = problem["type"].removesuffix("_type").removesuffix("_parsing")
    return _KINDS.get(kind, problem["msg"].removeprefix("Input should be "))
