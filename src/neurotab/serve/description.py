"""What the service says of its model: the answer of `/model`, and the OpenAPI schema's fields."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from neurotab.analysis.drift import Distribution
from neurotab.model.public import Censor
from neurotab.model.trained import TrainedModel
from neurotab.report.events import log_facts
from neurotab.serve.predicting import MAX_FILE_BYTES, MAX_JSON_BYTES, most_rows_explained
from neurotab.table import KINDS, Column

Json = dict[str, Any]

_CATEGORIES_LISTED, _FEW_MARKS = 500, 5
# Of the rows. The commonest of many tickets or surnames has an effect that is all its own.
_LEAST_TYPICAL_SHARE = 0.02
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def describe(trained: TrainedModel) -> Json:
    """All that a client needs to build a form."""
    target, schema = trained.target, trained.schema
    scores = Censor(trained).evaluation(trained.evaluation).to_dict()
    distributions = trained.distributions or [None] * len(schema.variables)
    return {
        **trained.stamp,
        "target": target.name,
        "task": target.task,
        "classes": target.classes,
        "labels": target.labels,
        "positive": target.positive,
        "cutoff": trained.cutoff if target.task == "binary" else None,
        "constraints": schema.constraints,
        "prior": trained.prior,
        "rows": trained.provenance.rows,
        **{key: scores[key] for key in ("metrics", "source", "question", "also")},
        "columns": [
            _column(c, distributions[own])
            for c, own in zip(schema.used, schema.slices, strict=True)
        ],
        "log": trained.derivation and log_facts(trained.derivation),
        "has_reasons": trained.background is not None,
        "has_intervals": trained.error_model is not None,
        "limits": {
            "json_bytes": MAX_JSON_BYTES,
            "file_bytes": MAX_FILE_BYTES,
            "explained_rows": most_rows_explained(trained),
        },
    }


def _column(column: Column, distributions: Sequence[Distribution | None]) -> Json:
    typical = column.cell(*map(_typical, distributions))
    about: Json = {"name": column.name, "kind": column.kind, "typical": typical}
    (variable, *others), summary = column.variables, distributions[0]
    if others:
        return about | column.form_hints
    marks = summary.bins.marks if summary else ()
    is_whole = summary is None or summary.is_whole
    if variable.is_code:
        allowed = set(column.listed)
        commonest = [variable.levels[int(mark)] for mark in marks]
        ranked = [
            level for level in dict.fromkeys([*commonest, *column.listed]) if level in allowed
        ]
        shown = set(ranked[:_CATEGORIES_LISTED])
        about["categories"] = [level for level in column.listed if level in shown]
        about["typical"] = typical if typical in allowed else None
    elif variable.is_day:
        about["has_time"] = not is_whole
    else:
        about["is_whole"] = is_whole
        if isinstance(typical, int | float):
            # In an older model, a median is somebody's own value.
            size = marks[-1] - marks[0] or abs(typical)
            about["typical"] = _rounded(typical, size, digits=2)
        about |= _usual_range(summary) if summary and marks else {}
    return about | column.form_hints


def _typical(summary: Distribution | None) -> float:
    """The commonest category, or about the median. A gap, where that is more like most rows."""
    if summary is None or not (marks := summary.bins.marks):
        return math.nan
    counts, gaps, rows = (
        np.array(summary.counts[: len(marks)]),
        summary.counts[-1],
        sum(summary.counts),
    )
    if 2 * gaps > rows:
        return math.nan
    if summary.bins.of_category:
        is_usual = counts.max() >= _LEAST_TYPICAL_SHARE * rows
        return marks[counts.argmax()] if is_usual else math.nan
    # Many marks are rounded quantiles, of which the middle one may fall just short of half.
    half = 0.48 if len(marks) > _FEW_MARKS else 0.5
    place = np.searchsorted(counts.cumsum(), half * (rows - gaps))
    median = marks[min(int(place), len(marks) - 1)]
    return round(median) if summary.is_whole else median


def _rounded(value: float, size: float, *, digits: int) -> float:
    return round(value, digits - math.floor(math.log10(size))) if 0 < size < math.inf else value


def _usual_range(summary: Distribution) -> Json:
    """The training rows' range, less any long tail, which would cramp a slider."""
    # A summary's limits lie one whole range beyond each end.
    third = summary.highest / 3 - summary.lowest / 3
    first, last = summary.bins.marks[0], summary.bins.marks[-1]
    reach = (last - first) or third
    low = max(summary.lowest + third, first - reach)
    high = min(summary.highest - third, last + reach)
    return {"low": _rounded(low, reach, digits=2), "high": _rounded(high, reach, digits=2)}


