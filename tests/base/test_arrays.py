from dataclasses import dataclass

import numpy as np
import pytest
import safetensors.numpy
from pydantic import TypeAdapter, ValidationError

from neurotab.base.arrays import Tensor


@dataclass(frozen=True)
class Layer:
    weight: Tensor
    biases: tuple[Tensor, ...]


def test_arrays_come_back_the_same_from_a_header_and_safetensors():
    transposed = np.arange(6, dtype=np.float32).reshape(2, 3).T
    layer = Layer(transposed, (np.array(2.5), np.arange(8)[::2], np.zeros((0, 3))))
    arrays = {}

    header = TypeAdapter(Layer).dump_json(layer, context=arrays)
    stored = safetensors.numpy.load(safetensors.numpy.save(arrays))
    loaded = TypeAdapter(Layer).validate_json(header, context=stored)

    for new, old in zip([loaded.weight, *loaded.biases], [transposed, *layer.biases], strict=True):
        np.testing.assert_array_equal(new, old, strict=True)


def test_a_header_that_names_an_absent_array_is_refused():
    with pytest.raises(ValidationError, match="array 7 is absent"):
        TypeAdapter(Layer).validate_json('{"weight": "7", "biases": []}', context={})
