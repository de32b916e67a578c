"""What differs between a model and the one that it replaces, in sentences."""

from collections.abc import Iterator, Sequence

from neurotab.analysis.compare import Comparison, loss_name, loss_words
from neurotab.base.words import count, listed, quote, show_number
from neurotab.model.replacement import Change
from neurotab.model.trained import TrainedModel
from neurotab.table import Column
from neurotab.table.spelling import canonical, name_key

_LEADERS = 3
_CATEGORIES_NAMED = 3


def list_changes(
    old: TrainedModel, new: TrainedModel, comparison: Comparison | None
) -> tuple[Change, ...]:
    """The rows and the cut-off first, then the columns, and then the rest."""
    sentences = {
        "rows": _rows(old, new),
        "target": _target(old, new),
        "score": _score(old, new),
        "cutoff": _cutoff(old, new),
        "decisions": _decisions(comparison),
        "columns": _columns(old, new),
        "categories": _categories(old, new),
        "drivers": _drivers(old, new),
        "testing": _testing(old, new),
        "findings": _findings(old, new),
        "versions": _versions(old, new),
    }
    return tuple(Change(kind=kind, message=m) for kind, own in sentences.items() for m in own)


def _rows(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    before, after = old.provenance, new.provenance
    if before.fingerprint == after.fingerprint:
        yield "The table is the very one that the old model trained on."
    else:
        yield f"It has {count(after.rows, 'labelled row')}, and the old model had {before.rows:,}."


def _target(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    before, after, name = old.target, new.target, new.target.name
    if added := [label for label in after.classes if label not in before.classes]:
        yield f"{name!r} has new classes, which outputs will name: {listed(added)}."
    if gone := [label for label in before.classes if label not in after.classes]:
        yield f"{name!r} has lost classes, which outputs will no longer name: {listed(gone)}."
    if before.positive_index is not None and after.positive_index is not None:
        was, now = (f"{m.prior[m.target.positive_index or 0]:.1%}" for m in (old, new))
        what = f"The share of {quote(after.positive)}"
    elif not after.classes:
        was, now = (show_number(float(f"{m.prior[0]:.4g}")) for m in (old, new))
        what = f"The average of {name!r}"
    else:
        return
    if was != now:
        yield f"{what} went from {was} to {now}."


def _score(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    name = loss_name(new.target)
    was, now = (show_number(float(f"{m.evaluation.metrics[name].value:.4g}")) for m in (old, new))
    if was != now:
        words = loss_words(new.target)
        yield f"Its own test's {words} is {now}. The old model's was {was}, on its own rows."


def _cutoff(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    if new.aim and new.cutoff != old.cutoff:
        yield (
            f"The cut-off went from {old.cutoff:.4g} to {new.cutoff:.4g}, worked out again for "
            f"{new.aim.flags}."
        )
    elif new.has_chosen_cutoff:
        yield f"The cut-off stays at {new.cutoff:.4g}."


def _decisions(comparison: Comparison | None) -> Iterator[str]:
    if comparison is None:
        return
    moved = comparison.pairs[0].changes
    rows = f"Of {count(moved.rows, 'row')} that the old model did not train on"
    if moved.changed is None:
        shift = show_number(float(f"{moved.median_shift:.3g}"))
        yield f"{rows}, half get a prediction that differs by {shift} or more."
    elif moved.changed:
        yield f"{rows}, {moved.changed:,} ({moved.changed / moved.rows:.1%}) get another decision."


def _columns(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    before = {name_key(column.name): column for column in old.schema.columns}
    after = {name_key(column.name) for column in new.schema.columns}
    if added := [c.name for c in new.schema.unused if name_key(c.name) not in before]:
        yield f"The table has gained {listed(added)}. To use a new column, train afresh."
    if gone := [column.name for key, column in before.items() if key not in after]:
        yield f"The table has lost {listed(gone)}, which the old model did not use."
    for column in new.schema.unused:
        if (was := before.get(name_key(column.name))) and was.kind != "unused":
            yield f"{column.name!r} is no longer used: {column.reason}."
    for used in new.schema.used:
        was = before.get(name_key(used.name))
        if not isinstance(was, Column):
            yield f"{used.name!r} is now used, so rows to score must have it."
        elif used.has_gaps and not was.has_gaps:
            yield f"{used.name!r} now has gaps."


def _categories(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    before = {name_key(column.name): column for column in old.schema.used}
    for column in new.schema.used:
        if not (column.categories and (was := before.get(name_key(column.name)))):
            continue
        for verb, own, other in (("gained", column, was), ("lost", was, column)):
            known = set(map(canonical, other.categories or ()))
            if levels := [level for level in own.categories or () if canonical(level) not in known]:
                named = [level for level in own.listed if canonical(level) not in known]
                yield f"{column.name!r} has {verb} {_some(len(levels), named)}."


def _some(levels: int, named: Sequence[str]) -> str:
    how_many = "1 category" if levels == 1 else f"{levels:,} categories"
    if not (named := named[:_CATEGORIES_NAMED]):
        return how_many
    return f"{how_many}{':' if len(named) == levels else ', such as'} {listed(named)}"


def _drivers(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    was, now = (
        [each.column for each in m.drivers.importances[:_LEADERS] if each.is_clear]
        if m.drivers
        else []
        for m in (old, new)
    )
    if was and now and set(was) != set(now):
        yield f"It leans most on {listed(now)}, and the old model on {listed(was)}."


def _testing(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    before, after = old.provenance, new.provenance
    for was, now, what in (
        (before.group, after.group, "keeps together the rows with the same"),
        (before.time, after.time, "is of later rows by"),
    ):
        if name_key(was or "") != name_key(now or ""):
            yield f"Its test now {what} {now!r}." if now else f"Its test no longer {what} {was!r}."


def _findings(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    known = {(finding.kind, finding.columns) for finding in old.findings}
    for finding in new.findings:
        if (finding.kind, finding.columns) not in known:
            yield f"The checks found something new. {finding.message}"


def _versions(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    was, now = (model.provenance.versions.get("neurotab") for model in (old, new))
    if was != now:
        yield f"It was trained by neurotab {now}, and the old model by {was}."
