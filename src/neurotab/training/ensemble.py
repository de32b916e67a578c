"""Blending trained packs, once for the model and once for each fold that is to test it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.errors import TrainingError
from neurotab.engine.job import Result
from neurotab.features.encoder import CrossEncoder
from neurotab.predictor.blend import Blend, fit_blend, fit_fold_blends
from neurotab.predictor.predictor import HeldOut, Part, Predictor, unscale
from neurotab.training.dataset import Dataset

OUT_OF_FOLD = "every row, each predicted by networks that never trained on it"

# A pack with a member for each fold, and the encoder of its inputs.
Trained = tuple[CrossEncoder, Result]


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """Packs, weighed by their held-out predictions. Those that add nothing get no share."""

    dataset: Dataset
    trained: Sequence[Trained]
    predictions: Floats  # (pack, row, output)
    blend: Blend
    fold_blends: Mapping[int, Blend]  # each chosen by the other folds, in the order of the members

    @classmethod
    def of(cls, dataset: Dataset, trained: Sequence[Trained]) -> Self:
        """Leave out the packs that diverged, unless all did."""
        sound = [(encoder, result) for encoder, result in trained if result.failure is None]
        if not sound:
            raise TrainingError(trained[0][1].failure)
        rows, plain = dataset.sample.rows, dataset.plain_calibration
        predictions = np.stack([unscale(np, each.pack.head, each.held_out) for _, each in sound])
        blend = fit_blend(predictions, rows, plain)
        return cls(
            dataset=dataset,
            trained=sound,
            predictions=predictions,
            blend=blend,
            fold_blends=fit_fold_blends(predictions, rows, plain, blend),
        )

    @cached_property
    def predictor(self) -> Predictor:
        """The model: every member of every pack that has a share."""
        return self.blind_to(None)

    def blind_to(self, fold: int | None, *others: int) -> Predictor:
        """The members that never saw `fold`, or for None all. No encoder knows the `others`."""
        if fold is None:
            return self._predictor(self.blend, None, *others)
        return self._predictor(
            self.fold_blends[fold], list(self.fold_blends).index(fold), fold, *others
        )

    @cached_property
    def held_out(self) -> HeldOut:
        """Each row as `blind_to` its fold predicts it."""
        sample = self.dataset.sample
        rows = sample.rows
        predicted = np.empty((len(rows), len(self.dataset.target.classes) or 1))
        for fold, blend in self.fold_blends.items():
            predicted[rows.folds == fold] = blend.apply(self.predictions[:, rows.folds == fold])
        which = "a sample of the rows" if len(rows) < len(self.dataset.source) else "every row"
        return HeldOut(
            rows=rows,
            groups=sample.groups,
            origins=sample.origins,
            predicted=predicted,
            predictors={fold: self.blind_to(fold) for fold in self.fold_blends},
            source=OUT_OF_FOLD.replace("every row", which),
        )

    @property
    def empty_fold(self) -> int:
        """The fold that a network holds out in order to train on every row."""
        return max(self.fold_blends) + 1

    @property
    def fitted(self) -> tuple[Predictor, HeldOut]:
        """The model, and its test."""
        return self.predictor, self.held_out

    def _predictor(self, blend: Blend, member: int | None, *unknown: int) -> Predictor:
        shares = zip(self.trained, blend.shares.tolist(), strict=True)
        kept = [(encoder, result, share) for (encoder, result), share in shares if share]
        encoders = {id(encoder): encoder for encoder, _, _ in kept}
        return Predictor(
            encoders=tuple(encoder.without(*unknown) for encoder in encoders.values()),
            parts=tuple(
                Part(
                    pack=result.pack if member is None else result.tested.member(member),
                    encoder=list(encoders).index(id(encoder)),
                    share=share,
                )
                for encoder, result, share in kept
            ),
            calibration=blend.calibration,
        )
