"""What a model file, a report and the service may hold of the training rows.

The rule:

- A model stores no value that one row alone has, or one subject, such as a customer seen monthly.
  A number that marks a place in a column is rounded, and a column's limits are rounded outward.
- Of free text, it stores no word or other term that fewer than three rows or subjects have.
- Reports and the service list only values and words that five rows or more have.
- A note quotes cells only on the terminal and in Python's warning. Elsewhere it loses them, and
  a file goes by its name without its folders.

Short hashes that recognise trained rows may stay. `training/rare.py` takes the categories out
before training, and `model/public.py` goes over every sentence before it is saved or drawn.
"""

import math
import re
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints

LISTED_ROWS = 5
STORED_TERM_ROWS = 3

# Rounding may carry a number past this share of a column's values.
_SLACK = 0.005
# A number as round as this says nothing, even if it happens to be some row's.
_ROUND_DIGITS = 3
# What `repr` makes of a text. An apostrophe follows a letter, and an opening quote does not.
# Double quotes are a cell's only if it has an apostrophe, and are otherwise the sentence's own.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"[^"'\\]*(?:\\.[^"'\\]*)*'(?:[^"\\]|\\.)*")"""
_NUMBER = r"(?<![\w.,])\d(?:[\d.,]*\d)?(?!\w)"
_FOLDERS = (
    r"(?<![^\s(])(?:(?:[A-Za-z]:|~|\.{0,2})[/\\]+(?!\s)(?:[^/\\,'\n]+[/\\]+)*"
    r"|(?:[^\s/\\']+[/\\]+)+(?=[^\s/\\]+\.[A-Za-z]))"
)
_TELLING = re.compile(
    f"(?P<sheet>[Ss]heet )?(?P<quoted>{_QUOTED})|(?P<folders>{_FOLDERS})|(?P<number>{_NUMBER})"
)
_LONG_NUMBER_DIGITS = 6
_HIDDEN = "(not shown)"
_HIDDEN_RUN = re.compile(r"\(not shown\)(?:(?:,| and| or) \(not shown\))+")


def holders(codes: Ints, size: int, subjects: Ints | None = None) -> Ints:
    """Count the subjects that have each code below `size`. Without subjects, each row is one.

    >>> holders(np.array([0, 0, 1, 1]), 3, subjects=np.array([7, 7, 7, 8])).tolist()
    [1, 2, 0]
    """
    if subjects is not None:
        codes = np.unique(subjects.astype(np.int64) * size + codes) % size
    return np.bincount(codes, minlength=size)


def may_store(codes: Ints, size: int, subjects: Ints | None = None) -> Bools:
    """Say of each code below `size` whether more than one subject has it."""
    if subjects is None:
        return np.bincount(codes, minlength=size) > 1
    anyone = np.zeros(size, subjects.dtype)
    anyone[codes] = subjects
    return np.bincount(codes[subjects != anyone[codes]], minlength=size) > 0


