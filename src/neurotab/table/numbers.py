"""Numbers as people write them: `1,299.99`, `1.299,99`, `$1,200`, `12%`, `(300)`."""

from typing import Literal

import polars as pl

Mark = Literal[".", ","]

# What stands for "unknown" among numbers or dates, in lower case.
GAP_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n"}
    | {"?", "-", "--", "\u2013", "\u2014", ".", "∞", "-∞", "inf", "+inf", "-inf"}
    | {"infinity", "+infinity", "-infinity"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

_CURRENCY = r"(?:(?:US|R|A|C|NZ|HK)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?|zł|Kč)"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)"
_AROUND = rf"(?:[\s()%+\-\u2212']|{_CURRENCY})*"
_SPACERS = r"\s'\u2019"


def _marks(decimal: Mark) -> tuple[str, str]:
    return (r"\.", ",") if decimal == "." else (",", r"\.")


def _digits(decimal: Mark) -> str:
    mark, other = _marks(decimal)
    spacer = f"[{other}{_SPACERS}]"
    # Groups of two are Indian: 12,34,567.
    indian = r"|(?:,[0-9]{2})*" if decimal == "." else ""
    whole = rf"[1-9][0-9]{{0,2}}(?:(?:{spacer}[0-9]{{3}})*{indian}){spacer}[0-9]{{3}}|[0-9]+"
    return rf"(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+){_EXPONENT}?"


def proof_of_decimal(decimal: Mark) -> str:
    """Return a pattern for the cells that are a number only if `decimal` is the decimal mark."""
    mark, other = _marks(decimal)
    whole = rf"[\d{other}{_SPACERS}]"
    forms = (
        rf"{whole}*{mark}(?:\d{{1,2}}|\d{{4,}}|\d+{_EXPONENT})",
        rf"(?:0?|\d{whole}{{3,}}){mark}\d{{3}}",
        rf"\d{{1,3}}(?:{other}\d{{2,3}})+{other}\d{{3}}",
    )
    return rf"^{_AROUND}(?:{'|'.join(forms)}){_AROUND}$"


# 1,200 or 1.200: a thousand times larger under one mark than under the other.
EITHER_DECIMAL = rf"^{_AROUND}[1-9]\d{{0,2}}[.,]\d{{3}}{_AROUND}$"


def plain_numbers(cells: pl.Series, decimal: Mark) -> pl.Series:
    """Quickly read the cells that hold only digits, a sign and `decimal`. Others become null."""
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", "_"])
    return cells.cast(pl.Float64, strict=False)


def written_numbers(cells: pl.Series, decimal: Mark) -> pl.Series:
    """Read numbers with grouping, currency, brackets or a per cent sign. Others become null."""
    text = (
        pl.col("cell")
        .str.normalize("NFKC")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace(_CURRENCY, "")
        .str.strip_chars()
        .str.strip_prefix("'")
        .str.replace(r"^\(([^+\-]*)\)$", "-${1}")
        .str.replace(r"^([^+\-]*)-$", "-${1}")
    )
    cell = pl.col("cell")
    digits = cell.str.replace_all(f"[{_marks(decimal)[1]}{_SPACERS}]", "")
    # Moving the exponent, unlike dividing by 100, gives exactly what 0.123 would.
    digits = digits.str.replace(",", ".", literal=True).str.replace("%", "e-2", literal=True)
    valid = cell.str.contains(rf"^[+-]?\s*{_digits(decimal)}\s*%?\s*$")
    numbers = pl.when(valid).then(digits).cast(pl.Float64, strict=False)
    return cells.to_frame("cell").select(text).select(numbers).to_series()


def numbers_in_either_notation(cells: pl.Series) -> pl.Series:
    """`written_numbers` with a decimal point, or where that fails, with a decimal comma."""
    return written_numbers(cells, ".").fill_null(written_numbers(cells, ","))


def is_gap_word(cells: pl.Series) -> pl.Series:
    """Say which cells are a usual way to write "unknown"."""
    return cells.str.strip_chars().str.to_lowercase().is_in(list(GAP_WORDS))
