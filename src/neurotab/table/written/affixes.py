"""What stands around a number's digits: signs, limits, abbreviations, units and currencies.

A cell's *frame* is the cell with its digits replaced by one 0, as in `($0)` or `0 km`. A column has
few frames however many rows it has, so Python can afford to look at each.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache

# ISO 4217 codes, less those that are also words or the names of other things.
_CODES = (
    "AED AFN ANG AOA ARS AUD AZN BAM BBD BDT BGN BHD BIF BMD BND BRL BWP BYN BZD CAD CDF CHF CLP "
    "CNY CRC CVE CZK DJF DKK DOP DZD EGP ETB EUR FJD GBP GHS GMD GNF GTQ GYD HKD HNL HRK HTG HUF "
    "IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KRW KWD KYD KZT LAK LBP LKR LYD MDL MGA MKD "
    "MMK MNT MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PGK PKR PLN PYG QAR RMB RON RSD "
    "RUB RWF SAR SDG SEK SGD SRD SYP THB TJS TMT TND TTD TWD TZS UAH UGX USD UYU UZS VES VND XAF "
    "XCD XOF XPF YER ZAR ZMW"
)
_LOCAL_NAMES = "kr zł kč rs rp lei ksh руб грн лв 円 元 원 บาท د.إ ر.س ريال درهم دينار euro dollar"
_CURRENCIES = frozenset(f"{_CODES.lower()} {_LOCAL_NAMES}".split())
DOUBTFUL_CODES = frozenset(
    {"ALL", "AMD", "BOB", "BSD", "COP", "CUP", "GEL", "MAD", "MOP", "PEN", "PHP", "TOP", "TRY"}
    | {"Fr.", "Ft", "Kz", "Tk", "TL"}
)
_SYNONYMS = {
    name: symbol
    for symbol, names in {
        "$": "usd us$ dollar",
        "€": "eur euro",
        "£": "gbp",
        "¥": "jpy 円",
        "₹": "inr rs",
        "₽": "rub руб",
        "₩": "krw 원",
        "zł": "pln",
        "kč": "czk",
    }.items()
    for name in names.split()
}

_SCALE_WORDS = {
    word: exponent
    for exponent, words in {
        3: "thousand tsd tys тыс 千",
        4: "万 萬",
        5: "lakh lac",
        6: "million millionen millones mn mln mio млн 百万",
        7: "crore 千万",
        8: "億 亿",
        9: "billion milliard milliarden bn bln mld mrd млрд",
        12: "trillion trn",
    }.items()
    for word in words.split()
}
# Each of these is also a unit, such as kelvin, metres or bytes, or the end of a code.
SCALE_LETTERS = {"k": 3, "K": 3, "m": 6, "M": 6, "b": 9, "B": 9, "cr": 7, "Cr": 7}
_MONEY_LETTERS = SCALE_LETTERS | {"MM": 6, "T": 12, "tn": 12}
_SCALE = re.compile(r" ?([百千]?万|[千萬億亿]|[^\W\d_]+)\.?(.*)")

_PLAIN_MARKS = str.maketrans("\u2212\u2013\u2014", "---", "\u200e\u200f\u061c")
_HEAD = re.compile(
    r"'?(?P<limit>[<>]=?|[≤≥])? ?(?P<outer>[(+-]?) ?"
    r"(?P<unit>(?:[^\s()+.,<>-][^\s()+,-]{0,15}? ?)??)(?P<inner>[(+-]?) ?(?P<point>[.,]?)"
)
# 12,- and 500/- are whole amounts.
_TAIL = re.compile(r"(?:[.,/]--?|[.,](?= |$))?(?P<inner> ?[)+-]|)(?P<unit>.*?) ?(?P<outer>[)+-]?)")
_NO_UNIT = re.compile(r"(?:st|nd|rd|th)(?: .*)?| ?[ap]\.?m\.?|.{25,}", re.IGNORECASE)
# The endings by which other languages part one from many: Tag and Tage, anno and anni.
_INFLECTED = re.compile(r"([^\W\d]{3,}?)(?:e[nr]|[aeio])")
_MEGA = re.compile(r"M(?:W|Wh|Pa|J|V)")


@dataclass(frozen=True, kw_only=True)
class Affixes:
    """What a frame says of its digits."""

    before: str = ""  # a unit or currency, with the space that parts it from the digits
    after: str = ""
    lead: str = ""  # what the digits lack: the start of .5, or the zero of `$ -`
    sign: int = 1
    exponent: int = 0  # of ten: 9 for `bn`, and -2 for `%`
    is_limit: bool = False
    beyond: int = 0  # -1 for `<` and 1 for `>`

    @property
    def units(self) -> frozenset[str]:
        """Its units and currencies, each as its `unit_key`."""
        return frozenset(map(unit_key, (self.before, self.after))) - {""}

    @property
    def is_shorthand(self) -> bool:
        """Say whether it is a limit, an abbreviation or an accountant's zero."""
        return self.is_limit or self.exponent > 0 or self.lead == "0"


