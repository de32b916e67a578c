"""Whether a retrained model may replace the old one, and what differs between the two."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from neurotab.analysis import spoilage
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.compare import Comparison, Verdict, loss_name
from neurotab.analysis.drift import Distribution
from neurotab.analysis.spoilage import FEWEST_ROWS, NewRows, recorded_skill
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.privacy import without_folders
from neurotab.events.subjects import known_shares
from neurotab.metrics import row_losses
from neurotab.model.compare import compare_models, shared_target
from neurotab.model.seen import trained_rows
from neurotab.model.trained import TrainedModel
from neurotab.predictor.predictor import Predictor
from neurotab.table import Table, Variable, parse_target

OLD, NEW = "the old model", "the new model"

# Of a loss. Another seed or another sample moves it this far, which no paired interval shows.
_LUCK = 0.02
_MATTERS, _LEADS = 0.02, 0.15  # of the importance of all columns
_NEARLY_ALL = 0.95
_ROWS_TO_RESCORE, _ENOUGH_ROWS = 5000, 200
# A model's own test and another's are of different rows, so a fall must be large as well as clear.
_CLEAR, _LARGE_FALL = 3.0, 0.2


@dataclass(frozen=True, kw_only=True)
class Change:
    """One thing in which the new model, or its table, differs from the old."""

    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Replacement:
    """How a retrained model stands against the one that it is to replace."""

    old_id: str
    new_id: str
    old_cutoff: float | None = None  # two classes only
    new_cutoff: float | None = None
    comparison: Comparison | None  # None if the old model trained on every row that was tested
    allowance: float = 0.0  # of the loss: how much worse an equally good model may look
    problems: tuple[Finding, ...] = ()  # each is a reason to refuse the new model
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()  # what could not be repeated, or known

    @property
    def is_worse(self) -> bool:
        """Whether the new model is refused, unless it is forced."""
        return bool(self.problems)

    @property
    def verdict(self) -> Verdict:
        """What the new model is, against the old. Spoilt rows make it `worse`."""
        if self.problems:
            return "worse"
        is_better = self.comparison and self.comparison.verdict == "better"
        return "better" if is_better else "cannot tell"

    def reworded(self, reword: Callable[[str], str]) -> "Replacement":
        """Pass every sentence through `reword`, such as a `Censor`."""
        return replace(
            self,
            problems=tuple(replace(each, message=reword(each.message)) for each in self.problems),
            changes=tuple(replace(each, message=reword(each.message)) for each in self.changes),
            notes=tuple(map(reword, self.notes)),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints under `retrain`."""
        compared = self.comparison
        found = compared and compared.pairs[0].difference
        scores = compared.to_dict()["scores"] if compared else {}
        return {
            "verdict": self.verdict,
            "old_id": self.old_id,
            "new_id": self.new_id,
            "old_cutoff": self.old_cutoff,
            "new_cutoff": self.new_cutoff,
            "problems": [problem.to_dict() for problem in self.problems],
            "fair_rows": compared.fair_rows if compared else 0,
            "metric": compared and loss_name(compared.target),
            "difference": found and {"value": found.value, "low": found.low, "high": found.high},
            "allowance": self.allowance,
            "old_metrics": scores.get(OLD),
            "new_metrics": scores.get(NEW),
            "changes": list(map(asdict, self.changes)),
            "notes": list(self.notes),
        }


@dataclass(frozen=True, kw_only=True)
class Examined:
    """The labelled rows of the new table, or a sample. Arrays are (row, ...), in the table's order.

    Predictions are the new model's, of rows that it did not learn from, and NaN elsewhere.
    """

    places: Ints  # in the table
    weights: Floats
    groups: Ints
    shuffled: Floats  # predicted from other rows of the same period
    later: Floats  # predicted from the earlier rows
    of_known: Floats  # predicted with what other rows tell of the same subject
    by_folds: bool  # one fold's networks gave each of `shuffled`, and not the whole ensemble


