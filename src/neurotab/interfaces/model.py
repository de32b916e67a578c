"""`neurotab.Model`: a trained model and its verbs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, cast

import polars as pl

from neurotab import analysis
from neurotab.base.errors import OptionError
from neurotab.base.extras import require_extra
from neurotab.base.files import PathLike, check_output
from neurotab.interfaces.cluster import ClusterLike, connect
from neurotab.interfaces.evaluating import (
    drift_batches,
    evaluate_batches,
    explain_batches,
    needed_to_evaluate,
)
from neurotab.interfaces.notes import warn
from neurotab.interfaces.reporting import check_report, write_report
from neurotab.interfaces.scoring import Scorer, Surprises, join_record, read_values
from neurotab.model.file import load_model, save_model
from neurotab.model.trained import Finding, TrainedModel
from neurotab.network.pack import History
from neurotab.report.assessment import Assessment, ShownEvaluation
from neurotab.report.description import show_description
from neurotab.report.facts import description_facts
from neurotab.report.summary import show_summary
from neurotab.report.text import Page, Text
from neurotab.table import BadCells, Data, join_scores, like_input, read_batches, read_table
from neurotab.table.frames import is_pandas
from neurotab.table.reading import PandasFrame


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

    def _repr_html_(self) -> str:
        from neurotab.report.html import model_fragment

        return model_fragment(self.trained)

    def __reduce__(self) -> tuple[type["Model"], tuple[TrainedModel]]:
        return type(self), (self.trained,)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.trained)

    @property
    def evaluation(self) -> ShownEvaluation:
        """The scores that training measured, on rows that the model did not train on."""
        return ShownEvaluation.of(self.trained)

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
        explain: int = 0,
        top: int | None = None,
        value: str | None = None,
        interval: float | None = None,
        scores_only: bool = False,
        bad_cells: BadCells = "stop",
        cluster: ClusterLike = None,
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> Any:
        """Score rows, whose columns are found by name.

        Args:
            data: One row as a dict, a list of dicts, a pandas or Polars frame, or a path.
            explain: Add this many of each row's strongest reasons, as `reason_1`, `reason_2`...
            top: Keep this many rows, highest first: by the probability of the positive class, or
                by the predicted number.
            value: A column of amounts. Adds `value_at_risk`, the amount times the probability of
                the positive class, which `top` then ranks by.
            interval: For a predicted number, add `lower` and `upper`, between which the truth
                falls for this share of rows.
            scores_only: Leave out the input's columns.
            bad_cells: At a cell that cannot be read, `stop`, or take it as `missing`.
            cluster: Score on Dask: a scheduler's address, or a `distributed.Client`.
            encoding: Of a text file.
            sheet: Of a workbook.

        Returns:
            Each row with `prediction` and one `probability_<class>` for each class. A dict gives
            a dict, a list a list, pandas gives pandas with its index, and the rest a Polars frame.

        Warns:
            DataWarning: Some cells hold a new category or a number far from training's, or are
                blank where training's never were.
        """
        scorer, surprises = self._scorer, Surprises()
        is_one = isinstance(data, Mapping)
        records: Any = [data] if is_one else data if isinstance(data, list | tuple) else None
        result: Any
        if records is not None and top is None and value is None and cluster is None:
            result = scorer.records(
                records,
                bad_cells=bad_cells,
                explain=explain,
                interval=interval,
                surprises=surprises,
            )
        else:
            needed = [*scorer.needed, *([value] if value else [])]
            with connect(cluster) as executor:
                scored = scorer.tables(
                    read_batches(data, encoding=encoding, sheet=sheet, needed=needed),
                    bad_cells=bad_cells,
                    explain=explain,
                    interval=interval,
                    top=top,
                    value=value,
                    surprises=surprises,
                    cluster=executor,
                )
                frames = []
                for table, scores in scored:
                    is_bare = scores_only or records is not None
                    frames.append(scores if is_bare else join_scores(table, scores))
            # Records and pandas come in one batch, whose rows `top` may have chosen and ordered.
            if records is not None:
                result, records = scores.to_dicts(), [records[row] for row in table.source_rows]
            else:
                is_picked = top is not None and is_pandas(data)
                source = cast(PandasFrame, data).iloc[table.source_rows] if is_picked else data
                result = like_input(source, pl.concat(frames))
        if records is not None and not scores_only:
            result = list(map(join_record, records, result))
        warn(surprises.notes)
        return result[0] if is_one else result

    def contributions(
        self,
        data: Data,
        *,
        bad_cells: BadCells = "stop",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> analysis.Contributions:
        """The Shapley values behind `predict(explain=...)`, for every row and column.

        For each row, `base` plus its `contributions` is its `prediction`.
        """
        table = read_table(data, encoding=encoding, sheet=sheet, needed=self._scorer.needed)
        values = read_values(self.trained, table, bad_cells, surprises := Surprises())
        warn(surprises.notes)
        return analysis.explain_rows(self.trained, values)

    def evaluate(
        self,
        data: Data,
        *,
        by: str | None = None,
        report: PathLike | None = None,
        bad_cells: BadCells = "stop",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> Assessment:
        """Measure the model, at its cut-off, on rows whose target is known.

        With `by`, the result's `segments` has the scores for each value, or band of values, of
        that column. `report` is an HTML file to write. The other options are those of `predict`.

        Warns:
            DataWarning: The model trained on some of these rows, so the scores flatter it.
        """
        check_report(report, data)
        needed, surprises = needed_to_evaluate(self.trained), Surprises()
        batches = read_batches(data, encoding=encoding, sheet=sheet, needed=needed)
        result = evaluate_batches(
            self.trained, batches, by=by, bad_cells=bad_cells, surprises=surprises
        )
        write_report(report, self.trained, result, notes=surprises.notes)
        warn(filter(None, [result.caution, *surprises.notes]))
        return result

    def explain(
        self,
        data: Data | None = None,
        *,
        report: PathLike | None = None,
        bad_cells: BadCells = "stop",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> analysis.Drivers:
        """Rank the columns by the loss that shuffling each costs, with each one's effect.

        Without `data`, which needs the target column, this is what training measured on held-out
        rows. These are associations, not causes. `report` is an HTML file to write.
        """
        check_report(report, data)
        needed, surprises = needed_to_evaluate(self.trained), Surprises()
        if data is None:
            drivers = analysis.require_kept(self.trained.drivers, "explaining without a table")
        else:
            batches = read_batches(data, encoding=encoding, sheet=sheet, needed=needed)
            drivers = explain_batches(
                self.trained, batches, bad_cells=bad_cells, surprises=surprises
            )
        write_report(report, self.trained, drivers=drivers, notes=surprises.notes)
        warn(surprises.notes)
        return drivers

    def threshold(
        self,
        *,
        miss_cost: float | None = None,
        action_cost: float | None = None,
        save_rate: float | None = None,
        recall: float | None = None,
        precision: float | None = None,
    ) -> analysis.Threshold:
        """Choose the probability from which to act. Pass its `cutoff` to `with_cutoff` to use it.

        Args:
            miss_cost: What one positive row costs, such as a lost customer.
            action_cost: What acting on one row costs, such as a call.
            save_rate: How often acting works; by default, always.
            recall: In place of costs, the share of the positive rows to find.
            precision: In place of costs, the share of the rows acted on that should be positive.
        """
        return analysis.choose_threshold(
            self.trained,
            miss_cost=miss_cost,
            action_cost=action_cost,
            save_rate=save_rate,
            recall=recall,
            precision=precision,
        )

    def with_cutoff(self, cutoff: float) -> "Model":
        """A copy that predicts the positive class from this probability up, in place of 0.5."""
        if self.trained.target.positive is None:
            raise OptionError("A cut-off needs a model of two classes.")
        # Just over 1 is the cut-off that acts on no one.
        if not (isinstance(cutoff, Real) and 0 <= cutoff < 1.001):
            raise OptionError(f"The cut-off cannot be {cutoff!r}. Give a probability, such as 0.3.")
        return Model(replace(self.trained, cutoff=float(cutoff)))

    def drift(
        self,
        data: Data,
        *,
        bad_cells: BadCells = "stop",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> analysis.Drift:
        """Compare rows with the training rows, column by column. See the result's `is_serious`."""
        batches = read_batches(data, encoding=encoding, sheet=sheet, needed=self._scorer.needed)
        surprises = Surprises()
        found = drift_batches(self.trained, batches, bad_cells=bad_cells, surprises=surprises)
        warn(surprises.notes)
        return found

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
