"""A chart's geometry, in percent of its plot, so that it fits any width and its text keeps size."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

_STEPS = 5
_LETTERS_ACROSS = 38
_LARGEST = 1e300  # beyond which the length of an axis could overflow
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True, kw_only=True)
class Axis:
    """A range of values, and the labelled ones among them."""

    title: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    def place(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Series:
    """Points, and how to draw them. An `area` is a closed outline; a `guide` is grey."""

    style: Literal["line", "marked", "dashed", "area", "guide"]
    x: Iterable[float]
    y: Iterable[float]
    name: str = ""  # for the legend
    colour: int = 0


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A figure with two axes."""

    title: str
    caption: str
    x: Axis
    y: Axis
    series: Sequence[Series]

    @property
    def x_ticks(self) -> tuple[tuple[float, str], ...]:
        """As many of the ticks as have room side by side in the narrowest plot."""
        ticks = self.x.ticks
        needed = (max(len(text) for _, text in ticks) + 1) * (len(ticks) - 1)
        step = math.ceil(needed / (_LETTERS_ACROSS - sum(self.margins)))
        return ticks[:: min(max(step, 1), len(ticks))]

    @property
    def margins(self) -> tuple[int, int]:
        """The room for ticks to the left and right of the plot, in letters."""
        left, half = max(len(t) for _, t in self.y.ticks), max(len(t) for _, t in self.x.ticks) // 2
        return max(left, half) + 2, half + 1

    def points(self, series: Series) -> list[tuple[float, float]]:
        """Each finite point, from the plot's top left corner."""
        return [
            (self.x.place(float(x)), round(100 - self.y.place(float(y)), 2))
            for x, y in zip(series.x, series.y, strict=False)
            if abs(x) < _LARGEST and abs(y) < _LARGEST
        ]


def axis(title: str, *values: Iterable[float], shares: bool = False) -> Axis:
    """An axis that holds every finite value, and ends on round numbers."""
    finite = [float(value) for some in values for value in some if abs(value) < _LARGEST] or [0.0]
    low, high = min(finite), max(finite)
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
        high = low + (abs(low) or 1.0)
    unit = 10.0 ** math.floor(math.log10((high - low) / _STEPS))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if unit * n * _STEPS >= (high - low) * 0.999)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    marks = [n * step for n in range(first, last + 1)]
    show = _labeller(step, max(abs(marks[0]), abs(marks[-1])), shares)
    ticks = [(mark, show(mark)) for mark in marks]
    return Axis(title=title, low=marks[0], high=marks[-1], ticks=tuple(ticks))


def _labeller(step: float, largest: float, shares: bool) -> Callable[[float], str]:
    """Short labels, with just the digits that tell one tick from the next."""
    if shares:
        scale, suffix = 0.01, "%"
    elif not 1e-4 <= largest < 1e15:
        digits = math.ceil(math.log10(largest / step)) + 1
        return lambda value: f"{value:.{digits}g}"
    else:
        # Years, and other numbers close together, stay whole.
        fitting = (pair for pair in _SUFFIXES if largest >= pair[0] and step >= pair[0] / 2)
        scale, suffix = next(fitting, (1.0, ""))
    decimals = max(0, -math.floor(math.log10(step / scale) + 1e-9))
    return lambda value: f"{value / scale:z.{decimals}f}{suffix}" if value or shares else "0"
