"""Finding the rows that add up other rows, from their numbers.

A row can equal a sum by chance, so each match is weighed in bits: n bits are a chance of one in
2**n. Totals are proven when they follow one another through the table with enough bits in all.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from operator import itemgetter
from typing import Any, Self

import numpy as np
import polars as pl

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.table.io.layout import AMOUNT

# The bits that a row's looks add to a match. Looks alone prove nothing.
_HAS_BLANK, _HAS_LABEL = 6, 14
_MERGED = -1

_MATCH, _PROOF, _PROOF_ALONE = 7, 18, 30
_LEAST_COVERED = 0.75
_STARTS = 4  # Totals of a higher level, or a group's title, may stand before its first row.
_MOST_LEVELS, _MOST_BREAKS, _MOST_TRIES = 5, 20, 2000
_NEIGHBOURS, _MOST_GROUPS = 6, 60
_FOOT_ROWS = 7  # the most that a grand total and the figures around it may take up
_MOST_COLUMNS, _PEAK_COLUMNS, _SPREAD_ROWS = 12, 2, 100
FIRST_ROWS = 300

_DECIMAL = re.compile(r"(?:^0([.,])[0-9]+|([.,])(?:[0-9]{1,2}|[0-9]{4,})|[0-9]{4}([.,])[0-9]+)$")
# Such a word never skips a row. It only adds to the weight of a sum that matches.
_LABEL = (
    r"(?:[Tt]ota+l[est]{0,2}|TOTA+L[EST]{0,2}|[Ss]um(?:m?[ae])?|SUM|[Ss]omm[ae])(?-u:\b)"
    r"|[Gg]esamt|[Tt]oplam|[Rr]azem|[Cc]elkem"
    r"|[Yy]hteens|sszesen|[Ии]того|[Вв]сего|[合小总總][计計]|[합소총]계|مجموع"  # noqa: RUF001
)


@dataclass(frozen=True)
class Numbers:
    """The numbers of some rows. An entry may stand for a run of rows, and hold their sums."""

    values: Floats  # (column, entry), NaN where there is no number
    looks: Ints  # (entry,) in bits
    sizes: Ints  # (entry,) how many rows
    places: Ints  # (entry,) the first row's place in the file
    opens: Bools  # (entry,) whether a repeated header stands above

    def __len__(self) -> int:
        return len(self.places)

    def take(self, entries: Ints | Bools | slice) -> Self:
        """Return some entries."""
        return type(self)(*(getattr(self, each.name)[..., entries] for each in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put parts end to end."""
        if len(parts) == 1:
            return parts[0]
        names = [each.name for each in fields(cls)]
        return cls(*(np.concatenate([getattr(part, n) for part in parts], axis=-1) for n in names))

    def condensed(self) -> "Numbers":
        """Merge the runs of rows that neither outweigh their neighbours nor have a label."""
        values, n = np.nan_to_num(self.values), _NEIGHBOURS
        if len(self) <= 2 * n:
            return self
        running = np.abs(values).cumsum(axis=1)
        runs = running[:, n:] - running[:, :-n]  # of the n rows after each
        beside = np.minimum(runs[:, : -n - 1], runs[:, n + 1 :])
        peaks = ((np.abs(values[:, n + 1 : -n]) > beside * 0.99) & (beside > 0)).sum(axis=0)
        kept = np.ones(len(self), dtype=bool)
        kept[n + 1 : -n] = peaks + (self.looks[n + 1 : -n] > 0) >= min(2, len(values))
        kept |= (self.looks >= _HAS_LABEL) | self.opens
        starts = np.flatnonzero(kept | np.roll(kept, 1))
        alone = kept[starts]
        return Numbers(
            np.where(alone, self.values[:, starts], np.add.reduceat(values, starts, axis=1)),
            np.where(alone, self.looks[starts], _MERGED),
            np.diff(starts, append=len(self)),
            self.places[starts],
            self.opens[starts],
        )


