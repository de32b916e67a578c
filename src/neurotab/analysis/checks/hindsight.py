"""Columns that describe a subject as it is today, and so know what came after an as-of day.

The log itself is the evidence: it says what each subject had done by then, and what it did next.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from neurotab.analysis.checks.evidence import correlation, ranks
from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Bools, Floats
from neurotab.base.words import as_options
from neurotab.table import Schema

_FEWEST_ROWS = 20
_LATE_SHARE = 0.02
_CLOSE = 0.8  # a rank correlation
_BANDS = 10
_FEW_VALUES = 50
# Of the rows that recency alone would expect to go the other way.
_STRAYS, _TRAIT_STRAYS = 0.05, 0.2
_EVIDENCE = 20.0  # minus the log of the chance of a coincidence


def late_dates(since: Mapping[str, Floats]) -> dict[str, str]:
    """The dates that lie after their row's as-of day, given the days `since` each."""
    found = {}
    for name, days in since.items():
        late, known = np.count_nonzero(days < 0), np.count_nonzero(~np.isnan(days))
        if late > max(2, _LATE_SHARE * known):
            found[name] = f"lies after the as-of day in {late / known:.0%} of its filled cells"
    return found


def later_totals(
    schema: Schema, values: Floats, then: Mapping[str, Floats], now: Mapping[str, Floats]
) -> dict[str, str]:
    """The numbers that follow an input as it is `now`, at the log's end, more than as it was."""
    found = {}
    ranked = {name: (ranks(then[name]), ranks(now[name])) for name in now}
    for variable, cells in zip(schema.variables, values.T, strict=True):
        known = ~np.isnan(cells)
        if variable.is_code or variable.label or known.sum() < _FEWEST_ROWS:
            continue
        own = ranks(cells[known])
        fits = {
            name: [abs(correlation(own, side[known])) for side in sides]
            for name, sides in ranked.items()
        }
        name = max(fits, key=lambda name: fits[name][1])
        before, after = max(fit[0] for fit in fits.values()), fits[name][1]
        if after > _CLOSE and 1 - after < (1 - before) / 2 - 1e-6:
            found[variable.column.name] = f"follows {name!r} as it stood at the end of the log"
    return found


@dataclass(frozen=True)
class Seen:
    """Some rows, and whether something then happened to each."""

    values: Floats  # (row, variable)
    recency: Floats
    happened: Bools

    def strays(self, has_it: Bools) -> tuple[int, float]:
        """Of these rows, to how many it did not happen, and how many recency would expect."""
        return int((has_it & ~self.happened).sum()), float((1 - self._usual[has_it]).sum())

    @cached_property
    def _usual(self) -> Floats:
        bands = (ranks(self.recency) * _BANDS).astype(np.intp)
        shares: Floats = (np.bincount(bands, self.happened) + 0.5) / (np.bincount(bands) + 1)
        return shares[bands]


def final_states(
    schema: Schema, what: str, seen: Seen, before: Seen | None = None
) -> dict[str, str]:
    """The columns with a value, such as `closed`, that settles `what` happened.

    A lasting trait, such as a yearly plan, settled it as well in the periods `before`.
    """
    found = {}
    for place, variable in enumerate(schema.variables):
        cells = seen.values[:, place]
        states: dict[str, Callable[[Floats], Bools]] = {"blank": np.isnan, "filled": np.isfinite}
        if (
            len(distinct := np.unique(cells[np.isfinite(cells)])) <= _FEW_VALUES
            and not variable.label
        ):
            states |= {repr(variable.show(value)): partial(np.equal, value) for value in distinct}
        for state, has_it in states.items():
            strays, expected = seen.strays(has_it(cells))
            if expected < _EVIDENCE or strays > _STRAYS * expected:
                continue
            if before is not None:
                strays, expected = before.strays(has_it(before.values[:, place]))
                if strays < _TRAIT_STRAYS * expected:
                    continue
            found[variable.column.name] = f"is {state} almost only for subjects {what}"
    return found


def hindsight_findings(
    schema: Schema, how: Mapping[str, str], keep: Collection[str]
) -> tuple[dict[str, str], tuple[Finding, ...]]:
    """The columns to set aside, with their reasons, and the findings. Those in `keep` stay."""
    kinds, findings = {column.name: column.kind for column in schema.used}, []
    for name, why in how.items():
        undo = "" if name in keep else as_options("kind", [f"{name}={kinds[name]}"])
        fix = (
            f"It was set aside. If it really was known on the as-of day, bring it back with {undo}."
            if undo
            else "It was kept, as you asked. If it was not known then, the scores are too good."
        )
        message = f"{name!r} {why}, so it seems to hold today's value. {fix}"
        findings.append(Finding(kind="leak", columns=(name,), message=message, undo=undo))
    reasons = {name: "it seems to hold today's value" for name in how if name not in keep}
    return reasons, tuple(findings)
