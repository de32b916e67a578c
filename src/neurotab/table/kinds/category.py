"""Categories, as codes. Python sees each spelling once, however many rows have it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from neurotab.base.arrays import Floats
from neurotab.base.errors import TableError
from neurotab.base.limits import MAX_CATEGORIES
from neurotab.table.kinds.column import (
    UNSEEN,
    UNSURE,
    BadCells,
    Cell,
    Cells,
    Column,
    Fitted,
    Guess,
    Reading,
    Variable,
    constant_reason,
    unused,
)
from neurotab.table.spelling import (
    FEW_ROWS,
    FLAG_PAIRS,
    FLAGS,
    NUMERAL,
    TRUTH,
    canonical,
    index_spellings,
    tidy,
)
from neurotab.table.table import Table, as_text, is_nested

_ROWS_WORTH_INDEXING = 20_000
_NEARLY_ALL = 0.9
_ROWS_TO_JUDGE = 10


@dataclass(frozen=True, kw_only=True)
class CategoryColumn(Column):
    """One of a list of labels.

    >>> town = CategoryColumn(name="town", levels=("Leeds", "York"))
    >>> [town.read_cell(cell) for cell in ("York", " leeds ", "Hull", "")]
    [1.0, 0.0, -1.0, nan]
    >>> town.show(1.0)
    'York'
    """

    title: ClassVar[str] = "Categories"
    example: ClassVar[str] = "France"

    kind: Literal["category"] = "category"
    levels: tuple[str, ...] = ()
    unlisted: tuple[int, ...] = ()  # the codes of those too rare for a report or the service
    has_unstored: bool = False  # training had others, each in the rows of just one subject

    @classmethod
    def guess(cls, cells: Cells) -> Guess:
        return Guess(cls)

    @classmethod
    def fit(cls, cells: Cells, guess: Guess, *, keep: bool) -> Fitted:
        name, series = cells.name, cells.series
        if is_nested(series):
            series = as_text(series)
        start = series.head(20_000)
        # Counting each spelling is slow where nearly all differ, so count only how many there are.
        if _count_distinct(start) * 2 > start.count() or has_countless_spellings(series):
            filled = series.drop_nulls()
            distinct = _count_distinct(filled)
            if not keep and (reason := _uniqueness_reason(filled, distinct)):
                return unused(name, reason, "category")
            if distinct > MAX_CATEGORIES:
                return _too_many(cells.table, name, distinct, keep=keep)
        levels, codes = learn_codes(series, cells.missing)
        if len(levels) > MAX_CATEGORIES:
            return _too_many(cells.table, name, len(levels), keep=keep)
        filled_rows = len(codes) - int(np.count_nonzero(np.isnan(codes)))
        has_gaps = filled_rows < len(codes)
        if not keep:
            if reason := constant_reason(is_empty=not levels, varies=len(levels) > 1 or has_gaps):
                return unused(name, reason)
            if filled_rows >= _ROWS_TO_JUDGE and len(levels) > _NEARLY_ALL * filled_rows:
                reason = "an identifier, a name or free text: nearly every cell differs"
                return unused(name, reason, "category")
        missing = tuple(cells.missing)
        return Fitted(
            cls(name=name, reason=guess.reason, missing=missing, has_gaps=has_gaps, levels=levels),
            codes,
        )

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable(self, "code", levels=self.levels),)

    @cached_property
    def listed(self) -> tuple[str, ...]:
        hidden = set(self.unlisted)
        return tuple(level for code, level in enumerate(self.levels) if code not in hidden)

    @property
    def unseen(self) -> Literal["new category", "rare category"]:
        return "rare category" if self.has_unstored else "new category"

    def read(self, table: Table, name: str, bad_cells: BadCells) -> Reading:
        text = as_text(table.column(name))
        if len(text) < _ROWS_WORTH_INDEXING:
            exact = text.cast(self._enum, strict=False)
            if exact.null_count() == text.null_count():
                return Reading(values=exact.to_physical().to_numpy().astype(np.float64))
        spellings, places = index_spellings(text)
        return Reading(values=np.array([*map(self._lookup.code, spellings), np.nan]).take(places))

    def read_plain(self, table: Table, name: str) -> NDArray[Any] | None:
        if len(table) > FEW_ROWS:
            return None
        cells = as_text(table.column(name)).to_list()
        codes = {cell: self.read_cell(cell) for cell in set(cells)}
        if UNSEEN in codes.values() or (not self.has_gaps and math.isnan(sum(codes.values()))):
            return None
        return np.fromiter(map(codes.get, cells), np.float64, len(cells))

    def read_cell(self, cell: Any) -> float:
        kind = type(cell)
        if kind is str:
            return self._lookup.code(cell)
        # pandas holds whole codes as floats where a column has gaps.
        if kind is int or kind is bool or (kind is float and abs(cell) < 1e9 and cell % 1 == 0):
            return self._lookup.code(str(cell))
        return math.nan if cell is None or (kind is float and cell != cell) else UNSURE

    def cell(self, *values: float) -> Cell:
        (code,) = values
        if math.isnan(code):
            return None
        return self.levels[int(code)] if code >= 0 else "(new category)"

    @property
    def other_spellings(self) -> tuple[str, ...]:
        words = _flag_levels(map(canonical, self.levels))
        return tuple(case(word) for word in words for case in (str.lower, str.title, str.upper))

    @cached_property
    def _lookup(self) -> "Levels":
        return Levels(self.levels, self.missing)

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.levels)


KIND = CategoryColumn


def learn_codes(cells: pl.Series, missing: Sequence[str] = ()) -> tuple[tuple[str, ...], Floats]:
    """Return a column's categories, and each cell's index among them (NaN for a gap)."""
    spellings, places = index_spellings(as_text(cells))
    rows = np.bincount(places, minlength=len(spellings) + 1)[:-1].tolist()
    markers = set(map(canonical, missing))
    counts = zip(spellings, rows, strict=True)
    groups = group_spellings({s: n for s, n in counts if not (markers and canonical(s) in markers)})
    codes = {spelling: code for code, group in enumerate(groups) for spelling in group}
    by_place = np.array([*(codes.get(spelling, np.nan) for spelling in spellings), np.nan])
    return tuple(group[0].strip() for group in groups), by_place.take(places)


def _count_distinct(cells: pl.Series) -> int:
    """Count the different cells, sooner than `n_unique` does where nearly all differ."""
    hashes = np.sort(cells.hash().to_numpy())
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + bool(len(cells))


def has_countless_spellings(cells: pl.Series) -> bool:
    """Say whether the spellings are far more than categories may be, and too many for Python."""
    most = 2 * MAX_CATEGORIES
    if len(cells) <= most or is_nested(cells):
        return False
    return cast(int, cells.hash().approx_n_unique()) > most


def _uniqueness_reason(filled: pl.Series, distinct: int) -> str | None:
    if len(filled) < _ROWS_TO_JUDGE:
        return None
    if distinct > _NEARLY_ALL * len(filled):
        how_many = "every" if distinct == len(filled) else "nearly every"
        return f"an identifier or a name: {how_many} cell differs"
    return None


def _too_many(table: Table, name: str, distinct: int, *, keep: bool) -> Fitted:
    problem = f"{distinct:,} categories, and the limit is {MAX_CATEGORIES:,}"
    if keep:
        raise TableError(
            f"{table.name}, column {name!r} has {problem}. Group them, or --ignore it."
        )
    return unused(name, f"it has {problem}", "text")


def group_spellings(counts: Mapping[str, int]) -> list[list[str]]:
    """Return each category's spellings, commonest first, with the categories in natural order.

    >>> group_spellings({"york": 1, "York": 5, "a": 2, "A": 2, "10": 1, "9": 1})
    [['9'], ['10'], ['A'], ['a'], ['York', 'york']]
    >>> group_spellings({"Yes": 5, "No": 5, "Y": 1, "false": 1})
    [['No', 'false'], ['Yes', 'Y']]
    """
    alike: dict[str, list[str]] = defaultdict(list)
    for spelling in counts:
        if key := canonical(spelling):
            alike[key].append(spelling)
    if _are_flags_spelt_twice(alike.keys()):
        both = [[s for key in alike if FLAGS[key] == flag for s in alike[key]] for flag in (0, 1)]
        return [sorted(group, key=lambda s: (-counts[s], s)) for group in both]
    only_truths = alike.keys() <= TRUTH.keys()
    groups = []
    for key in sorted(alike, key=_natural):
        spellings = alike[key]
        if len(spellings) > 1:
            spellings.sort(key=lambda spelling: (-counts[spelling], spelling))
        if len(spellings) > 1 and _are_codes(key, spellings, only_truths):
            codes = sorted(set(map(tidy, spellings)))
            groups += [[text for text in spellings if tidy(text) == code] for code in codes]
        else:
            groups.append(spellings)
    return groups


def _are_flags_spelt_twice(keys: Set[str]) -> bool:
    """Say whether categories are several pairs of yes and no, and nothing else."""
    if not 2 < len(keys) <= len(FLAGS) or not keys <= FLAGS.keys():
        return False
    paired = {word for pair in FLAG_PAIRS if keys >= set(pair) for word in pair}
    # A lone N or 1 may be a code, and so may `no` beside the counts 0 and 1.
    words = paired - {"0", "1"}
    return keys == paired or (
        bool(words) and all(len(key) > 1 for key in keys - paired - {"y", "n"})
    )


def _are_codes(key: str, spellings: Iterable[str], only_truths: bool) -> bool:
    """Tell codes such as `a` and `A`, or `01` and `1`, from one word typed in two ways."""
    if NUMERAL.fullmatch(key):
        return True
    if only_truths or key in ("no", "ok") or len(key) > 4:
        return False
    like_a_word = all(text in (text.lower(), text.upper(), text.title()) for text in spellings)
    return len(key) <= 2 or not like_a_word or any(letter.isdigit() for letter in key)


def _natural(key: str) -> tuple[float, list[str], str]:
    if NUMERAL.fullmatch(key):
        return float(key), [], key
    return (
        float("inf"),
        [run.zfill(30) if run.isdigit() else run for run in re.split(r"(\d+)", key)],
        key,
    )


def _flag_levels(keys: Iterable[str]) -> dict[str, str]:
    """If categories are yes and no, return the one that each other spelling of those means.

    >>> _flag_levels(["no", "yes"])["1"], _flag_levels(["0", "1"])["oui"]
    ('yes', '1')
    >>> unsure = _flag_levels(["maybe", "no", "yes"])
    >>> unsure["false"], "0" in unsure, _flag_levels(["f", "m"]), _flag_levels(["0", "1", "2"])
    ('no', False, {}, {})
    """
    levels = set(keys)
    flags = levels & FLAGS.keys()
    by_flag = {FLAGS[key]: key for key in flags}
    has_others = flags != levels
    if len(by_flag) < len(flags):
        return {}
    if has_others or len(flags) == 1:
        # Beside other categories, 1 and T may be codes. Only whole words are sure to be flags.
        is_pair = (by_flag.get(1), by_flag.get(0)) in FLAG_PAIRS
        are_words = all(len(key) > 1 for key in flags) or (flags == {"y", "n"} and len(levels) == 3)
        if not are_words or (has_others and not is_pair):
            return {}
    return {
        word: by_flag[flag]
        for word, flag in FLAGS.items()
        if flag in by_flag and word not in levels and not (has_others and word.isdigit())
    }


class Levels:
    """Finds which trained category a spelling means."""

    def __init__(self, levels: tuple[str, ...], missing: Iterable[str] = ()) -> None:
        self._exact = {level: float(code) for code, level in enumerate(levels)}
        self._tidy = {tidy(level): code for level, code in self._exact.items()}
        self._folded: dict[str, float] = {}
        for level, code in self._exact.items():
            key = canonical(level)
            self._folded[key] = UNSEEN if key in self._folded else code
        flags = _flag_levels(self._folded)
        self._folded |= {word: self._folded[key] for word, key in flags.items()}
        self._folded |= dict.fromkeys(["", *map(canonical, missing)], float("nan"))

    def code(self, text: str) -> float:
        """Return the category's index, -1 for a new one, or NaN for a gap."""
        code = self._exact.get(text)
        if code is None:
            code = self._tidy.get(tidy(text))
        return self._folded.get(canonical(text), UNSEEN) if code is None else code
