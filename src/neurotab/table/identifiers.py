"""Telling columns that name a row or a customer from those that describe one."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.table.spelling import name_key

# Those whom a table follows over several rows, and on whom a model is later tried afresh.
_SUBJECTS = (
    "customer|cust|client|user|member|account|acct|patient|subject|person|employee|student|"
    "participant|respondent|subscriber|household|passenger|applicant|visitor|player|kunden?"
)
_RECORDS = "row|record|line|serial|order|invoice|ticket|transaction|case|policy|loan|phone|ref"
# Things that new rows will mention again, so that their codes are worth learning.
_THINGS = re.compile(
    "product|item|sku|article|store|shop|branch|brand|categ|type|class|model|region|city|country|"
    "state|zip|post|area|district|location|dep(?:t|artment)|channel|campaign|merchant|vendor|"
    "supplier|seller|plan|status|surname|(?:last|first|family)name"
)
_MEASURES = re.compile(
    "year|month|week|day|date|time|hour|second|^age|salary|income|price|amount|cost|revenue|"
    "balance|value|score|size|weight|total"
)
_WORDS_ENDING_IN_ID = re.compile("(?:[al]id|acid|grid|brid|bid|mid|pid|vid|uid|oid|rid|kid)$")

_CODE_NAME = re.compile(r"^zip$|(?:zip|post|postal)code$|^plz$|^sku$|(?:product|item)code$")
_NUMBERED = "(?:id|number|nummer|num|no|nr|key|code|#)"
_SAMPLE_ROWS = 5000
ROWS_COMPARED = 50_000
_COLUMNS_COMPARED = 40
_MANY_LEVELS = 30
_MANY_SUBJECTS = 10


def named_as_id(name: str) -> bool:
    """Say whether a name, such as `store_id` or `EmployeeNumber`, is that of an identifier."""
    key = re.sub(r"[.\-]", "", name_key(name))
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(
        {word.lower() for word in words[:1] + words[-1:]} & {"id", "uuid", "guid", "uid"}
        or re.search(f"(?:{_SUBJECTS}|{_RECORDS}){_NUMBERED}$", key)
        or (key.endswith("id") and not _WORDS_ENDING_IN_ID.search(key))
    )


def named_as_subject(name: str) -> bool:
    """Say whether a name, such as `patient` or `customer_name`, is that of a person or account."""
    return bool(
        re.search(f"^(?:{_SUBJECTS})(?:name)?$|(?:{_SUBJECTS}){_NUMBERED}$", name_key(name))
    )


def is_code(name: str, known: Floats) -> bool:
    """Say whether whole numbers are labels, such as those of stores or postcodes."""
    is_named = named_as_id(name) or _CODE_NAME.search(name_key(name))
    if not (is_named or named_as_subject(name)):
        return False
    # `member` may as well be a flag or a count.
    return len(np.unique(known)) > (2 if is_named else 30)


def numbering_reason(name: str, known: Floats) -> str | None:
    """Say why whole numbers, with no gaps among them, were handed out rather than measured."""
    start = known[:_SAMPLE_ROWS]
    if len(known) < 5 or len(np.unique(start)) < len(start) or _MEASURES.search(name_key(name)):
        return None
    steps = np.diff(known)
    if known[0] in (0, 1) and (steps == 1).all():
        return "row numbers"
    if not (steps > 0).all() and not np.diff(np.sort(known)).all():
        return None
    # Measurements packed this closely would, by chance, repeat about this many times.
    expected_repeats = len(known) ** 2 / (2 * (float(known.max()) - float(known.min()) + 1))
    return (
        "an identifier: closely packed numbers that never repeat" if expected_repeats > 20 else None
    )


def repeats_a_subject(name: str, codes: Floats, levels: int, others: Iterable[Floats]) -> bool:
    """Say whether a category stands for a customer or the like, who has several rows."""
    if named_as_subject(name):
        return levels >= _MANY_SUBJECTS
    if levels < _MANY_LEVELS or _THINGS.search(name_key(name)):
        return False
    if named_as_id(name):
        return True
    rows = np.flatnonzero(codes[:ROWS_COMPARED] >= 0)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    same_level = codes[rows[1:]] == codes[rows[:-1]]
    if same_level.sum() < _MANY_LEVELS:
        return False
    fixed = varied = 0
    for values in islice(others, _COLUMNS_COMPARED):
        ordered = np.nan_to_num(values[rows], nan=np.inf)
        changes = ordered[1:] != ordered[:-1]
        if changes[~same_level].mean() > 0.2:
            varied += 1
            fixed += changes[same_level].mean() < 0.01
    return fixed >= 2 and fixed * 2 >= varied
