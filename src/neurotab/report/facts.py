"""What `--json` prints: a model and its results as lists and dicts."""

import json
import math
from dataclasses import asdict
from typing import Any

from neurotab.analysis.checks.findings import Finding
from neurotab.metrics import Evaluation
from neurotab.model.evaluate import Assessment
from neurotab.model.trained import TrainedModel
from neurotab.predictor.predictor import Part
from neurotab.report.design import found_inputs
from neurotab.report.events import log_facts
from neurotab.report.wording import caution
from neurotab.table import Column, UnusedColumn

Facts = dict[str, Any]


def summary_facts(model: TrainedModel, evaluation: Evaluation | None = None) -> Facts:
    """The task, the columns and the scores: those of `evaluation`, or else training's own."""
    target, scored = model.target, evaluation or model.evaluation
    facts: Facts = {
        **model.stamp,
        "task": target.task,
        "task_reason": target.reason,
        "target": target.name,
        "classes": list(target.classes),
        "positive": target.positive,
        "constraints": model.schema.constraints,
        "columns": [_column(column) for column in model.schema.columns],
        **scored.to_dict(),
        "rows": evaluation.rows if evaluation else model.provenance.rows,
        "scored_rows": scored.rows,
        "challengers": [] if evaluation else [each.to_dict() for each in model.challengers],
        "warnings": [finding.to_dict() for finding in model.findings],
        "notes": list(model.provenance.notes),
        "seconds": dict(model.provenance.seconds),
    }
    if model.derivation:
        periods = [period.to_dict() for period in model.periods]
        facts |= {"log": log_facts(model.derivation), "periods": periods}
        earlier = () if evaluation else periods[1:]
        facts["also"] += [{key: p[key] for key in ("source", "metrics", "rows")} for p in earlier]
    return facts


def assessment_facts(model: TrainedModel, result: Assessment) -> Facts:
    """What `evaluate --json` prints."""
    facts = summary_facts(model, result)
    if message := caution(result):
        facts["warnings"].insert(0, Finding(kind="trained_on", message=message).to_dict())
        facts["held_out_metrics"] = model.evaluation.to_dict()["metrics"]
    return facts


def description_facts(model: TrainedModel) -> Facts:
    """The summary's facts, with the categories, the networks and their histories."""
    provenance, moved = model.provenance, Assessment.at_cutoff(model)
    levels = {c.name: {"levels": list(c.listed)} for c in model.schema.used if c.categories}
    return {
        **summary_facts(model),
        "columns": [
            _column(column) | levels.get(column.name, {}) for column in model.schema.columns
        ],
        "cutoff": None if model.target.positive is None else model.cutoff,
        "at_cutoff": None if moved.cutoff == model.evaluation.cutoff else moved.to_dict(),
        "aim": model.aim and model.aim.to_dict(),
        "table": provenance.table,
        "replaces": provenance.replaces,
        "options": provenance.choices and provenance.choices.options,
        "trained_rows": provenance.trained_rows,
        "design": provenance.design,
        "found_inputs": found_inputs(model),
        "seed": provenance.seed,
        "weight": provenance.weight,
        "group": provenance.group,
        "time": provenance.time,
        "versions": provenance.versions,
        "networks": [_network(part) for part in model.predictor.parts],
    }


def to_json(facts: Facts) -> str:
    """One JSON object, in ASCII, so that no name in it can act on a terminal."""
    return json.dumps(_finite(facts), indent=2, allow_nan=False)


def _finite(value: object) -> object:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _column(column: Column | UnusedColumn) -> Facts:
    why = column.explanation if isinstance(column, UnusedColumn) else column.reason
    reason = {"reason": why} if why else {}
    return {"name": column.name, "kind": column.kind, **reason}


def _network(part: Part) -> Facts:
    layers = part.pack.layers()
    return {
        "recipe": part.pack.recipe.model_dump(mode="json"),
        "members": part.pack.members,
        "share": part.share,
        "layers": [asdict(layer) for layer in layers],
        "parameters": sum(layer.parameters for layer in layers),
        "history": asdict(part.pack.history),
    }