class Amounts:
    """The columns of a file that might be added up, and how to read them."""

    def __init__(
        self, head: pl.DataFrame, samples: dict[int, Sequence[Any]], labels: list[int]
    ) -> None:
        """`samples` has some cells of each column of amounts. A label may stand in `labels`."""
        places = list(samples)
        if len(places) > _MOST_COLUMNS:
            # Sums tend to stand on the right, and a column of many different values proves most.
            varied = sorted(places, key=lambda at: len({*samples[at]} - {None}))
            places = sorted({*places[-_MOST_COLUMNS // 2 :], *varied[-_MOST_COLUMNS // 2 :]})
        self._marks = {at: _decimal_mark(head.to_series(at), samples[at]) for at in places}
        self._labels = labels[:3]
        self._usual = np.zeros((len(places), 1))  # the size that few values pass, by column
        self._recent = np.zeros((len(places), 0))  # some values from the latest batches

    def numbers(self, cells: pl.DataFrame, places: Ints, opens: Bools) -> Numbers:
        """Read some rows. `places` and `opens` are as in `Numbers`."""
        return Numbers(*self._read(cells), np.ones_like(places), places, opens)

    def _read(self, frame: pl.DataFrame, picked: list[int] | None = None) -> tuple[Floats, Ints]:
        """Return the values, and how much each row looks like a total."""
        places = list({*self._marks, *self._labels, 0})
        columns, rows = {at: frame.to_series(at) for at in places}, frame.height
        if picked is not None:
            # Unlike a frame, a series picks its rows without waking other threads.
            index, rows = pl.Series(picked, dtype=pl.UInt32), len(picked)
            columns = {at: cells[index] for at, cells in columns.items()}
        values = np.empty((len(self._marks), rows))
        # A call to Polars costs more than a few cells do, so like columns are read as one.
        ways = [(mark, columns[at].dtype) for at, mark in self._marks.items()]
        for way in set(ways):
            alike = [way == other for other in ways]
            cells = _stacked([columns[at] for at in compress(self._marks, alike)])
            values[alike] = _read(cells, way[0]).reshape(sum(alike), rows)
        sizes = np.abs(values)
        values[(sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))] = np.nan
        looks = np.zeros(rows, dtype=np.int64)
        gaps = dict(zip(self._marks, np.isnan(values), strict=True))
        for at, cells in columns.items():
            if 0 < 2 * cells.null_count() <= rows:
                looks[gaps[at] if at in gaps else cells.is_null().to_numpy()] = _HAS_BLANK
        if self._labels:
            found = _stacked([columns[at] for at in self._labels]).str.contains(_LABEL)
            if found.any():
                is_label = found.fill_null(False).to_numpy().reshape(-1, rows)
                looks += _HAS_LABEL * is_label[3 * is_label.sum(axis=1) <= 2 * rows].any(axis=0)
        return values, looks

    def suggests_totals(self, cells: pl.DataFrame, above: int, *, is_last: bool) -> bool:
        """Say whether a batch shows signs of totals, having read only a few of its numbers.

        The totals of small groups show among the first rows, and all others by their size.
        """
        rows = range(cells.height)
        first = rows[: 0 if above else FIRST_ROWS]
        ends = [*first[:3], *(rows[-_STARTS:] if is_last else ())]
        peaks = [_peak(cells.to_series(at)) for at in list(self._marks)[-_PEAK_COLUMNS:]]
        spread = rows[_STARTS : -_STARTS : max(len(rows) // _SPREAD_ROWS, 1)]
        picked = [*ends, *peaks, *spread, *first]
        values, looks = self._read(cells, picked)
        odd, top = len(ends) + len(peaks), slice(len(picked) - len(first), None)
        places = np.arange(len(first))
        start = Numbers(values[:, top], looks[top], np.ones_like(places), places, places < 0)
        if first and find_totals(start, is_whole=False):
            return True
        values = np.where(np.isnan(values), 0, values)
        sizes = np.abs(values)
        usual, least_ratio = self._scales(values[:, odd : top.start], above + len(rows))
        ratios = sizes[:, :odd] / usual
        largest, looks = ratios.max(axis=0), looks[:odd]
        filled = (sizes[:, :odd] > 0).sum(axis=0)
        is_large = largest > np.where(looks, 2, max(math.sqrt(above + len(rows)) / 2, 2))
        at_an_end = (is_large | (2 * (ratios > least_ratio).sum(axis=0) > filled))[: len(ends)]
        # A long tail makes giants too, but seldom in most of a row's columns at once.
        giants = (ratios > 30).sum(axis=0)
        is_giant = (2 * giants >= filled) & (giants + (looks > 0) + (largest > 300) > 1)
        has_label = (looks >= _HAS_LABEL) & ((largest > 2) | (np.arange(odd) < len(ends)))
        return bool(at_an_end.any() or is_giant.any() or has_label.any())

    def _scales(self, spread: Floats, rows: int) -> tuple[Floats, Floats]:
        """Return each column's usual size, and how many times that a sum of `rows` should be."""
        recent = self._recent = np.hstack([self._recent[:, -_SPREAD_ROWS:], spread])
        if recent.shape[1] < _FOOT_ROWS:
            return np.full_like(self._usual, np.inf), self._usual
        # The third largest, since the largest may be totals themselves.
        sizes = np.sort(np.abs(recent))
        usual = np.maximum(self._usual, sizes[:, -3:-2])
        if recent.shape[1] >= _SPREAD_ROWS:
            self._usual = usual
        usual = np.where(usual > 0, usual, np.where(sizes[:, -1:] > 0, sizes[:, -1:], np.inf))
        # Zeros add nothing, and gains and losses cancel.
        net = np.abs(np.sign(recent).sum(axis=1, keepdims=True)) / recent.shape[1]
        is_mixed = (recent < 0).any(axis=1, keepdims=True) & (net < 0.5)
        return usual, np.maximum(np.where(is_mixed, 3, np.sqrt(rows * net) / 2), 2)


def _stacked(columns: list[pl.Series]) -> pl.Series:
    cells = columns[0].alias("cell")
    for column in columns[1:]:
        cells.append(column)
    return cells


def _decimal_mark(column: pl.Series, sample: Sequence[str]) -> str:
    """Return the mark that the cells prove, or nothing if they may all be whole."""
    if column.dtype != pl.String:
        return "."
    marked = [cell for cell in sample if not cell.isdigit()]
    for cell in marked:
        if (amount := AMOUNT.fullmatch(cell)) and (mark := _DECIMAL.search(amount[1].strip())):
            return mark[1] or mark[2] or mark[3]
    has_points = any("." in cell for cell in marked)
    return "." if has_points and column.alias("cell").str.contains(r"\.\d\d?$").any() else ""


def _peak(column: pl.Series) -> int:
    """Return the row of the largest number. In text, the longest is much quicker to find."""
    sizes = column.alias("cell").str.len_bytes() if column.dtype == pl.String else column
    return sizes.arg_max() or 0


def _read(column: pl.Series, mark: str) -> Floats:
    """Read numbers, whatever is written around them. Without a decimal mark, 1.200 is 1200.

    >>> _read(pl.Series(["1.200,5 €", "(3)", "7-", "Total"]), ",").tolist()
    [1200.5, -3.0, -7.0, nan]
    """
    dtype = pl.Float64 if mark == "." else pl.Int64
    quick = column.cast(dtype, strict=False)
    if column.dtype == pl.String and quick.null_count() > column.null_count():
        quick = column.str.strip_chars().cast(dtype, strict=False)
    values = quick.to_numpy().astype(np.float64)
    if column.dtype != pl.String or quick.null_count() == column.null_count():
        return values
    rows, text = np.flatnonzero(np.isnan(values)), pl.col("cell")
    digits = text.str.extract(r"^[^0-9]*?([.,]?[0-9][0-9.,'\u2019\s]*(?:[eE][-+]?[0-9]+)?)[^0-9]*$")
    groups = {".": ",", ",": r"\.", "": r"[.,]([0-9]{3})\b|,([0-9]{2}),([0-9]{3})"}[mark]
    plain = digits.str.replace_all(r"[.,]$|['\u2019\s]", "").str.replace_all(groups, "$1$2$3")
    size = plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    signed = pl.when(text.str.contains(r"^[^0-9]*[-\u2212(]|-\s*$")).then(-size)
    values[rows] = column.gather(rows).to_frame("cell").select(signed.otherwise(size)).to_series()
    return values


@dataclass(frozen=True)
class _Match:
    """The entry at `row` adds up those from `start` to just before it."""

    start: int
    row: int
    bits: float
    columns: frozenset[int]
    misses: int = 0  # cells that are neither a sum nor an average
    further_bits: float = 0  # those of `bits` that all but the best column give


def find_totals(numbers: Numbers, *, is_whole: bool = True) -> list[int]:
    """Return the places of the proven totals, at every level, above or below their rows.

    Of a table that is not whole, return those that the rest of it might prove.
    """
    found = _totals(numbers, is_whole)
    if not is_whole or len(numbers) < 2 * _FOOT_ROWS:
        return found
    foot = numbers.places[-_FOOT_ROWS:]
    if found and found[-1] >= foot[0]:
        return _with_figures_below(numbers, found)
    # An average above the grand total keeps it from matching.
    if (figures := _figures_above(numbers, found)) is not None:
        again = _totals(numbers.take(~np.isin(numbers.places, figures)), is_whole)
        if again and again[-1] > figures[-1]:
            return _with_figures_below(numbers, sorted(again + figures))
    return found


def _with_figures_below(numbers: Numbers, totals: list[int]) -> list[int]:
    """Add the rows below a total at the foot, if they only sum up the table in other ways."""
    is_total = np.isin(numbers.places, totals)
    for total in numbers.places[-_FOOT_ROWS:][is_total[-_FOOT_ROWS:]]:
        rest = numbers.take((numbers.places > total) & ~np.isnan(numbers.values).all(axis=0))
        if np.isin(rest.places, totals).all():
            break
        body = numbers.take((numbers.places < total) & ~is_total)
        is_figure = _are_statistics(rest.values, body) | np.isin(rest.places, totals)
        # A tax or a discount, and then the total once more, each nearly alone in its row.
        sums = np.abs(np.nansum(body.values, axis=1))
        filled = (~np.isnan(rest.values)).sum(axis=0)  # A label may hold a rate.
        is_alone = (filled < len(sums)) & (2 * filled.min() <= len(sums)) & (rest.looks > 0)
        is_gross = ((2 * np.abs(rest.values[:, -1]) > sums) & (sums > 0)).any()
        if is_figure.all() or (is_alone.all() and is_gross):
            return sorted({*totals, *rest.places.tolist()})
    return totals


def _figures_above(numbers: Numbers, totals: list[int]) -> list[int] | None:
    """Return the statistics that stand right above a row which might be the grand total."""
    sizes = np.abs(np.where(np.isnan(numbers.values), 0, numbers.values))
    is_large = (3 * sizes[:, -_FOOT_ROWS:] > sizes.sum(axis=1, keepdims=True)).any(axis=0)
    if not is_large.any():
        return None
    total = len(numbers) - _FOOT_ROWS + int(is_large.argmax())
    for end in range(len(numbers) - _FOOT_ROWS, total):
        body = numbers.take(np.flatnonzero(~np.isin(numbers.places[:end], totals)))
        rest = numbers.take(slice(end, total))
        if sizes[:, end].any() and _are_statistics(rest.values, body).all():
            places: list[int] = rest.places.tolist()
            return places
    return None


def _are_statistics(values: Floats, body: Numbers) -> Bools:
    """Say of each row whether all its numbers are one statistic, such as their columns' means."""
    is_near = np.ones((6, values.shape[1]), dtype=bool)  # (statistic, row)
    for cells, column in zip(values, body.values, strict=True):
        if not (is_known := ~np.isnan(column)).any():
            continue
        known, rows = column[is_known], body.sizes[is_known].sum()
        spread = known.std(ddof=1) if len(known) > 1 else 0
        each = np.array(
            [known.sum() / rows, np.median(known), known.min(), known.max(), rows, spread]
        )
        error = np.abs(cells - each[:, None])
        is_rounded = (cells == cells.round()) & (error <= 0.5) & (error <= 0.05 * np.abs(cells))
        is_near &= np.isnan(cells) | is_rounded | (error <= 0.0051 + 0.002 * np.abs(cells))
    return np.asarray(is_near.any(axis=0))


def _totals(numbers: Numbers, is_whole: bool) -> list[int]:
    found: list[int] = []
    for _ in range(_MOST_LEVELS):
        upward = numbers.take(slice(None, None, -1))
        _, places = max(
            _Search(numbers, numbers.opens).proven(is_whole),
            _Search(upward, np.concatenate([[False], upward.opens[:-1]])).proven(is_whole),
        )
        if not (places := places or (_recap(numbers) or _recap(upward) if is_whole else [])):
            break
        found += places
        numbers = numbers.take(~np.isin(numbers.places, places))
    return sorted(found)


def _recap(numbers: Numbers) -> list[int]:
    """Return a last block of rows that adds up the table by group, perhaps with a grand total.

    Every row must look the part, since sources may also balance their uses.
    """
    if not len(numbers) or numbers.looks[-1] <= 0:
        return []
    values = np.where(np.isnan(numbers.values), 0.0, numbers.values)
    whole, rows = values.sum(axis=1), int(numbers.sizes.sum())
    for size in range(2, min(_MOST_GROUPS, len(numbers) - 1, rows // 3) + 1):
        if numbers.looks[-size] <= 0:
            break
        block = values[:, -size:].sum(axis=1)
        for times in (1, 2):
            weights = (
                _agreement(total / times, exact, values[at, :-size], rows - size)
                for at, (total, exact) in enumerate(zip(block, whole - block, strict=True))
                if total
            )
            if max(filter(None, weights), default=0) >= _PROOF - _HAS_BLANK:
                places: list[int] = numbers.places[-size:].tolist()
                return places
    return []


def find_titles(numbers: Numbers, totals: list[int]) -> list[int]:
    """Return the places of the rows without a number that open most of the totalled groups."""
    is_total = np.isin(numbers.places, totals)
    opens_group = np.concatenate([[True], is_total[:-1]]) & np.isnan(numbers.values).all(axis=0)
    titles = numbers.places[opens_group & (numbers.places < max(totals, default=0))]
    return titles.tolist() if len(titles) >= max(2, len(totals) / 2) else []


class _Search:
    """A search for totals that stand after their rows."""

    def __init__(self, numbers: Numbers, opens: Bools) -> None:
        self.numbers, self.opens = numbers, opens
        self.values = np.where(np.isnan(numbers.values), 0.0, numbers.values)
        self.before = self.values.cumsum(axis=1) - self.values
        size, looks = np.abs(self.values), numbers.looks
        # How near a sum a cell must be to be weighed. Small whole numbers never prove much.
        plain = np.where((size < 10) & (size == size.round()), -1.0, 0.002 * size)
        self.reach = np.where((looks > 0) & (size > 0), 0.02 * size, plain)

    def proven(self, is_whole: bool) -> tuple[float, list[int]]:
        """Return the bits and the places of one level of totals."""
        chains = [self._chain(0, _MATCH)]
        if not chains[0]:
            return 0, []
        if any(match.bits < _PROOF for match in chains[0]):
            # A chance match breaks a chain, so others are tried that ask more of each link.
            chains += [self._chain(_HAS_LABEL, _MATCH), self._chain(_HAS_BLANK, _MATCH)]
            chains.append(self._chain(0, _PROOF))
        bits, chain = max(
            ((self._bits(each, is_whole), each) for each in chains), key=itemgetter(0)
        )
        if bits >= _PROOF:
            rows = [*(match.row for match in chain), *self._of_single_rows(chain)]
            return bits, self.numbers.places[rows].tolist()
        alone = [m for m in chains[-1] if m.bits >= _PROOF_ALONE and m.row - m.start > 2]
        alone = [m for m in alone if m.bits - self._shared_bits(m, len(alone)) >= _PROOF_ALONE]
        return sum(m.bits for m in alone), self.numbers.places[[m.row for m in alone]].tolist()

    def _shared_bits(self, match: _Match, matches: int) -> float:
        """Return the bits that prove nothing of a match which no chain bears out.

        They come from looks that many rows share, and from columns in proportion to one another.
        """
        looks = self.numbers.looks
        is_common = (looks >= looks[match.row]).sum() > 4 * matches + 4
        block = self.values[sorted(match.columns), match.start : match.row]
        largest = np.abs(block).max(axis=1, keepdims=True)
        strengths = np.linalg.svd(block / (largest + 1e-100), compute_uv=False)
        is_one_column = strengths[1:].sum() < 0.02 * strengths[0]
        return float(looks[match.row] * is_common + match.further_bits * is_one_column)

    def _bits(self, chain: list[_Match], is_whole: bool) -> float:
        """Weigh a chain. One that leaves much of the table out counts for nothing."""
        sizes = self.numbers.sizes
        covered = sum(sizes[match.start : match.row + 1].sum() for match in chain)
        if not chain or (is_whole and covered < _LEAST_COVERED * sizes.sum()):
            return 0
        # In a journal, a gross amount follows its parts, in a row as full of data as theirs.
        looks = self.numbers.looks
        if all(
            m.misses >= len(m.columns) and not looks[m.row] for m in chain
        ) and covered < 5 * len(chain):
            return 0
        is_bare_pair = covered == 3 and not self.numbers.looks[chain[0].row]
        if len(chain) == 1 and chain[0].start:  # It passes over the first rows.
            return chain[0].bits - self._shared_bits(chain[0], 1) - 8 * bool(is_bare_pair)
        # Each later link had a choice of starts.
        return sum(match.bits for match in chain) - 2 * (len(chain) - 1) - 8 * bool(is_bare_pair)

    def _chain(self, looks: int, least: int) -> list[_Match]:
        """Follow totals from the top, each adding up the rows since the one before."""
        is_break = self.opens.copy()
        is_break[1:] |= self.numbers.looks[:-1] >= _HAS_LABEL
        breaks = np.flatnonzero(is_break)
        chain: list[_Match] = []
        start = failures = 0
        while start < len(self.numbers) and failures < _MOST_BREAKS:
            summed = chain[-1].columns if chain and not looks else frozenset()
            if match := self._next(start, looks, least, summed):
                chain.append(match)
                start = match.row + 1
            else:
                start, failures = int(breaks[breaks > start].min(initial=2**62)), failures + 1
        return chain

    def _next(self, first: int, looks: int, least: int, summed: frozenset[int]) -> _Match | None:
        best = None
        for _, (row, start) in zip(range(_MOST_TRIES), self._near(first, looks), strict=False):
            if best and row > best.row:
                break
            match = self._weigh(start, row)
            is_alike = not any(self.values[at, row] for at in summed - match.columns)
            if is_alike and match.bits >= least and not (best and best.bits >= match.bits):
                best = match
        return best

    def _near(self, first: int, looks: int) -> Iterator[tuple[int, int]]:
        """Yield each row and start for which some cell is near the sum between them."""
        bases = self.before[:, first : first + _STARTS, None]  # (column, start, 1)
        low, step = first + 1, 100 if first else 1000
        while low < len(self.numbers):
            rows = slice(low, low + step)
            rest = (self.before[:, rows] - self.values[:, rows])[:, None] - bases
            is_near = (np.abs(rest) <= self.reach[:, None, rows]).any(axis=0)  # (start, row)
            pairs = np.argwhere((is_near & (self.numbers.looks[rows] >= looks)).T)
            pairs = (pairs + np.array([low, first])).tolist()
            for row, start in pairs:
                # A row equal to the one above is far more often a copy than a total.
                if row - start > 1 or (start < row and self._may_total_one(start, row)):
                    yield row, start
            low, step = low + step, min(4 * step, 50_000)

    def _may_total_one(self, start: int, row: int) -> bool:
        return bool(self.numbers.looks[row] >= _HAS_LABEL or self.numbers.sizes[start] > 1)

    def _weigh(self, start: int, row: int) -> _Match:
        sizes, looks = self.numbers.sizes[start:row], int(self.numbers.looks[row])
        rows, block = int(sizes.sum()), self.values[:, start:row]
        totals, sums = self.values[:, row].tolist(), block.sum(axis=1).tolist()
        bits, misses = {}, 0
        for at, (total, exact) in enumerate(zip(totals, sums, strict=True)):
            if not total:
                continue
            if (weight := _agreement(total, exact, block[at], rows)) is not None:
                bits[at] = weight
            else:
                misses += abs(total - exact / rows) > 0.01 * abs(total)  # An average is no miss.
        if not bits or (rows == 1 and misses):
            return _Match(start, row, 0, frozenset())
        best = max(bits, key=lambda at: bits[at])
        if not looks and self._is_recurrence(best, start, row):
            return _Match(start, row, 0, frozenset())
        # Columns are often in proportion, so the others count for half.
        further = (sum(bits.values()) - bits[best]) / 2
        weight = bits[best] + further + looks - 3 * min(misses, 3)
        if abs(totals[best]) > 2 * np.abs(block[best] / sizes).max():
            weight += min(int(sizes[block[best] != 0].sum()) - 2, 14)
        elif row + 1 < len(self.numbers):
            weight -= math.log2(max(rows - 1, 1))  # Each of these rows had its chance to match.
        return _Match(start, row, weight, frozenset(bits), misses, further)

    def _is_recurrence(self, column: int, start: int, row: int) -> bool:
        """Say whether a neighbour is such a sum too, as in a series that doubles."""
        values = self.values[column]
        return any(
            0 <= first < other - 1 < len(values) - 1
            and math.isclose(values[other], values[first:other].sum())
            for other in (row - 1, row + 1)
            for first in (start, start + other - row)
        )

    def _of_single_rows(self, chain: list[_Match]) -> Iterator[int]:
        """Between proven totals, a row and its copy are a group of one and its total."""
        if len(chain) < 2:
            return
        ends = [*(match.start for match in chain), len(self.numbers)]
        for after, end in zip([-1, *(match.row for match in chain)], ends, strict=True):
            for row in range(after + 2, min(end, after + 2 * _STARTS), 2):
                member, total = self.values[:, row - 1], self.values[:, row]
                if total.any() and ((total == member) | (total == 0)).all():
                    yield row


def _agreement(total: float, exact: float, cells: Floats, rows: int) -> float | None:
    """Return the bits in which `total` agrees with the sum, or None if it is no rounding of it.

    Round numbers agree more easily: 300 = 100 + 200 says no more than 3 = 1 + 2. And a value
    that recurs is near any sum of itself and a few small ones, which says nothing.

    >>> _agreement(400.0, 400.0, np.array([100.0, 300.0]), 2)
    2.0
    """
    if abs(total - exact) > 0.02 * abs(total):
        return None
    scale = 10.0 ** (10 - math.ceil(math.log10(abs(total))))  # to whole numbers of ten digits
    size, error = round(abs(total) * scale), abs(total - exact) * scale
    step = math.gcd(size, *(round(cell * scale) for cell in cells[:20].tolist()))
    # The total may be rounded, and so may each row that it was worked out from.
    if error > _last_digit(size) + 1.2 * _last_digit(step) * math.sqrt(rows):
        return None
    beyond = abs(total - cells[np.abs(cells).argmax()]) * scale if len(cells) > 1 else size
    return math.log2(max(min(size, 4 * beyond) / max(step, 2 * error), 1))


def _last_digit(number: int) -> float:
    return 10.0 ** (len(str(number)) - len(str(number).rstrip("0")))
