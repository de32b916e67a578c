"""A column of text in an ONNX graph: its own arithmetic, traced, behind ONNX Runtime's tokenizer.

The standard operators cannot split a string into characters, so that one step is ONNX Runtime's.
Case and accents are tidied by a table that Python fills, so both sides agree on every character.
"""

from functools import cache
from itertools import chain
from types import SimpleNamespace
from typing import Any

import ndonnx as ndx
import numpy as np
import spox
from onnx import TensorProto, helper
from spox.opset.ai.onnx import v17 as operators
from spox.opset.ai.onnx.ml import v4 as ml

from neurotab.base.arrays import Array, Tensor
from neurotab.base.limits import MAX_TEXT_CHARACTERS
from neurotab.onnx.operators import look_up
from neurotab.table.kinds.text import TextColumn
from neurotab.table.terms import END, SPACE, tidy_character

_PADDING = "(padding)"  # after the end of all but the longest text. No one character equals it.
# So that no array is ever empty, whatever the texts are.
_SPARE_TEXT = "some spare words"
# The other three quarters of Unicode are surrogates, private or unassigned.
_ASSIGNED = (range(0xD800), range(0xF900, 0x40000), range(0xE0000, 0xE1000))

TRIAL_TEXTS = (
    "Crème BRÛLÉE, cre\u0300me! Straße ﬁne",
    "ΟΔΟΣ οδός 好吃的菜 とてもデカイ 좋아요 อร่อยมาก",
    "👍🏽 ❤\ufe0f 5% off?\r\n\tco\u00adop",
    " ",
    "long " * (MAX_TEXT_CHARACTERS // 4),
)


def trace_text(column: TextColumn, cells: Array) -> Array:
    """(row,) strings -> (row, variable)."""
    texts = ndx.concat([ndx.asarray(np.array([_SPARE_TEXT])), cells])
    split = _split(texts.unwrap_spox())
    tidied = _tidied()
    packed = ndx.asarray(
        ml.label_encoder(
            ndx.asarray(split)[:, :MAX_TEXT_CHARACTERS].unwrap_spox(),
            keys_strings=[_PADDING, *tidied],
            values_int64s=[0, *tidied.values()],
            default_int64=SPACE,
        )
    )
    rows = ndx.concat([packed, packed[:, :1] * 0 + END], axis=1)
    joined = ndx.concat([ndx.asarray(np.array([END])), ndx.reshape(rows, (-1,))])
    return column.trace(_NAMESPACE, joined[joined != 0])[1:, :]


@cache
def _tidied() -> dict[str, int]:
    """Every character that is more than a space between words."""
    every = map(chr, chain(*_ASSIGNED))
    return {character: code for character in every if (code := tidy_character(character)) != SPACE}


def _split(texts: spox.Var) -> spox.Var:
    """(row,) -> (row, character)."""
    node = helper.make_node(
        "Tokenizer",
        ["texts"],
        ["characters"],
        domain="com.microsoft",
        mark=0,
        mincharnum=1,
        pad_value=_PADDING,
        separators=[""],
    )
    graph = helper.make_graph(
        [node],
        "split",
        [helper.make_tensor_value_info("texts", TensorProto.STRING, [None])],
        [helper.make_tensor_value_info("characters", TensorProto.STRING, [None, None])],
    )
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return spox.inline(helper.make_model(graph, opset_imports=versions))(texts)["characters"]


def _sum_rows(table: Tensor, terms: Array, starts: Array) -> Array:
    rows = operators.gather(operators.const(table), terms.unwrap_spox())
    sums = operators.cumsum(operators.cast(rows, to=np.float64), operators.const(0))
    # Each text is led by a row that adds to no sum but the first.
    ends = ndx.concat([starts[1:], _size(terms)[None]]) - 1
    totals = ndx.take(ndx.asarray(sums), ends, axis=0)
    return totals - ndx.concat([totals[:1, :] * 0.0, totals[:-1, :]], axis=0)


def _size(items: Array) -> Array:
    return ndx.asarray(operators.size(items.unwrap_spox()))


def _count_up_to(places: Array, size: Array) -> Array:
    """(size,): for each position, how many of `places` are at it or before it."""
    zeros = operators.expand(operators.const(np.int64(0)), size[None].unwrap_spox())
    at, ones = places.unwrap_spox(), (places * 0 + 1).unwrap_spox()
    return _cumulative_sum(
        ndx.asarray(operators.scatter_elements(zeros, at, ones, reduction="add"))
    )


def _cumulative_sum(items: Array, include_initial: bool = False) -> Array:
    items = ndx.concat([ndx.asarray(np.array([0])), items]) if include_initial else items
    return ndx.asarray(operators.cumsum(items.unwrap_spox(), operators.const(0)))


def _searchsorted(places: Array, wanted: Array) -> Array:
    """For positions in an array, both rising, which need no search."""
    return ndx.take(_count_up_to(places + 1, places[-1] + wanted[-1] + 2), wanted)


def _repeat(items: Array, times: Array) -> Array:
    ends = _cumulative_sum(times)
    return ndx.take(items, _count_up_to(ends, ends[-1] + 1)[:-1])


def _sort(items: Array, **_: Any) -> Array:
    size = _size(items)[None].unwrap_spox()
    return ndx.asarray(operators.top_k(items.unwrap_spox(), size, largest=0)[0])


def _nonzero(marked: Array) -> tuple[Array]:
    return (ndx.asarray(operators.non_zero(marked.unwrap_spox()))[0, :],)


# ndonnx allows for every shape and type, with many slow nodes. Here all are lists of integers.
_NAMESPACE = SimpleNamespace(
    **vars(ndx)
    | {
        "look_up": look_up,
        "sum_rows": _sum_rows,
        "cumulative_sum": _cumulative_sum,
        "searchsorted": _searchsorted,
        "repeat": _repeat,
        "sort": _sort,
        "nonzero": _nonzero,
    }
)
