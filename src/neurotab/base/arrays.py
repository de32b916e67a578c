"""Array types, and the annotation that lets a dataclass's arrays go into a model file."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# An array of NumPy, JAX or ndonnx, and its namespace. The array API has no static types yet.
Array: TypeAlias = Any
Namespace: TypeAlias = Any

_MANY_ROWS = 100


class _StoredBesideHeader:
    """Makes pydantic write an array as a key into the dict that is passed as its context."""

    @staticmethod
    def __get_pydantic_core_schema__(_source: object, _handler: object) -> core_schema.CoreSchema:
        def store(array: NDArray[Any], info: core_schema.SerializationInfo[Any]) -> str:
            key = str(len(info.context))
            # safetensors writes wrong values for an array that is not in C order.
            info.context[key] = np.asarray(array, order="C")
            return key

        def fetch(key: str, info: core_schema.ValidationInfo[Any]) -> object:
            if key not in info.context:
                raise ValueError(f"array {key} is absent")
            return info.context[key]

        return core_schema.with_info_after_validator_function(
            fetch,
            core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(store, info_arg=True),
        )


Tensor: TypeAlias = Annotated[NDArray[Any], _StoredBesideHeader]


def pick_columns(xp: Namespace, matrix: Array, columns: Tensor) -> Array:
    """(row, any) -> (row, column).

    In NumPy, many rows come back with each column in one piece. Arithmetic keeps that order, and
    then runs down long columns, which is several times as fast as along short rows.
    """
    if xp is not np:
        return xp.take(matrix, xp.asarray(columns), axis=1)
    return matrix.take(columns, axis=1) if len(matrix) < _MANY_ROWS else matrix.T[columns].T


def line_up(*arrays: Tensor) -> bool:
    """Say whether loaded arrays are lists of fractional numbers, of one length above zero."""
    return all(
        array.shape == (len(arrays[0]),) and array.size and array.dtype.kind == "f"
        for array in arrays
    )
