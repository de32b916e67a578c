"""One ONNX graph from raw columns to predictions, traced from the model's own forward pass."""

import json
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurotab.base.arrays import Array, Floats, Namespace
from neurotab.base.errors import OutputError, require_extra
from neurotab.base.files import PathLike, atomic_write, check_output
from neurotab.metrics.losses import decide
from neurotab.model.trained import TrainedModel
from neurotab.report.events import log_facts
from neurotab.table import UNSEEN, Column, Variable
from neurotab.table.io.frames import INPUT_SUFFIX
from neurotab.table.kinds.text import TextColumn
from neurotab.table.terms import characters

_OUTPUTS = ("prediction", "probabilities")
_GAP_CODE = -2  # ONNX maps strings to integers, which have no NaN
_LARGEST_FILE = 2**31 - 1  # protobuf's limit
_CHECKED_ROWS = 256
# Runtimes round float32 sums in their own order. A wrong graph is out by far more than this.
_TOLERANCE = 1e-4


def export(trained: TrainedModel, path: PathLike) -> None:
    """Write the graph to `path`, but only if ONNX Runtime gets the model's scores from it."""
    require_extra("onnx", "Exporting a model")
    check_output(path, sort="an ONNX file")
    if 4 * trained.predictor.cost > _LARGEST_FILE:
        raise OutputError(
            "The model is larger than the 2 GB that an ONNX file can hold. "
            "Train it with --compact, or with a smaller recipe."
        )
    graph = _build(trained)
    _check(trained, graph)
    with atomic_write(path, "an ONNX file") as stream:
        stream.write(graph)


def input_names(trained: TrainedModel) -> list[str]:
    """The graph's name for each input: its column's, unless an output has that name.

    A column of several variables gives an input for each, with the variable's label added, unless
    it is text.
    """
    taken, names = {*_OUTPUTS, *trained.schema.names}, []
    for variable in _fed(trained):
        label = "" if isinstance(variable.column, TextColumn) else variable.label
        name = f"{variable.column.name} {label}" if label else variable.column.name
        if label or name in _OUTPUTS:
            while name in taken:
                name += INPUT_SUFFIX
            taken.add(name)
        names.append(name)
    return names


def _fed(trained: TrainedModel) -> list[Variable]:
    """A variable for each of the graph's inputs."""
    return [
        variable
        for column in trained.schema.used
        for variable in column.variables[: 1 if isinstance(column, TextColumn) else None]
    ]


def _takes_strings(column: Column) -> bool:
    return column.categories is not None or isinstance(column, TextColumn)


def _build(trained: TrainedModel) -> bytes:
    import ndonnx as ndx

    columns = dict(zip(input_names(trained), (v.column for v in _fed(trained)), strict=True))
    # A column may have the name of a value inside the graph, which the builder would refuse.
    prefix = "column_"
    while any(name.startswith(prefix) for name in columns):
        prefix += "_"
    stand_ins = {name: f"{prefix}{place}" for place, name in enumerate(columns)}
    inputs = {
        stand_ins[name]: ndx.argument(
            shape=("rows",), dtype=ndx.utf8 if _takes_strings(column) else ndx.float64
        )
        for name, column in columns.items()
    }
    values = ndx.concat([_read(ndx, inputs[stand_ins[n]], columns[n]) for n in columns], axis=1)
    graph = ndx.build(inputs, _outputs(ndx, trained, _trace(ndx, trained, values)))
    _rename(graph.graph, stand_ins | {stand_in: name for name, stand_in in stand_ins.items()})
    del graph.metadata_props[:]  # the builder's own, which lists the stand-ins
    graph.producer_name = "neurotab"
    graph.metadata_props.add(key="neurotab", value=json.dumps(_metadata(trained, columns)))
    serialised: bytes = graph.SerializeToString()
    return serialised


def _trace(ndx: Namespace, trained: TrainedModel, values: Array) -> Array:
    """The model's own forward pass. One spare row guards its products against empty inputs."""
    from neurotab.onnx.operators import look_up, matmul

    lean = SimpleNamespace(**vars(ndx) | {"matmul": matmul, "look_up": look_up})
    if trained.schema.constraints:
        # ONNX Runtime's Exp gives a batch's last rows other last digits, and its Pow does not.
        lean.exp = lambda x: ndx.pow(ndx.asarray(np.e, dtype=x.dtype), x)
    spare = ndx.asarray(np.full((1, len(trained.schema.variables)), np.nan))
    return trained.predictor.trace(lean, ndx.concat([spare, values], axis=0))[1:, :]


def _rename(graph: Any, names: Mapping[str, str]) -> None:
    """Change the names of values all at once, so that two can swap."""
    for value in (*graph.input, *graph.initializer, *graph.value_info):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]


def _read(ndx: Namespace, cells: Array, column: Column) -> Array:
    """One raw input (row,) as its part of the table layer's `values`: (row, variable)."""
    if isinstance(column, TextColumn):
        from neurotab.onnx.text import trace_text

        return trace_text(column, cells)
    if column.categories is not None:
        texts = ("", *column.missing, *column.categories, *column.other_spellings)
        codes = np.nan_to_num(_values(column, np.array(texts, dtype=object)), nan=_GAP_CODE)
        mapping = dict(zip(texts, map(int, codes), strict=True))
        found = ndx.extensions.static_map(cells, mapping, int(UNSEEN))
        return ndx.where(found == _GAP_CODE, np.nan, ndx.astype(found, ndx.float64))[:, None]
    is_gap = ndx.abs(cells) == np.inf
    for marker in sorted(column.gap_values):
        is_gap = is_gap | (cells == marker)
    return ndx.where(is_gap, np.nan, cells)[:, None]