class Blur:
    """Rounds numbers that come from one column, so that none of them is a rare cell's.

    The rounding follows the distance between neighbouring values and not their size, so it suits
    timestamps and coordinates too. A value that may be listed stays as it is.

    >>> pay = Blur(np.r_[[0.0] * 5, 31_417.25 + 1_013.5 * np.arange(20)])
    >>> pay.rounded(np.array([0.0, 40_538.75])).tolist()
    [0.0, 41000.0]
    >>> pay.limits()
    (0.0, 51000.0)
    """

    def __init__(self, cells: Floats, subjects: Ints | None = None) -> None:
        """`cells` may have gaps. `subjects` numbers each row's subject."""
        known = ~np.isnan(cells)
        values = cells[known].astype(np.float64, copy=False)
        self._cells = self._values = np.sort(values)  # the second has each subject's values once
        if subjects is not None and values.size and np.bincount(subjects).max() > 1:
            distinct, codes = np.unique(values, return_inverse=True)
            self._values = np.repeat(distinct, holders(codes, len(distinct), subjects[known]))

    def is_common(self, points: Floats) -> Bools:
        """Say of each number whether five rows or more have it, of more than one subject."""
        return (_times(points, self._cells) >= LISTED_ROWS) & (_times(points, self._values) > 1)

    def rounded(self, points: Floats) -> Floats:
        """Return a round number close to each point: at most a few values lie between them."""
        values, last = self._values, len(self._values) - 1
        if last < 0:
            return points
        reach = max(LISTED_ROWS // 2, int(_SLACK * last))
        below = np.searchsorted(values, points, "left") - reach
        above = np.searchsorted(values, points, "right") - 1 + reach
        low = np.minimum(values[np.maximum(below, 0)], points)
        high = np.maximum(values[np.minimum(above, last)], points)
        has_room = high > low
        power = _power(np.where(has_room, high / 2 - low / 2, np.abs(points) / 2))
        near = np.round(_in_steps(points, power))
        inside = np.clip(near, np.ceil(_in_steps(low, power)), np.floor(_in_steps(high, power)))
        steps = np.where(has_room, inside, near)
        # In a column of consecutive numbers, the round one may be a cell as well.
        plain = _from_steps(steps, power)
        is_cell = (_times(plain, values) > 0) & (np.abs(steps) >= 10**_ROUND_DIGITS)
        is_cell &= ~self.is_common(plain)
        moved = _from_steps(steps + is_cell * np.where(points < high, 0.5, -0.5), power)
        return np.where(self.is_common(points), points, moved)

    def limits(self) -> tuple[float, float]:
        """Return round numbers just outside the smallest and the largest value, or NaN if none."""
        if not self._values.size:
            return math.nan, math.nan
        ends = self._values[[0, -1]]
        kept = np.where(self.is_common(ends), ends, outward(*ends.tolist()))
        return float(kept[0]), float(kept[1])


def _times(points: Floats, ordered: Floats) -> Ints:
    return np.searchsorted(ordered, points, "right") - np.searchsorted(ordered, points, "left")


@dataclass(frozen=True)
class OwnedRows:
    """Real rows, and whose each one is."""

    values: Floats  # (row, variable)
    subjects: Ints  # (row,)

    def are_shared(self, rows: Bools) -> bool:
        """Say whether the chosen rows are those of more than one subject."""
        return bool(rows.any() and np.ptp(self.subjects[rows]))


def outward(low: float, high: float) -> tuple[float, float]:
    """Return round numbers beyond `low` and `high`, by at most a tenth of the way between them.

    >>> outward(18.0, 92.0), outward(51.50731, 51.51288), outward(0.0, 987_654.32)
    ((17.0, 93.0), (51.5073, 51.5129), (0.0, 990000.0))
    """
    ends = np.array([low, high], np.float64)
    power = _power(np.array(high / 2 - low / 2 or abs(high) / 2)) - 1
    steps = np.round(_in_steps(ends, power))
    sign = np.array([-1.0, 1.0])
    steps += sign * ((sign * _from_steps(steps, power) <= sign * ends) & (ends != 0))
    wide = _from_steps(steps, power)
    return min(float(wide[0]), low), max(float(wide[1]), high)


def inward(low: float, high: float) -> tuple[float, float]:
    """Return round numbers inside `low` and `high`, by at most a quarter of the way between them.

    >>> inward(0.3137, 1.4142)
    (0.5, 1.25)
    """
    step = math.ldexp(1.0, math.frexp(high - low)[1] - 3)
    return (math.floor(low / step) + 1) * step, (math.ceil(high / step) - 1) * step


def round_to_spread(points: Floats | float, spread: Floats | float, digits: int = 3) -> Floats:
    """Round to as many decimal places as leave `spread` with `digits` digits.

    >>> round_to_spread(np.array([1_700_123_456.0, 86_417.0]), 86_417.0).tolist()
    [1700123500.0, 86400.0]
    """
    power = _power(np.abs(spread) / 2) - (digits - 1)
    return _from_steps(np.round(_in_steps(np.asarray(points, np.float64), power)), power)


def _power(half_width: Floats) -> Floats:
    """The exponent of the largest power of ten within a width. Half a width never overflows."""
    half = np.where(half_width > 0, half_width, 0.5)
    power: Floats = np.clip(np.floor(np.log10(half) + math.log10(2) + 1e-12), -300, 308)
    return power


# Dividing by 1000 gives the nearest float to a decimal, and multiplying by 0.001 does not.
def _in_steps(points: Floats, power: Floats) -> Floats:
    return np.where(power < 0, points * 10.0 ** -np.minimum(power, 0), points / 10.0**power)


def _from_steps(steps: Floats, power: Floats) -> Floats:
    with np.errstate(over="ignore"):
        points = np.where(power < 0, steps / 10.0 ** -np.minimum(power, 0), steps * 10.0**power)
    largest = np.finfo(np.float64).max
    finite: Floats = np.clip(points, -largest, largest) + 0.0  # adding 0 turns -0 into 0
    return finite


def without_cells(note: str, allowed: Container[str], largest_count: int) -> str:
    """Hide a note's folders, its long numbers, and its quotations other than `allowed` texts.

    So a note is safe as long as it shows each cell through `words.quote`.

    >>> without_cells("In hr/pay.csv, 'pay' has 'secret' and '12' in Ann's rows.", {"pay"}, 500)
    "In pay.csv, 'pay' has (not shown) in Ann's rows."
    >>> without_cells("Of 250,000, one is 1,234.56: --missing 'a b=987654'.", {"a b"}, 500_000)
    "Of 250,000, one is (not shown): --missing 'a b=(not shown)'."
    """

    def public(found: re.Match[str]) -> str:
        if number := found["number"]:
            whole = number.replace(",", "")
            is_short = len(whole.replace(".", "").lstrip("0")) < _LONG_NUMBER_DIGITS
            is_count = whole.isdigit() and float(whole) <= largest_count
            return number if is_short or is_count else _HIDDEN
        if not (quoted := found["quoted"]):
            return ""
        text = quoted[1:-1]
        if found["sheet"] or text in allowed:
            return found[0]
        # An option for the user to copy, such as --kind 'unit price=number'.
        name, _, value = text.rpartition("=")
        is_plain = value in allowed or value == _HIDDEN or re.fullmatch(r"-?[\d.]+", value)
        if name and name in allowed and is_plain:
            return f"'{name}={_TELLING.sub(public, value)}'"
        return _HIDDEN

    return _HIDDEN_RUN.sub(_HIDDEN, _TELLING.sub(public, note))


def without_folders(name: str) -> str:
    r"""Return what a table is called, less the folders that it lies in.

    >>> without_folders("/home/ann/to check/pay.csv"), without_folders(r"C:\HR\pay.xlsx")
    ('pay.csv', 'pay.xlsx')
    """
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1]
