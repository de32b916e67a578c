"""From a table to labelled rows in numeric form, with test rows kept apart from the start."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from neurotab.analysis.checks.copies import check_copies, whole_copies
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.identifiers import useless_names
from neurotab.analysis.checks.screening import screen
from neurotab.analysis.checks.timeline import Clock, check_latest_outcomes
from neurotab.analysis.exposure import Roster, make_roster
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.groups import dense
from neurotab.base.privacy import without_folders
from neurotab.base.threads import Progress, single_threaded_blas
from neurotab.features.rows import CrossFit, Rows, RowSource
from neurotab.model.identity import table_fingerprint
from neurotab.predictor.predictor import Calibration, Predictor
from neurotab.table import Schema, Scratch, StoredValues, Table, Tables, Target, Typed, open_tables
from neurotab.training import splits
from neurotab.training.constraints import check_constraints, constrain
from neurotab.training.disk import kinds_of_truth, sample_rows, write_rows
from neurotab.training.grouping import Structure, find_structure
from neurotab.training.labelling import (
    Labelled,
    check_columns,
    check_enough,
    check_weights,
    chosen_columns,
    claimed_columns,
    find_target,
    labelled_rows,
    type_columns,
    without_wild_targets,
)
from neurotab.training.options import Options
from neurotab.training.splits import Sample
from neurotab.training.testing import (
    TEST_SHARE,
    UnreadTestRows,
    hold_out_at_random,
    read_test_rows,
    wants_random_split,
)
from neurotab.training.text.candidates import Candidate, find_candidates
from neurotab.training.text.pastes import check_test_texts, with_pastes

if TYPE_CHECKING:
    from neurotab.training.text.scores import Texts

# For rows whose structure is already known, as a log's is. It also does their checks.
Settle = Callable[[Labelled, Typed, Target], tuple[Structure, tuple[Finding, ...]]]

FOLDS = 5
_HASHED_ROWS = 2000
_FEWEST_IN_A_PERIOD = 20  # rows, for a time that was found rather than given


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """When the training rows happened, and the two periods of a back-test. Arrays are (row,)."""

    column: str
    times: Floats
    earlier: Bools
    latest: Bools
    leads: bool  # the back-test gives the headline, however easy later rows prove to be
    earlier_source: RowSource | None = None  # all the earlier rows, if they are on disk
    cross_fit: CrossFit | None = None  # from the earlier rows' targets alone

    def take(self, rows: Ints) -> "Timeline":
        """The same, for some of the rows."""
        return replace(
            self,
            times=self.times[rows],
            earlier=self.earlier[rows],
            latest=self.latest[rows],
            cross_fit=self.cross_fit and self.cross_fit.take(rows),
        )

    def as_known_earlier(self, sample: Sample) -> Sample:
        """The rows, with no variable that a later target has shaped."""
        return replace(sample, rows=sample.rows.with_cross_fit(self.cross_fit))


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """What a model learns from, and what it is tested on."""

    schema: Schema
    target: Target
    source: RowSource  # every training row
    sample: Sample  # the training rows, or as many as memory allows
    test: Sample | None = None
    test_source: str = ""  # which rows those are, as a phrase
    timeline: Timeline | None = None  # of `sample`
    is_shuffled: bool = False  # the training rows stand in random order
    places: Ints | None = None  # if so, where those of `sample` stood in the table
    labelled_rows: int
    unlabelled_rows: int = 0
    table_name: str = ""  # without its folders
    fingerprint: str = ""  # of the whole table
    has_subjects: bool = False  # each group of `sample` is a subject, and not just copies
    group: str | None = None  # the column that names them
    roster: Roster | None = None
    # Where it is unclear whether new rows will have the same subjects, this dataset's folds let
    # them recur. `of_strangers` then keeps them apart, and `known_by` tells who is known.
    of_strangers: "Dataset | None" = None
    known_by: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()  # used columns that the networks are not shown
    stands_for: Predictor | None = None  # in a back-test, the model whose like is to be made
    pools_days: bool = False  # its rows are a log's subjects, each as of several days
    has_copies: bool = False  # more rows repeat than chance explains
    recurring: float = 0.0  # the share of new rows expected to be copies of training rows
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def subjects(self) -> Ints:
        """Whose each row of `sample` is. The model stores no value that one of them alone has."""
        return self.sample.groups if self.has_subjects else np.arange(len(self.sample.groups))

    @property
    def cautious(self) -> "Dataset":
        """The dataset that gives the headline."""
        return self.of_strangers or self

    @property
    def suspects(self) -> tuple[str, ...]:
        """The used columns that nearly give the target away."""
        named = {name for f in self.findings if f.kind == "leak" for name in f.columns}
        return tuple(name for name in self.cautious.schema.names if name in named)

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        """The variables that the networks see, in an order that only their values decide.

        So neither the order of a table's columns nor their names change the model.
        """
        values = self.sample.rows.values
        shown = [
            place
            for place, variable in enumerate(self.schema.variables)
            if variable.is_input and variable.column.name not in self.hidden
        ]
        # Some rows tell most columns apart, but flags that are nearly always off need them all.
        for step in (max(1, len(values) // _HASHED_ROWS), 1):
            cells = np.nan_to_num(values[::step].T + 0.0, nan=np.inf)
            hashes = {place: hashlib.sha256(cells[place].tobytes()).digest() for place in shown}
            if len(set(hashes.values())) == len(shown):
                break
        return tuple(sorted(shown, key=hashes.__getitem__))

    @property
    def plain_calibration(self) -> Calibration:
        """The last step of a model whose logits need no correction."""
        never_negative = self.target.task == "regression" and self.sample.rows.truth.min() >= 0
        return Calibration(task=self.target.task, floor=0.0 if never_negative else None)


@contextmanager
def open_dataset(data: Tables, options: Options, progress: Progress) -> Iterator[Dataset]:
    """Read `data`. If it is large, its rows stay in scratch files until the block ends."""
    progress("Reading", 0.0)
    with Scratch(progress) as scratch:
        table = open_tables(
            data,
            scratch,
            encoding=options.encoding,
            sheet=options.sheet,
            needed=[options.target],
            may_lack=options.ignores,
        )
        dataset = build_dataset(table, options, scratch)
        del table
        yield dataset


@single_threaded_blas()  # whose threads cost these small products more than they give
def build_dataset(
    table: Table, options: Options, scratch: Scratch | None = None, *, settle: Settle | None = None
) -> Dataset:
    """Decide what each column means, split the rows, and check the training side.

    With `scratch`, rows that text makes too wide for memory go to disk.
    """
    target, truth = find_target(table, options)
    check_constraints(table, target, options)
    claimed, notes = claimed_columns(table, target, options), list(table.notes)
    labelled, findings = labelled_rows(table, truth, options.weight, notes), tuple[Finding, ...]()
    type_inputs = partial(type_columns, target=target, options=options, unused=claimed)
    if not (
        options.as_estimator or target.classes or target.name in chosen_columns(table, options)
    ):
        labelled, target, findings = without_wild_targets(labelled, target, type_inputs)
    check_enough(labelled, target, options)
    if options.weight and not options.as_estimator:
        check_weights(labelled, options.weight)
    typed = type_inputs(labelled.table)
    # Columns may be typed again, but not those that are set aside, whose notes would be lost.
    notes += [n for n in typed.notes if any(repr(c.name) in n for c in typed.schema.unused)]
    structure, checked = (
        settle(labelled, typed, target)
        if settle
        else (find_structure(labelled, typed, target, options), ())
    )
    findings += checked
    del typed
    candidates = find_candidates(labelled.table, structure.typed.schema, options)
    structure = with_pastes(structure, labelled.table, candidates)
    unused = [column.name for column in structure.typed.schema.unused if column not in claimed]
    # Rows that agree by chance would not have the same amount as their target.
    others = [*unused, *structure.labels, *[target.name] * (not target.classes)]
    copies = whole_copies(structure.copies, labelled.table, others)

    side, test = _training_side(labelled, structure, target, options)
    if side.typed.schema.used and not (options.as_estimator or settle):
        side, found = _screened(side, target, structure, table, options)
        findings += found + check_copies(copies, stay_together=structure.joins_copies)
    # What gives the target away by itself is not tried again as text.
    leaks = {name for finding in findings if finding.undo for name in finding.columns}
    if candidates := [each for each in candidates if each.name not in leaks]:
        cells = labelled.table.take(side.places) if test else labelled.table
        side, found = _with_texts(side, candidates, structure, target, options, cells, scratch)
        named = {each.columns for each in found}
        findings = (*(f for f in findings if f.kind != "leak" or f.columns not in named), *found)
    check_columns(table, side.typed.schema)
    if len(side.places) < len(table):
        trained = np.asarray(labelled.table.source_rows)[side.places]
        left_out = table.take(~np.isin(np.asarray(table.source_rows), trained))
        side = replace(
            side, typed=replace(side.typed, schema=side.typed.schema.accepting(left_out))
        )
    subjects = structure.subjects
    # A name says nothing of an unseen subject, but its words may.
    texts = side.texts.names if side.texts else ()
    labels = {name: why for name, why in structure.labels.items() if name not in texts}
    strict = replace(side, typed=side.typed.without(labels))
    constrain(strict.typed.schema, table, options)  # which stops if a check set one aside
    if side.loose_groups is not None:
        strict = strict.less_some_subjects(options)
    dataset = replace(
        strict.as_dataset(target, options),
        labelled_rows=len(labelled.truth),
        has_subjects=subjects is not None and not subjects.are_occasional,
        group=subjects.column if subjects else None,
        roster=make_roster(labelled.table, subjects, side.places, labelled.truth, target)
        if subjects and not options.as_estimator
        else None,
        has_copies=copies is not None,
        recurring=0.0 if options.time_column else structure.recurring(side.places),
        notes=tuple(dict.fromkeys(filter(None, [*notes, structure.note, *side.typed.notes]))),
        findings=findings,
    )
    if subjects and side.loose_groups is not None:
        dataset = replace(
            replace(side, groups=side.loose_groups).as_dataset(target, options),
            of_strangers=dataset,
            known_by=subjects.known_by,
            labelled_rows=dataset.labelled_rows,
            group=dataset.group,
            has_copies=dataset.has_copies,
            notes=dataset.notes,
            findings=findings,
        )
    hashes = {t.name: t.every_row.described[:, 2] for t in side.texts.texts} if side.texts else {}
    prose = [text.name for text in side.texts.texts if text.is_prose] if side.texts else []
    about: dict[str, Any] = {
        "fingerprint": table_fingerprint(
            structure.typed, target, labelled.truth, labelled.weights, hashes
        ),
        "table_name": without_folders(table.name),
        "unlabelled_rows": int(np.isnan(truth).sum()),
    }
    strangers = dataset.of_strangers and replace(dataset.of_strangers, **about)
    return _with_test(replace(dataset, of_strangers=strangers, **about), test, options, prose)


@dataclass(frozen=True, kw_only=True)
class _TrainingSide:
    """Every training row, whose values may be on disk. Arrays are (row,)."""

    typed: Typed
    truth: Floats
    weights: Floats
    groups: Ints
    loose_groups: Ints | None
    clock: Clock | None
    places: Ints  # in the table
    origins: Ints  # their `source_rows`
    is_shuffled: bool
    trains: Bools | None = None  # where some of these rows are kept back for a second test
    texts: "Texts | None" = None

    def in_memory(
        self, target: Target, folds: Ints, seed: int, *cover: Bools
    ) -> tuple[Sample, Ints]:
        """All the rows, or a sample of those on disk, and their places."""
        values = self.typed.values
        kept: Ints = np.arange(len(self.truth))
        if isinstance(values, StoredValues):
            codes: list[Ints | Bools] = [kinds_of_truth(self.truth, target), folds, *cover]
            kept = sample_rows(len(kept), len(values.columns), seed, codes)
        if self.trains is not None:
            kept = kept[self.trains[kept]]
        if len(kept) == len(folds) and not isinstance(values, StoredValues):
            rows = Rows(values, self.truth, self.weights, folds)
            return Sample(rows=rows, groups=self.groups, origins=self.origins), kept
        return self._sample(kept, folds), kept

    def _sample(self, kept: Ints, folds: Ints) -> Sample:
        rows = Rows(self.typed.values[kept], self.truth[kept], self.weights[kept], folds[kept])
        return Sample(rows=rows, groups=dense(self.groups[kept]), origins=self.origins[kept])

    def less_some_subjects(self, options: Options) -> "_TrainingSide":
        """A lone network has no folds, so keep some subjects back to test it on."""
        if options.network is None:
            return self
        _, tested = splits.split_at_random(self.groups, None, TEST_SHARE, options.seed)
        return replace(self, trains=~np.isin(np.arange(len(self.truth)), tested))

    def as_dataset(self, target: Target, options: Options) -> Dataset:
        """Deal the rows into folds. Those that memory cannot hold train from shuffled files."""
        timeline = self._timeline(options)
        periods = (timeline.earlier, timeline.latest) if timeline else ()
        settled = self.clock.periods if self.clock else None
        # A log's last outcomes have no say in how its earlier rows are dealt.
        truth = self.truth * settled[0] if settled else self.truth
        folds = _deal(truth, self.groups, timeline, options)
        trains = np.ones(len(folds), bool) if self.trains is None else self.trains
        cross_fit = None
        if self.texts:
            nested = options.network is None
            fit = partial(self.texts.cross_fit, self.typed.schema, folds, nested=nested)
            cross_fit = fit(trains)
            timeline = timeline and replace(timeline, cross_fit=fit(timeline.earlier))

        def finished(sample: Sample, kept: Ints) -> Sample:
            rows = replace(sample.rows, values=np.ascontiguousarray(sample.rows.values))
            return replace(sample, rows=rows.with_cross_fit(cross_fit and cross_fit.take(kept)))

        sample, kept = self.in_memory(target, folds, options.seed, *periods)
        sample, test = finished(sample, kept), None
        if (tested := np.flatnonzero(~trains)).size:
            width = len(self.typed.schema.variables)
            tested = tested[sample_rows(len(tested), width, options.seed)]
            test = finished(self._sample(tested, np.zeros_like(folds)), tested)
        source: RowSource = sample.rows
        if isinstance(values := self.typed.values, StoredValues):
            labels = (self.truth, self.weights, folds)
            write = partial(write_rows, values.scratch, values.columns, labels)
            source = write(trains, options.seed, cross_fit)
            if timeline:
                earlier = write(timeline.earlier, options.seed, timeline.cross_fit)
                timeline = replace(timeline, earlier_source=earlier)
        return Dataset(
            schema=self.typed.schema,
            target=target,
            source=source,
            sample=sample,
            test=test,
            test_source=f"a random {TEST_SHARE:.0%} of the subjects, kept out of training"
            if test
            else "",
            timeline=timeline and timeline.take(kept),
            is_shuffled=self.is_shuffled,
            places=self.places[kept] if self.is_shuffled else None,
            labelled_rows=len(folds),
        )

    def _timeline(self, options: Options) -> Timeline | None:
        if self.clock is None:
            return None
        name, times, is_given = self.clock.column, self.clock.times, options.time_column is not None
        problem = "every row has the same time"
        if times.min() < times.max():
            share = (is_given and options.test_size) or TEST_SHARE
            earlier, latest = self.clock.periods or splits.split_by_time(
                times, self.groups, share, options.seed
            )
            if self.trains is not None:
                earlier, latest = earlier & self.trains, latest & self.trains
            fewest = 1 if is_given else _FEWEST_IN_A_PERIOD
            if min(earlier.sum(), latest.sum()) >= fewest and np.ptp(self.groups[earlier]):
                return Timeline(
                    column=name, times=times, earlier=earlier, latest=latest, leads=is_given
                )
            problem = "too few rows are left on one side"
        if is_given:
            raise OptionError(
                f"--time {name} does not divide the rows into earlier and later ones: {problem}."
            )
        return None


def _training_side(
    labelled: Labelled, structure: Structure, target: Target, options: Options
) -> tuple[_TrainingSide, UnreadTestRows | None]:
    """Split off a random share of the rows, if the model is to be tested on one."""
    typed, groups, loose, clock = (
        structure.typed,
        structure.groups,
        structure.loose_groups,
        structure.clock,
    )
    places: Ints = np.arange(len(groups))
    test = None
    if wants_random_split(options):
        places, test = hold_out_at_random(
            labelled, groups if loose is None else loose, target, options, structure.pastes
        )
        labelled, groups = labelled.take(places), dense(groups[places])
        loose = None if loose is None else dense(loose[places])
        clock = clock and replace(clock, times=clock.times[places])
        # Typed afresh, so that not even a list of categories comes from the test rows.
        typed = type_columns(labelled.table, target, options, typed.schema.unused, structure.codes)
    side = _TrainingSide(
        typed=typed,
        truth=labelled.truth,
        weights=labelled.weights,
        groups=groups,
        loose_groups=loose,
        clock=clock,
        places=places,
        origins=_as_array(labelled.table.source_rows),
        is_shuffled=test is not None,
    )
    return side, test


def _as_array(rows: range | Ints) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def _screened(
    side: _TrainingSide, target: Target, structure: Structure, table: Table, options: Options
) -> tuple[_TrainingSide, tuple[Finding, ...]]:
    """The rows less the columns that the checks set aside, and the checks' findings."""
    keep, typed = chosen_columns(table, options), side.typed.without(structure.labels)
    folds = _deal(side.truth, side.groups, None, options)
    useless = useless_names(typed.schema, typed.values, side.truth, folds, target)
    reasons = {name: reason for name, reason in useless.items() if name not in keep}
    typed = typed.without(reasons)
    if not typed.schema.used:
        return replace(side, typed=side.typed.without(reasons)), ()
    sample, _ = replace(side, typed=typed).in_memory(target, folds, options.seed)
    leaks, findings = screen(typed.schema, sample.rows, sample.groups, target, keep)
    if clock := side.clock:
        findings += check_latest_outcomes(clock, side.truth, target)
    return replace(side, typed=side.typed.without(reasons | leaks)), findings


