"""The words behind a text's effect: in one row, and over all of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.words import short
from neurotab.table import Records, Schema, Table, Target
from neurotab.table.kinds.text import Mentions, Pushes, TextColumn

Texts = Mapping[str, Sequence[str]]  # each text column's cells, by its name

_IN_A_REASON, _IN_A_LIST, _MARKED, _CLASSES_LISTED = 3, 12, 10, 8
_LEAST_SHARE, _LEAST_SHARE_IN_A_LIST = 0.4, 0.3  # of the strongest word's push
_WIDENED_BY = 20  # mentions, at most
_LONGEST = 40  # characters


def texts_in(schema: Schema, rows: Table | Records) -> Texts:
    """The cells that reasons may quote. Any but a string counts as empty."""
    names = [column.name for column in schema.used if isinstance(column, TextColumn)]
    if isinstance(rows, Records):
        columns = [[cell for (cell,) in rows.cells([name])] for name in names]
    else:
        columns = [rows.column(rows.find(name)).to_list() for name in names]
    return {
        name: [cell if isinstance(cell, str) else "" for cell in cells]
        for name, cells in zip(names, columns, strict=True)
    }


def telling_words(column: TextColumn, text: str, classes: Sequence[int], sign: float) -> str:
    """Quote the words of one text that push most in the direction of `sign`, if any do.

    They push the chance of `classes` together, or without any, the predicted number.
    """
    mentions = column.mentions([text])
    pushes = sign * _pushes(column, mentions, classes)
    order = np.argsort(-pushes, kind="stable")
    strong = order[pushes[order] > _LEAST_SHARE * pushes.max(initial=0.0)].tolist()
    chosen = _unlike((_widened(mentions, at, strong) for at in strong), _IN_A_REASON)
    quoted = '"{}"' if chosen == (text.strip(),) else '"…{}…"'
    return ", ".join(map(quoted.format, chosen))


def marked_words(column: TextColumn, text: str, classes: Sequence[int]) -> list[tuple[str, int]]:
    """Cut a text into stretches, each with 1 if it pushes hard upward, -1 if downward, or 0."""
    mentions = column.mentions([text])
    pushes = _pushes(column, mentions, classes)
    sizes = np.abs(pushes)
    signs = np.zeros(len(text), np.int8)
    for at in np.argsort(-sizes, kind="stable")[:_MARKED]:
        own = signs[mentions.starts[at] - 1 : mentions.stops[at] - 1]  # `joined` leads with a space
        if sizes[at] > _LEAST_SHARE_IN_A_LIST * sizes.max() and (own * pushes[at] >= 0).all():
            own[:] = np.sign(pushes[at])
    cuts = [0, *(np.flatnonzero(np.diff(signs)) + 1).tolist(), len(text)]
    return [(text[start:stop], int(signs[start])) for start, stop in pairwise(cuts) if stop]


def _pushes(column: TextColumn, mentions: Mentions, classes: Sequence[int]) -> Floats:
    own = [at for at, label in enumerate(column.classes) if label in classes] if classes else [0]
    # Words such as "was" may push hard, but tell a reader little.
    pushes: Floats = mentions.pushes[:, own].sum(axis=1) * mentions.rarities
    return pushes


def _widened(mentions: Mentions, chosen: int, strong: list[int]) -> str:
    """Spell a mention. Where there are no spaces, it takes in the strong ones that overlap it."""
    start, stop, text = mentions.starts[chosen], mentions.stops[chosen], mentions.joined
    for at in strong[:_WIDENED_BY] * 2:
        first, last = mentions.starts[at], mentions.stops[at]
        if first < stop and start < last and len(text[first:last].split()) == 1:
            start, stop = min(start, first), max(stop, last)
    return " ".join(text[start:stop].split())


def _unlike(phrases: Iterable[str], count: int) -> tuple[str, ...]:
    """The first phrases that do not repeat an earlier one's word."""
    chosen: list[str] = []
    for phrase in phrases:
        if not any(_overlap(phrase, other) for other in chosen):
            chosen.append(phrase)
        if len(chosen) == count:
            break
    return tuple(short(phrase, _LONGEST) for phrase in chosen)


def _overlap(first: str, second: str) -> bool:
    """Say whether two phrases share a word. Where there are no spaces, most of one is enough."""
    own, others = first.casefold().split(), second.casefold().split()
    if len(own) == len(others) == 1:
        shorter, longer = sorted([*own, *others], key=len)
        ends = () if shorter.isascii() or len(shorter) < 3 else (shorter[1:], shorter[:-1])
        return any(part in longer for part in (shorter, *ends))
    return not set(own).isdisjoint(others)


def list_words(column: TextColumn, texts: Sequence[str], target: Target) -> tuple[Pushes, ...]:
    """Rank the words of some training texts by their push, and by how often they give it."""
    mentions = column.mentions(texts)
    terms, first, counts = np.unique(mentions.terms, return_index=True, return_counts=True)
    # Between the push of one mention, which favours rare words, and that of all.
    weights = mentions.pushes[first] * (mentions.rarities[first] * counts**0.4)[:, None]

    def strongest(pushes: Floats) -> tuple[str, ...]:
        weak = _LEAST_SHARE_IN_A_LIST * pushes.max(initial=0.0)
        order = np.argsort(-pushes, kind="stable")[: min(4 * _IN_A_LIST, np.sum(pushes > weak))]
        return _unlike((usual_spelling(mentions, term) for term in terms[order]), _IN_A_LIST)

    return tuple(
        Pushes(
            column=column.name,
            of_class=target.classes[column.classes[at]] if target.classes else None,
            up=strongest(weights[:, at]),
            down=strongest(-weights[:, at]),
        )
        for at in sorted(np.argsort(-np.abs(weights).sum(axis=0))[:_CLASSES_LISTED].tolist())
    )


def usual_spelling(mentions: Mentions, term: int) -> str:
    """The commonest way to write a term, in lower case."""
    own = np.flatnonzero(mentions.terms == term)[:50].tolist()
    ((usual, _),) = Counter(mentions.spelling(at).lower() for at in own).most_common(1)
    return usual
