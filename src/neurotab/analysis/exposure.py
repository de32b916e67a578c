"""What a model has already seen of some rows: the rows themselves, or others of their subjects."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neurotab.analysis.checks.copies import row_hashes
from neurotab.analysis.checks.evidence import likeness, outcomes_of
from neurotab.analysis.checks.overlap import Sketch, labelled_hashes
from neurotab.analysis.checks.subjects import ONE_OUTCOME, Subjects
from neurotab.base.arrays import Bools, Floats, Ints, Tensor
from neurotab.base.groups import dense
from neurotab.base.sampling import evidence_of_excess
from neurotab.table import Table, Target
from neurotab.table.spelling import canonical
from neurotab.table.table import as_text

# A hint is enough, about one in twenty, since being wrong only leaves some rows out.
_HINT = 3.0
_FEWEST_NEW = 10
_SELDOM = 0.01
_BYTES_FOR_EACH, _MOST_BYTES = 2, 2**17


def find_trained_rows(
    sketch: Sketch | None, values: Floats, truth: Floats, classes: int, *, are_new: bool = False
) -> tuple[Bools, Bools]:
    """Return which rows the model trained on, and of which others that cannot be told.

    A large model's sketch speaks for a random part of any rows. If that part is new, so is the
    rest. `are_new` is the user's word for it, which stands unless the sketch shows otherwise.
    """
    none = np.zeros(len(truth), bool)
    if sketch is None:
        return none, none if are_new else ~none
    hashes = labelled_hashes(values, truth, sketch.skipped)
    checked, matched = hashes <= sketch.limit, np.isin(hashes, sketch.hashes)
    is_narrow = sketch.chance > _SELDOM  # new rows often equal a training row
    if sketch.evidence(int(matched.sum()), int(checked.sum())) < _HINT:
        if are_new or np.count_nonzero(checked & ~matched) >= _FEWEST_NEW:
            return none if is_narrow else matched, none
        if is_narrow:
            return none, ~none
    # Keeping only the rows whose outcome differs from their twin's would punish a good model.
    for label in range(classes * is_narrow):
        matched |= np.isin(
            labelled_hashes(values, np.full(len(truth), label), sketch.skipped), sketch.hashes
        )
    return matched, ~(checked | matched)


@dataclass(frozen=True, kw_only=True)
class Roster:
    """The subjects that a model trained on, as a Bloom filter with one hash.

    It never misses one of them. It also accepts one stranger in 16 or more, so it names nobody.
    """

    columns: tuple[str, ...]  # whose cells tell subjects apart
    bits: Tensor  # uint8 (byte,)
    has_one_outcome: bool  # all of a subject's rows have the same target

    @property
    def chance(self) -> float:
        """The share of strangers that pass for known."""
        return float(np.bitwise_count(self.bits).mean()) / 8

    @property
    def size(self) -> int:
        """How many subjects there are, unless it `is_full`."""
        return max(1, len(self.bits) // _BYTES_FOR_EACH)

    @property
    def is_full(self) -> bool:
        """Whether there are more subjects than it has room for."""
        return len(self.bits) >= _MOST_BYTES

    def knows(self, table: Table) -> Bools | None:
        """Say which rows may be of a known subject, or None if the table cannot show it."""
        if not all(map(table.has, self.columns)):
            return None
        hashes, is_named = _subject_hashes(table, self.columns)
        places = hashes % np.uint64(8 * len(self.bits))
        known: Bools = np.unpackbits(self.bits).astype(bool)[places] & is_named
        found, named = (len(np.unique(places[rows])) for rows in (known, is_named))
        if found < named and evidence_of_excess(found, named, self.chance) < _HINT:
            return np.zeros(len(table), bool)
        return known

    def subjects(self, table: Table) -> Ints:
        """Return a code for each row, equal within a subject. A row of blanks is its own."""
        hashes, is_named = _subject_hashes(table, self.columns)
        return dense(np.where(is_named, hashes.view(np.int64), np.arange(len(table))))

    def is_valid(self) -> bool:
        """Say whether a loaded roster can be searched."""
        bits = self.bits
        return bits.dtype == np.uint8 and bits.ndim == 1 and bool(self.columns and bits.any())


def make_roster(
    table: Table, subjects: Subjects, trained: Ints, truth: Floats, target: Target
) -> Roster | None:
    """Record the subjects of the `trained` rows. Near copies have no name to record."""
    if not (columns := (subjects.column,) if subjects.column else subjects.attributes):
        return None
    hashes, is_named = _subject_hashes(table, columns)
    if not (distinct := np.unique(hashes[trained[is_named[trained]]])).size:
        return None
    bits = np.zeros(8 * min(_BYTES_FOR_EACH * len(distinct), _MOST_BYTES), bool)
    bits[distinct % np.uint64(len(bits))] = True
    has_one = has_one_outcome(subjects.groups[trained], truth[trained], target)
    return Roster(columns=columns, bits=np.packbits(bits), has_one_outcome=has_one)


def has_one_outcome(groups: Ints, truth: Floats, target: Target) -> bool:
    """Say whether to know a subject is to have been told the answer."""
    return likeness(groups, outcomes_of(truth, target)).correlation >= ONE_OUTCOME


def _subject_hashes(table: Table, columns: Sequence[str]) -> tuple[NDArray[np.uint64], Bools]:
    """Also say which rows name anyone. Polars' own hashes change with its version."""
    codes = np.zeros((len(table), len(columns)))
    for place, name in enumerate(columns):
        cells = table.column(table.find(name))
        distinct = cells.drop_nulls().unique()
        sums = [zlib.crc32(canonical(text or "").encode()) for text in as_text(distinct).to_list()]
        codes[:, place] = cells.replace_strict(distinct, sums, default=0).to_numpy()
    return row_hashes(codes), codes.max(axis=1) > 0
