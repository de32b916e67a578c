"""Training a model again on other rows, with every choice that was made the first time."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.cutoff import choose_threshold
from neurotab.base.arrays import Floats
from neurotab.base.errors import NeurotabError, OptionError
from neurotab.base.sampling import random_rows
from neurotab.base.threads import Progress
from neurotab.engine.loop import find_device
from neurotab.model.changes import list_changes
from neurotab.model.compare import shared_target
from neurotab.model.replacement import NEW, OLD, Examined, Replacement, judge
from neurotab.model.trained import TrainedModel, require_kept
from neurotab.predictor.predictor import HeldOut
from neurotab.table import Schema, Scratch, Table, Tables, Target, open_tables
from neurotab.table.kinds.category import Levels
from neurotab.table.spelling import name_key
from neurotab.training.assembly import build_dataset
from neurotab.training.choices import PER_RUN, recall_choices, repeated_options
from neurotab.training.cluster import Cluster
from neurotab.training.dataset import Dataset
from neurotab.training.events.reading import UNUSED_BEFORE
from neurotab.training.events.rows import log_dataset
from neurotab.training.headline import Trial
from neurotab.training.options import Options
from neurotab.training.pipeline import learn
from neurotab.training.rare import without_lone_values
from neurotab.training.workers import Workers

_MOST_EXAMINED_CELLS = 10_000_000
_OWN_OPTIONS = {name.replace("_", "-") for name in PER_RUN}
_AS_BEFORE = "as in the model that it replaces"


def retrain_model(
    old: TrainedModel,
    data: Tables,
    per_run: Mapping[str, Any],
    progress: Progress,
    executor: Cluster | None,
) -> tuple[TrainedModel, Replacement]:
    """Return the new model, and how it stands against `old`. `per_run` is as in `choices`."""
    started = time.perf_counter()
    require_kept(old.sketch, "retraining")
    choices, notes = recall_choices(old)
    options = repeated_options(choices, old.target, per_run)
    workers = Workers(options.device, progress, executor)
    if executor is None:
        find_device(workers.device)
    if choices.had_test_table and options.test is None:
        notes.append(
            "The old model was scored on a second table, which a model does not keep. To score "
            "the new one in that way, give --test."
        )
    workers.progress("Reading", 0.0)
    with _advising_train(), Scratch(workers.progress) as scratch:
        dataset: Dataset
        if old.derivation:
            options = replace(options, as_of=options.as_of or old.derivation.as_of_column)
            dataset = rows = log_dataset(data, options, workers, like=old)
            table, reasons = rows.table, dict[str, str]()
        else:
            table = _open(old, data, options, scratch)
            dataset, options, reasons = _as_before(old, table, options, scratch, notes)
        shared_target({OLD: old, NEW: replace(old, target=dataset.target)})  # before the wait
        new, trial = learn(without_lone_values(dataset), options, workers, started, choices.tuned)
        choices = replace(choices, had_test_table=options.test is not None)
        new = replace(
            new,
            schema=_with_reasons(new.schema, reasons),
            target=new.target if old.derivation else replace(new.target, reason=_AS_BEFORE),
            provenance=replace(new.provenance, choices=choices, replaces=old.id),
        )
        new, problems = _with_cutoff(old, new, notes)
        workers.progress("Comparing", 0.0)
        test = None
        if options.test is not None:
            test = _open(old, options.test, replace(options, sheet=None), scratch)
        judged = judge(old, new, table, _examined(table, trial), test)
    return new, replace(
        judged,
        problems=(*judged.problems, *problems),
        changes=list_changes(old, new, judged.comparison),
        notes=tuple(notes),
    )


@contextmanager
def _advising_train() -> Iterator[None]:
    """Training's errors advise options that `retrain` does not take."""
    try:
        yield
    except NeurotabError as error:
        if set(re.findall(r"(?<!\S)--([a-z][a-z-]+)", str(error))) - _OWN_OPTIONS:
            advice = "retrain repeats the old model's options, so to change one, use train."
            error.args = (f"{error} But {advice}",)
        raise


def _open(old: TrainedModel, data: Tables, options: Options, scratch: Scratch) -> Table:
    """Read a table that has every column which the old model needs. Others may come and go."""
    needed = [old.target.name, *old.schema.names]
    roles = filter(None, [options.weight, options.group, options.time_column])
    keys = set(map(name_key, [*needed, *roles]))
    table = open_tables(
        data,
        scratch,
        encoding=options.encoding,
        sheet=options.sheet,
        needed=needed,
        may_lack=lambda name: name_key(name) not in keys,
    )
    old.schema.read(table.take(slice(0)))  # which names all the columns that are absent
    return table


