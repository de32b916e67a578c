"""A number's digits, in each region's notation: `1,299.99`, `1.299,99`, `1 299,99`."""

from typing import Literal

import polars as pl

from neurotab.table.notation import Convention

Mark = Literal[".", ","]

_CURRENCY = r"(?:(?:US|R|A|C|NZ|HK)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?|zł|Kč)"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)"
_AROUND = rf"(?:[\s()%+\-\u2212']|{_CURRENCY})*"
_SPACERS = r"\s'\u2019"
# In a column that is known to hold numbers, any unit may stand around the digits.
_ANY_BEFORE = r"[^0-9.,]*(?:[^0-9 .,$€£(<>+\-]\. ?)?"
_ANY_AFTER = r"\s*(?:[^0-9\s.,'\u2019:/\-].*|-[^0-9]*|/[^0-9].*)?"

# The first run of digits in a cell, with the marks inside it. Python's `re` reads it too.
DIGITS = rf"[0-9](?:[0-9.,{_SPACERS}]*[0-9])?{_EXPONENT}?"
# 1,200 or 1.200: a thousand times larger under one mark than under the other.
EITHER_DECIMAL = rf"^{_ANY_BEFORE}[1-9][0-9]{{0,2}}[.,][0-9]{{3}}{_ANY_AFTER}$"


def plain_numbers(cells: pl.Series, decimal: Mark) -> pl.Series:
    """Quickly read the cells that hold only digits, a sign and `decimal`. Others become null.

    >>> plain_numbers(pl.Series(["-1,5", "1.200"]), ",").to_list()
    [-1.5, None]
    """
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", "_"])
    return cells.cast(pl.Float64, strict=False)


def ungrouped(digits: pl.Expr, decimal: Mark) -> pl.Expr:
    """Rewrite `DIGITS` with a decimal point and no other mark. Misplaced marks give null.

    >>> cells = pl.DataFrame({"cell": ["1,299.99", "12,34,567", "1'299", "1,23"]})
    >>> cells.select(ungrouped(pl.col("cell"), ".")).to_series().to_list()
    ['1299.99', '1234567', '1299', None]
    """
    plain = digits.str.replace_all(f"[{_marks(decimal)[1]}{_SPACERS}]", "")
    if decimal == ",":
        plain = plain.str.replace(",", ".", literal=True)
    return pl.when(digits.str.contains(f"^{_digits(decimal)}$")).then(plain)


def _marks(decimal: Mark) -> tuple[str, str]:
    return (r"\.", ",") if decimal == "." else (",", r"\.")


def _digits(decimal: Mark) -> str:
    mark, other = _marks(decimal)
    spacer = f"[{other}{_SPACERS}]"
    # Groups of two are Indian: 12,34,567.
    indian = r"|(?:,[0-9]{2})*" if decimal == "." else ""
    whole = rf"[1-9][0-9]{{0,2}}(?:(?:{spacer}[0-9]{{3}})*{indian}){spacer}[0-9]{{3}}|[0-9]+"
    return rf"(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+){_EXPONENT}?"


def _proof_of_decimal(decimal: Mark, before: str = _AROUND, after: str = _AROUND) -> str:
    """Return a pattern for the cells that are a number only if `decimal` is the decimal mark.

    >>> cells = pl.Series(["1,5", "0,125", "1.234.567", "1,200"])
    >>> cells.str.contains(_proof_of_decimal(",")).to_list()
    [True, True, True, False]
    >>> cells = pl.Series(["SEK 1,5", "1,5 kg", "1.200,-", "kr.1,200", "1,200 kg", "1,5,7"])
    >>> cells.str.contains(_proof_of_decimal(",", _ANY_BEFORE, _ANY_AFTER)).to_list()
    [True, True, True, False, False, False]
    """
    mark, other = _marks(decimal)
    whole = rf"[0-9{other}{_SPACERS}]"
    forms = (
        rf"{whole}*{mark}(?:[0-9]{{1,2}}|[0-9]{{4,}}|[0-9]+{_EXPONENT})",
        rf"(?:0?|[0-9]{whole}{{3,}}){mark}[0-9]{{3}}",
        rf"[0-9]{{1,3}}(?:{other}[0-9]{{2,3}})+{other}[0-9]{{3}}",
        rf"[0-9]{{1,3}}{other}[0-9]{{3}}{mark}-",
    )
    return rf"^{before}(?:{'|'.join(forms)}){after}$"


def _implied_by_thousands(rows: pl.DataFrame, separator: str | None) -> Mark | None:
    """Beside 856, 1.710 has a thousands mark: decimals would be 856.000, or else 1.71.

    >>> _implied_by_thousands(pl.DataFrame({"area": ["856", "1.710"]}), ";")
    ','
    """
    if separator in (None, ","):
        return None
    marks: set[Mark] = set()
    for cells in rows:
        text = cells.alias("cell")
        if text.str.contains(r"^\s*[1-9]\d\d(?: \D+|\s*)$").any():
            grouping = text.str.extract(r"^\s*[1-9]\d{0,2}([.,])\d\d0(?: \D+|\s*)$")
            marks |= {"," if mark == "." else "." for mark in grouping.drop_nulls().unique()}
    return marks.pop() if len(marks) == 1 else None


DECIMAL_MARK = Convention[Mark](
    {".": _proof_of_decimal("."), ",": _proof_of_decimal(",")},
    _implied_by_thousands,
    own_proofs={mark: _proof_of_decimal(mark, _ANY_BEFORE, _ANY_AFTER) for mark in (".", ",")},
)
