"""Words that spell the outcome out, as those of a note that was written after it do."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.words import as_options
from neurotab.table import Target
from neurotab.training.text.linear import Sparse

_NAMED, _CLASSES_NAMED = 4, 4
_LEAST_EVIDENCE = 12.0  # minus the log of the chance of a coincidence, beyond the search's size
# (rows of other classes, as a share of what chance gives; the share of a class that is covered).
# Words that are hardly ever wrong are suspect sooner than those that are only mostly right.
_TIERS = ((0.03, 0.2), (0.15, 0.35))
_MANY_CLASSES_COVERED = 0.4  # of all rows. One class of many may well have words of its own.
_SPREAD_IN_PROSE, _SPREAD_IN_NAMES, _NUMBERS_COVERED = 0.03, 0.001, 0.5


def find_giveaway_words(
    name: str,
    mentions: Sparse,
    truth: Floats,
    groups: Ints,
    target: Target,
    spell: Callable[[Ints, int], str],
    *,
    is_prose: bool,
) -> str:
    """Say which words give the target away, if any do.

    `mentions` is (row, term), 1 where a row has a word that may be named. `spell` takes some
    rows and a term of theirs. A subject counts once for each of its outcomes.
    """
    outcomes = np.unique(truth, return_inverse=True)[1]
    rows = np.unique(groups * (outcomes.max() + 1) + outcomes, return_index=True)[1]
    mentions, truth = mentions[rows].tocsc(), truth[rows]

    def quoted(terms: list[int]) -> str:
        words = (spell(rows[mentions[:, [term]].indices[:50]], term) for term in terms)
        return ", ".join(f'"{word}"' for word in dict.fromkeys(words) if word)

    if not target.classes:
        terms = _of_numbers(mentions, truth, _SPREAD_IN_PROSE if is_prose else _SPREAD_IN_NAMES)
        return f"In {name!r}, words such as {quoted(terms)} give its value." if terms else ""
    if not (found := _of_classes(mentions, truth.astype(np.intp), len(target.classes))):
        return ""
    each = [
        f"{quoted(terms)} nearly always {'mean' if len(terms) > 1 else 'means'} "
        f"{target.classes[label]!r}, and {'stand' if len(terms) > 1 else 'stands'} in "
        f"{covered:.0%} of such rows"
        for label, (terms, covered) in list(found.items())[:_CLASSES_NAMED]
    ]
    return f"In {name!r}, {'; '.join(each)}."


def giveaway_finding(name: str, words: str, target: Target) -> Finding:
    """For a column that is kept. `words` is what `find_giveaway_words` said."""
    message = (
        f"{name!r} may spell out {target.name!r}. {words} It was kept, as it may be an honest "
        "cause. If it is written after the outcome, the scores are too good: "
        f"train again with {as_options('ignore', [name])}."
    )
    return Finding(kind="leak", columns=(name,), message=message)


def _of_classes(mentions: Sparse, labels: Ints, size: int) -> dict[int, tuple[list[int], float]]:
    """By class, the rarest first: the few terms that mark it, and the share of it that they do."""
    flags = sparse.csr_array(
        (np.ones(len(labels)), (np.arange(len(labels)), labels)), (len(labels), size)
    )
    counts, sizes = (mentions.T @ flags).tocsc(), np.bincount(labels, minlength=size)
    totals, needed = np.diff(mentions.indptr), _LEAST_EVIDENCE + math.log1p(mentions.shape[1])
    found = {}
    for label in np.argsort(sizes, kind="stable").tolist():
        if not 0 < (share := sizes[label] / len(labels)) < 1:
            continue
        right = counts[:, [label]].toarray()[:, 0]
        for wrong, wanted in _TIERS:
            is_sure = (totals - right <= wrong * (1 - share) * totals) & (
                -math.log(share) * right >= needed
            )
            terms, covered = _cover(mentions, np.flatnonzero(is_sure), labels == label)
            # Praise goes with the commonest class often enough.
            if covered >= max(wanted, share * (share > 0.5)):
                found[label] = terms, covered
    rows = sum(sizes[label] * covered for label, (_, covered) in found.items())
    return found if size == 2 or rows >= _MANY_CLASSES_COVERED * len(labels) else {}


def _of_numbers(mentions: Sparse, truth: Floats, most: float) -> list[int]:
    """Some of the terms whose rows have nearly one target, if those cover most rows."""
    scaled = (truth - truth.mean()) / (truth.std() or 1.0)
    totals = np.maximum(np.diff(mentions.indptr), 1)
    spreads = mentions.T @ scaled**2 / totals - (mentions.T @ scaled / totals) ** 2
    sure = np.flatnonzero((spreads <= most) & (totals > 1))
    # Where most targets are 0, many words only ever stand beside that.
    is_unusual = truth != np.median(truth)
    if np.mean(mentions[:, sure].sum(axis=1)[is_unusual] > 0) < _NUMBERS_COVERED:
        return []
    return _cover(mentions, sure, is_unusual)[0]


def _cover(mentions: Sparse, terms: Ints, wanted: Bools) -> tuple[list[int], float]:
    """Choose the few of `terms` that stand in most of the `wanted` rows, and give their share."""
    own, left, chosen = mentions[:, terms], wanted.astype(float), list[int]()
    while terms.size and len(chosen) < _NAMED:
        gains = own.T @ left
        if gains[best := int(gains.argmax())] <= 0.02 * wanted.sum() * bool(chosen):
            break
        chosen.append(int(terms[best]))
        left[own.indices[own.indptr[best] : own.indptr[best + 1]]] = 0.0
    return chosen, 1 - left.sum() / wanted.sum()
