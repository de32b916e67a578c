"""What training was asked to do, as a model keeps it for `retrain`.

Every field of `Options` is kept, unless it is listed here. So a new option is repeated with no
further code. It must be plain data, and must not hold a path or a table.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from neurotab.base.errors import ModelFileError
from neurotab.base.words import listed
from neurotab.model.trained import Choices, TrainedModel
from neurotab.network.recipe import Recipe
from neurotab.table import SelectionWithTest, Target
from neurotab.training.options import Options

# These say where one run's files are, or where it works. `retrain` takes them afresh.
PER_RUN: tuple[str, ...] = ("test", "device", "cluster", "report", "encoding", "sheet", "progress")
PER_RUN += ("join", "as_of", *SelectionWithTest.__annotations__)
# These are kept in another form. A recipe may be a path, and a class may be one row's own label.
KEPT_ELSEWHERE = ("recipe", "positive")


def saved_fields() -> list[str]:
    """The fields of `Options` that a model keeps as they were given."""
    return [each.name for each in fields(Options) if each.name not in PER_RUN + KEPT_ELSEWHERE]


def record_choices(options: Options, tuned: Sequence[Recipe] = ()) -> Choices:
    """`tuned` are the designs that a search added to the default's."""
    return Choices(
        options={name: _plain(getattr(options, name)) for name in saved_fields()},
        recipe=options.network,
        tuned=tuple(tuned),
        had_test_table=options.test is not None,
    )


def _plain(value: object) -> Any:
    """Return an option's value as JSON holds it.

    >>> _plain({"a": np.int64(3), "b": ("x", 0.5), "c": np.True_})
    {'a': 3, 'b': ['x', 0.5], 'c': True}
    """
    if value is None or isinstance(value, bool | np.bool_):
        return value if value is None else bool(value)
    if isinstance(value, timedelta):
        return value.days
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(each) for each in value]
    return str(value)


def recall_choices(model: TrainedModel) -> tuple[Choices, list[str]]:
    """Return a model's choices, and a note on each thing that its file does not settle."""
    choices, notes = model.provenance.choices, list[str]()
    if choices is None:
        choices, notes = _recover(model)
    if unknown := sorted(choices.options.keys() - saved_fields()):
        raise ModelFileError(
            f"This model was trained with options that this neurotab lacks: {listed(unknown)}. "
            "Upgrade neurotab to retrain it."
        )
    return choices, notes


def repeated_options(choices: Choices, target: Target, per_run: Mapping[str, Any]) -> Options:
    """The task and the positive class are as training decided them, so that neither can turn."""
    is_named = target.positive_index != target.unnamed
    decided: dict[str, Any] = {
        "task": target.task,
        "positive": target.positive if is_named else None,
    }
    return Options(**(choices.options | decided), recipe=choices.recipe, **per_run)


def _recover(model: TrainedModel) -> tuple[Choices, list[str]]:
    """Format 1 kept no options, but most of them left a trace."""
    made, schema, target, scored = model.provenance, model.schema, model.target, model.evaluation
    design, is_compact = made.design.removesuffix(", compact"), made.design.endswith(", compact")
    recipes = [part.pack.recipe for part in model.predictor.parts]

    def because(reason: str) -> list[str]:
        return [column.name for column in schema.columns if column.reason == reason]

    missing = {column.name: column.missing for column in schema.used} | {
        target.name: target.missing
    }
    given: dict[str, Any] = {
        "target": target.name,
        "ignore": because("you asked to ignore it"),
        "kind": {c.name: c.kind for c in schema.used if c.reason == "as you asked"},
        "missing": {name: markers for name, markers in missing.items() if markers},
        "group": next(iter(because("it groups the rows")), None),
        "time": made.time,
        "weight": made.weight,
        "seed": made.seed,
    }
    unknown, tuned = ["its date, or the fingerprint of its table"], []
    if design.startswith("recipe "):
        given["recipe"] = recipes[0]
    elif design.startswith("effort "):
        given |= {"effort": design.removeprefix("effort "), "compact": is_compact or None}
    else:
        is_best = any(recipe.name.startswith("best-") for recipe in recipes)
        given |= {"effort": "best" if is_best else "normal", "compact": is_compact or None}
        tuned = [r for r in recipes if not (is_compact or r.name.startswith(("default-", "best-")))]
        unknown.append(f"the effort of its search, which is taken to be {given['effort']}")
        unknown += ["the designs that its search found, so the default's are used"] * is_compact
    at_random = re.search(r"a random (\d+)% of the rows", scored.source)
    if at_random and 0 < int(at_random[1]) < 100:
        given["test_size"] = int(at_random[1]) / 100
    elif made.time:
        unknown.append("--test-size, so the usual share of the latest rows is tested")
    if model.has_chosen_cutoff and model.aim is None:
        unknown.append("the costs or the aim behind its cut-off")
    choices = record_choices(Options(**given), tuned)
    had_test = not re.search(r"random \d+%|latest rows by|never trained|one fold", scored.source)
    note = (
        "The old model's file was first saved in format 1, so its options were worked out from "
        f"what it records. It does not record {'; or '.join(unknown)}."
    )
    return replace(choices, had_test_table=had_test), [note]
