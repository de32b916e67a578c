"""Choosing each pack's share and the calibration, from predictions of held-out rows.

Predictions are (pack, row, output), as logits or in the target's units.
"""

from dataclasses import dataclass, replace

import numpy as np

from neurotab.analysis.held_out import HeldOut
from neurotab.base.arrays import Floats
from neurotab.features.rows import Rows
from neurotab.model.predictor import Calibration, Predictor

# Enough numbers to settle a handful of shares.
_MOST_CELLS = 60_000
# A handful of shares lowers the loss of this many rows by under a ten-thousandth.
_TOO_MANY_TO_FLATTER = 100_000
_NEWTON_STEPS = 8
# Rows' worth of pull towards equal shares and towards no calibration. It matters on small tables.
_PULL = 10.0
_LEAST_SHARE = 0.03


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
    """The blend with the lowest loss on these rows. `plain` is a calibration that changes nothing."""
    wanted = max(_MOST_CELLS // predictions.shape[2], 2000)
    rows, kept = rows.thin(wanted, by_class=plain.task != "regression")
    predictions = predictions[:, kept]
    if plain.task == "regression":
        amounts, calibration = _least_squares(predictions[:, :, 0], rows), plain
    else:
        amounts, offsets = _logistic(predictions, rows)
        calibration = Calibration(task=plain.task, sharpness=float(amounts.sum()), offsets=offsets)
    return Blend(amounts / amounts.sum(), calibration)


def cross_fitted(predictions: Floats, rows: Rows, plain: Calibration, whole: Blend) -> Floats:
    """Each fold as predicted by the blend that the other folds chose. `whole` is that of all rows."""
    if len(rows) > _TOO_MANY_TO_FLATTER:
        return whole.apply(predictions)
    blended = np.empty((len(rows), 2 if plain.task == "binary" else predictions.shape[2]))
    for fold in np.unique(rows.folds):
        own = rows.folds == fold
        others = own if own.all() else ~own
        blend = fit_blend(predictions[:, others], rows.take(others), plain)
        blended[own] = blend.apply(predictions[:, own])
    return blended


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


def _least_squares(predictions: Floats, rows: Rows) -> Floats:
    errors = predictions - rows.truth
    errors /= np.abs(errors).max() or 1.0
    # With shares that add up to 1, the blend's error is the same blend of the errors.
    products = (errors * rows.weights) @ errors.T
    products /= products.diagonal().min() / rows.weights.sum() or 1.0
    adding_up = 100 * (products.max() + 1.0)
    curvature = products + 2 * _PULL * np.eye(len(errors)) + adding_up
    return _minimise(curvature, np.full(len(errors), adding_up))


def _logistic(predictions: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Amounts (pack,) and offsets (output,) by Newton's method on the log-loss."""
    is_binary = predictions.shape[2] == 1
    # (pack, class, row): NumPy reduces slowly along a short last axis.
    logits = np.ascontiguousarray(predictions.transpose(0, 2, 1))
    if is_binary:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=1)
    packs, classes, _ = logits.shape
    is_class = (rows.truth == np.arange(classes)[:, None]) * rows.weights
    counts = is_class.sum(axis=1)
    # Measured from the class shares, so that shrinking the amounts leads towards guessing.
    prior = np.log(counts + 0.5)
    logits = logits - prior[:, None]
    flat = logits.reshape(packs, -1)

    def state(amounts: Floats, shift: Floats) -> tuple[float, Floats]:
        blended = (amounts @ flat).reshape(classes, -1) + (prior + shift)[:, None]
        blended -= blended.max(axis=0)
        powers = np.exp(blended)
        totals = powers.sum(axis=0)
        loss = rows.weights @ np.log(totals) - np.vdot(is_class, blended)
        return loss + _PULL / 2 * np.square(amounts - 1 / packs).sum(), powers / totals

    amounts, shift = np.full(packs, 1 / packs), np.zeros(classes)
    for _ in range(_NEWTON_STEPS):
        loss, chances = state(amounts, shift)
        expected = chances * rows.weights
        means = np.einsum("pcr,cr->pr", logits, chances)
        slope = flat @ (expected - is_class).ravel() + _PULL * (amounts - 1 / packs)
        curvature = (flat * expected.ravel()) @ flat.T - (means * rows.weights) @ means.T
        curvature += _PULL * np.eye(packs)
        step = _minimise(curvature, curvature @ amounts - slope) - amounts
        while (tried := state(amounts + step, shift))[0] > loss and np.abs(step).max() > 1e-3:
            step /= 2
        amounts = amounts + step
        # Each class is then nudged towards being predicted as often as it occurs.
        nudge = np.log((counts + _PULL) / (tried[1] @ rows.weights + _PULL * np.exp(shift)))
        shift = shift + nudge
        if max(np.abs(step).max(), np.abs(nudge).max()) < 0.01:
            break
    offsets = prior * (1 - amounts.sum()) + shift
    return amounts, offsets[1:] - offsets[0] if is_binary else offsets


def _minimise(curvature: Floats, pull: Floats) -> Floats:
    """The minimum of ½ a·curvature·a - pull·a, without packs that would add next to nothing."""
    kept = np.arange(len(pull))
    while True:
        solved = np.linalg.solve(curvature[np.ix_(kept, kept)], pull[kept])
        if len(kept) == 1 or solved.min() > max(_LEAST_SHARE * solved.sum(), 0.0):
            amounts = np.zeros(len(pull))
            # Never 0 or less: a model that found nothing must not turn its ranking upside down.
            amounts[kept] = np.maximum(solved, 0.01 / len(kept))
            return amounts
        kept = np.delete(kept, solved.argmin())