def _with_texts(
    side: _TrainingSide,
    candidates: Sequence[Candidate],
    structure: Structure,
    target: Target,
    options: Options,
    table: Table,
    scratch: Scratch | None,
) -> tuple[_TrainingSide, tuple[Finding, ...]]:
    """Read as text the candidates whose words help. `table` has just the side's rows."""
    # SciPy takes a while to import, and most tables do without it.
    from neurotab.training.text.learn import TextRows, learn_texts

    loose = side.groups if side.loose_groups is None else side.loose_groups
    # A town that is kept as an input is no subject to the rule of privacy.
    are_towns = structure.subjects is not None and structure.subjects.are_like_towns
    rows = TextRows(
        table=table,
        truth=side.truth,
        weights=side.weights,
        subjects=side.groups,
        folds=_deal(side.truth, side.groups, None, options),
        loose_groups=loose,
        loose_folds=_deal(side.truth, loose, None, options),
        pastes=np.arange(len(table))
        if structure.pastes is None
        else dense(structure.pastes[side.places]),
        judged_by_rows=[each.name for each in candidates] if are_towns else structure.labels,
    )
    checks = not options.as_estimator
    learned = learn_texts(side.typed, candidates, rows, target, scratch, checks=checks)
    return replace(side, typed=learned.typed, texts=learned.texts), learned.findings