def judge(
    old: TrainedModel, new: TrainedModel, table: Table, examined: Examined, test: Table | None
) -> Replacement:
    """Hold the new model against the old, on the rows of `table` that are new, or on `test`."""
    models = {OLD: old, NEW: new}
    target, classes = shared_target(models)
    own = table.take(examined.places)
    values = old.schema.read(own, "missing").values
    truth = parse_target(own, new.target)
    truth = classes[NEW][truth.astype(np.intp)].astype(float) if target.classes else truth
    files = _files(table)
    in_file = {
        name: (at.start <= examined.places) & (examined.places < at.stop) for name, at in files
    }
    known = known_shares(old.derivation, own)
    seen, unsure = trained_rows(old, values, truth, known, files=[*in_file.values()])
    fresh = ~(seen | unsure)
    held_out, by_folds = _held_out(old, examined, values, fresh)

    def widened(predicted: Floats, name: str) -> Floats:
        """In the columns of all the classes. The old model's come first."""
        if not target.classes:
            return predicted
        wide = np.zeros((len(predicted), len(target.classes)))
        wide[:, classes[name]] = predicted
        return wide

    # A class that the old model never had says nothing of whether the rows are spoilt.
    judged = fresh & (truth < len(old.target.classes)) if target.classes else fresh
    any_test = np.where(np.isnan(examined.shuffled), held_out, examined.shuffled)
    rows = NewRows(
        target=target,
        truth=truth[judged],
        weights=examined.weights[judged],
        groups=examined.groups[judged],
        values=values[judged],
        old=widened(_predict(old, values[judged]), OLD),
        new=widened(any_test[judged], NEW),
        guess=widened(np.array([new.prior]), NEW)[0],
    )
    problems = [
        *_blank_labels(old, new, table, {n: (fresh | unsure)[own] for n, own in in_file.items()}),
        *_spoilt(
            old,
            rows,
            {name: own[judged] for name, own in in_file.items()},
            earlier=values[seen],
            predict=lambda cells: widened(_predict(old, cells), OLD),
        ),
    ]

    comparison, allowance = None, 0.0
    if test is not None:
        comparison = _compare(models, test, None)
    # A test table that is too small, or was trained on, must not let a worse model through.
    is_settled = comparison and comparison.pairs[0].difference
    if not is_settled and (fresh & ~np.isnan(held_out).any(axis=1)).any():
        comparison = _compare(models, own.take(fresh), held_out[fresh])
        if test is not None:
            note = "Too little of the test table is fair to both, so these are held-out rows."
            comparison = replace(comparison, notes=(note, *comparison.notes))
        allowance = _gain_of_ensemble(old, rows) if by_folds else 0.0
    found = comparison and comparison.pairs[0].difference
    if comparison and found:
        allowance += _LUCK * comparison.scores[OLD].metrics[loss_name(target)].value
        if found.low > allowance:
            message = (
                f"It predicts the {comparison.fair_rows:,} rows that are fair to both clearly "
                "worse than the old model does. Give it the old model's rows too, if it lacks "
                "them. If it has them with cells that were rounded or revised since, they pass for "
                "new and favour the old model: compare on other rows, with --test."
            )
            problems.append(Finding(kind="worse", message=message))
    elif not problems:
        problems += _fall_in_own_score(old, new, has_new_rows=bool((fresh | unsure).any()))
    return Replacement(
        old_id=old.id,
        new_id=new.id,
        old_cutoff=None if target.positive is None else old.cutoff,
        new_cutoff=None if target.positive is None else new.cutoff,
        comparison=comparison,
        allowance=allowance,
        problems=tuple(problems),
    )


def _compare(models: dict[str, TrainedModel], table: Table, held_out: Floats | None) -> Comparison:
    """Where the same subjects return each quarter, their new rows are all that there is."""
    given = None if held_out is None else {NEW: held_out}
    compare = partial(compare_models, models, table, held_out=given, bad_cells="missing")
    found, roster = compare(), models[OLD].roster
    if given and roster and not roster.has_one_outcome and found.fair_rows < _ENOUGH_ROWS:
        wider = compare(new_rows=True)
        if wider.fair_rows > 2 * found.fair_rows:
            note = "The old model knew earlier rows of these subjects, which may favour it."
            found = replace(wider, notes=(*wider.notes, note))
    # `retrain` has no --new-rows to advise.
    notes = (re.sub(r" If [^.]*, pass --new-rows\.", "", note) for note in found.notes)
    return replace(found, notes=tuple(notes))


def _predict(model: TrainedModel, values: Floats) -> Floats:
    return model.predictor.predict(values) if len(values) else np.zeros((0, len(model.prior)))


def _files(table: Table) -> list[tuple[str, range]]:
    """Each source's name and rows. Two files in different folders may share a name."""
    names, starts = zip(*(table.sources or [(table.name, 0)]), strict=True)
    short = [re.sub("^The (?=frame$|input$)", "the ", without_folders(name)) for name in names]
    spans = (range(*ends) for ends in pairwise([*starts, len(table)]))
    return list(zip(short if len(set(short)) == len(short) else names, spans, strict=True))


def _held_out(
    old: TrainedModel, examined: Examined, values: Floats, fresh: Bools
) -> tuple[Floats, bool]:
    """Choose the test in which the new model has neither less to go on than the old, nor more."""
    is_later = ~np.isnan(examined.later).any(axis=1)
    # A back-test that kept back rows which the old model trained on would count against the new.
    if is_later.any() and (
        fresh[is_later].mean() > _NEARLY_ALL or np.isnan(examined.shuffled).all()
    ):
        predicted, by_folds = examined.later, False
    else:
        predicted, by_folds = examined.shuffled, examined.by_folds
    if strangers := old.predictor.strangers:
        is_known = strangers.are_known(np, values)[:, None] & ~np.isnan(examined.of_known)
        predicted = np.where(is_known & ~np.isnan(predicted), examined.of_known, predicted)
    return predicted, by_folds


