"""What a log's own events give away, where a model of it would mislead without any error."""

from collections.abc import Iterator

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Ints
from neurotab.base.privacy import without_folders
from neurotab.base.words import as_options
from neurotab.events.days import show_day
from neurotab.events.derivation import Derivation
from neurotab.events.log import Log

_GAPS_SEEN = 1_000_000
_SHORTEST_MONTH, _SLACK = 28, 3  # days, by which months differ
_SEVERAL = 10
_WILD = 30  # times the tenth largest


def find_oddities(log: Log, derivation: Derivation) -> Iterator[Finding]:
    """The findings are saved with the model, so none has an id or one subject's value."""
    every = np.arange(len(log.ids))
    starts, stops = log.start(every), log.until(every, derivation.last_day)
    name, per, outcome = without_folders(log.name), derivation.layout.per, derivation.outcome
    sizes = np.sort(stops - starts)
    if len(sizes) > _SEVERAL and sizes[-1] > max(0.02 * sizes.sum(), _SEVERAL * sizes[-2]):
        yield Finding(
            kind="placeholder",
            columns=(per,),
            message=f"The commonest {per!r} has over {_SEVERAL} times the events of any other. If "
            "it stands for nobody, such as all guests, leave it out with "
            f"{as_options('missing', [f'{per}=ID'])}.",
        )
    if outcome.kind == "label":
        return
    if day := _cliff(np.sort(log.days(stops[stops > starts] - 1)), derivation):
        yield Finding(
            kind="cut_off",
            message=f"Every {per!r} of {name} has an event on or after {show_day(day)}, as if the "
            "export had left out those who went quiet before. The model would then take leaving "
            "for rarer than it is. Export the events of former subjects too.",
        )
    if outcome.kind == "inactive" and (share := _just_too_late(log, derivation.horizon)):
        yield Finding(
            kind="horizon",
            message=f"{share:.0%} of the gaps between events are up to {_SLACK} days longer than "
            "the horizon, as with payments by the calendar. So a subject who is on time can count "
            f"as inactive. Train again with --horizon {derivation.horizon + _SLACK + 2}d.",
        )
    if outcome.kind == "sum":
        amounts = log.cells[outcome.column].filter(log.days() <= derivation.last_day)
        largest = amounts.drop_nulls().abs().top_k(_SEVERAL).sort()
        if len(largest) == _SEVERAL and largest[-1] > _WILD * largest[0] > 0:
            yield Finding(
                kind="wild_target",
                columns=(outcome.column,),
                message=f"The largest {outcome.column!r} in {name} is over {_WILD} times the tenth "
                "largest. It was kept, and can decide the scores and its subject's forecast. "
                "Correct it if it is a slip.",
            )


def _cliff(last_days: Ints, derivation: Derivation) -> int | None:
    """The day long after the log's start on which subjects' last events suddenly begin."""
    if len(last_days) < _SEVERAL:
        return None
    day = int(last_days[0])
    silence = derivation.last_day - day
    is_late = day - derivation.first_day > max(silence, derivation.horizon)
    # Where nobody leaves, the longest silences thin out by themselves.
    is_sudden = last_days[_SEVERAL - 1] - day < silence / 4
    return day if is_late and is_sudden and silence > derivation.horizon * 0.75 else None


def _just_too_late(log: Log, horizon: int) -> float:
    """The share of gaps that miss the horizon only as months differ, if they stand out."""
    gaps = log.gaps(_GAPS_SEEN)
    late, later = (int(np.sum((gaps - horizon - 1) // _SLACK == step)) for step in (0, 1))
    stands_out = late > max(0.15 * len(gaps), 3 * later, _SEVERAL)
    return late / len(gaps) if stands_out and horizon >= _SHORTEST_MONTH else 0.0
