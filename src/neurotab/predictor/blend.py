"""Choosing each pack's share and the calibration, from predictions of held-out rows.

Predictions are (pack, row, output), as logits or in the target's units.
"""

from dataclasses import dataclass, replace

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.features.rows import Rows
from neurotab.network.head import without_freaks
from neurotab.predictor.predictor import Calibration, HeldOut, Predictor

# Enough numbers to settle a handful of shares.
_MOST_CELLS = 60_000
# A handful of shares lowers the loss of this many rows by under a ten-thousandth.
_TOO_MANY_TO_FLATTER = 100_000
_NEWTON_STEPS = 12
# Rows' worth of pull towards equal shares and towards no calibration. It matters on small tables.
_PULL = 10.0
_LEAST_SHARE = 0.03
# A pack with this many times the best squared error would only spoil the arithmetic.
_WILD = 100.0


@dataclass(frozen=True)
class Blend:
    """How packs combine."""

    shares: Floats  # (pack,), adding up to 1
    calibration: Calibration

    def apply(self, predictions: Floats) -> Floats:
        """(pack, row, output) -> (row, class) probabilities or (row, 1) values."""
        blended: Floats = self.calibration.apply(np, np.tensordot(self.shares, predictions, 1))
        return blended


def fit_blend(predictions: Floats, rows: Rows, plain: Calibration) -> Blend:
    """The blend with the lowest loss on these rows. `plain` is the task's idle calibration."""
    wanted = max(_MOST_CELLS // predictions.shape[2], 2000)
    rows, kept = rows.thin(wanted, by_class=plain.task != "regression")
    predictions = predictions[:, kept]
    if plain.task == "regression":
        amounts, offsets = _least_squares(predictions[:, :, 0], rows)
    else:
        amounts, offsets = _logistic(predictions, rows)
    calibration = replace(plain, sharpness=float(amounts.sum()), offsets=offsets)
    return Blend(amounts / amounts.sum(), calibration)


def fit_fold_blends(
    predictions: Floats, rows: Rows, plain: Calibration, whole: Blend
) -> dict[int, Blend]:
    """For each fold in turn, the blend that the other folds choose. `whole` is all rows'."""
    folds = np.unique(rows.folds).tolist()
    if len(rows) > _TOO_MANY_TO_FLATTER or len(folds) == 1:
        return dict.fromkeys(folds, whole)
    return {
        fold: fit_blend(predictions[:, rows.folds != fold], rows.take(rows.folds != fold), plain)
        for fold in folds
    }


def temper(predictor: Predictor, latest: HeldOut) -> tuple[Predictor, HeldOut]:
    """Make a model as much more or less sure as a model of the past proved to need on `latest`.

    A shift in the classes' shares is not passed on, as `predictor` has already trained on it.
    """
    calibration = predictor.calibration
    if calibration.task == "regression":
        return predictor, latest
    plain = Calibration(task=calibration.task)

    def logits(chances: Floats) -> Floats:
        logs: Floats = np.log(np.maximum(chances, 1e-300))
        return logs[..., 1:] - logs[..., :1] if plain.task == "binary" else logs

    factor = fit_blend(logits(latest.predicted)[None], latest.rows, plain).calibration.sharpness
    centre = logits(latest.predicted.mean(axis=0)) * (1 - factor)
    offsets = centre if calibration.offsets is None else centre + factor * calibration.offsets
    tempered = replace(calibration, sharpness=calibration.sharpness * factor, offsets=offsets)
    predicted = plain.apply(np, factor * logits(latest.predicted) + centre)
    return replace(predictor, calibration=tempered), replace(latest, predicted=predicted)


def _least_squares(predictions: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Amounts (pack,) and the offset (1,) with the least squared error."""
    mean = np.average(rows.truth, weights=rows.weights)
    unit = np.abs(rows.truth - mean).max() or 1.0
    # Measured from the mean, so that shrinking the amounts leads towards guessing.
    truth, centred = (rows.truth - mean) / unit, (predictions - mean) / unit
    weights = without_freaks(np.square(np.median(centred, axis=0) - truth), rows.weights)
    errors = np.square(centred - truth) @ weights / weights.sum()
    sound = errors <= _WILD * errors.min()
    packs = int(sound.sum())
    weighted = centred[sound] * weights
    pull = _PULL * max(errors.min(), 1e-9)
    curvature = weighted @ centred[sound].T + pull * np.eye(packs)
    amounts = np.zeros(len(predictions))
    amounts[sound] = _minimise(curvature, weighted @ truth + pull / packs)
    return amounts, np.array([mean * (1 - amounts.sum())])


def _logistic(predictions: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Amounts (pack,) and offsets (output,) by Newton's method on the log-loss."""
    is_binary = predictions.shape[2] == 1
    # (pack, class, row): NumPy reduces slowly along a short last axis.
    logits = np.ascontiguousarray(predictions.transpose(0, 2, 1))
    if is_binary:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=1)
    packs, classes, _ = logits.shape
    is_class = (rows.truth == np.arange(classes)[:, None]) * rows.weights
    # Measured from the class shares, so that shrinking the amounts leads towards guessing.
    prior = np.log(is_class.sum(axis=1) + 0.5)
    logits = logits - prior[:, None]
    flat = logits.reshape(packs, -1)
    # The unknowns: an amount per pack, then a shift per class.
    neutral = np.r_[np.full(packs, 1 / packs), np.zeros(classes)]

    def measure(unknowns: Floats) -> tuple[float, Floats]:
        blended = (unknowns[:packs] @ flat).reshape(classes, -1)
        blended += (prior + unknowns[packs:])[:, None]
        blended -= blended.max(axis=0)
        powers = np.exp(blended)
        totals = powers.sum(axis=0)
        loss = rows.weights @ np.log(totals) - np.vdot(is_class, blended)
        return loss + _PULL / 2 * np.square(unknowns - neutral).sum(), powers / totals

    unknowns = neutral
    loss, chances = measure(unknowns)
    for _ in range(_NEWTON_STEPS):
        expected = chances * rows.weights
        excess = expected - is_class
        slope = np.r_[flat @ excess.ravel(), excess.sum(axis=1)] + _PULL * (unknowns - neutral)
        weighted = logits * expected
        mixed = weighted.sum(axis=2)
        squares = [
            [weighted.reshape(packs, -1) @ flat.T, mixed],
            [mixed.T, np.diag(expected.sum(1))],
        ]
        means = np.concatenate([np.einsum("pcr,cr->pr", logits, chances), chances])
        curvature = np.block(squares) - (means * rows.weights) @ means.T
        curvature += _PULL * np.eye(len(neutral))
        step = _minimise(curvature, curvature @ unknowns - slope, free=classes) - unknowns
        while (tried := measure(unknowns + step))[0] > loss + 1 and np.abs(step).max() > 1e-3:
            step /= 2
        unknowns, (loss, chances) = unknowns + step, tried
        if np.abs(step).max() < 0.02:
            break
    amounts = unknowns[:packs]
    offsets = prior * (1 - amounts.sum()) + unknowns[packs:]
    return amounts, offsets[1:] - offsets[0] if is_binary else offsets - offsets.mean()


def _minimise(curvature: Floats, pull: Floats, free: int = 0) -> Floats:
    """The minimum of ½ x·curvature·x - pull·x, without packs that would add next to nothing.

    The last `free` unknowns are not amounts of packs, and may take any value.
    """
    kept = np.arange(len(pull))
    while True:
        solved = np.linalg.solve(curvature[np.ix_(kept, kept)], pull[kept])
        amounts = solved[: len(kept) - free]
        if len(amounts) == 1 or amounts.min() > max(_LEAST_SHARE * amounts.sum(), 0.0):
            # Never 0 or less: a model that found nothing must not turn its ranking upside down.
            np.maximum(amounts, 0.01 / len(amounts), out=amounts)
            unknowns = np.zeros(len(pull))
            unknowns[kept] = solved
            return unknowns
        kept = np.delete(kept, amounts.argmin())