def _outputs(ndx: Namespace, trained: TrainedModel, predicted: Array) -> dict[str, Array]:
    target = trained.target
    if target.task == "regression":
        return {"prediction": predicted[:, 0]}
    positive = target.positive_index
    if positive is None:
        decided = ndx.argmax(predicted, axis=1)
    else:
        is_positive = ndx.astype(predicted[:, positive] >= trained.cutoff, ndx.int64)
        decided = is_positive if positive else 1 - is_positive
    labels = ndx.asarray(np.array(target.labels))
    return {"prediction": ndx.take(labels, decided, axis=0), "probabilities": predicted}


def _metadata(trained: TrainedModel, columns: Mapping[str, Column]) -> dict[str, object]:
    """What a program that has only the ONNX file needs to know."""
    target = trained.target
    return {
        **trained.stamp,
        "target": target.name,
        "task": target.task,
        "classes": target.labels,
        "positive": None if target.positive_index is None else target.labels[target.positive_index],
        "constraints": trained.schema.constraints,
        "cutoff": trained.cutoff if target.task == "binary" else None,
        **({"log": log_facts(trained.derivation)} if trained.derivation else {}),
        "inputs": [
            {"name": name, "kind": column.kind, "categories": column.categories or ()}
            | ({"unit": column.form_hints["unit"]} if "unit" in column.form_hints else {})
            for name, column in columns.items()
        ],
    }


def _check(trained: TrainedModel, graph: bytes) -> None:
    """Give the same raw cells to the graph and to the model."""
    import onnxruntime

    rng = np.random.default_rng(0)
    summaries = zip(trained.schema.variables, trained.distributions or (), strict=False)
    marks, variables = {variable: each.bins.marks for variable, each in summaries}, _fed(trained)
    feed = [_trial_cells(variable, marks.get(variable, ()), rng) for variable in variables]
    values = [_values(v.column, cells) for v, cells in zip(variables, feed, strict=True)]
    expected = trained.predictor.predict(np.column_stack(values))

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    renamed = dict(zip(input_names(trained), feed, strict=True))
    prediction, *probabilities = session.run(None, renamed)
    if trained.target.task == "regression":
        spread = max(part.pack.head.spread for part in trained.predictor.parts)
        errors = np.abs(prediction - expected[:, 0]) / (spread + np.abs(expected[:, 0]))
    else:
        decided = decide(trained.target, probabilities[0], trained.cutoff)
        is_mislabelled = prediction != np.array(trained.target.labels)[decided]
        errors = np.abs(probabilities[0] - expected).max(axis=1) + is_mislabelled
    if wrong := np.count_nonzero(~(errors <= _TOLERANCE)):
        raise OutputError(
            f"ONNX Runtime {onnxruntime.__version__} disagrees with the model on {wrong} of "
            f"{len(errors)} trial rows (by up to {errors.max():.2g}), so nothing was written. "
            "Upgrade ndonnx and onnxruntime, or deploy the model with `neurotab serve`."
        )


def _trial_cells(
    variable: Variable, quantiles: Sequence[float], rng: np.random.Generator
) -> NDArray[Any]:
    """Ordinary cells, among gaps, markers and categories that training never had."""
    column = variable.column
    ordinary: NDArray[Any]
    if isinstance(column, TextColumn):
        from neurotab.onnx.text import TRIAL_TEXTS

        known = [word for each in column.words for word in (*each.up, *each.down)]
        words = np.array([*known, *map(str.upper, known), *TRIAL_TEXTS[:-1]], dtype=object)
        texts = [" ".join(rng.choice(words, size)) for size in rng.integers(9, size=_CHECKED_ROWS)]
        return np.array([*TRIAL_TEXTS, *column.missing, *texts][:_CHECKED_ROWS], dtype=object)
    if column.categories is not None:
        ordinary = rng.choice(np.array(column.categories or ("",), dtype=object), _CHECKED_ROWS)
        odd = np.array(["", "(new category)", *column.missing], dtype=object)
    else:
        if quantiles:
            ordinary = rng.choice(quantiles, _CHECKED_ROWS)
        elif variable.is_day:
            ordinary = rng.integers(4 * 10_000, 4 * 22_000, _CHECKED_ROWS) / 4
        else:
            # Of any size, since a model without distributions does not say which is usual.
            largest = len(variable.levels) - 1 if variable.is_code else 1e6
            ordinary = rng.random(_CHECKED_ROWS) ** 8 * largest
            ordinary[::2] = ordinary[::2].round()
        odd = np.array([np.nan, *sorted(column.gap_values)])
    return np.where(rng.random(_CHECKED_ROWS) < 0.1, rng.choice(odd, _CHECKED_ROWS), ordinary)


def _values(column: Column, cells: NDArray[Any]) -> Floats:
    """What `_read` should make of one raw input."""
    if isinstance(column, TextColumn):
        values: Floats = column.trace(np, characters(cells.tolist()))
        return values
    if column.categories is not None:
        return np.array([column.read_cell(text) for text in cells])
    return np.where(np.isin(cells, [*column.gap_values]), np.nan, cells)