def _with_test(
    dataset: Dataset, test: UnreadTestRows | None, options: Options, prose: Sequence[str]
) -> Dataset:
    """Say what the model is tested on. `test` is a share of the table, if one was split off."""
    schema, target = dataset.schema, dataset.target
    with Scratch() as scratch:
        if options.test is not None:
            test = read_test_rows(options.test, scratch, schema, target, dataset.group, options)
        if test is None:
            return dataset
        test = test.within_memory(target, len(schema.variables), options.seed)
        sample, notes = test.parse(schema)
    repeated = check_test_texts(schema, prose, dataset.sample.rows.values, sample.rows.values)
    return replace(
        dataset,
        test=sample,
        test_source=test.source,
        notes=dataset.notes + notes,
        findings=dataset.findings + repeated,
    )


def _deal(truth: Floats, groups: Ints, timeline: Timeline | None, options: Options) -> Ints:
    """Each row's fold. The groups of the earlier period fill every fold by themselves."""
    # With twice the folds, each network sees nine tenths of the rows instead of four fifths.
    count = 2 * FOLDS if options.effort == "best" else FOLDS
    if timeline is None:
        return splits.assign_folds(truth, groups, min(count, groups.max() + 1), options.seed)
    folds, is_early = np.zeros(len(truth), np.intp), np.isin(groups, groups[timeline.earlier])
    for part in filter(np.any, (is_early, ~is_early)):
        folds[part] = _deal(truth[part], dense(groups[part]), None, options)
    return folds
