"""When two spellings mean the same: one category, one column's name, a truth or a gap."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from neurotab.base.arrays import Ints

TRUTH = {"1": 1, "true": 1, "yes": 1, "y": 1, "t": 1, "0": 0, "false": 0, "no": 0, "n": 0, "f": 0}
# Words for yes and for no that belong together, as `canonical` spells them.
FLAG_PAIRS = tuple(
    tuple(pair.split("/"))
    for pair in (
        *("1/0", "true/false", "yes/no", "y/n", "t/f", "ja/nein", "ja/nee", "ja/nej", "oui/non"),
        *("sí/no", "sì/no", "si/no", "sim/não", "tak/nie", "да/нет", "是/否", "はい/いいえ"),
        *("wahr/falsch", "vrai/faux", "verdadero/falso", "verdadeiro/falso", "vero/falso"),
    )
)
FLAGS = {word: flag for pair in FLAG_PAIRS for word, flag in zip(pair, (1, 0), strict=True)}

# What stands for "unknown" among numbers or dates, in lower case.
GAP_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n"}
    | {"?", "-", "--", "\u2013", "\u2014", ".", "∞", "-∞", "inf", "+inf", "-inf"}
    | {"infinity", "+infinity", "-infinity"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!"}
    # The commonest errors, as Excel writes them to CSV in other languages.
    | {"#n/d", "#n/b", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#valore!", "#valor!", "#¡valor!"}
    | {"#¡div/0!", "#¡ref!", "#rif!", "#waarde!", "#deel/0!", "#verw!"}
)

WORDS = re.compile(r"[A-Za-z ?/]*")  # a cell that no notation can turn into a number or a date

# Not three zeros, which may be a thousand.
_WHOLE = re.compile(r"(-?[0-9]+)[.,](?:0{1,2}|0{4,})")
NUMERAL = re.compile(r"(?=.{1,400}$)(-?)0*([0-9]+)(?:(?:\.|,(?![0-9]{3}$))([0-9]*?)0*)?")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ t]00:00:00(?:\.0+)?$")
_ESCAPED_FORMULA = re.compile(r"^'(?=[=+\-@])")
_INVISIBLE = dict.fromkeys([0, 0x200B, 0xFEFF])
FEW_ROWS = 500  # up to which Python indexes a column sooner than Polars does
_FEW_SPELLINGS = 4


def tidy(text: str) -> str:
    """Remove differences that nobody can mean: spacing, forms of accents, `1.0` for `1`.

    >>> tidy(" New   York "), tidy("1.0"), tidy("1.000")
    ('New York', '1', '1.000')
    """
    if text.isascii() and text.isalnum():
        return text
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else _ESCAPED_FORMULA.sub("", text)


def canonical(text: str) -> str:
    """Also remove differences that are seldom meant: letter case, padding zeros, a full stop.

    >>> canonical("Inc."), canonical("007"), canonical("2018-09-03 00:00:00")
    ('inc', '7', '2018-09-03')
    """
    text = tidy(text).casefold()
    if text.isalpha() or (text.isalnum() and not text.startswith("0")):
        return text
    if number := NUMERAL.fullmatch(text):
        sign, whole, fraction = number.groups()
        return f"{sign}{whole}.{fraction}" if fraction else sign + whole
    return _MIDNIGHT.sub("", text).removesuffix(".") or text


def is_gap_word(cells: pl.Series) -> pl.Series:
    """Say which cells are a usual way to write "unknown"."""
    return cells.str.strip_chars().str.to_lowercase().is_in(list(GAP_WORDS))


def index_spellings(text: pl.Series) -> tuple[list[str], Ints]:
    """Return every spelling, and each row's place among them. A null takes the place after them.

    >>> index_spellings(pl.Series(["York", None, "Hull", "York"]))
    (['York', 'Hull'], array([0, 2, 1, 0]))
    """
    if len(text) <= FEW_ROWS:
        cells = text.to_list()
        spellings = [cell for cell in dict.fromkeys(cells) if cell is not None]
        place_of = {spelling: place for place, spelling in enumerate([*spellings, None])}
        return spellings, np.fromiter(map(place_of.get, cells), np.intp, len(cells))
    common = text.head(200).unique()
    if 0 < len(common) <= _FEW_SPELLINGS and not text.has_nulls():
        # Comparing every cell with each of a few spellings is quicker than hashing it.
        matches = [(text == spelling).to_numpy() for spelling in common]
        if sum(map(np.count_nonzero, matches)) == len(text):
            codes = np.zeros(len(text), dtype=np.uint8)
            for place, match in enumerate(matches):
                codes += match * np.uint8(place)
            return common.to_list(), codes.astype(np.intp)
    # Categories of its own keep these spellings out of Polars' process-wide table.
    categories = pl.Categories.random()
    coded = text.cast(pl.Categorical(categories))
    spellings = categories.to_series().fill_null("").to_list()  # threads may leave unused places
    places = coded.to_physical()
    if places.has_nulls():
        places = places.fill_null(len(spellings))
    return spellings, places.to_numpy().astype(np.intp)


def name_key(name: str) -> str:
    """Return what stays of a column's name when its case and word breaks are ignored."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def same_names(name: str, by_key: Mapping[str, list[str]]) -> list[str]:
    """Return the names that `name` may mean, given `names_by_key`. The closest spelling wins."""
    alike = by_key.get(name_key(name), [])
    for spell in (str, tidy, canonical):
        if closest := [other for other in alike if spell(other) == spell(name)]:
            return closest
    return alike


def names_by_key(names: Iterable[str]) -> dict[str, list[str]]:
    """Index column names for `same_names`."""
    by_key: dict[str, list[str]] = {}
    for name in names:
        by_key.setdefault(name_key(name), []).append(name)
    return by_key
