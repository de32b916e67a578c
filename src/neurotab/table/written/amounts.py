"""Amounts as people write them: `$1,200`, `(300)`, `12%`, `105,989 km`, `1.2k`, `<150`, `$ -`.

Training settles a column's `Units` from all its cells, and reading replays them.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from neurotab.base.arrays import Bools, Floats
from neurotab.table.written.affixes import (
    DOUBTFUL_CODES,
    SCALE_LETTERS,
    Affixes,
    is_currency,
    read_frame,
)
from neurotab.table.written.digits import DIGITS, Mark, ungrouped

_ROWS_TO_SAVE = 2  # so that a saved unit is never one row's own text
_ROWS_AMONG_BARE = 5
_FEW_LABELS = 5
_MANY_VALUES = 10
_SMALL_LABEL = 50
_ROWS_JUDGED = 2000
_GROUPED = r"^\d{1,3}(?:(?:[,']\d{3})+(?:\.|$)|(?:\.\d{3})+(?:,|\.\d{3}$))"
_TEMPERATURE = re.compile("temp|kelvin", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Units:
    """The one unit or currency of a column, and the shorthand that its cells may use."""

    before: str = ""  # as in `Affixes`
    after: str = ""
    scale_letters: tuple[str, ...] = ()  # which of k, M and the like abbreviate, in this column
    has_shorthand: bool = True  # if not, limits, abbreviations and `$ -` are not numbers
    takes_money: bool = True  # without a unit, whether any currency may stand by a number

    @property
    def name(self) -> str:
        """The unit by itself, such as `km` or `$/hr`."""
        return (self.before.strip() + self.after).strip()

    def show(self, number: str) -> str:
        """Put the unit around a number.

        >>> Units(before="$").show("-5"), Units(after=" km").show("1200")
        ('-$5', '1200 km')
        """
        digits = number.removeprefix("-")
        return f"{'-' * (digits != number)}{self.before}{digits}{self.after}"

    def meaning(self, affixes: Affixes) -> Affixes | None:
        """Return what the affixes mean in this column, or None for another unit."""
        if (letter := affixes.after.strip()) in self.scale_letters and not affixes.exponent:
            affixes = replace(affixes, after="", exponent=SCALE_LETTERS[letter])
        if self._keys:
            fits = affixes.units <= self._keys
        else:
            units = filter(None, (affixes.before, affixes.after))
            fits = all(self.takes_money and is_currency(unit) for unit in units)
        return affixes if fits and (self.has_shorthand or not affixes.is_shorthand) else None

    def for_size(self, largest: float) -> "Units":
        """Let later cells abbreviate, where training's were large enough to have done so."""
        if self.scale_letters or self.after or self.before or largest < 1000:
            return self
        return replace(self, scale_letters=("k", "K", "M"))

    @cached_property
    def _keys(self) -> frozenset[str]:
        return Affixes(before=self.before, after=self.after).units


class Amounts(NamedTuple):
    """Some cells' values, with NaN where there is none, and how each cell was written."""

    values: Floats
    is_percent: Bools
    is_limit: Bools
    has_other_unit: Bools