@lru_cache(maxsize=1024)
def unit_key(unit: str) -> str:
    """Return what stays of a unit when its case, spaces and plural are ignored.

    >>> [unit_key(unit) for unit in (" Hours", "hour", "EUR ", "sq. ft.", "ms", "mW", "MW")]
    ['hour', 'hour', '€', 'sqft', 'ms', 'mw', 'MW']
    >>> [unit_key(one) == unit_key(many) for one, many in [("Tag", "Tage"), ("mes", "meses")]]
    [True, True]
    """
    key = re.sub(r"[\s.]", "", unit)
    key = key if _MEGA.fullmatch(key) else key.casefold()
    if len(key) > 2 and key not in _CURRENCIES:
        key = key.removesuffix("s")
    if key not in _CURRENCIES and (stem := _INFLECTED.fullmatch(key)):
        key = stem[1].removesuffix("s")
    return _SYNONYMS.get(key, key)


@lru_cache(maxsize=1024)
def is_currency(unit: str) -> bool:
    """Say whether a unit can only be a currency.

    >>> [is_currency(unit) for unit in ("R$", "SEK ", " руб.", "TOP ", " km", "")]
    [True, True, True, False, False, False]
    """
    unit = unit.strip().removesuffix(".").casefold()
    if unit in _CURRENCIES or unit.removesuffix("s") in _CURRENCIES:
        return True
    symbol = unit.strip("abcdefghijklmnopqrstuvwxyz")
    return len(unit) <= 4 and len(symbol) == 1 and unicodedata.category(symbol) == "Sc"


@lru_cache(maxsize=1024)
def read_frame(frame: str) -> Affixes | None:
    """Return what a frame says, or None if it is no number's.

    >>> def says(frame):
    ...     found = read_frame(frame)
    ...     return found and {k: v for k, v in vars(found).items() if v != getattr(Affixes, k)}
    >>> says("($0)"), says("0- €"), says("0,- kr")
    ({'before': '$', 'sign': -1}, {'after': ' €', 'sign': -1}, {'after': ' kr'})
    >>> says("Rs.0 lakh"), says("$.0"), says(" $ -  ")
    ({'before': 'Rs.', 'exponent': 5}, {'before': '$', 'lead': '0.'}, {'before': '$ ', 'lead': '0'})
    >>> says("<0 mg/l"), says("0+")
    ({'after': ' mg/l', 'is_limit': True, 'beyond': -1}, {'is_limit': True})
    >>> says("0%"), says("€0m"), says("0m")
    ({'exponent': -2}, {'before': '€', 'exponent': 6}, {'after': 'm'})
    >>> [says(frame) for frame in ("0th", "0-Nov", "0.jpg", "(0", "-", "see page 0", "$0 - $9")]
    [None, None, None, None, None, None, None]
    """
    frame = " ".join(frame.translate(_PLAIN_MARKS).split())
    if "0" not in frame:
        zero = read_frame(re.sub("-+", "0", frame, count=1)) if "-" in frame else None
        is_money = zero and is_currency(zero.before + zero.after)
        return replace(zero, lead="0") if zero and is_money else None
    start, end = frame.split("0", 1)
    head, tail = _HEAD.fullmatch(start), _TAIL.fullmatch(end)
    if not (head and tail):
        return None
    before, after, point = head["unit"], tail["unit"], head["point"]
    opening, inner, outer = head["outer"] + head["inner"], tail["inner"].strip(), tail["outer"]
    if point and before[-1:].isalpha():
        before, point = before + point, ""
    if outer == ")" and "(" in after:
        after, outer = after + outer, ""
    signs = opening + inner + outer
    if signs not in ("", "+", "-", "()"):
        return None
    exponent = 0
    if before.strip() == "%":
        before, exponent = "", -2
    elif after.lstrip().startswith("%"):
        after, exponent = after.lstrip()[1:], -2
    elif scale := _scale(before, after):
        exponent, after = scale
    if not (_can_be_unit(before) and _can_be_unit(after)):
        return None
    if after and not is_currency(after):
        is_grade = outer == "+" and after.strip() not in SCALE_LETTERS
        if "-" in inner + outer or is_grade or (_NO_UNIT.fullmatch(after) and not before):
            return None
    limit = head["limit"] or ""
    return Affixes(
        before=before,
        after=after,
        lead="0" + point if point else "",
        sign=-1 if signs in ("-", "()") else 1,
        exponent=exponent,
        is_limit=bool(limit) or "+" in inner + outer,
        beyond={"<": -1, ">": 1}.get(limit, 0),
    )


def _scale(before: str, after: str) -> tuple[int, str] | None:
    """Split off an abbreviation that can be nothing else, and return its exponent and the rest.

    >>> _scale("", " Mio. €"), _scale("", "k km"), _scale("₹", "L"), _scale("", "k€")
    ((6, ' €'), (3, ' km'), (5, ''), (3, '€'))
    >>> _scale("", " km"), _scale("", " m tall"), _scale("", "K")
    (None, None, None)
    """
    if not (found := _SCALE.fullmatch(after)):
        return None
    word, rest = found.groups()
    key = word.casefold()
    if exponent := _SCALE_WORDS.get(key) or _SCALE_WORDS.get(key.removesuffix("s")):
        return exponent, rest
    if word == "L" and unit_key(before) == "₹":
        return 5, rest
    is_money = is_currency(before) or is_currency(rest)
    if word in _MONEY_LETTERS and (is_money or (after[0] in "kKM" and rest.startswith(" "))):
        return _MONEY_LETTERS[word], rest
    return None


def _can_be_unit(text: str) -> bool:
    first = text.lstrip().removeprefix("/").lstrip()[:1]
    if not first:
        return not text
    return first.isalpha() or first in '"‰′' or unicodedata.category(first) in ("Sc", "So")
