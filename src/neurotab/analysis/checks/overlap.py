"""Recognising rows that a model trained on, from the smallest of their hashes."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurotab.analysis.checks.copies import row_hashes
from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Floats, Tensor
from neurotab.base.sampling import evidence_of_excess
from neurotab.features.rows import Rows

_MOST_HASHES = 8192
_LEAST_SHARE = 0.02
_LEAST_EVIDENCE = 7.0  # about one in a thousand


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """The smallest hashes of the training rows. They show a repeat, and cannot give a row back."""

    hashes: Tensor  # uint32 (hash,), rising
    limit: int  # every training row's hash up to this one is kept
    chance: float  # the share of fresh rows that would match by coincidence
    skipped: tuple[int, ...] = ()  # variables that training did not read as scoring does

    def is_valid(self) -> bool:
        """Say whether a loaded sketch can be searched."""
        hashes = self.hashes
        is_list = hashes.dtype == np.uint32 and hashes.ndim == 1 and hashes.size > 0
        return is_list and 0 <= self.limit < 2**32 and 0 < self.chance <= 1

    def evidence(self, matched: int, checked: int) -> float:
        """Say how far this many matches are beyond coincidence, as `evidence_of_excess` does."""
        # The chance is itself an estimate, so a match must clearly beat it.
        generous = self.chance + 3 * (2 * self.chance * (1 - self.chance) / len(self.hashes)) ** 0.5
        return evidence_of_excess(matched, checked, generous)


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """Some of the rows are training rows, so their scores flatter the model."""

    share: float  # of the rows, beyond what coincidence gives
    checked: int  # the rows that the sketch could speak for; a random part, for a large model

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)


def make_sketch(
    blocks: Iterable[Rows], *, has_copies: bool, skipped: tuple[int, ...] = ()
) -> Sketch:
    """Sketch the training rows. Without `has_copies`, rows that agree do so by coincidence."""
    smallest = np.zeros(0, np.uint32)  # with repeats
    limit = int(np.iinfo(np.uint32).max)
    for rows in blocks:
        hashes = labelled_hashes(rows.values, rows.truth, skipped)
        smallest = np.concatenate([smallest, hashes[hashes <= limit]])
        if len(distinct := np.unique(smallest)) > _MOST_HASHES:
            limit = int(distinct[_MOST_HASHES - 1])
            smallest = smallest[smallest <= limit]
    distinct, counts = np.unique(smallest, return_counts=True)
    # A fresh row meets a twin as often as a training row does (Good, 1953).
    twins = 0 if has_copies else int(counts[counts > 1].sum())
    return Sketch(
        hashes=distinct, limit=limit, chance=(twins + 1) / (len(smallest) + 1), skipped=skipped
    )


class OverlapCounter:
    """Feed it labelled rows, in any number of batches, and ask for the `result`."""

    def __init__(self, sketch: Sketch | None) -> None:
        self._sketch = sketch
        self._checked = self._matched = 0

    def add(self, values: Floats, truth: Floats) -> None:
        """Count one batch."""
        if self._sketch is not None:
            hashes = labelled_hashes(values, truth, self._sketch.skipped)
            hashes = hashes[hashes <= self._sketch.limit]
            self._checked += len(hashes)
            self._matched += int(np.count_nonzero(np.isin(hashes, self._sketch.hashes)))

    def result(self) -> Overlap | None:
        """Return the overlap, or None if coincidence explains the matches."""
        if self._sketch is None:
            return None
        if self._sketch.evidence(self._matched, self._checked) < _LEAST_EVIDENCE:
            return None
        chance = self._sketch.chance
        share = (self._matched / self._checked - chance) / (1 - chance)
        return Overlap(share=share, checked=self._checked) if share >= _LEAST_SHARE else None


def labelled_hashes(values: Floats, truth: Floats, skipped: tuple[int, ...]) -> NDArray[np.uint32]:
    """What a sketch keeps of each row: a hash of its inputs and its target."""
    values = np.delete(values, skipped, axis=1) if skipped else values
    both = row_hashes(values) + np.uint64(3) * row_hashes(truth[:, None].astype(np.float64))
    return (both >> np.uint64(32)).astype(np.uint32)


def check_test_rows(overlap: Overlap | None) -> tuple[Finding, ...]:
    """`overlap` is that of the test rows with the training rows."""
    if overlap is None:
        return ()
    message = (
        f"About {overlap.share:.0%} of the test rows are also training rows, so the scores are "
        "too good. Remove them from one of the two tables, or leave out --test."
    )
    return (Finding(kind="overlap", message=message),)
