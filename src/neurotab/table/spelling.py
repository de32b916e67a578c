"""When two spellings are one category, or one column's name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

TRUTH = {"1": 1, "true": 1, "yes": 1, "y": 1, "t": 1, "0": 0, "false": 0, "no": 0, "n": 0, "f": 0}

# Not three zeros, which may be a thousand.
_WHOLE = re.compile(r"(-?[0-9]+)[.,](?:0{1,2}|0{4,})")
_NUMBER = re.compile(r"(?=.{1,400}$)(-?)0*([0-9]+)(?:(?:\.|,(?![0-9]{3}$))([0-9]*?)0*)?")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ t]00:00:00(?:\.0+)?$")
_ESCAPED_FORMULA = re.compile(r"^'(?=[=+\-@])")
_INVISIBLE = dict.fromkeys([0, 0x200B, 0xFEFF])


def tidy(text: str) -> str:
    """Remove differences that nobody can mean: spacing, forms of accents, `1.0` for `1`."""
    if text.isascii() and text.isalnum():
        return text
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else _ESCAPED_FORMULA.sub("", text)


def fold(text: str) -> str:
    """Also remove differences that are seldom meant: letter case, padding zeros, a full stop."""
    text = tidy(text).casefold()
    if text.isalpha() or (text.isalnum() and not text.startswith("0")):
        return text
    if number := _NUMBER.fullmatch(text):
        sign, whole, fraction = number.groups()
        return f"{sign}{whole}.{fraction}" if fraction else sign + whole
    return _MIDNIGHT.sub("", text).removesuffix(".") or text


def group_spellings(counts: Mapping[str, int]) -> list[list[str]]:
    """Return each category's spellings, commonest first, with the categories in natural order."""
    alike: dict[str, list[str]] = defaultdict(list)
    for spelling in counts:
        if key := fold(spelling):
            alike[key].append(spelling)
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


def _are_codes(key: str, spellings: Iterable[str], only_truths: bool) -> bool:
    """Tell codes such as `a` and `A`, or `01` and `1`, from one word typed in two ways."""
    if _NUMBER.fullmatch(key):
        return True
    if only_truths or key in ("no", "ok") or len(key) > 4:
        return False
    like_a_word = all(text in (text.lower(), text.upper(), text.title()) for text in spellings)
    return len(key) <= 2 or not like_a_word or any(letter.isdigit() for letter in key)


def _natural(key: str) -> tuple[float, list[str], str]:
    if _NUMBER.fullmatch(key):
        return float(key), [], key
    return (
        float("inf"),
        [run.zfill(30) if run.isdigit() else run for run in re.split(r"(\d+)", key)],
        key,
    )


class Levels:
    """Finds which trained category a spelling means."""

    def __init__(self, levels: tuple[str, ...], missing: Iterable[str] = ()) -> None:
        self._exact = {level: float(code) for code, level in enumerate(levels)}
        self._tidy = {tidy(level): code for level, code in self._exact.items()}
        self._folded: dict[str, float] = {}
        for level, code in self._exact.items():
            key = fold(level)
            self._folded[key] = -1.0 if key in self._folded else code
        if self._folded.keys() == {"true", "false"}:
            self._folded |= {"1": self._folded["true"], "0": self._folded["false"]}
        self._folded |= dict.fromkeys(["", *map(fold, missing)], float("nan"))

    def code(self, text: str) -> float:
        """Return the category's index, -1 for a new one, or NaN for a gap."""
        code = self._exact.get(text)
        if code is None:
            code = self._tidy.get(tidy(text))
        return self._folded.get(fold(text), -1.0) if code is None else code


def name_key(name: str) -> str:
    """Return what stays of a column's name when its case and word breaks are ignored."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def same_names(name: str, by_key: Mapping[str, list[str]]) -> list[str]:
    """Return the names that `name` may mean, given `names_by_key`. The closest spelling wins."""
    alike = by_key.get(name_key(name), [])
    for spell in (str, tidy, fold):
        if closest := [other for other in alike if spell(other) == spell(name)]:
            return closest
    return alike


def names_by_key(names: Iterable[str]) -> dict[str, list[str]]:
    """Index column names for `same_names`."""
    by_key: dict[str, list[str]] = {}
    for name in names:
        by_key.setdefault(name_key(name), []).append(name)
    return by_key
