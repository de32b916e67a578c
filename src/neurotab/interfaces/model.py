"""`neurotab.Model`: a trained model and its verbs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import polars as pl

from neurotab.base.extras import require_extra
from neurotab.base.files import PathLike, check_output
from neurotab.interfaces.evaluating import evaluate_batches, needed_to_evaluate
from neurotab.interfaces.notes import warn
from neurotab.interfaces.scoring import Scorer, Surprises, join_record
from neurotab.metrics import Evaluation
from neurotab.model.file import load_model, save_model
from neurotab.model.trained import Finding, TrainedModel
from neurotab.network.pack import History
from neurotab.report.description import show_description
from neurotab.report.facts import description_facts
from neurotab.report.summary import show_summary
from neurotab.report.text import Page, Text
from neurotab.table import BadCells, Data, like_input, read_batches


class Model:
    """A trained model. Get one from `neurotab.train` or `neurotab.load`.

    Printing it gives the summary that the command `train` prints. No method changes it, and
    several threads may use it at once. `trained` is all that it holds, as plain data.
    """

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained

    def __repr__(self) -> str:
        show_summary(page := Page(), self.trained)
        return str(page.text())

    def __reduce__(self) -> tuple[type["Model"], tuple[TrainedModel]]:
        return type(self), (self.trained,)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.trained)

    @property
    def evaluation(self) -> Evaluation:
        """The scores that training measured, on rows that the model did not train on."""
        return self.trained.evaluation

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What training's checks found, such as a column that gives the target away."""
        return self.trained.findings

    @property
    def seconds(self) -> dict[str, float]:
        """How long training took: `fit`, and the `total` with reading and checks."""
        return dict(self.trained.provenance.seconds)

    @property
    def history(self) -> History:
        """Loss and metrics as training went on, for the recipe with the most say."""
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
        """Score rows, whose columns are found by name.

        Args:
            data: One row as a dict, a list of dicts, a pandas or Polars frame, or a path.
            scores_only: Leave out the input's columns.
            bad_cells: At a cell that cannot be read, `stop`, or take it as `missing`.
            encoding: Of a text file.
            sheet: Of a workbook.

        Returns:
            Each row with `prediction` and one `probability_<class>` for each class. A dict gives
            a dict, a list a list, pandas gives pandas with its index, and the rest a Polars frame.

        Warns:
            DataWarning: Some cells hold a new category, or are blank where training's never were.
        """
        surprises, result = Surprises(), None
        if isinstance(data, Mapping | list | tuple):
            records = [data] if isinstance(data, Mapping) else data
            rows = self._scorer.records(records, bad_cells=bad_cells, surprises=surprises)
            rows = rows if scores_only else list(map(join_record, records, rows))
            result = rows[0] if isinstance(data, Mapping) else rows
        else:
            batches = read_batches(data, encoding=encoding, sheet=sheet, needed=self._scorer.needed)
            frames = self._scorer.batches(
                batches, scores_only=scores_only, bad_cells=bad_cells, surprises=surprises
            )
            result = like_input(data, pl.concat(frames))
        warn(surprises.notes)
        return result

    def evaluate(
        self,
        data: Data,
        *,
        bad_cells: BadCells = "stop",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> Evaluation:
        """Measure the model, at its cut-off, on rows whose target is known.

        Args:
            data: A path, a pandas or Polars frame, or a list of dicts.
            bad_cells: At a cell that cannot be read, `stop`, or take it as `missing`.
            encoding: Of a text file.
            sheet: Of a workbook.
        """
        needed, surprises = needed_to_evaluate(self.trained), Surprises()
        batches = read_batches(data, encoding=encoding, sheet=sheet, needed=needed)
        result = evaluate_batches(self.trained, batches, bad_cells=bad_cells, surprises=surprises)
        warn(surprises.notes)
        return result

    def describe(self) -> Text:
        """The columns, the layers with their parameter counts, the history and the scores."""
        show_description(page := Page(), self.trained)
        return page.text()

    def to_dict(self) -> dict[str, Any]:
        """What `describe` says, as the lists and dicts that `describe --json` prints."""
        return description_facts(self.trained)

    def save(self, path: PathLike) -> None:
        """Write the model to one file. If that fails, a file already at `path` stays whole."""
        check_output(path)
        save_model(self.trained, path)

    def export(self, path: PathLike) -> None:
        """Write the model as ONNX. This needs the `onnx` extra."""
        require_extra("onnx", "Exporting a model")
        check_output(path)
        from neurotab.interfaces.onnx import export

        export(self.trained, path)

    def serve(self, *, host: str = "127.0.0.1", port: int = 8000) -> None:
        """Score rows over HTTP until interrupted. This needs the `serve` extra."""
        require_extra("serve", "Serving a model")
        from neurotab.interfaces.serve import serve

        serve(self.trained, host=host, port=port)


def load(path: PathLike) -> Model:
    """Open a saved model. Nothing in the file is executed, and JAX is not imported.

    Raises:
        ModelFileError: The file is missing, damaged, not a model, or from a newer neurotab.
    """
    return Model(load_model(path))
