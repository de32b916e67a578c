"""A member's initial weights: random layers, and ramps, waves and gates fitted to a sample."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.threads import map_on_cores
from neurotab.network.head import Head
from neurotab.network.monotone import start_monotone
from neurotab.network.ramps import (
    IDLE_RAMP,
    Ramp,
    prominence,
    quantile_ramps,
    ramp_basis,
    selector,
    steps_at_cuts,
)
from neurotab.network.recipe import Embedding, Initialiser, Layer, Output, Recipe
from neurotab.network.trainable import Frozen, LogHeights, Parameters, Trainable
from neurotab.network.trees import BinnedInputs, split_gains
from neurotab.network.weights import Dense

# Past this many numbers, only those that the trees found most useful get ramps and waves.
_MOST_EMBEDDED = 64
# The deviation of a standard normal cut off at ±2, which Keras's initialisers make up for.
_TRUNCATED_DEVIATION = 0.87962566103423978


class Member(NamedTuple):
    """What one member starts from."""

    recipe: Recipe
    trains_on: Bools  # (row,): it sees the targets of no other rows
    sample: Floats  # (row, input)
    rng: np.random.Generator


class _Survey(NamedTuple):
    """What a member's own rows say about its inputs."""

    cuts: tuple[BinnedInputs, Floats] | None  # with the trees' gain at each
    usefulness: Floats  # (input,)
    embedded: Ints
    ramps: list[Ramp]  # between the quantiles of those


def initialise(
    members: Sequence[Member], targets: Floats, *, numbers: int, head: Head, constrained: int = 0
) -> Parameters:
    """Parameters with a leading `member` axis.

    `targets` is (row, output), and the first `numbers` inputs can be embedded. The last
    `constrained` inputs go to a monotone layer, and to no other.
    """
    each, surveys = [], _survey(members, targets, numbers)
    most_ramps = max(len(survey.ramps) for survey in surveys)
    for (recipe, trains_on, sample, rng), survey in zip(members, surveys, strict=True):
        trainable, frozen, inputs = Trainable(layers=()), Frozen(), sample.shape[1] - constrained
        if embedding := recipe.embedding:
            # Members that embed different inputs would otherwise differ in shape.
            survey.ramps.extend([IDLE_RAMP] * (most_ramps - len(survey.ramps)))
            trainable, frozen = _embedding(embedding, sample[:, :inputs], numbers, survey, rng)
        *hidden, output = _layers(recipe, inputs, trainable.gates, head.outputs, rng)
        if recipe.output.initialiser == "zeros":
            output = replace(output, bias=head.guess(targets[trains_on]))
        if constrained:
            layer, shifts = start_monotone(
                recipe, sample, constrained, head.outputs, survey.cuts, rng
            )
            trainable = replace(trainable, heights=LogHeights.zeros(layer))
            frozen = replace(frozen, monotone=layer)
            kernel = np.pad(output.kernel, ((0, 0), (0, 2 * layer.units)))
            output = Dense(kernel, np.r_[output.bias, shifts, np.zeros(layer.units)])
        skip = np.zeros((inputs, output.units)) if recipe.output.skip and hidden else None
        each.append(Parameters(replace(trainable, layers=(*hidden, output), skip=skip), frozen))
    return each[0].map(lambda *arrays: np.stack(arrays, dtype=np.float32), *each[1:])


def _survey(members: Sequence[Member], targets: Floats, numbers: int) -> list[_Survey]:
    def needs_trees(member: Member) -> bool:
        embedding = member.recipe.embedding
        return bool(embedding and (embedding.steps or embedding.focus or numbers > _MOST_EMBEDDED))

    def survey(member: Member) -> _Survey:
        recipe, trains_on, sample, _ = member
        cuts, usefulness = None, np.zeros(sample.shape[1])
        if needs_trees(member):
            own = bins[id(sample)]
            cuts = own, split_gains(own, trains_on, targets)
            usefulness = np.bincount(own.inputs, cuts[1]).astype(np.float64)
        embedded = np.sort(np.argsort(-usefulness[:numbers], kind="stable")[:_MOST_EMBEDDED])
        ramps = quantile_ramps(sample, embedded, (recipe.embedding or Embedding()).ramps)
        return _Survey(cuts, usefulness, embedded, ramps)

    samples = {id(member.sample): member.sample for member in members if needs_trees(member)}
    bins = dict(zip(samples, map_on_cores(BinnedInputs.cut, [*samples.values()]), strict=True))
    return map_on_cores(survey, members)


