"""Watching one run: its history, the checkpoints worth keeping, early stopping and divergence."""

import math
from dataclasses import replace

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.engine.feed import split_labels
from neurotab.engine.job import Job, Result, Run
from neurotab.network.forward import forward
from neurotab.network.head import row_measure, without_freaks
from neurotab.network.pack import History, Pack
from neurotab.network.pruning import pruned
from neurotab.network.recipe import Metric
from neurotab.network.trainable import Parameters
from neurotab.network.weights import Weights

# Enough rows, over all members, to rank checkpoints and to draw a curve.
_VALIDATION_ROWS = 20_000
_TRAINING_CELLS = 16_000
_ROWS_AT_ONCE = 512
# A run has blown up if its loss is this many times that of outputs which are all zero.
_HOPELESS_RATIO = 20.0
# Among a member's totals, the one by which checkpoints are compared.
_JUDGED = "judged"


class Monitor:
    """Takes a run's weights at each checkpoint, and gives its result at the end."""

    def __init__(self, job: Job, run: Run) -> None:
        self._job, self._run, self._head = job, run, job.head
        self._constants = job.head.constants
        training = run.recipe.training
        for_classes = job.head.link in ("sigmoid", "softmax")
        usual: tuple[Metric] = ("accuracy",) if for_classes else ("mae",)
        self._metrics: dict[str, Metric] = {"loss": job.head.loss}
        self._metrics |= {
            name: name for name in (usual if training.metrics is None else training.metrics)
        }
        # These two losses are only means to a small squared error.
        self._watched = "mse" if job.head.loss in ("poisson", "binned") else "loss"
        if self._watched == "mse":
            self._metrics["mse"] = "mse"
        # A pack of one stops where Keras would.
        self._is_robust = len(run.held_out) > 1 and self._metrics[self._watched] == "mse"

        self._validation = []  # per member: inputs, scaled truth, weights
        for held_out in run.held_out:
            own = job.scored.take(job.scored.folds == held_out)
            rows, _ = own.thin(_VALIDATION_ROWS // len(run.held_out), by_class=for_classes)
            inputs = job.encoder.without(held_out).encode(np, rows.values)
            self._validation.append((inputs, job.head.scale(rows.truth), rows.weights))
        self._validation_weight = sum(weights.sum() for *_, weights in self._validation)
        self._step = 0  # rows validated at once, known from the first checkpoint on

        self._epochs: list[float] = []
        self._curves: tuple[dict[str, list[float]], ...] = ({}, {})  # training, validation
        self._kept: Weights  # from the first checkpoint on
        self._kept_by_others: Weights | None = None  # where each member's differs from `_kept`
        self._kept_epoch = 0.0
        self._best_loss, self._best_epoch = math.inf, 0.0
        self._best_loss_of_others = np.full(len(run.held_out), np.inf)
        self._kept_loss = 0.0
        self._failure: str | None = None
        self.finished = False

    def record(self, epoch: float, parameters: Parameters, outputs: Floats, labels: Floats) -> None:
        """`outputs` (member, row, output) and `labels` (member, row, ...) are the last chunk's."""
        if self.finished:
            return
        training = self._run.recipe.training
        with np.errstate(all="ignore"):
            weights = parameters.merge()
            stride = math.ceil(outputs.size / _TRAINING_CELLS) if len(outputs) > 1 else 1
            truth, row_weights, _ = split_labels(labels[:, ::stride])
            trained = self._totals(self._measure(outputs[:, ::stride], truth), row_weights)
            trained = {name: total / (row_weights.sum() or 1.0) for name, total in trained.items()}
            by_member = self._validate(weights) if self._validation_weight else []
        validated = {
            name: sum(totals[name] for totals in by_member) / self._validation_weight
            for name in (self._metrics if by_member else ())
        }
        finite = all(np.isfinite(weight).all() for weight in weights.arrays())
        if not finite or not math.isfinite(trained["loss"] + validated.get("loss", 0.0)):
            self._failure, self.finished = self._explain_divergence(epoch), True
            self._kept = weights
            return
        self._epochs.append(epoch)
        for curves, figures in zip(self._curves, (trained, validated), strict=True):
            for name, figure in figures.items():
                curves.setdefault(name, []).append(self._in_user_units(name, figure))

        # Each member's part of the loss to expect on new rows, some of which it may have seen.
        recurring = self._job.recurring
        expected = np.array([totals[_JUDGED] for totals in by_member]) / self._validation_weight
        expected = (1 - recurring) * expected + recurring * trained[self._watched] / len(outputs)
        loss = float(expected.sum()) if by_member else -epoch
        improved = loss < self._best_loss
        if improved:
            self._best_loss, self._best_epoch = loss, epoch
        if improved or not training.keeps_best:
            self._kept, self._kept_epoch = weights, epoch
            self._kept_loss = min(trained["loss"], validated.get("loss", math.inf))
        if training.keeps_best and len(by_member) > 1:
            self._keep_for_others(weights, expected)
        self.finished = epoch - self._best_epoch >= (training.patience or math.inf)

    def result(self) -> Result:
        """The kept weights, and their predictions of the held-out rows."""
        job, run = self._job, self._run
        if self._failure is None and self._kept_loss > self._hopeless_loss():
            self._failure = self._explain_divergence(self._kept_epoch)
        training, validation = ({k: tuple(v) for k, v in curves.items()} for curves in self._curves)
        history = History(
            epochs=tuple(self._epochs),
            training=training,
            validation=validation,
            kept_epoch=self._kept_epoch,
        )
        weights = pruned(self._kept).map(np.ascontiguousarray)
        pack = Pack(recipe=run.recipe, head=job.head, weights=weights, history=history)

        width = job.head.outputs if job.head.link == "softmax" else 1
        held_out = np.full((len(job.scored), width), np.nan, np.float32)
        tested = replace(pack, weights=pruned(self._kept_by_others or self._kept))
        for index, own_fold in enumerate(run.held_out if self._failure is None else ()):
            encoder, member = job.encoder.without(own_fold), tested.member(index)
            own = np.flatnonzero(job.scored.folds == own_fold)
            for start in range(0, len(own), 16 * _ROWS_AT_ONCE):
                rows = own[start : start + 16 * _ROWS_AT_ONCE]
                held_out[rows] = member.predict_many(encoder.encode(np, job.scored.values[rows]))
        return Result(pack=pack, tested=tested, held_out=held_out, failure=self._failure)

    def _hopeless_loss(self) -> float:
        rows = self._job.scored
        rows = rows.block(0, math.ceil(len(rows) / _VALIDATION_ROWS))
        zeros = np.zeros((len(rows), self._head.outputs), np.float32)
        measures = self._measure(zeros, self._head.scale(rows.truth))
        idle = self._totals(measures, rows.weights)["loss"]
        return _HOPELESS_RATIO * max(idle / rows.weights.sum(), 0.05)

    def _validate(self, weights: Weights) -> list[dict[str, float]]:
        by_member = []
        step = self._step = self._step or max(_ROWS_AT_ONCE, 100_000 // weights.widest)
        for index, (inputs, truth, row_weights) in enumerate(self._validation):
            own = weights.select(index)
            parts = [
                forward(np, self._run.recipe.layers, own, inputs[start : start + step])
                for start in range(0, max(len(inputs), 1), step)
            ]
            measures = self._measure(np.concatenate(parts), truth)
            totals = self._totals(measures, row_weights)
            totals[_JUDGED] = totals[self._watched]
            if self._is_robust:
                errors = measures["mse"]
                totals[_JUDGED] = float(errors @ without_freaks(errors, row_weights))
            by_member.append(totals)
        return by_member

    def _measure(self, outputs: Floats, truth: Floats) -> dict[Metric, Floats]:
        """Each metric for each row, once even if it is the loss too."""
        return {
            metric: row_measure(np, metric, self._head.link, outputs, truth, self._constants)
            for metric in dict.fromkeys(self._metrics.values())
        }

    def _totals(self, measures: dict[Metric, Floats], weights: Floats) -> dict[str, float]:
        return {
            name: float(np.sum(measures[metric] * weights))
            for name, metric in self._metrics.items()
        }

    def _keep_for_others(self, weights: Weights, losses: Floats) -> None:
        of_others = losses.sum() - losses
        improved = of_others < self._best_loss_of_others
        self._best_loss_of_others = np.minimum(of_others, self._best_loss_of_others)
        if self._kept_by_others is None:
            self._kept_by_others = weights.map(lambda array: array.copy())
        for kept, array in zip(self._kept_by_others.arrays(), weights.arrays(), strict=True):
            kept[improved] = array[improved]

    def _in_user_units(self, name: str, figure: float) -> float:
        spread = self._head.spread
        return float(figure) * {"mse": spread * spread, "mae": spread}.get(self._metrics[name], 1.0)

    def _explain_divergence(self, epoch: float) -> str:
        recipe = self._run.recipe
        fixes = (
            f"Under [optimiser], lower learning_rate (now {recipe.optimiser.rate:g}) tenfold "
            "or set clip_norm = 1.0"
        )
        if recipe.inputs.scaling == "none":
            fixes += ', or set scaling = "z_score" under [inputs]'
        return (
            f"The network {recipe.name!r} diverged: by epoch {epoch:g} its loss had exploded. "
            f"Nothing was saved. {fixes}."
        )
