"""From the table layer's `values` to probabilities or numbers: encoders, packs and their blend."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Array, Floats, Ints, Namespace, Tensor, line_up
from neurotab.base.process import core_count
from neurotab.base.threads import map_on_cores
from neurotab.features.encoder import Encoder
from neurotab.features.rows import Rows
from neurotab.network.head import Head, softmax
from neurotab.network.pack import Pack
from neurotab.predictor.trend import Trend
from neurotab.table import Schema, Target, Task

_SIDES, _LARGEST_EXPONENT = np.array([1.0, -1.0]), np.array(700.0)
_ENCODED_CELLS = 300_000
# Multiplications below which starting threads costs more than it saves.
_WORTH_THREADS = 30_000_000

_VAST = 1e200  # far beyond any target that training accepts

_MIXERS = (math.sqrt(2), 1000 * math.pi)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The last step: from blended logits to probabilities, or a blended number to the answer."""

    task: Task
    sharpness: float = 1.0  # multiplies the blend
    offsets: Tensor | None = None  # (output,), added after that
    floor: float | None = None  # 0 for a number that was never negative

    def corrected(self, xp: Namespace, blended: Array) -> Array:
        """The logits or numbers that need no more calibration."""
        if self.sharpness != 1:
            blended = blended * self.sharpness
        return blended if self.offsets is None else blended + xp.asarray(self.offsets)

    def apply(self, xp: Namespace, blended: Array) -> Array:
        """float64 (row, output) -> (row, class) or (row, 1)."""
        blended = self.corrected(xp, blended)
        if self.task == "regression":
            if self.floor is None:
                return blended
            return xp.where(blended > self.floor, blended, self.floor)
        if self.task == "multiclass":
            return softmax(xp, blended)
        # Each class from its own side, so that a tiny probability keeps its digits.
        against = xp.minimum(blended * xp.asarray(_SIDES), xp.asarray(_LARGEST_EXPONENT))
        return 1.0 / (1.0 + xp.exp(against))


def unscale(xp: Namespace, head: Head, outputs: Array) -> Array:
    """A pack's prediction in the units in which packs are blended: logits, or the target's own."""
    outputs = xp.astype(outputs, xp.float64)
    return outputs if head.spread == 1 and not head.centre else outputs * head.spread + head.centre


@dataclass(frozen=True, kw_only=True)
class Part:
    """A pack and its place in the blend."""

    pack: Pack
    encoder: int = 0  # index into the predictor's encoders
    share: float = 1.0

    def is_valid(self) -> bool:
        """Say whether a loaded part can be described, layer by layer and epoch by epoch."""
        history = self.pack.history
        curves = (*history.training.values(), *history.validation.values())
        is_whole = all(len(curve) == len(history.epochs) for curve in curves)
        return 0 <= self.share < 2 and bool(self.pack.layers()) and is_whole


