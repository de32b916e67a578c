"""Users' text in a page: inert, in its own direction, and in tables that fit their boxes."""

import re
from collections.abc import Sequence

from markupsafe import Markup, escape
from rich.cells import cell_len

from neurotab.base.words import harmless

# A longer word may break anywhere. Any other stays whole, and a figure always does.
_LONG_WORD = 13
# In letters: the least room for a name and for a sentence, and a cell's padding.
_NAME, _SENTENCE, _PADDING = 9, 18, 1.4
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_MARKED = re.compile(
    r"`(?P<command>neurotab [-a-z0-9. ]{1,30})`|(?<!\S)(?P<option>--[a-z][-a-z]{0,16})(?!\w)"
    r"|(?<!\S)(?P<day>\d{4}-\d\d-\d\d)(?![-\w])"
    rf"|(?<!\w)'[^'{_RIGHT_TO_LEFT}]*[{_RIGHT_TO_LEFT}][^']*'"
    rf"|[{_RIGHT_TO_LEFT}](?:[ _-]*[{_RIGHT_TO_LEFT}])*"
)


def inert(value: object) -> object:
    """Escaping stops markup, but not the marks that reorder the words around a name."""
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def prose(sentence: str) -> Markup:
    """Escape a sentence, and keep a name that runs right to left from taking its neighbours along.

    Options and dates are marked too, so that no line ends at one of their hyphens.

    >>> str(prose("<b> is 'שם' 0.5 times. See `neurotab describe`."))
    '&lt;b&gt; is <bdi>&#39;שם&#39;</bdi> 0.5 times. See <code>neurotab describe</code>.'
    """
    text, parts, end = harmless(sentence), [], 0
    for found in _MARKED.finditer(text):
        code = found["command"] or found["option"]
        tag = "code" if code else "time" if found["day"] else "bdi"
        element = Markup("<{0}>{1}</{0}>").format(tag, code or found[0])
        parts += [escape(text[end : found.start()]), element]
        end = found.end()
    return Markup().join([*parts, text[end:]])


def has_long_word(text: str) -> bool:
    """Whether a cell must be allowed to break inside a word."""
    return _longest_word(text) > _LONG_WORD


def least_letters(
    rows: Sequence[Sequence[str]], names: int = 1, ends_in_words: bool = False
) -> int:
    """How many letters wide a table is, once all that may wrap has. Its type shrinks to suit."""
    widths = []
    for at, (head, *cells) in enumerate(zip(*rows, strict=True)):
        word = max(map(_longest_word, cells), default=0)
        if ends_in_words and at == len(rows[0]) - 1:
            word = _SENTENCE
        elif at < names:
            word = max(_NAME, min(word, _LONG_WORD))
        widths.append(max(word, min(_longest_word(head), _LONG_WORD)) + _PADDING)
    return round(sum(widths))


def _longest_word(text: str) -> int:
    return max(map(cell_len, harmless(text).split()), default=0)
