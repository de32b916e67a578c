"""Zeros and codes, such as -999, that look like "not measured"."""

import re

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Floats
from neurotab.base.sampling import rows_to_summarise
from neurotab.base.words import as_options, listed
from neurotab.table import Schema

_NINES = frozenset(10.0**digits - 1 for digits in range(2, 10))
_LOW_CODES = frozenset({0.0, -1.0, -9.0, *(-code for code in _NINES)})
_FEWEST_CELLS, _FEWEST_VALUES = 3, 15
_MOST_ZEROS = 0.55
# Amounts of which there can well be none, however far the smallest other amount is from zero.
_AMOUNTS = re.compile(
    r"balance|amount|amt|paid|pay|spen[dt]|sales|revenue|cost|fee|charge|tax|bonus|discount|debt"
    r"|loan|credit|deposit|saving|claim|refund|gain|loss|profit|count|total|number|qty|quantity"
    r"|area|sf$|sq_?ft",
    re.IGNORECASE,
)


def find_placeholders(schema: Schema, values: Floats) -> tuple[Finding, ...]:
    """Find extreme values that repeat, and stand well apart from the rest of their column."""
    sample = values[rows_to_summarise(values)]
    lows, highs = np.fmin.reduce(sample).tolist(), np.fmax.reduce(sample).tolist()
    found: dict[str, tuple[str, float]] = {}
    for variable, cells, low, high in zip(schema.variables, sample.T, lows, highs, strict=True):
        # `--missing` names a whole cell, and a flag has no room for a code.
        if variable.is_amount and not variable.label and (low, high) != (0, 1):
            name = variable.column.name
            for code in [low] * (low in _LOW_CODES) + [high] * (high in _NINES):
                if _stands_apart(name, cells[~np.isnan(cells)], code):
                    found[name] = f"{code:.0f}", float(np.mean(cells == code))
    findings = []
    for text in dict.fromkeys(text for text, _ in found.values()):
        names = tuple(name for name in found if found[name][0] == text)
        most = max(found[name][1] for name in names)
        share = f"{'up to ' * (len(names) > 1)}{100 * most:.2g}% of rows"
        message = (
            f"In {listed(names)}, {text} stands far from every other value ({share}), "
            'as if it meant "not measured". If it does, train again with '
            f"{as_options('missing', (f'{name}={text}' for name in names))}."
        )
        findings.append(Finding(kind="placeholder", columns=names, message=message))
    return tuple(findings)


def _stands_apart(name: str, known: Floats, code: float) -> bool:
    others = np.sort(known[known != code])
    distinct = np.unique(others)
    repeats = len(known) - len(others)
    if repeats < _FEWEST_CELLS or len(distinct) < (_FEWEST_VALUES if abs(code) <= 1 else 3):
        return False
    first, median, third = others[np.arange(1, 4) * len(others) // 4].tolist()
    distance = float(np.abs(distinct[[0, -1]] - code).min())
    if code == -1:
        return bool(distinct[0] >= 0) and repeats > 0.005 * len(known)
    if code:
        return distance > max(2 * (third - first), abs(code) / 10)
    # A count or an amount comes right down to zero. A measurement of a body or a thing does not.
    return (
        repeats <= _MOST_ZEROS * len(known)
        and distance > max(0.08 * median, 3 * float(np.median(np.diff(distinct[:_FEWEST_VALUES]))))
        and not _AMOUNTS.search(name)
    )