@dataclass(frozen=True, kw_only=True)
class Unit:
    """The networks predict a multiple of one variable, such as a customer's usual spending."""

    variable: int
    cushion: float  # added to it, so that no unit is zero

    def sizes(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row, 1). A gap or a negative number counts as zero."""
        cells = values[:, self.variable : self.variable + 1]
        return xp.where(cells > 0.0, cells, 0.0) + self.cushion


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """Everything between parsed cells and a prediction."""

    encoders: tuple[Encoder, ...]
    parts: tuple[Part, ...]
    calibration: Calibration
    trend: Trend | None = None
    unit: Unit | None = None
    strangers: "Strangers | None" = None

    def trace(self, xp: Namespace, values: Array) -> Array:
        """float64 (row, variable) -> (row, class) probabilities or (row, 1) values."""
        if (strangers := self.strangers) is None:
            return self._answer(xp, values)
        is_known = strangers.are_known(xp, values)
        theirs = xp.take(values, xp.asarray(strangers.variables), axis=1)
        if xp is not np:
            answers = self._answer(xp, values), strangers.predictor.trace(xp, theirs)
            return xp.where(is_known[:, None], *answers)
        if is_known.all():
            return self._answer(np, values)
        others = strangers.predictor.trace(np, theirs[~is_known])
        predicted = np.empty((len(values), others.shape[1]))
        predicted[~is_known] = others
        if is_known.any():
            predicted[is_known] = self._answer(np, values[is_known])
        return predicted

    def _answer(self, xp: Namespace, values: Array) -> Array:
        seen, aside = self.prepare(xp, values)
        return self.finish(xp, self.blend(xp, seen), aside)

    def prepare(self, xp: Namespace, values: Array) -> tuple[Array, Array | None]:
        """The values that the encoders see, and any (row, 1) that goes around the networks.

        That is how far a trend moved each row back, or else the size of its unit.
        """
        if self.trend is not None:
            return self.trend.move_back(xp, values)
        return values, None if self.unit is None else self.unit.sizes(xp, values)

    def finish(self, xp: Namespace, blended: Array, aside: Array | None) -> Array:
        """From the blend, and what `prepare` set aside, to the answer."""
        if self.trend is not None:
            return self.calibration.apply(xp, self.trend.grow(xp, blended, aside))
        answer = self.calibration.apply(xp, blended)
        return answer if aside is None else answer * aside

    @property
    def joint(self) -> Ints:
        """The variables that do more than add a term of their own to each first layer."""
        found = [encoder.joint for encoder in self.encoders]
        if self.trend is not None:
            found.append(np.r_[self.trend.variable, np.flatnonzero(self.trend.moved)])
        if self.unit is not None:
            found.append(np.array([self.unit.variable]))
        return np.concatenate(found)

    def blend(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row, output): the packs' logits or numbers, before calibration."""
        inputs = [encoder.encode(xp, values) for encoder in self.encoders]
        blended = None
        for part in self.parts:
            pack, own = part.pack, inputs[part.encoder]
            outputs = pack.predict_many(own) if xp is np else pack.predict(xp, own)
            weighted = unscale(xp, pack.head, outputs)
            if part.share != 1:
                weighted *= part.share
            blended = weighted if blended is None else blended + weighted
        return blended

    def predict(self, values: Floats) -> Floats:
        """`trace` in NumPy, in bounded memory and on every core."""
        rows = len(values)
        if rows <= 1:
            return self._predict_block(values)
        threaded = rows * self.cost >= _WORTH_THREADS
        blocks = math.ceil(rows / self._rows_at_once)
        if threaded:
            blocks = math.ceil(blocks / core_count()) * core_count()
        if blocks <= 1:
            return self._predict_block(values)
        parts = np.array_split(values, blocks)
        spread = map_on_cores if threaded else map
        return np.concatenate(list(spread(self._predict_block, parts)))

    @np.errstate(over="ignore")  # A wild number may overflow on its way to being clipped.
    def _predict_block(self, values: Floats) -> Floats:
        predicted: Floats = self.trace(np, values)
        return predicted

    def is_valid(self, schema: Schema, target: Target) -> bool:
        """Say whether a loaded predictor scores rows. One that is far out may raise any error."""
        last_levels = [len(variable.levels) - 1.0 for variable in schema.variables]
        predicted = self.predict(np.array([last_levels, [np.nan] * len(last_levels)]))
        return (
            predicted.shape == (2, len(target.classes) or 1)
            and bool((np.abs(predicted) < _VAST).all())
            and self.calibration.task == target.task
            and all(part.is_valid() for part in self.parts)
            and (self.trend is None or self.trend.is_valid(len(schema.variables)))
            and (self.strangers is None or self.strangers.is_valid(schema, target))
        )

    @cached_property
    def cost(self) -> int:
        """Multiplications to score one row."""
        return sum(part.pack.cost for part in self.parts)

    @cached_property
    def _rows_at_once(self) -> int:
        return min(4096, max(256, _ENCODED_CELLS // max(e.width for e in self.encoders)))


@dataclass(frozen=True, kw_only=True)
class Strangers:
    """A second predictor, for rows whose subject, such as a town, training did not have.

    The first may lean on what it learned of each subject. This one was tested on unseen subjects.
    """

    predictor: Predictor
    variables: Tensor  # (its variable,) their places among the model's
    keys: Tensor  # (key,) the places of the variables by which a subject is known
    known: Tensor  # (subject,) their fingerprints, rising

    def are_known(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row,)."""
        found = fingerprints(xp, values, self.keys)
        if xp is np:
            return self.known.take(np.searchsorted(self.known, found), mode="clip") == found
        return xp.any(found[:, None] == xp.asarray(self.known), axis=1)

    def is_valid(self, schema: Schema, target: Target) -> bool:
        """Say whether a loaded predictor of strangers fits the model's schema."""
        own = {schema.variables[place].column.name for place in self.variables}
        narrow, left = schema.without(dict.fromkeys(set(schema.names) - own, ""))
        return (
            self.predictor.strangers is None
            and np.array_equal(self.variables, np.flatnonzero(left))
            and self.predictor.is_valid(narrow, target)
            and line_up(self.known)
            and all(0 <= place < len(left) for place in self.keys)
        )


def fingerprints(xp: Namespace, values: Array, keys: Tensor) -> Array:
    """(row, variable) -> (row,): a short hash of some variables, which gives none of them back.

    It only multiplies, adds and rounds down, so that every runtime gets the same bits.
    """
    mixed = 0.0
    for place in keys.tolist():
        cells = values[:, place] * _MIXERS[0]
        cells = xp.where(xp.abs(cells) < math.inf, cells, 0.5)
        mixed = (cells - xp.floor(cells) + mixed) * _MIXERS[1]
        mixed = mixed - xp.floor(mixed)
    return xp.floor(mixed * 2.0**32)


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """Labelled rows with honest predictions. It exists only during training."""

    rows: Rows
    groups: Ints  # (row,) dense
    predicted: Floats  # (row, class) probabilities or (row, 1) values
    # `predictors[fold]` never saw the targets of the rows in `fold`, and can score changed copies.
    predictors: Mapping[int, Predictor]
    source: str  # which rows these are, as a phrase
    origins: Ints | None = None  # (row,) their numbers in the training table, if they are of it
