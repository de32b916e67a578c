"""Which days a log really covers. Events that are merely absent must not pass for silence."""

from typing import NamedTuple

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.privacy import without_folders
from neurotab.base.words import count
from neurotab.events.days import show_day
from neurotab.events.log import Log

FEW_SUBJECTS = 30  # do not show where their log starts and ends

_WEEKS = 5  # that say what is usual
_FORTNIGHT = 14
_CANDIDATES = 2000
# Shares of the usual events. Business can fall by half for good, so a long tail must be thinner.
_THIN, _VERY_THIN, _EMPTY = 0.55, 0.2, 0.05
_EVIDENCE, _STRONG_EVIDENCE = 10.0, 50.0  # minus the log of the chance of so few
_STRAY_SHARE = 0.001
_IF_MISSING = "If some are missing, subjects seem quieter than they are."


def first_day(log: Log, until: int | None = None) -> int:
    """Where the log starts, but for a few stray events long before, such as on 1970-01-01."""
    days, counts = log.daily
    if until is not None:
        days, counts = days[days <= until], counts[days <= until]
    gaps, before = np.diff(days), counts.cumsum()[:-1]
    is_stray = (before <= max(2, _STRAY_SHARE * counts.sum())) & (gaps > _WEEKS * 7)
    is_stray |= (before <= 0.05 * counts.sum()) & (gaps > days[-1] - days[1:])
    return int(days[np.flatnonzero(is_stray).max(initial=-1) + 1])


def settle_end(log: Log, horizon: int, asked: int | None) -> tuple[int, list[str]]:
    """Return the day up to which the log is used, and notes on a log that was cut off.

    That is its last whole day, unless another is `asked` for.
    """
    days, counts = log.daily
    name, end = without_folders(log.name), int(days[-1]) if asked is None else asked
    if end < days[0]:
        raise OptionError(
            f"--as-of {show_day(end)} is before the first event of {log.name}, which is on "
            f"{show_day(days[0])}."
        )
    if len(log.ids) < FEW_SUBJECTS:
        return end, []
    days, counts = days[days <= end], counts[days <= end]
    whole = end
    while (fall := _find_fall(days, counts, whole, horizon)) and fall.is_clear:
        whole = fall.day
    if whole == end and end - days[-1] > max(horizon, _WEEKS * 7):
        whole = int(days[-1])  # however sparse the log is
    if whole == end:
        return end, [f"{name} {_thin(days, counts, fall.day, end)}. {_IF_MISSING}"] if fall else []
    is_empty = _share(days, counts, np.array([whole]), end)[0] <= _EMPTY
    stray = ", or to have a stray date" * bool(is_empty and days[-1] > whole)
    thin = f"seems to be cut off{stray}. It {_thin(days, counts, whole, end)}"
    if asked is None:
        advice = f" If they are complete, pass --as-of {show_day(end)}." * (not is_empty)
        return whole, [f"{name} {thin}. Those days were left out.{advice}"]
    if is_empty and end - whole > max(3, horizon / 10):
        raise OptionError(
            f"{log.name} {thin}. Everyone would seem to have left. Export the log again, or take "
            f"{show_day(whole)} as its last day."
        )
    return end, [f"{name} {thin}. {_IF_MISSING}"]


def _thin(days: Ints, counts: Ints, whole: int, end: int) -> str:
    share = _share(days, counts, np.array([whole]), end)[0]
    some = "hardly any events" if days[-1] > whole else "no event"
    return (
        f"has {f'{share:.0%} of its usual events' if share >= 0.01 else some} in the "
        f"{count(end - whole, 'day')} after {show_day(whole)}, up to {show_day(end)}"
    )


class _Fall(NamedTuple):
    day: int  # the last one before it
    is_clear: bool  # more than a holiday does to a small log


def _find_fall(days: Ints, counts: Ints, last: int, horizon: int) -> _Fall | None:
    """Find the day after which the events up to `last` are far fewer than usual."""
    before = days[days < last][-_CANDIDATES:]
    # The fortnight after a day finds where the fall is. All the rest must be thin as well.
    near = np.minimum(before + _FORTNIGHT, last)
    seen, expected = _between(days, counts, before, near), _usual_events(days, counts, before, near)
    evidence = expected - seen - seen * np.log(np.maximum(expected, 1) / np.maximum(seen, 1))
    share = _share(days, counts, before, last)
    is_fall = (
        (seen < _THIN * expected)
        & (evidence > _EVIDENCE)
        & (share < np.where(last - before > _WEEKS * 7, _VERY_THIN, _THIN))
        & ((1 - share) * (last - before) > horizon / 60)
        & (2 * _between(days, counts, before, last) < _between(days, counts, days[:1] - 1, before))
    )
    if not is_fall.any():
        return None
    at = np.where(is_fall, evidence, 0).argmax()
    return _Fall(int(before[at]), bool(share[at] < _VERY_THIN or evidence[at] > _STRONG_EVIDENCE))


def _between(days: Ints, counts: Ints, after: Ints, until: Ints | int) -> Ints:
    totals = np.append(0, counts.cumsum())
    start, stop = (np.searchsorted(days, day, "right") for day in (after, until))
    events: Ints = totals[stop] - totals[start]
    return events


def _share(days: Ints, counts: Ints, after: Ints, until: int) -> Floats:
    usual = _usual_events(days, counts, after, until)
    return _between(days, counts, after, until) / np.maximum(usual, 1e-9)


def _usual_events(days: Ints, counts: Ints, after: Ints, until: Ints | int) -> Floats:
    """What the weeks up to each day lead one to expect of the days after it, by weekday.

    Medians leave out a sale, or the day on which everyone is billed.
    """
    wanted = after[:, None] + np.arange(1 - 7 * _WEEKS, 1)
    places = np.searchsorted(days, wanted)
    by_day = np.where(days[places] == wanted, counts[places], 0).reshape(-1, _WEEKS, 7)
    weeks, rest = np.divmod(until - after, 7)
    by_weekday = np.median(by_day, axis=1) * (np.arange(7) < rest[:, None])
    expected: Floats = weeks * np.median(by_day.sum(axis=2), axis=1) + by_weekday.sum(axis=1)
    return expected


def holes(log: Log, first: int, last: int, horizon: int) -> list[str]:
    """A note on the longest stretch between those days in which a busy log has no event at all."""
    days, counts = log.daily
    long = np.flatnonzero((np.diff(days) > max(7, horizon / 4)) & (days[:-1] >= first))
    long = long[days[long + 1] <= last]
    expected = _usual_events(days, counts, days[long], days[long + 1] - 1)
    if not (expected > 2 * _EVIDENCE).any():
        return []
    at = long[expected.argmax()]
    return [
        f"{without_folders(log.name)} has no event at all from {show_day(days[at] + 1)} to "
        f"{show_day(days[at + 1] - 1)}. {_IF_MISSING}"
    ]