class Written:
    """Text cells, each split into its digits and its frame.

    >>> cells = ["12 km", "1.5k km", "7", "<3 km", "5 mi", "ask us"]
    >>> written = Written(pl.Series(cells), ".")
    >>> units = written.settle(bare=np.zeros(0))
    >>> units.name, written.amounts(units).values.tolist()
    ('km', [12.0, 1500.0, 7.0, 2.97, nan, nan])
    """

    def __init__(self, cells: pl.Series, decimal: Mark) -> None:
        text = cells.alias("cell").fill_null("").str.normalize("NFKC")
        frames = text.str.replace(DIGITS, "0")
        distinct = frames.unique(maintain_order=True)
        self._places = frames.cast(pl.Enum(distinct)).to_physical().to_numpy()
        self._frames: list[str] = distinct.to_list()
        self._affixes = [read_frame(frame) for frame in self._frames]
        self._digits = text.str.extract(DIGITS, 0)
        if any(affixes and affixes.lead for affixes in self._affixes):
            leads = pl.Series([affixes.lead if affixes else "" for affixes in self._affixes])
            self._digits = (leads.gather(self._places) + self._digits.fill_null("")).alias("cell")
        self._plain = self._digits.to_frame().select(ungrouped(pl.col("cell"), decimal)).to_series()

    def amounts(self, units: Units) -> Amounts:
        """Read every cell in the given units."""
        meant = [affixes and units.meaning(affixes) for affixes in self._affixes]
        plain = self._plain
        if any(each and each.exponent for each in meant):
            # Moving the exponent, unlike dividing by 100, gives exactly what 0.123 would.
            powers = [f"e{each.exponent}" if each and each.exponent else "" for each in meant]
            plain = plain + pl.Series(powers).gather(self._places)
        signs = np.array([each.sign if each else np.nan for each in meant], float)[self._places]
        values = plain.cast(pl.Float64, strict=False).to_numpy() * signs
        is_read = ~np.isnan(values)

        def where(test: Callable[[Affixes], bool]) -> Bools:
            return np.array([bool(each and test(each)) for each in meant], bool).take(self._places)

        if (is_limit := where(lambda each: each.is_limit) & is_read).any():
            beyond = np.array([each.beyond if each else 0 for each in meant])[self._places]
            values += beyond * np.where(values == 0, 0.01, np.minimum(np.abs(values) / 100, 0.5))
        has_unit = self._rows(lambda each: bool(each.units))
        is_percent = where(lambda each: each.exponent < 0) & is_read
        return Amounts(values, is_percent, is_limit, has_unit & ~is_read)

    def settle(self, bare: Floats, name: str = "", *, insist: bool = False) -> Units:
        """Find the column's units. `bare` holds its other cells' numbers, or NaN.

        To `insist` is to say that the cells are amounts, however much they look like codes.
        """
        if not any(each and each.units for each in self._affixes):
            is_scaled = self._rows(lambda each: each.exponent > 0).any()
            return Units(scale_letters=tuple(SCALE_LETTERS) if is_scaled else ())
        unitless = self._rows(lambda each: not each.units and each.exponent <= 0)
        bare = np.concatenate([bare[~np.isnan(bare)], self._unsigned[unitless]])
        letters = tuple(SCALE_LETTERS) if self._abbreviates(bare, name, insist) else ()
        rows: Counter[frozenset[str]] = Counter()
        spellings: Counter[Affixes] = Counter()
        for affixes, count in zip(self._affixes, self._counts, strict=True):
            if affixes and count and affixes.units and affixes.after.strip() not in letters:
                rows[affixes.units] += count
                spellings[Affixes(before=affixes.before, after=affixes.after)] += count
        commonest = rows.most_common(3)
        numbers = len(bare) + sum(self._counts) - int(unitless.sum())
        is_usual = sum(count for _, count in commonest) * 2 >= numbers
        for keys, count in commonest:
            unit = next(each for each, _ in spellings.most_common() if each.units == keys)
            is_money = is_currency(unit.before) or is_currency(unit.after)
            if count < _ROWS_TO_SAVE:
                break
            if not (insist or self._measures(unit)):
                if is_money:
                    return Units(scale_letters=letters, takes_money=False)
                continue
            if is_money or is_usual or (count >= _ROWS_AMONG_BARE and self._is_like(unit, bare)):
                if is_money and not any(each and each.after for each in self._affixes):
                    letters = tuple(SCALE_LETTERS)
                return Units(before=unit.before, after=unit.after, scale_letters=letters)
        return Units(scale_letters=letters)

    @cached_property
    def _unsigned(self) -> Floats:
        return self._plain.cast(pl.Float64, strict=False).to_numpy()

    @cached_property
    def _is_number(self) -> Bools:
        return self._plain.is_not_null().to_numpy()

    @cached_property
    def _counts(self) -> list[int]:
        """How many numbers have each frame."""
        places = self._places[self._rows(lambda _: True)]
        counts: list[int] = np.bincount(places, minlength=len(self._frames)).tolist()
        return counts

    def _rows(self, test: Callable[[Affixes], bool]) -> Bools:
        passes = np.array([bool(each and test(each)) for each in self._affixes], bool)
        rows: Bools = passes[self._places] & self._is_number
        return rows

    def _some(self, rows: Bools) -> tuple[pl.Series, Floats]:
        """The digits and the unsigned values of enough of these rows to judge by."""
        places = np.flatnonzero(rows)
        places = places[:: len(places) // _ROWS_JUDGED + 1]
        return self._digits.gather(places), self._unsigned[places]

    def _measures(self, unit: Affixes) -> bool:
        """Tell amounts from codes such as `A12`, `Room 5`, `3A`, `AUD-104` and `v1.2`."""
        rows = self._rows(lambda each: each.units == unit.units)
        digits, values = self._some(rows)
        is_padded = digits.str.contains(r"^0\d").any()
        if before := unit.before.strip():
            if not any(map(str.isalpha, before[-2:])) or "$" in before:
                return is_currency(before)
            frame = self._frames[int(np.bincount(self._places[rows]).argmax())]
            if is_padded or f"{before}-" in frame:
                return False
            has_cents = digits.str.contains(r"[.,]\d\d$").all() and values.max() >= 100
            is_priced = bool(has_cents or digits.str.contains(_GROUPED).any())
            is_varied = len(np.unique(values)) > _MANY_VALUES and values.max() >= 100
            return (
                is_currency(before)
                or (before in DOUBTFUL_CODES and is_varied)
                or (is_priced and (len(before.rstrip("s.")) <= 3 or values.max() >= 1000))
            )
        after = unit.after
        if values.min() == values.max() and not is_currency(after):
            return False
        if is_currency(after) or not (after[0].isascii() and after[0].isalpha()):
            return True
        if is_padded or _are_labels(digits, values):
            return False
        return len(after) > 1 or after in "gmshldxVW" or _has_marks(digits)

    def _is_like(self, unit: Affixes, bare: Floats) -> bool:
        """Among bare numbers, a unit may be written just because it is another: 1.8 m, by 175."""
        _, values = self._some(self._rows(lambda each: each.units == unit.units))
        low, high = np.quantile(np.abs(bare), [0.1, 0.9]) if bare.size else (np.inf, 0)
        return bool(low <= np.median(values) <= high)

    def _abbreviates(self, bare: Floats, name: str, insist: bool) -> bool:
        """Say whether k and M are thousands and millions, and not units or the ends of codes."""
        lettered = self._rows(lambda each: each.after.strip() in SCALE_LETTERS and not each.before)
        scaled = self._rows(lambda each: each.exponent > 0)
        if not lettered.any():
            return bool(scaled.any()) and not self._rows(lambda each: bool(each.after)).any()
        others = self._rows(lambda each: bool(each.after) and not is_currency(each.after))
        if (others & ~lettered).sum() > 0.1 * (lettered | scaled).sum():
            return False
        if scaled.any() or self._rows(lambda each: is_currency(each.before + each.after)).any():
            return True
        digits, values = self._some(lettered)
        frames = np.unique(self._places[lettered])
        spelt = {each.after for at in frames if (each := self._affixes[at])}
        letters = {after.strip() for after in spelt}
        if not insist and not bare.size and _are_labels(digits, values):
            return False
        # Thousands that run on into millions pass through the hundreds. Seats and classes do not.
        is_small = values.max() < _SMALL_LABEL and not _has_marks(digits)
        if not insist and not bare.size and len(letters) > 1 and is_small:
            return False
        is_rare = lettered.sum() * 10 < bare.size
        if is_rare and not _has_marks(digits) and np.abs(bare).max() < 500:
            return False  # house number 12B
        if letters <= {"m", "cr", "Cr"}:
            return False
        if letters <= {"b", "B", "m"}:
            return spelt != {" B"} and _has_marks(digits)
        is_kelvin = spelt == {" K"} or (letters == {"K"} and _TEMPERATURE.search(name))
        return not is_kelvin or bool(bare.size and np.median(bare) > 20 * np.median(values))


def _has_marks(digits: pl.Series) -> bool:
    return bool(digits.str.contains("[.,]").any())


def _are_labels(digits: pl.Series, values: Floats) -> bool:
    """A few whole numbers that keep coming back, as in `2WD` and `4WD`, or `4K` and `8K`."""
    distinct = len(np.unique(values))
    return distinct <= _FEW_LABELS and len(values) >= 2 * distinct and not _has_marks(digits)


def written_numbers(cells: pl.Series, decimal: Mark) -> pl.Series:
    """Read numbers with grouping, currency, brackets or a per cent sign. Others become null.

    >>> cells = ["$1,299.99", "12,34,567", "1'299", "(300)", "300-", "12%", "1,23"]
    >>> written_numbers(pl.Series(cells), ".").to_list()
    [1299.99, 1234567.0, 1299.0, -300.0, -300.0, 0.12, None]
    >>> written_numbers(pl.Series(["1.299,99 €", "1 299,5", "1.200,-", "1.5"]), ",").to_list()
    [1299.99, 1299.5, 1200.0, None]
    """
    values = Written(cells, decimal).amounts(Units(has_shorthand=False)).values
    return pl.Series("cell", values, nan_to_null=True)


def numbers_in_either_notation(cells: pl.Series) -> pl.Series:
    """`written_numbers` with a decimal point, or where that fails, with a decimal comma."""
    return written_numbers(cells, ".").fill_null(written_numbers(cells, ","))