def _gain_of_ensemble(old: TrainedModel, rows: NewRows) -> float:
    """How much lower the old model's loss is than that of one fold's networks.

    A held-out prediction comes from one fold's, so it understates the new model by about as much.
    """
    rows = rows.thinned(_ROWS_TO_RESCORE)
    if not len(rows):
        return 0.0

    def loss(predictor: Predictor) -> float:
        each = row_losses(old.target.task, rows.truth, predictor.predict(rows.values))
        mean = float(np.average(each, weights=rows.weights))
        return mean if old.target.classes else math.sqrt(mean)

    folds = min(part.pack.members for part in old.predictor.parts)
    alone = [loss(_of_fold(old.predictor, fold)) for fold in range(folds)]
    return max(float(np.mean(alone)) - loss(old.predictor), 0.0)


def _of_fold(predictor: Predictor, fold: int) -> Predictor:
    parts = tuple(replace(part, pack=part.pack.member(fold)) for part in predictor.parts)
    if strangers := predictor.strangers:
        strangers = replace(strangers, predictor=_of_fold(strangers.predictor, fold))
    return replace(predictor, parts=parts, strangers=strangers)


def _blank_labels(
    old: TrainedModel, new: TrainedModel, table: Table, maybe_new: dict[str, Bools]
) -> Iterator[Finding]:
    if not new.provenance.unlabelled_rows:
        return
    is_blank, made = np.isnan(parse_target(table, new.target)), old.provenance
    for name, span in _files(table):
        blank, own = int(is_blank[span.start : span.stop].sum()), maybe_new[name]
        yield from spoilage.check_blank_labels(
            new.target.name,
            name,
            blank=blank,
            rows=len(span),
            fresh=own.mean() * (len(span) - blank) if len(own) else 0,
            usual_share=made.unlabelled_rows / (made.unlabelled_rows + made.rows),
        )


def _spoilt(
    old: TrainedModel,
    rows: NewRows,
    files: dict[str, Bools],
    *,
    earlier: Floats,
    predict: Callable[[Floats], Floats],
) -> list[Finding]:
    """Check each file's new rows. One spoilt quarter must not hide among good ones."""
    found: list[Finding] = []
    inputs, recorded = _inputs_that_matter(old, _MATTERS), old.evaluation
    leaders = {
        leader.column.name: [
            at for at, v in enumerate(old.schema.variables) if v.column.name == leader.column.name
        ]
        for leader, _ in _inputs_that_matter(old, _LEADS).values()
        if not leader.is_day
    }
    for name, own in files.items():
        if len(part := rows.take(own)) >= FEWEST_ROWS:
            where = f"the {len(part):,} new rows of {name}"
            sample = part.thinned(_ROWS_TO_RESCORE)
            # A fault in one place shows in the checks after it too, so only the first is named.
            found += (
                [*spoilage.check_inputs(part, where, inputs, earlier)]
                or [*spoilage.check_leaks(part, where, old.schema, recorded, old.leaks)]
                or [*spoilage.check_outcomes(part, where, recorded)]
                or [*spoilage.check_signal(part, where, recorded)] * part.is_typical_of(rows)
                or [*spoilage.check_effects(sample, where, recorded, leaders, predict)]
            )
    # Files may each be too small to judge, and the latest rows may have been added to an old file.
    for part, which in ((rows, "the"), (rows.take(slice(len(rows) * 3 // 4, None)), "the last")):
        if not found and len(part) >= FEWEST_ROWS and part.is_typical_of(rows):
            found += spoilage.check_signal(part, f"{which} {len(part):,} new rows", recorded)
    return found


def _inputs_that_matter(
    old: TrainedModel, share: float
) -> dict[int, tuple[Variable, Distribution]]:
    importances = old.drivers.importances if old.drivers else ()
    names = {each.column for each in importances if each.is_clear and each.share >= share}
    pairs = enumerate(zip(old.schema.variables, old.distributions or (), strict=False))
    # One variable speaks for a column of several.
    return {
        place: (variable, before)
        for place, (variable, before) in pairs
        if variable.column.name in names
        and variable is variable.column.variables[0]
        and not before.grows
    }


def _fall_in_own_score(
    old: TrainedModel, new: TrainedModel, *, has_new_rows: bool
) -> Iterator[Finding]:
    """Where no rows are fair to both, each model's own test is all that there is."""
    rows, old_rows = new.provenance.rows, old.provenance.rows
    if not has_new_rows and rows < old_rows / 2:
        message = (
            f"It learned from only {rows:,} of the old model's {old_rows:,} rows, and from no new "
            "ones. Check that the table is whole."
        )
        yield Finding(kind="fewer_rows", message=message)
        return
    (before, error), (after, other) = recorded_skill(old.evaluation), recorded_skill(new.evaluation)
    if before - after > max(_CLEAR * math.hypot(error, other), _LARGE_FALL * abs(before)):
        message = (
            f"In its own test it has {max(after, 0):.0%} less loss than a guess, where the old "
            f"model had {before:.0%} less. Check that no rows or columns are missing."
        )
        yield Finding(kind="lower_score", message=message)
