"""`neurotab.Model`: a trained model and its verbs."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from neurotab.base.files import PathLike, check_output
from neurotab.interfaces.evaluating import evaluate_batches
from neurotab.interfaces.notes import warn
from neurotab.interfaces.scoring import Scorer, Surprises
from neurotab.metrics import Evaluation
from neurotab.model.file import load_model, save_model
from neurotab.model.trained import TrainedModel
from neurotab.network.pack import History
from neurotab.table import BadCells, Data, like_input, read_batches


class Model:
    """A trained model. Get one from `neurotab.train` or `neurotab.load`."""

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained
        self._scorer = Scorer(trained)

    @property
    def evaluation(self) -> Evaluation:
        """The scores that training measured, on rows that the model did not train on."""
        return self.trained.evaluation

    @property
    def seconds(self) -> dict[str, float]:
        """How long training took: `fit`, and the `total` with reading and checks."""
        return dict(self.trained.provenance.seconds)

    @property
    def history(self) -> History:
        """Loss and metrics as training went on, for the networks with the most say."""
        return max(self.trained.predictor.parts, key=lambda part: part.share).pack.history

    def predict(
        self,
        data: Data,
        *,
        scores_only: bool = False,
        bad_cells: BadCells = "stop",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> Any:
        """Score rows. A dict gives a dict, a list a list, pandas pandas, and the rest Polars."""
        surprises = Surprises()
        if isinstance(data, Mapping | list | tuple):
            records = [data] if isinstance(data, Mapping) else data
            rows = self._scorer.records(records, bad_cells=bad_cells, surprises=surprises)
            if not scores_only:
                rows = [{**record, **row} for record, row in zip(records, rows, strict=True)]
            warn(surprises.notes)
            return rows[0] if isinstance(data, Mapping) else rows
        batches = read_batches(data, encoding=encoding, sheet=sheet, needed=self._scorer.needed)
        frame = pl.concat(
            self._scorer.batches(
                batches, scores_only=scores_only, bad_cells=bad_cells, surprises=surprises
            )
        )
        warn(surprises.notes)
        return like_input(data, frame)

    def evaluate(
        self,
        data: Data,
        *,
        bad_cells: BadCells = "stop",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> Evaluation:
        """Score labelled rows, at the model's cut-off."""
        needed = [self.trained.target.name, *self._scorer.needed]
        batches = read_batches(data, encoding=encoding, sheet=sheet, needed=needed)
        surprises = Surprises()
        result = evaluate_batches(self.trained, batches, bad_cells=bad_cells, surprises=surprises)
        warn(surprises.notes)
        return result

    def save(self, path: PathLike) -> None:
        """Write the model to one file. If that fails, a file already at `path` stays whole."""
        check_output(path)
        save_model(self.trained, path)


def load(path: PathLike) -> Model:
    """Open a saved model. Nothing in the file is executed, and JAX is not imported."""
    return Model(load_model(path))
