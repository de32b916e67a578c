"""Scoring every step of many walks, at a cost for each step that does not grow with the columns.

A *walk* turns a background row, its *origin*, into an explained row, one column at a time. A
network's first layer is a sum of a term for each column, so a step swaps one term, and only the
later layers run again. *Joint* columns have no term of their own, since some input reads them
together with another. Where one of those moves, the mixed row is encoded again.

An ensemble is walked by *teams*, each of which has one member of every pack.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Protocol, Self

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.network.forward import embeddings, first_layer, later_layers
from neurotab.network.pack import Pack
from neurotab.network.weights import Weights
from neurotab.predictor.predictor import Predictor, Strangers, unscale
from neurotab.table import Schema

# Elements in the widest array that the later layers take at once, which then stays in cache.
_CACHED_ELEMENTS = 60_000
_CELLS_AT_ONCE = 500_000
# Past this share of joint columns, running sums save less than they cost.
_MOSTLY_JOINT = 0.75


@dataclass(frozen=True, kw_only=True)
class Walks:
    """Walks, the longest first. A *move* is a step that changes a cell, and no other is scored.

    The moves are listed by rank: every walk's first, then every second one, and so on.
    """

    rows: Ints  # (walk,)
    origins: Ints  # (walk,)
    orders: Ints  # (walk, step) the column that each step sets
    counts: list[int]  # for each rank, how many walks have such a move
    walk: Ints  # (move,)
    step: Ints  # (move,)
    column: Ints  # (move,)
    before: Ints  # (move,) the place of its start, in a list of the origins and then the moves

    @classmethod
    def lay_out(cls, rows: Ints, origins: Ints, orders: Ints, differs: Bools) -> tuple[Self, Ints]:
        """Return the walks, and where each one was given. `differs` is (row, origin, column)."""
        own = differs[rows, origins]
        lengths = np.count_nonzero(own, axis=1)
        given = np.argsort(-lengths, kind="stable")
        rows, origins, orders, lengths = rows[given], origins[given], orders[given], lengths[given]
        columns = orders.shape[1]
        by_walk = np.flatnonzero(own.take(orders + columns * given[:, None]))
        counts = np.searchsorted(-lengths, -np.arange(lengths[0]))
        rank = np.repeat(np.arange(len(counts)), counts)
        firsts = counts.cumsum() - counts
        walk = np.arange(len(rank)) - firsts[rank]
        places = by_walk[(lengths.cumsum() - lengths)[walk] + rank]
        before = np.where(rank, differs.shape[1] + firsts[rank - 1] + walk, origins[walk])
        return cls(
            rows=rows,
            origins=origins,
            orders=orders,
            counts=counts.tolist(),
            walk=walk,
            step=places - columns * walk,
            column=orders.take(places),
            before=before,
        ), given

    @cached_property
    def turns(self) -> Ints:
        """(walk, column) the step that sets it."""
        turns = np.empty_like(self.orders)
        np.put_along_axis(turns, self.orders, np.arange(turns.shape[1]), axis=1)
        return turns

    def mix(self, moves: Ints | slice, values: Floats, background: Floats, owners: Ints) -> Floats:
        """(move, variable): the cells after some moves. `owners` gives each variable's column."""
        walk = self.walk[moves]
        is_set = self.turns[:, owners][walk] <= self.step[moves, None]
        return np.where(is_set, values[self.rows[walk]], background[self.origins[walk]])

    def accumulate(self, changes: Floats) -> None:
        """Turn (move, ...) changes into each walk's running sums, in place."""
        start = 0
        for earlier, count in pairwise(self.counts):
            sums = changes[start + earlier : start + earlier + count]
            sums += changes[start : start + count]
            start += earlier


Predict = Callable[[Floats], Floats]
# Given a team, the answers (origin + move, output) at each origin and then after each move.
ScoreWalks = Callable[[int, Walks], Floats]


class Walker(Protocol):
    """Scores walks from one background."""

    teams: int
    width: int  # the numbers that it holds for each move

    def towards(self, values: Floats) -> ScoreWalks:
        """Prepare for walks to these rows."""


