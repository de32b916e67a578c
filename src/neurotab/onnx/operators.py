"""ONNX's own operators, where ndonnx has no like of them or a wasteful one."""

import ndonnx as ndx
from spox.opset.ai.onnx import v17 as operators
from spox.opset.ai.onnx.ml import v4 as ml

from neurotab.base.arrays import Array, Tensor


def matmul(left: Array, right: Array) -> Array:
    """ndonnx guards a product against empty inputs with hundreds of nodes. This one does not."""
    return ndx.asarray(operators.matmul(left.unwrap_spox(), right.unwrap_spox()))


def look_up(hashes: Array, known: Tensor) -> Array:
    """What `HashIndex.find` gives."""
    # The table may not be empty.
    keys, values = (known.tolist(), range(1, len(known) + 1)) if len(known) else ([0], [0])
    found = ml.label_encoder(
        hashes.unwrap_spox(), keys_int64s=keys, values_int64s=values, default_int64=0
    )
    return ndx.asarray(found)
