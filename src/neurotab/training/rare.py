"""Taking out of a dataset the categories and class names that one subject alone has.

Such a category becomes an unseen one before any network meets it, so that training, scoring, drift
and the hashes of trained rows all read it alike. `base/privacy.py` has the rule.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.privacy import LISTED_ROWS, may_store
from neurotab.base.words import listed
from neurotab.features.rows import Rows, RowSource, blocks
from neurotab.table import UNSEEN, Schema
from neurotab.table.kinds.category import CategoryColumn
from neurotab.table.spelling import TRUTH, canonical
from neurotab.training.dataset import Dataset

_CELLS_AT_ONCE = 4_000_000
# Such as 9, B+ or C2: a step on a scale, which would be a class whoever had it.
_GRADE = re.compile(r"-?\d{1,3}(\.\d)?|[A-Za-z](\d{1,2}|[+-])?")


def without_lone_values(dataset: Dataset) -> Dataset:
    """Return the dataset as a model may know it."""
    # A column that names the subjects, and is kept as an input, is judged by its rows.
    levels = _count_levels(dataset)
    if (strict := dataset.of_strangers) is None:
        return _without_lone_levels(_without_lone_labels(dataset, dataset), levels)
    levels |= _count_levels(strict)
    narrow, whole = (
        _without_lone_levels(_without_lone_labels(each, strict), levels)
        for each in (strict, dataset)
    )
    return replace(whole, of_strangers=narrow)


@dataclass(frozen=True)
class _Recoded:
    """A `RowSource` whose categories have new codes."""

    source: RowSource
    codes: dict[int, Floats]  # by variable: each old code's new one, and last that of `UNSEEN`

    def __len__(self) -> int:
        return len(self.source)

    def block(self, index: int, count: int) -> Rows:
        return _recode(self.source.block(index, count), self.codes)


def _recode(rows: Rows, codes: dict[int, Floats]) -> Rows:
    values = rows.values.copy()
    for place, new in codes.items():
        known = ~np.isnan(values[:, place])
        values[known, place] = new[values[known, place].astype(np.intp)]
    return replace(rows, values=values)


def _without_lone_levels(dataset: Dataset, levels: dict[str, tuple[Ints, Bools]]) -> Dataset:
    schema, sample = dataset.schema, dataset.sample
    columns, codes = {column.name: column for column in schema.columns}, {}
    for place, variable in enumerate(schema.variables):
        if not isinstance(column := variable.column, CategoryColumn):
            continue
        counts, is_stored = levels[column.name]
        columns[column.name] = replace(
            column,
            levels=tuple(column.levels[code] for code in np.flatnonzero(is_stored)),
            unlisted=tuple(np.flatnonzero(counts[is_stored] < LISTED_ROWS).tolist()),
            has_unstored=not is_stored.all(),
        )
        if not is_stored.all():
            codes[place] = np.append(np.where(is_stored, is_stored.cumsum() - 1, UNSEEN), UNSEEN)
    dataset = replace(dataset, schema=Schema(tuple(columns.values())))
    if not codes:
        return dataset
    rows, test, timeline = _recode(sample.rows, codes), dataset.test, dataset.timeline
    if timeline and timeline.earlier_source:
        timeline = replace(timeline, earlier_source=_Recoded(timeline.earlier_source, codes))
    return replace(
        dataset,
        source=rows if dataset.source is sample.rows else _Recoded(dataset.source, codes),
        sample=replace(sample, rows=rows),
        test=test and replace(test, rows=_recode(test.rows, codes)),
        timeline=timeline,
    )


def _count_levels(dataset: Dataset) -> dict[str, tuple[Ints, Bools]]:
    """For each category: the rows that have each level, and whether it may be stored."""
    variables, values = dataset.schema.variables, dataset.sample.rows.values
    subjects = dataset.subjects
    has_subjects = np.bincount(subjects).max() > 1
    found: dict[int, tuple[Ints, Bools]] = {}
    for place, variable in enumerate(variables):
        if isinstance(variable.column, CategoryColumn):
            size, known = len(variable.levels), values[:, place] >= 0
            codes = values[known, place].astype(np.intp)
            is_stored = may_store(codes, size, subjects[known] if has_subjects else None)
            found[place] = np.bincount(codes, minlength=size), is_stored
    # A level that is rare in a sample may be common on disk. The subjects of those rows are not
    # at hand, so where there are any, the sample alone decides what is stored.
    unsure = [place for place, (counts, _) in found.items() if (counts < LISTED_ROWS).any()]
    if unsure and len(dataset.source) > len(values):
        totals = {place: np.zeros_like(found[place][0]) for place in unsure}
        for rows in blocks(dataset.source, _CELLS_AT_ONCE // len(variables)):
            for place, total in totals.items():
                cells = rows.values[:, place]
                total += np.bincount(cells[cells >= 0].astype(np.intp), minlength=len(total))
        for place, total in totals.items():
            found[place] = total, found[place][1] if has_subjects else total > 1
    return {variables[place].column.name: each for place, each in found.items()}


def _without_lone_labels(dataset: Dataset, judged: Dataset) -> Dataset:
    """A class that one subject of `judged` has is still learned, under a name that is nobody's."""
    target, rows = dataset.target, judged.sample.rows
    if not target.classes:
        return dataset
    subjects, size = judged.subjects, len(target.classes)
    is_stored = may_store(rows.truth.astype(np.intp), size, subjects)
    if not is_stored.all() and len(judged.source) > len(rows) and not judged.has_subjects:
        parts = blocks(judged.source, _CELLS_AT_ONCE // len(judged.schema.variables))
        is_stored = np.sum([np.bincount(p.truth.astype(np.intp), None, size) for p in parts], 0) > 1
    lone = [
        code
        for code, label in enumerate(target.classes)
        if not (is_stored[code] or canonical(label) in TRUTH or _GRADE.fullmatch(label))
    ]
    if not lone:
        return dataset
    classes = list(target.classes)
    numbered = (f"(rare class {number})" for number in range(1, 2 * size))
    for code, name in zip(lone, (n for n in numbered if n not in target.classes), strict=False):
        classes[code] = name
    positive = target.positive_index
    owner = "subject" if judged.has_subjects else "row"
    note = (
        f"A model stores no label that one {owner} alone has. "
        f"So in {target.name!r}, it has {listed([classes[code] for code in lone])} in place of "
        f"{listed([target.classes[code] for code in lone])}."
    )
    unnamed = replace(
        target,
        classes=tuple(classes),
        positive=None if positive is None else classes[positive],
        stored_as="text",
        unnamed=lone[0],
    )
    return replace(dataset, target=unnamed, notes=(*dataset.notes, note))