@np.errstate(over="ignore")
def make_walker(predictor: Predictor, schema: Schema, background: Floats) -> Walker:
    """Prepare all that does not depend on the explained rows."""
    if len(np.unique(schema.owners[predictor.joint])) > _MOSTLY_JOINT * len(schema.used):
        return WholeRows([team.predict for team in _teams(predictor)], schema.owners, background)
    own = _RunningSums(predictor, schema.owners, len(schema.used), background)
    return own if predictor.strangers is None else _WithStrangers(own, predictor.strangers)


def _count_teams(predictor: Predictor) -> int:
    return math.lcm(*(part.pack.members for part in predictor.parts))


def _teams(predictor: Predictor) -> list[Predictor]:
    if (count := _count_teams(predictor)) == 1:
        return [predictor]
    parts = [
        tuple(replace(p, pack=p.pack.member(team % p.pack.members)) for p in predictor.parts)
        for team in range(count)
    ]
    return [replace(predictor, parts=own) for own in parts]


class WholeRows:
    """Walks that score each mixed row from its cells, with a function for each team."""

    def __init__(self, predicts: Sequence[Predict], owners: Ints, background: Floats) -> None:
        self.predicts, self.owners, self.background = predicts, owners, background
        self.teams, self.width = len(predicts), len(owners)

    def towards(self, values: Floats) -> ScoreWalks:
        """Prepare for walks to these rows."""

        def score(team: int, walks: Walks) -> Floats:
            predict, step = self.predicts[team], max(1, _CELLS_AT_ONCE // self.width)
            answers = [
                predict(walks.mix(slice(first, first + step), values, self.background, self.owners))
                for first in range(0, len(walks.walk), step)
            ]
            return np.concatenate([predict(self.background), *answers])

        return score


class _Terms:
    """What each column adds to a pack's *sums*, which are all that its later layers take."""

    def __init__(self, pack: Pack, owners: Ints) -> None:
        """`owners` gives each input's column."""
        self.weights = weights = pack.weights
        self.members = [pack.member(index) for index in range(pack.members)]
        first, constrained = weights.layers[0], weights.monotone.inputs if weights.monotone else 0
        self.free = first.fan_in
        skipped = 0 if weights.skip is None else weights.skip.shape[-1]
        *self.ends, self.width = accumulate([first.units, skipped, constrained])
        # Each input and each embedded feature belongs to one column, and has one row of a kernel.
        embedded = [e.kernel for e in (weights.ramps, weights.waves) if e]
        sources = [np.tile(np.arange(len(owners)), (pack.members, 1)), *weights.embedded_inputs()]
        columns = owners[np.hstack(sources)]  # (member, feature)
        kernel = np.zeros((*columns.shape, self.width), first.kernel.dtype)
        kernel[:, : self.free, : first.units] = first.kernel
        if weights.skip is not None:
            kernel[:, : self.free, slice(*self.ends)] = weights.skip
        kernel[:, self.free : len(owners), self.ends[1] :] = np.eye(constrained)
        if embedded:
            kernel[:, len(owners) :, : first.units] = np.hstack(embedded)
        self.groups = _group_by_column(columns, kernel)

    def write(self, inputs: Floats, terms: Floats) -> None:
        """From (row, input), fill in (team, column, row, sum)."""
        blocks = [np.broadcast_to(inputs, (len(self.members), *inputs.shape))]
        blocks += [own for own, _ in embeddings(np, self.weights, inputs[:, : self.free])]
        features = np.hstack([block.mT for block in blocks]).reshape(-1, len(inputs))
        for columns, places, kernel in self.groups:
            own = features.take(places, axis=0).mT @ kernel
            for first in range(0, len(terms), len(own)):
                terms[first : first + len(own), columns] = own

    def member(self, team: int) -> Pack:
        return self.members[team % len(self.members)]

    def sums(self, team: int, inputs: Floats) -> Floats:
        """(row, input) -> (row, sum)."""
        weights: Weights = self.member(team).operands
        free, constrained = inputs[:, : self.free], inputs[:, self.free :]
        skipped = [] if weights.skip is None else [free @ weights.skip]
        return np.hstack([first_layer(np, weights, free), *skipped, constrained])

    def finish(self, team: int, sums: Floats) -> Floats:
        """(row, sum) -> (row, output), as `Pack.predict` gives it."""
        pack, (units, skipped) = self.member(team), self.ends
        layers, weights = pack.recipe.layers, pack.operands
        step = max(128, _CACHED_ELEMENTS // max(dense.units for dense in weights.layers))
        outputs = [
            later_layers(
                np,
                layers,
                weights,
                own[:, :units],
                own[:, units:skipped] if skipped > units else None,
                own[:, skipped:],
            )
            for own in (sums[first : first + step] for first in range(0, len(sums), step))
        ]
        averaged: Floats = pack.average(np, np.concatenate(outputs))
        return averaged


def _group_by_column(columns: Ints, kernel: Floats) -> list[tuple[Ints, Ints, Floats]]:
    """Sort the (member, feature) rows of a kernel by their `columns`, for a few batched products.

    A group has the columns whose features fit one power of two. It gives their numbers, their
    features' flat places as (member, column, feature), and those rows, with zeros as padding.
    """
    members, features = columns.shape
    sizes = np.stack([np.bincount(own, minlength=columns.max() + 1) for own in columns])
    firsts = sizes.cumsum(axis=1) - sizes + features * np.arange(members)[:, None]
    ordered = np.argsort(columns, kind="stable") + features * np.arange(members)[:, None]
    most = sizes.max(axis=0)
    powers = np.where(most, np.frexp(most - 1)[1], -1)
    groups: list[tuple[Ints, Ints, Floats]] = []
    for power in np.unique(powers[most > 0]):
        own = np.flatnonzero(powers == power)
        ranks = np.arange(most[own].max())
        places = ordered.take(firsts[:, own, None] + ranks, mode="clip")
        rows = kernel.reshape(members * features, -1)[places]
        rows[ranks >= sizes[:, own, None]] = 0
        groups.append((own, places, rows))
    return groups


class _RunningSums:
    """Walks a predictor, leaving its strangers aside."""

    def __init__(
        self, predictor: Predictor, owners: Ints, columns: int, background: Floats
    ) -> None:
        self.predictor, self.owners, self.background = predictor, owners, background
        self.columns, parts = columns, predictor.parts
        self.packs = [_Terms(p.pack, owners[predictor.encoders[p.encoder].sources]) for p in parts]
        self.teams = _count_teams(predictor)
        ends = list(accumulate((pack.width for pack in self.packs), initial=0))
        self.spans, self.width = [slice(*span) for span in pairwise(ends)], ends[-1]
        self.joint = np.unique(owners[predictor.joint])
        inputs, self.origins_aside = self._encode(background)
        self.origin_sums = [self._sums(team, inputs) for team in range(self.teams)]
        self.origin_terms = self._terms(background)

    def towards(self, values: Floats) -> ScoreWalks:
        terms = self._terms(values)
        return lambda team, walks: self._score(values, terms[team], team, walks)

    def _score(self, values: Floats, terms: Floats, team: int, walks: Walks) -> Floats:
        walk, column, origins = walks.walk, walks.column, len(self.background)
        sums = np.empty((origins + len(walk), self.width), terms.dtype)
        sums[:origins], changes = self.origin_sums[team], sums[origins:]
        terms.take(column * len(values) + walks.rows[walk], axis=0, out=changes, mode="clip")
        changes -= self.origin_terms[team].take(column * origins + walks.origins[walk], axis=0)
        aside = self._move_joint(values, team, walks, changes) if self.joint.size else None
        moving = sum(walks.counts[:1])
        changes[:moving] += sums[walks.origins[:moving]]
        walks.accumulate(changes)
        blended = sum(
            unscale(np, part.pack.head, pack.finish(team, sums[:, span])) * part.share
            for part, pack, span in zip(self.predictor.parts, self.packs, self.spans, strict=True)
        )
        answers: Floats = self.predictor.finish(np, blended, aside)
        return answers

    def _move_joint(
        self, values: Floats, team: int, walks: Walks, changes: Floats
    ) -> Floats | None:
        """Fill in the changes that joint columns make, and return what goes around the networks.

        An *anchor* is the origin with just the joint cells that a walk has set so far.
        """
        origins = len(self.background)
        is_joint = np.isin(walks.column, self.joint)
        moves, variables = np.flatnonzero(is_joint), np.isin(self.owners, self.joint)
        cells = values[:, variables], self.background[:, variables], self.owners[variables]
        sums, asides = [self.origin_sums[team]], [self.origins_aside]
        step = max(1, _CELLS_AT_ONCE // len(self.owners))
        for own in (moves[first : first + step] for first in range(0, len(moves), step)):
            anchors = self.background[walks.origins[walks.walk[own]]]
            anchors[:, variables] = walks.mix(own, *cells)
            inputs, aside = self._encode(anchors)
            sums.append(self._sums(team, inputs))
            asides.append(aside)
        # Follow each move back to its walk's latest anchor, in strides that double.
        latest = np.arange(origins + len(is_joint))
        latest[origins:][~is_joint] = walks.before[~is_joint]
        for _ in range(len(walks.counts).bit_length()):
            latest = latest[latest]
        latest = (np.r_[np.ones(origins, bool), is_joint].cumsum() - 1)[latest]
        anchored = np.concatenate(sums)
        changes[moves] = anchored[origins:] - anchored[latest[walks.before[moves]]]
        given = [aside for aside in asides if aside is not None]
        return np.concatenate(given)[latest] if given else None

    def _encode(self, values: Floats) -> tuple[Sequence[Floats], Floats | None]:
        """Each pack's inputs, and what goes around the networks."""
        seen, aside = self.predictor.prepare(np, values)
        inputs = [encoder.encode(np, seen) for encoder in self.predictor.encoders]
        return [inputs[part.encoder] for part in self.predictor.parts], aside

    def _sums(self, team: int, inputs: Sequence[Floats]) -> Floats:
        return np.hstack([p.sums(team, own) for p, own in zip(self.packs, inputs, strict=True)])

    def _terms(self, values: Floats) -> Floats:
        """(team, column and row, sum)."""
        shape = self.teams, self.columns, len(values), self.width
        terms = np.zeros(shape, self.origin_sums[0].dtype)
        for pack, span, own in zip(self.packs, self.spans, self._encode(values)[0], strict=True):
            pack.write(own, terms[..., span])
        return terms.reshape(self.teams, -1, self.width)


class _WithStrangers:
    """Walks both of a model's predictors, and gives each mixed row to the one that would get it."""

    def __init__(self, usual: _RunningSums, strangers: Strangers) -> None:
        self.usual, self.strangers, places = usual, strangers, strangers.variables
        self.other = _RunningSums(
            strangers.predictor, usual.owners[places], usual.columns, usual.background[:, places]
        )
        self.teams = math.lcm(usual.teams, self.other.teams)
        self.width = usual.width + self.other.width

    def towards(self, values: Floats) -> ScoreWalks:
        usual, other, keys = self.usual, self.other, self.strangers.keys
        score_usual = usual.towards(values)
        score_other = other.towards(values[:, self.strangers.variables])
        by_keys, starts = (
            replace(self.strangers, keys=np.arange(len(keys))),
            usual.background[:, keys],
        )

        def score(team: int, walks: Walks) -> Floats:
            mixed = walks.mix(slice(None), values[:, keys], starts, usual.owners[keys])
            is_known = by_keys.are_known(np, np.concatenate([starts, mixed]))
            if is_known.all():
                return score_usual(team % usual.teams, walks)
            answers = score_other(team % other.teams, walks)
            if is_known.any():
                answers[is_known] = score_usual(team % usual.teams, walks)[is_known]
            return answers

        return score