def records_operation(about: Json) -> Json:
    """The OpenAPI description of `POST /predict`."""
    fields = {column["name"]: _field(column) for column in about["columns"]}
    record = {"title": "Record", "type": "object", "properties": fields, "required": list(fields)}
    example = {column["name"]: column["typical"] for column in about["columns"]}
    scored = {
        "title": "ScoredRecord",
        "description": "The record as it was sent, unless scores_only, and then its scores.",
        "type": "object",
        "properties": _score_fields(about),
        "patternProperties": {r"^reason_\d+$": {"type": ["string", "null"]}},
        "required": ["prediction", *(f"probability_{name}" for name in about["classes"])],
    }
    record |= {"description": about["log"]["note"]} if about["log"] else {}
    body = {"application/json": {"schema": _one_or_list(record), "example": example}}
    return {
        "parameters": _scoring_parameters(about),
        "requestBody": {"required": True, "content": body},
        "responses": _responses({"application/json": {"schema": _one_or_list(scored)}}),
    }


def file_operation(about: Json) -> Json:
    """The OpenAPI description of `POST /predict/file`."""
    return {
        "parameters": [
            _parameter("name", "The file's name. Its extension sets the format of the answer."),
            _parameter("encoding", "Of a text file.", default="utf-8"),
            _parameter("sheet", "Of a workbook."),
            *[_parameter("as_of", "The log's last day that counts.")] * bool(about["log"]),
            *_scoring_parameters(about),
        ],
        "requestBody": {"required": True, "content": {"application/octet-stream": {}}},
        "responses": _responses({"text/csv": {}, "application/octet-stream": {}}),
    }


def require_token(schema: Json, *, but: str) -> None:
    """Say in a whole OpenAPI `schema` that every path needs the token, `but` one."""
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    schema.setdefault("components", {})["securitySchemes"] = schemes
    schema["security"] = [{"token": []}]
    schema["paths"][but]["get"]["security"] = []


def _field(column: Json) -> Json:
    if "is_whole" in column:
        return {"type": ["number", "null"]}
    if "categories" in column:
        # Examples, not an enum: a category that training never had is scored too.
        return {"type": ["string", "null"], "examples": column["categories"]}
    kind = column["kind"]
    return {"type": ["string", "null"], "description": f"A {kind}, like {KINDS[kind].example}."}


def _score_fields(about: Json) -> Json:
    labels = about["labels"]
    if not labels:
        return {name: {"type": "number"} for name in ("prediction", "lower", "upper")}
    share = {"type": "number", "minimum": 0, "maximum": 1}
    return {
        "prediction": {"type": _JSON_TYPES[type(labels[0])], "enum": labels},
        **{f"probability_{name}": share for name in about["classes"]},
    }


def _one_or_list(schema: Json) -> Json:
    return {"oneOf": [schema, {"type": "array", "items": schema}]}


def _parameter(name: str, description: str, **schema: object) -> Json:
    schema = {"type": "string", **schema}
    return {"name": name, "in": "query", "description": description, "schema": schema}


def _scoring_parameters(about: Json) -> list[Json]:
    interval = _parameter("interval", "Add a range that holds this share of values.", type="number")
    return [
        _parameter("explain", "Add this many reasons.", type="integer", minimum=0, default=0),
        _parameter("adverse", "Give only reasons against the row.", type="boolean", default=False),
        _parameter(
            "adverse_outcome",
            "The bad outcome. By default it is the positive class, or a high number.",
            type="array",
            items={"type": "string", "enum": about["classes"] or ["high", "low"]},
        ),
        *([interval] if about["has_intervals"] else []),
        _parameter("scores_only", "Leave out the input's fields.", type="boolean", default=False),
        _parameter(
            "stamp", "Add the model's id, date and fingerprint.", type="boolean", default=False
        ),
        _parameter(
            "bad_cells", "What an unreadable value does.", enum=["stop", "missing"], default="stop"
        ),
        _parameter(
            "out_of_range",
            "What happens if most of a column lies outside training's range.",
            enum=["stop", "score"],
            default="stop",
        ),
    ]


def _responses(content: Json) -> Json:
    problem = {
        "loc": {"type": "array", "items": {"type": ["string", "integer"]}},
        "msg": {"type": "string"},
        "type": {"type": "string"},
    }
    detail = {"type": "array", "items": {"type": "object", "properties": problem}}
    refusal = {"application/json": {"schema": {"type": "object", "properties": {"detail": detail}}}}
    return {
        "200": {"description": "The scores.", "content": content},
        "408": {"description": "The body stalled.", "content": refusal},
        "413": {
            "description": "Too large a body, or too many rows for reasons.",
            "content": refusal,
        },
        "422": {"description": "A bad record or option, which `loc` names.", "content": refusal},
        "503": {"description": "Other uploads fill the service. Try again.", "content": refusal},
    }
