"""Which of the inputs from a log's other columns add anything to the timing of its events.

A subject's rows repeat each other, so a log teaches less than its rows suggest, and dozens of idle
inputs cost accuracy as well as time. Each gets a score test (Rao, 1948) against a smooth fit to the
basic inputs, in which a subject's rows count together.
"""

import numpy as np

from neurotab.analysis.checks.evidence import centred_ranks, outcomes_of
from neurotab.base.arrays import Floats
from neurotab.base.sampling import random_rows
from neurotab.events.derivation import Derivation
from neurotab.table import Schema, Target, Variable
from neurotab.table.spelling import name_key
from neurotab.training.options import Options
from neurotab.training.splits import Sample

_MOST_ROWS = 60_000
_NEEDED = 3.0  # standard errors
_MOST_LEVELS = 12
_RIDGE = 1e-5


def idle_inputs(
    derivation: Derivation, schema: Schema, sample: Sample, target: Target, options: Options
) -> list[str]:
    """Name the inputs that show no sign of adding to the basic ones, bar any that options name."""
    named = set(map(name_key, options.kind or ()))
    basic = {each.name for each in derivation.inputs if each.is_basic}
    tried = {
        each.name
        for each in derivation.inputs
        if not (each.is_basic or each.is_attribute or name_key(each.name) in named)
        and not options.constrains(each.name)
    }
    some = sample.take(random_rows(len(sample.rows), _MOST_ROWS))
    values, truth, subjects = some.rows.values, some.rows.truth, some.groups
    pairs = list(zip(schema.variables, values.T, strict=True))
    if not any(variable.column.name in tried for variable, _ in pairs):
        return []
    known = np.hstack(
        [
            np.ones((len(truth), 1)),
            *(_curves(*pair) for pair in pairs if pair[0].column.name in basic),
        ]
    )
    outcomes = np.column_stack(outcomes_of(truth, target))
    # Powers of a first fit let the second bend as a probability does.
    first = outcomes - _residuals(known, outcomes) - outcomes.mean(axis=0)
    known = np.hstack([known, first**2, first**3])
    curves = {v.column.name: _curves(v, cells) for v, cells in pairs if v.column.name in tried}
    left = _residuals(known, np.hstack([outcomes, *curves.values()]))
    ends = np.cumsum([outcomes.shape[1], *(own.shape[1] for own in curves.values())])
    errors, *parts = np.split(left, ends[:-1], axis=1)

    def evidence(part: Floats) -> float:
        sums = np.array([np.bincount(subjects, e * own) for e in errors.T for own in part.T])
        return float(np.max(np.abs(sums.sum(axis=1)) / (np.linalg.norm(sums, axis=1) + 1e-9)))

    return [name for name, part in zip(curves, parts, strict=True) if evidence(part) < _NEEDED]


def _curves(variable: Variable, cells: Floats) -> Floats:
    """(row, curve): a flag for each common level, or a slope, a bend and the top; and gaps."""
    is_blank = np.isnan(cells)
    if variable.is_code:
        levels, counts = np.unique(cells[~is_blank], return_counts=True)
        shapes = cells == levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS], None]
    else:
        places = 2 * centred_ranks(cells)
        shapes = np.array([places, places**2, np.maximum(places - 0.8, 0) * 5])
    return np.vstack([shapes, is_blank]).T.astype(np.float64)


def _residuals(known: Floats, wanted: Floats) -> Floats:
    curvature = known.T @ known + _RIDGE * len(known) * np.eye(known.shape[1])
    left: Floats = wanted - known @ np.linalg.solve(curvature, known.T @ wanted)
    return left