def _as_before(
    old: TrainedModel, table: Table, options: Options, scratch: Scratch, notes: list[str]
) -> tuple[Dataset, Options, dict[str, str]]:
    """Read the same columns as the old model did, each as the same kind.

    So whatever sends rows to the old model can send them to the new. Only a column that would
    otherwise differ is told its kind, since a kind that is given also overrules the checks.
    Also returns those options, and the reason for each column that was overruled.
    """
    kinds = {found: c.kind for c in old.schema.columns for found in table.matches(c.name)}
    kinds |= dict.fromkeys(table.matches(old.target.name), "target")
    added = [name for name in table.cells.columns if name not in kinds]
    options = replace(
        options,
        ignore=[
            *(name for name in options.ignored if table.has(name) or table.within(name)),
            *added,
        ],
        kind={name: kind for name, kind in (options.kind or {}).items() if table.has(name)},
        missing={name: cells for name, cells in options.markers.items() if table.has(name)},
    )
    dataset = build_dataset(table, options, scratch)
    turned = {
        c.name: kinds[c.name] for c in dataset.cautious.schema.used if c.kind != kinds[c.name]
    }
    notes += [
        f"{c.name!r} could now be used, but stays out, as in the old model."
        if turned[c.name] == "unused"
        else f"{c.name!r} would now be taken as a {c.kind}, but keeps its kind, {turned[c.name]}."
        for c in dataset.schema.used
        if c.name in turned
    ]
    leaks = {name for finding in dataset.findings if finding.undo for name in finding.columns}
    # Whether words help is a close call at times, which must not change the columns either.
    turned |= {
        c.name: "text"
        for c in dataset.schema.unused
        if kinds.get(c.name) == "text" and c.name not in leaks
    }
    if turned:
        del dataset
        options = replace(options, kind={**(options.kind or {}), **turned})
        dataset = build_dataset(table, options, scratch)
    reasons = dict.fromkeys(added, UNUSED_BEFORE)
    reasons |= {n: UNUSED_BEFORE if kind == "unused" else _AS_BEFORE for n, kind in turned.items()}
    return _spelt_as(old.target, dataset), options, reasons


def _spelt_as(before: Target, dataset: Dataset) -> Dataset:
    """Outputs are named after the classes, so `yes` must not turn into `Yes` or `1`."""
    target, known = dataset.target, Levels(before.classes)
    codes = list(map(known.code, target.classes))
    classes = tuple(
        before.classes[int(code)] if code >= 0 else label
        for label, code in zip(target.classes, codes, strict=True)
    )
    agrees = before.stored_as == target.stored_as or all(code >= 0 for code in codes)
    spelt = replace(
        target,
        classes=classes,
        positive=None if target.positive_index is None else classes[target.positive_index],
        stored_as=before.stored_as if agrees else "text",
    )
    if spelt == target:
        return dataset
    strict = dataset.of_strangers and replace(dataset.of_strangers, target=spelt)
    return replace(dataset, target=spelt, of_strangers=strict)


def _with_reasons(schema: Schema, reasons: Mapping[str, str]) -> Schema:
    columns = (
        replace(c, reason=reasons[c.name]) if c.name in reasons else c for c in schema.columns
    )
    return Schema(tuple(columns))


def _with_cutoff(
    old: TrainedModel, new: TrainedModel, notes: list[str]
) -> tuple[TrainedModel, list[Finding]]:
    """Work the cut-off out again. Where there is no aim, or it is out of reach, keep the number."""
    new = replace(new, cutoff=old.cutoff, aim=old.aim)
    if old.aim is None:
        notes += [
            f"The cut-off of {old.cutoff:.4g} has no saved costs or aim, so it is kept as a "
            "number. To have it worked out again each time, choose it with `neurotab threshold`."
        ] * old.has_chosen_cutoff
        return new, []
    tradeoff = require_kept(new.tradeoff, "choosing a cut-off")
    try:
        chosen = choose_threshold(tradeoff, new.target.positive or "", **old.aim.to_dict())
    except OptionError as error:
        message = f"It cannot meet the aim of its cut-off, {old.aim.flags}. {error}"
        return new, [Finding(kind="aim_not_met", message=message)]
    return replace(new, cutoff=chosen.chosen.cutoff), []


def _examined(table: Table, trial: Trial) -> Examined:
    """Line the new model's held-out predictions up with the table's rows."""
    cautious, familiar = trial.cautious, trial.familiar
    datasets = (trial.dataset.cautious, trial.dataset)
    samples = [
        (origins, sample)
        for dataset in datasets
        for sample in (dataset.sample, dataset.test)
        if sample and (origins := sample.origins) is not None
    ]
    origins, first = np.unique(np.concatenate([own for own, _ in samples]), return_index=True)
    weights = np.concatenate([sample.rows.weights for _, sample in samples])
    # No group spans two samples, and each numbers its own from 0.
    groups = np.concatenate([s.groups + at * len(table) for at, (_, s) in enumerate(samples)])
    most = _MOST_EXAMINED_CELLS // len(trial.dataset.schema.variables)
    kept = np.sort(random_rows(len(origins), most))
    origins, first = origins[kept], first[kept]

    def lined_up(held_out: HeldOut | None) -> Floats:
        predicted = np.full((len(origins), trial.scored.predicted.shape[1]), np.nan)
        if held_out and held_out.origins is not None:
            _, here, there = np.intersect1d(origins, held_out.origins, return_indices=True)
            predicted[here] = held_out.predicted[there]
        return predicted

    # Out of fold covers every row, where `--test-size` keeps back only some.
    shuffled = cautious.shuffled if cautious.rests_on_later_rows else cautious.held_out
    return Examined(
        places=np.searchsorted(np.asarray(table.source_rows), origins),
        weights=weights[first],
        groups=groups[first],
        shuffled=lined_up(shuffled),
        later=lined_up(cautious.later if cautious.rests_on_later_rows else None),
        of_known=lined_up(familiar.held_out if familiar else None),
        by_folds=shuffled is not None and len(shuffled.predictors) > 1,
    )
