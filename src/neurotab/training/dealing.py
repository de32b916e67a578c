"""The training side of a table: split from any test rows, and dealt into folds and periods."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from neurotab.analysis.checks.timeline import Clock
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.groups import dense
from neurotab.features.rows import Rows, RowSource
from neurotab.table import StoredValues, Table, Target, Typed
from neurotab.training import splits
from neurotab.training.dataset import Dataset, Timeline
from neurotab.training.disk import kinds_of_truth, sample_rows, write_rows
from neurotab.training.effort import fold_count
from neurotab.training.grouping import Structure
from neurotab.training.labelling import Labelled, type_columns
from neurotab.training.options import Options
from neurotab.training.splits import Sample
from neurotab.training.testing import (
    TEST_SHARE,
    UnreadTestRows,
    hold_out_at_random,
    wants_random_split,
)

if TYPE_CHECKING:
    from neurotab.training.text.scores import Texts

_FEWEST_IN_A_PERIOD = 20  # rows, for a time that was found rather than given


@dataclass(frozen=True, kw_only=True)
class TrainingSide:
    """Every training row, whose values may be on disk. Arrays are (row,)."""

    typed: Typed
    truth: Floats
    weights: Floats
    groups: Ints
    folds: Ints  # as they are where time plays no part
    loose_groups: Ints | None  # as in `Structure`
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

    def loosened(self, options: Options) -> "TrainingSide":
        """The same rows, in folds that let a subject recur if subjects are worth knowing."""
        if (groups := self.loose_groups) is None:
            return self
        folds = _deal(self.truth, groups, options)
        return replace(self, groups=groups, folds=folds, loose_groups=None)

    def less_some_subjects(self, options: Options) -> "TrainingSide":
        """A lone network has no folds, so keep some subjects back to test it on."""
        if options.network is None:
            return self
        _, tested = splits.split_at_random(self.groups, None, TEST_SHARE, options.seed)
        return replace(self, trains=~np.isin(np.arange(len(self.truth)), tested))

    def as_dataset(self, target: Target, options: Options) -> Dataset:
        """Deal the rows into folds. Those that memory cannot hold train from shuffled files."""
        timeline = self._timeline(options)
        periods = (timeline.earlier, timeline.latest) if timeline else ()
        folds = self._folds_by_period(timeline, options) if timeline else self.folds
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

    def _folds_by_period(self, timeline: Timeline, options: Options) -> Ints:
        """The groups of the earlier period fill every fold by themselves."""
        settled, groups = self.clock.periods if self.clock else None, self.groups
        # A log's last outcomes have no say in how its earlier rows are dealt.
        truth = self.truth * settled[0] if settled else self.truth
        folds, is_early = np.zeros(len(truth), np.intp), np.isin(groups, groups[timeline.earlier])
        for part in filter(np.any, (is_early, ~is_early)):
            folds[part] = _deal(truth[part], dense(groups[part]), options)
        return folds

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


def training_side(
    labelled: Labelled, structure: Structure, target: Target, options: Options
) -> tuple[TrainingSide, UnreadTestRows | None]:
    """Split off a random share of the rows, if the model is to be tested on one."""
    typed, clock = structure.typed, structure.clock
    groups, loose = structure.groups, structure.loose_groups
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
    side = TrainingSide(
        typed=typed,
        truth=labelled.truth,
        weights=labelled.weights,
        groups=groups,
        folds=_deal(labelled.truth, groups, options),
        loose_groups=loose,
        clock=clock,
        places=places,
        origins=origins_of(labelled.table),
        is_shuffled=test is not None,
    )
    return side, test


def origins_of(table: Table) -> Ints:
    """Its `source_rows`. NumPy would read a range one number at a time."""
    rows = table.source_rows
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def _deal(truth: Floats, groups: Ints, options: Options) -> Ints:
    """Each row's fold."""
    count = min(fold_count(options, len(truth)), groups.max() + 1)
    return splits.assign_folds(truth, groups, count, options.seed)
