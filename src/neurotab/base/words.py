"""Counts, names, cells and options as messages show them."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

_NAMES_SHOWN = 8

_LETTERS_SHOWN = 60

_LONGEST_NAME = 40
# Control characters, and the marks that make a terminal reorder what follows them.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def listed(names: Sequence[str]) -> str:
    """Return words such as `'a', 'b' and 'c'`."""
    shown = [repr(name) for name in names[:_NAMES_SHOWN]]
    if len(names) > _NAMES_SHOWN:
        shown.append(f"{len(names) - _NAMES_SHOWN:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def as_options(option: str, arguments: Iterable[str]) -> str:
    """Return `--option a --option b`, with control characters made harmless."""
    harmless = (text if text.isprintable() else repr(text)[1:-1] for text in arguments)
    shown = [f"--{option} {shlex.quote(text)}" for text in harmless]
    return " ".join(shown[:_NAMES_SHOWN]) + " ..." * (len(shown) > _NAMES_SHOWN)


def quote(cell: object) -> str:
    """Show a cell in a message: short, and with control characters made harmless."""
    if cell is None:
        return "a blank"
    text = str(cell)
    return repr(text if len(text) <= _LETTERS_SHOWN else text[:_LETTERS_SHOWN] + "...")


def count(number: int, noun: str) -> str:
    """Return words such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def show_number(value: float) -> str:
    """Round a cell's number for reading.

    >>> [show_number(value) for value in (0.1234567, 2018, 125000.5)]
    ['0.123457', '2018', '125,000.50']
    """
    if not 1000 <= abs(value) < 1e15:
        return f"{value:.6g}"
    # Years read badly with a comma.
    text = f"{value:,.2f}" if abs(value) >= 10_000 else f"{value:.2f}"
    return text.removesuffix(".00")


def harmless(text: str) -> str:
    """Spell out each character that a terminal would act on."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def short(text: str, longest: int = _LONGEST_NAME) -> str:
    """Cut a long name in its middle, since names often differ only at one end."""
    if len(text) <= longest:
        return text
    tail = (longest - 3) // 3
    return f"{text[: longest - 3 - tail]}...{text[len(text) - tail :]}"


def shortened(names: Sequence[str], longest: int = _LONGEST_NAME) -> list[str]:
    """Cut long names, but leave whole any that would then read alike.

    >>> shortened(["spend in March 2024", "spend in April 2024", "number of products"], 12)
    ['spend in March 2024', 'spend in April 2024', 'number...cts']
    """
    cut = {name: short(name, longest) for name in names}
    uses = Counter(cut.values())
    return [cut[name] if uses[cut[name]] == 1 else name for name in names]


def abridged(items: Sequence[str], room: int) -> str:
    """As many items as fit in about `room` letters, and a count of the rest."""
    shown: list[str] = []
    for item in items:
        rest = len(items) - len(shown) - 1
        needed = len(", ".join([*shown, item])) + (len(f" and {rest:,} more") if rest else 0)
        if shown and needed > room:
            return f"{', '.join(shown)} and {rest + 1:,} more"
        shown.append(item)
    return ", ".join(shown)
