"""`neurotab.Model`: a trained model and its verbs.

What only some verbs need is imported as they run, so that scoring starts soon.
"""

from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar, Unpack, overload

import polars as pl

import neurotab
from neurotab.analysis.challengers import Challenger
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.cutoff import ChosenCutoff, Threshold, choose_threshold
from neurotab.analysis.drift import Drift
from neurotab.analysis.explain.drivers import Drivers
from neurotab.analysis.explain.reasons import Contributions
from neurotab.analysis.explain.words import texts_in
from neurotab.analysis.segmentation import By
from neurotab.api import predicting
from neurotab.api.keywords import with_keywords
from neurotab.api.predicting import PredictKeywords, PredictOptions
from neurotab.api.reading import Reading, ReadingKeywords, watched
from neurotab.base.errors import OptionError, warn
from neurotab.base.files import PathLike, check_output
from neurotab.base.threads import Progress, silent
from neurotab.model.file import load_model, lost_cutoff_notes, save_model
from neurotab.model.public import public
from neurotab.model.rows import refuse_log_options
from neurotab.model.score import Scorer, Surprises
from neurotab.model.trained import TrainedModel, require_kept
from neurotab.network.pack import History
from neurotab.report.save import check_report, write_report
from neurotab.report.terminal.page import Page, Text
from neurotab.table import Data, Record, Table, Upload
from neurotab.table.io.frames import PandasFrame
from neurotab.table.io.read import join_batches
from neurotab.table.io.stream import ArrowStream

_Pandas = TypeVar("_Pandas", bound=PandasFrame)


