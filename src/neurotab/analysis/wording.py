"""Column names in findings, both as prose and as options that can be pasted into a shell."""

import shlex
from collections.abc import Iterable, Sequence

_NAMES_SHOWN = 8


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