def count_values(recipe: Recipe, inputs: int, numbers: int, outputs: int) -> tuple[int, int]:
    """About how many parameters and units a member has, without allocating any."""
    if embedding := recipe.embedding:
        inputs += (
            min(numbers, _MOST_EMBEDDED) * (embedding.ramps + embedding.waves) + embedding.steps
        )
    widths = _widths(recipe, inputs, outputs)
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths)), sum(widths)


def _widths(recipe: Recipe, inputs: int, outputs: int) -> list[int]:
    return [inputs, *(layer.units for layer in recipe.layers), outputs]


def _layers(
    recipe: Recipe, inputs: int, gates: Floats | None, outputs: int, rng: np.random.Generator
) -> list[Dense]:
    layers = []
    shapes = pairwise(_widths(recipe, inputs, outputs))
    specs: list[Layer | Output] = [*recipe.layers, recipe.output]
    for index, (spec, (fan_in, units)) in enumerate(zip(specs, shapes, strict=True)):
        # Ramps and waves start shut, so they do not count towards the fan-in.
        rows = len(gates) if index == 0 and gates is not None else fan_in
        kernel = _draw(spec.initialiser, (rows, units), fan_in, rng)
        has_slope = isinstance(spec, Layer) and spec.activation == "prelu"
        layers.append(Dense(kernel, np.zeros(units), np.zeros(units) if has_slope else None))
    return layers


def _draw(
    name: Initialiser, shape: tuple[int, int], fan_in: int, rng: np.random.Generator
) -> Floats:
    family, _, distribution = name.partition("_")
    variance = {"glorot": 2 / (fan_in + shape[1]), "he": 2 / fan_in, "lecun": 1 / fan_in}
    deviation = math.sqrt(variance.get(family, 0.0))
    if distribution != "normal":
        return rng.uniform(-1, 1, shape) * (deviation * math.sqrt(3))
    draws = rng.standard_normal(shape, np.float32)
    while (outside := np.abs(draws) > 2).any():
        draws[outside] = rng.standard_normal(np.count_nonzero(outside), np.float32)
    return draws * (deviation / _TRUNCATED_DEVIATION)


def _embedding(
    embedding: Embedding, sample: Floats, numbers: int, survey: _Survey, rng: np.random.Generator
) -> tuple[Trainable, Frozen]:
    """Everything before the first layer, which is left out."""
    cuts, usefulness, embedded, ramps = survey
    usefulness = usefulness[: sample.shape[1]]
    gates: list[Floats] = [
        embedding.input_gate * (1 - embedding.focus + embedding.focus * prominence(usefulness))
    ]
    trainable, frozen = Trainable(layers=()), Frozen()
    is_wide = numbers > _MOST_EMBEDDED
    # Choosing the numbers once spares every ramp and wave a product with all of them.
    offered = embedded if is_wide else np.arange(numbers)
    if is_wide and (embedding.ramps or embedding.steps or embedding.waves):
        frozen = replace(frozen, picker=selector(embedded, np.arange(numbers)))

    gates.append(np.zeros(len(ramps)))
    if embedding.steps and numbers and cuts:
        steps, sizes = steps_at_cuts(*cuts, embedded, embedding.steps)
        ramps += steps
        gates.append(embedding.step_gate * sizes)
    if ramps:
        frozen = replace(frozen, ramps=ramp_basis(ramps, sample, offered))

    if embedding.waves and numbers:
        sources = np.repeat(embedded, embedding.waves)
        frozen = replace(frozen, wave_inputs=selector(sources, offered))
        frequencies = rng.normal(0, embedding.frequency, len(sources))
        phases = rng.uniform(-0.5, 0.5, len(sources))
        trainable = replace(trainable, frequencies=frequencies, phases=phases)
        gates.append(np.zeros(len(sources)))
    return replace(trainable, gates=np.concatenate(gates)), frozen