class Model:
    """A trained model. Get one from `neurotab.train` or `neurotab.load`.

    Printing it gives the summary that the command `train` prints. No method changes it, and
    several threads may use it at once. `trained` is all that it holds, as plain data.
    """

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained

    def __repr__(self) -> str:
        from neurotab.report.terminal.summary import show_summary

        show_summary(page := Page(), self.trained)
        return str(page.text())

    def _repr_html_(self) -> str:
        from neurotab.report.html import report_page

        return report_page(self.trained, is_fragment=True, **self._report_parts)

    @property
    def _report_parts(self) -> dict[str, Any]:
        """What its report has besides the model, such as the search that found it."""
        return {}

    def __reduce__(self) -> tuple[type["Model"], tuple[TrainedModel]]:
        return type(self), (public(self.trained),)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.trained)

    @property
    def id(self) -> str:
        """What names this model. The same data, seed, machine and cut-off give the same id."""
        return self.trained.id

    @property
    def date(self) -> str | None:
        """When it was trained, in UTC, such as `2027-01-04T16:05:55Z`. Format 1 did not say."""
        return self.trained.provenance.date

    @property
    def fingerprint(self) -> str | None:
        """A hash of the values in its training table. Format 1 kept none."""
        return self.trained.provenance.fingerprint

    @property
    def evaluation(self) -> "neurotab.Scores":
        """The scores that training measured, on rows that the model did not train on."""
        from neurotab.api.results import Scores

        return Scores.of(self.trained)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What training's checks found, such as a column that gives the target away."""
        return self.trained.findings

    @property
    def challengers(self) -> tuple[Challenger, ...]:
        """How a linear model and boosted trees fared against it, if training was asked for them."""
        return self.trained.challengers

    @property
    def seconds(self) -> dict[str, float]:
        """How long training took: `fit`, and the `total` with reading and checks."""
        return dict(self.trained.provenance.seconds)

    @property
    def history(self) -> History:
        """Loss and metrics as training went on, for the recipe with the most say."""
        return max(self.trained.predictor.parts, key=lambda part: part.share).pack.history

    @overload
    def predict(
        self,
        data: PathLike | Upload | pl.DataFrame | pl.LazyFrame,
        **options: Unpack[PredictKeywords],
    ) -> pl.DataFrame: ...
    @overload
    def predict(self, data: Record, **options: Unpack[PredictKeywords]) -> dict[str, Any]: ...
    @overload
    def predict(
        self,
        data: list[Record] | list[dict[str, Any]] | tuple[Record, ...],
        **options: Unpack[PredictKeywords],
    ) -> list[dict[str, Any]]: ...
    @overload
    def predict(self, data: _Pandas, **options: Unpack[PredictKeywords]) -> _Pandas: ...
    @overload
    def predict(self, data: ArrowStream, **options: Unpack[PredictKeywords]) -> pl.DataFrame: ...
    @with_keywords(PredictOptions)
    def predict(self, data: Data, **options: Unpack[PredictKeywords]) -> object:
        """Score rows, whose columns are found by name.

        Args:
            data: One row as a dict, a list of dicts, a pandas or Polars frame, an Arrow stream,
                a path, or a database's URL.
            explain: Add this many of each row's strongest reasons, as `reason_1`, `reason_2`...
            adverse: Give only the reasons that count against a row: four, unless `explain` says.
            adverse_outcome: The bad outcome, which implies `adverse`: a class, a list of classes,
                or `high` or `low` for a number. By default it is the positive class, or `high`.
            top: Keep this many rows, highest first: by the probability of the positive class, or
                by the predicted number. Of a subject's several rows, only the latest counts.
            rank_by: What `top` ranks by instead: a class, a list of classes, or `low`.
            per: The column that names the subjects, or `none` to let `top` rank every row.
            time: The column that says which row is the latest, or `none` for the last in the table.
            value: A column of amounts. Adds `value_at_risk`, the amount times the probability of
                the positive class, which `top` then ranks by.
            interval: For a predicted number, add `lower` and `upper`, between which the truth
                falls for this share of rows.
            scores_only: Leave out the input's columns.
            ids_only: Of the input's columns, keep only those that say whose each row is.
            keep: Of the input's columns, keep only these, and any that `ids_only` keeps.
            stamp: Add `model_id`, `model_date` and `model_fingerprint` to every row.
            bad_cells: At a cell that cannot be read, `stop`, or take it as `missing`.
            out_of_range: Where most cells of a column that matters lie outside training's range,
                in 20 rows or more, `stop`, or `score` them anyway.
            join: For a log, a table with one row for each subject.
            as_of: For a log, the last day whose events count. By default it is the log's last.
            cluster: Score on Dask: a scheduler's address, or a `distributed.Client`.
            encoding: Of a text file.
            sheet: Of a workbook.
            query: The SQL whose rows to read, where `data` is a URL.
            table: In place of that, a table or a view to read whole.
            join_query: The same for `join`, which is by default in the database of `data`.
            join_table: Likewise.

        Returns:
            Each row with `prediction` and one `probability_<class>` for each class. A dict gives
            a dict, a list a list, pandas gives pandas with its index, and the rest a Polars frame.
            A log gives one row for each active subject, with its derived columns.

        Warns:
            DataWarning: Some cells hold a new category or a number outside training's range, or
                are blank where training's never were.
        """
        surprises = Surprises()
        result = predicting.predict(self._scorer, data, PredictOptions(**options), surprises)
        warn(surprises.notes)
        return result

    @with_keywords(PredictOptions)
    def write_predictions(
        self,
        data: Data | Table,
        output: PathLike,
        *,
        into: str | None = None,
        progress: Progress = silent,
        **options: Unpack[PredictKeywords],
    ) -> int:
        """Score rows as `predict` does, straight into a file, and return how many were written.

        Memory does not grow with a CSV or Parquet file, a database or a stream. The extension of
        `output` chooses its format, and `-` is CSV on standard output. With `top`, a workbook is a
        call list. If `output` is a database's URL, the scores replace those in the table `into`,
        all or nothing.
        """
        asked, surprises = PredictOptions(**options), Surprises()
        written = predicting.write_predictions(
            self._scorer, data, output, into, asked, surprises, progress
        )
        warn(surprises.notes)
        return written

    @with_keywords(Reading)
    def contributions(
        self,
        data: Data,
        **options: Unpack[ReadingKeywords],
    ) -> Contributions:
        """The Shapley values behind `predict(explain=...)`, for every row and column.

        For each row, `base` plus its `contributions` is its `prediction`.
        """
        reading, surprises = Reading(**options), Surprises()
        table = join_batches([*reading.rows(self.trained, reading.locate(data))])
        values = self._scorer.read(table, reading.bad_cells, surprises)
        warn(surprises.notes)
        return self.trained.contributions(values, texts=texts_in(self.trained.schema, table))

    @with_keywords(Reading)
    def evaluate(
        self,
        data: Data,
        *,
        by: By = None,
        hold: bool = False,
        interval: float | None = None,
        report: PathLike | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadingKeywords],
    ) -> "neurotab.Scores":
        """Measure the model, at its cut-off, on rows whose target is known.

        `by` is a column or a list of them, each perhaps with its bands, as in `Age:25,40,60`.
        For each, the result's `by` has the `segments` with their scores, their `fairness`, and
        the `proxies` among the inputs. The result's `segments` is the first of those.

        `report` is an HTML file to write. The other options are those of `predict`, but a log's
        `as_of` is by default the last day whose horizon has passed.

        With `hold`, the result's `hold.has_fallen` says whether the model clearly scores worse than
        in training, on the rows that it did not train on. With `interval`, the result's `coverage`
        says how often the prediction intervals of that level hold the truth.

        Warns:
            DataWarning: The model trained on some of these rows, so the scores flatter it.
        """
        from neurotab.api.results import Scores
        from neurotab.model.evaluate import evaluate_batches
        from neurotab.report.wording import caution

        reading, surprises = Reading(**options), Surprises()
        data = reading.locate(data)
        check_report(report, data, reading.join)
        batches = reading.rows(self.trained, data, with_outcomes=True)
        result = evaluate_batches(
            self.trained,
            watched(batches, "Scoring", progress),
            by=by,
            hold=hold,
            interval=interval,
            bad_cells=reading.bad_cells,
            surprises=surprises,
        )
        write_report(report, self.trained, scored=result, notes=surprises.notes)
        warn(filter(None, [caution(result), *surprises.notes]))
        return Scores(**vars(result))

    @with_keywords(Reading)
    def explain(
        self,
        data: Data | None = None,
        *,
        report: PathLike | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadingKeywords],
    ) -> Drivers:
        """Rank the columns by the loss that shuffling each costs, with each one's effect.

        Without `data`, which needs the target column, this is what training measured on held-out
        rows. These are associations, not causes. `report` is an HTML file to write.
        """
        from neurotab.model.evaluate import explain_batches

        reading, surprises = Reading(**options), Surprises()
        data = reading.locate(data)
        check_report(report, data, reading.join)
        if data is None:
            refuse_log_options(reading.join, reading.as_of)
            drivers = require_kept(self.trained.drivers, "explaining without a table")
        else:
            batches = reading.rows(self.trained, data, with_outcomes=True)
            drivers = explain_batches(
                self.trained,
                watched(batches, "Reading", progress),
                bad_cells=reading.bad_cells,
                surprises=surprises,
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
        report: PathLike | None = None,
    ) -> Threshold:
        """Choose the probability from which to act. Pass its `cutoff` to `with_cutoff` to use it.

        Args:
            miss_cost: What one positive row costs, such as a lost customer.
            action_cost: What acting on one row costs, such as a call.
            save_rate: How often acting works; by default, always.
            recall: In place of costs, the share of the positive rows to find.
            precision: In place of costs, the share of the rows acted on that should be positive.
            report: An HTML file to write: the report of the model with this cut-off.
        """
        check_report(report)
        target = self.trained.target
        if target.positive is None:
            raise OptionError(
                f"A cut-off needs a model of two classes, and this one's task is {target.task}."
            )
        chosen = choose_threshold(
            require_kept(self.trained.tradeoff, "choosing a cut-off"),
            target.positive,
            miss_cost=miss_cost,
            action_cost=action_cost,
            save_rate=save_rate,
            recall=recall,
            precision=precision,
        )
        write_report(report, self.with_cutoff(chosen).trained)
        return chosen

    def with_cutoff(self, cutoff: float | Threshold) -> "Model":
        """A copy that predicts the positive class from this probability up, in place of 0.5.

        Given what `threshold` returned, or its `cutoff`, the copy also keeps the costs or the aim,
        from which `retrain` works the cut-off out again.
        """
        cutoff = cutoff.cutoff if isinstance(cutoff, Threshold) else cutoff
        if self.trained.target.positive is None:
            raise OptionError("A cut-off needs a model of two classes.")
        # Just over 1 is the cut-off that acts on no one.
        if not (isinstance(cutoff, Real) and 0 <= cutoff < 1.001):
            raise OptionError(f"The cut-off cannot be {cutoff!r}. Give a probability, such as 0.3.")
        aim = cutoff.aim if isinstance(cutoff, ChosenCutoff) else None
        return Model(replace(self.trained, cutoff=float(cutoff), aim=aim))

    @with_keywords(Reading)
    def drift(
        self,
        data: Data,
        *,
        report: PathLike | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadingKeywords],
    ) -> Drift:
        """Compare rows with the training rows: each column, the scores and the share flagged.

        See the result's `is_serious`. `report` is an HTML file to write.
        """
        from neurotab.model.monitor import drift_batches

        reading, surprises = Reading(**options), Surprises()
        data = reading.locate(data)
        check_report(report, data, reading.join)
        batches = reading.rows(self.trained, data, only_data=True)
        found = drift_batches(
            self.trained,
            watched(batches, "Comparing", progress),
            bad_cells=reading.bad_cells,
            surprises=surprises,
        )
        write_report(report, self.trained, drift=found, notes=surprises.notes)
        warn(surprises.notes)
        return found

    def describe(self, *, report: PathLike | None = None) -> Text:
        """The columns, layers, history and scores. `report` is an HTML file to write."""
        from neurotab.report.terminal.summary import show_description

        check_report(report)
        write_report(report, self.trained, **self._report_parts)
        show_description(page := Page(), self.trained)
        return page.text()

    def to_dict(self) -> dict[str, Any]:
        """What `describe` says, as the lists and dicts that `describe --json` prints."""
        from neurotab.report.facts import description_facts

        return description_facts(self.trained)

    def save(self, path: PathLike) -> None:
        """Write the model to one file. If that fails, a file already at `path` stays whole.

        Warns:
            DataWarning: That file held a model with a chosen cut-off, and this one has none.
        """
        check_output(path, sort="a model")
        notes = lost_cutoff_notes(self.trained, path)
        save_model(self.trained, path)
        warn(notes)

    def export(self, path: PathLike) -> None:
        """Write the model as ONNX. This needs the `onnx` extra."""
        from neurotab.onnx import export

        export(self.trained, path)

    def serve(self, *, host: str = "127.0.0.1", port: int = 8000) -> None:
        """Score rows over HTTP until interrupted. This needs the `serve` extra."""
        from neurotab.serve import serve

        serve(self.trained, host=host, port=port)


def load(path: PathLike) -> Model:
    """Open a saved model. Nothing in the file is executed, and JAX is not imported.

    Raises:
        ModelFileError: The file is missing, damaged, not a model, or from a newer neurotab.
    """
    return Model(load_model(path))
