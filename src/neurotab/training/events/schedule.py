"""Which subjects, as of which days, a model of a log learns from and is tested on."""

import math
from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.sampling import own_random
from neurotab.base.words import count
from neurotab.events.days import show_day
from neurotab.events.log import Log

PERIODS = 3  # that are back-tested, the headline's among them
FEWEST_SUBJECTS = 20  # to learn from, and to test on

_DAYS, _ENOUGH_ROWS = 24, 20_000
# A subject's rows repeat much of each other, so past a few for each, more only cost time.
_ROWS_FOR_EACH, _FEWEST_ROWS, _MOST_ROWS = 4, 50_000, 300_000
_MOST_TESTED = (100_000, 20_000)  # subjects: in the last period, and in each before it


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Arrays are (row,)."""

    subjects: Ints
    days: Ints
    weights: Floats
    sampled: frozenset[int] = frozenset()  # the days of which only some subjects have a row


def last_as_of(log: Log, first: int, end: int, horizon: int, active: int | None) -> int:
    """The last day whose horizon has passed. A log that cannot be back-tested there is refused.

    `active` is the window that the user gave, if any.
    """
    span = end - first + 1
    if span < 2 * horizon + _least_history(horizon):
        shorter = range(2 * span // 5, 0, -1)
        longest = next((days for days in shorter if _has_subjects(log, end, days, active)), None)
        raise OptionError(
            f"{log.name} covers {count(span, 'day')}, from {show_day(first)} to {show_day(end)}, "
            f"which is too short for a horizon of {count(horizon, 'day')}. It needs one horizon "
            "to learn from, one to test on, and half of one before them. "
            + (
                f"The longest that would work is --horizon {longest}d."
                if longest
                else f"No shorter one has {FEWEST_SUBJECTS} active subjects. Give a larger log."
            )
        )
    return end - horizon


def active_days(horizon: int, given: int | None) -> int:
    """How long before an as-of day a subject must have had an event."""
    return given or 2 * horizon


def _has_subjects(log: Log, end: int, horizon: int, active: int | None) -> bool:
    days, window = (end - horizon, end - 2 * horizon), active_days(horizon, active)
    return all(len(log.active(day, window)) >= FEWEST_SUBJECTS for day in days)


def _least_history(horizon: int) -> int:
    return math.ceil(horizon / 2)


def make_schedule(
    log: Log, first: int, last: int, horizon: int, active: int, seed: int
) -> Schedule:
    """Pool as-of days up to `last`. Older ones count for less, and are the first to be thinned."""
    half_life = max(4 * horizon, (last - first) / 3)
    tested = [last - period * horizon for period in range(PERIODS + 1)]
    # A short horizon leaves room for more days, which a log of few subjects needs.
    wanted_days = _ENOUGH_ROWS / max(len(log.active(last, active)), 1)
    step = max(2 * half_life / max(wanted_days, _DAYS), horizon / 3, 1)
    pooled = (last - round(back) for back in np.arange(0, 2 * half_life - 1e-6, step))
    earliest = first + _least_history(horizon) - 1
    days = sorted(day for day in {*tested, *pooled} if day >= earliest)
    subjects = [log.active(day, active) for day in days]
    sizes = np.array([len(each) for each in subjects])
    weights = 0.5 ** ((last - np.array(days)) / half_life)

    most = min(max(_ROWS_FOR_EACH * sizes[-1], _FEWEST_ROWS), _MOST_ROWS)
    chances = weights * most / max(sizes @ weights, 1) if sizes.sum() > most else np.ones(len(days))
    for place, day in enumerate(days):
        if day in tested[:PERIODS]:
            wanted = _MOST_TESTED[day != last] / max(sizes[place], 1)
            chances[place] = max(chances[place], wanted)
    chances, rng = np.minimum(chances, 1), own_random(int(seed))
    subjects = [own[rng.random(len(own)) < p] for own, p in zip(subjects, chances, strict=True)]
    sizes = np.array([len(each) for each in subjects])
    return Schedule(
        subjects=np.concatenate(subjects),
        days=np.repeat(days, sizes),
        weights=np.repeat(weights / chances, sizes),
        sampled=frozenset(day for day, p in zip(days, chances, strict=True) if p < 1),
    )
