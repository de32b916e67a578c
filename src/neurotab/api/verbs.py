"""The verbs that make a model: `train` and `tune`."""

import inspect
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar

from neurotab.api.model import Model
from neurotab.base.errors import OptionError, require_extra, suggest, warn
from neurotab.base.files import PathLike, atomic_write, check_output
from neurotab.model.public import public
from neurotab.model.trained import TrainedModel
from neurotab.network.library import recipe_toml
from neurotab.report.save import check_report, report_or_note
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.sections import show_sections
from neurotab.report.tuning import search_sections
from neurotab.table import SelectionWithTest, Tables, locate, sources
from neurotab.training.cluster import connect
from neurotab.training.options import Options, TuneOptions
from neurotab.training.tuning.leaderboard import Leaderboard

_Keywords = ParamSpec("_Keywords")
_Options = TypeVar("_Options", bound=Options)
_Model_co = TypeVar("_Model_co", bound=Model, covariant=True)


class _Verb(Protocol[_Keywords, _Model_co]):
    def __call__(
        self, data: Tables, *args: _Keywords.args, **kwargs: _Keywords.kwargs
    ) -> _Model_co: ...


def _verb(
    options: Callable[_Keywords, _Options],
) -> Callable[[Callable[[Tables, _Options], _Model_co]], _Verb[_Keywords, _Model_co]]:
    """Make a public verb, whose keywords are the fields of `options`, for type checkers too.

    It checks them before any slow work, and afterwards writes the report and warns of findings.
    """
    keywords = inspect.signature(options).parameters

    def decorate(verb: Callable[[Tables, _Options], _Model_co]) -> _Verb[_Keywords, _Model_co]:
        @wraps(verb)
        def call(data: Tables, *args: _Keywords.args, **given: _Keywords.kwargs) -> _Model_co:
            for name in given.keys() - keywords.keys():
                hint = suggest(name, keywords)
                raise OptionError(f"{verb.__name__} has no option {name!r}. {hint}")
            chosen = {key: given.get(key) for key in SelectionWithTest.__annotations__}
            others = {role: given.get(role) for role in ("join", "test")}
            data, given["join"], given["test"] = locate(chosen, data, **others)
            checked = options(*args, **given)
            check_report(checked.report, *sources(data), *checked.files)
            model = verb(data, checked)
            findings = [finding.message for finding in model.findings]
            warn([*findings, *report_or_note(checked.report, model.trained, **model._report_parts)])
            return model

        own = inspect.signature(verb)
        signature = own.replace(parameters=[own.parameters["data"], *keywords.values()])
        call.__annotations__ = {
            name: each.annotation for name, each in signature.parameters.items()
        }
        call.__annotations__["return"] = own.return_annotation
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


@_verb(Options)
def train(data: Tables, options: Options) -> Model:
    """Learn to predict one column of a table from the others.

    Args:
        data: A path (CSV, Excel, Parquet or JSON), a database's URL, a pandas or Polars frame, an
            Arrow stream, or a list of dicts. Several with the same columns, in a list, are one.
        target: The column to predict.
        ignore: Columns to leave out.
        kind: What some columns hold, such as `{"Postcode": "category"}`. The kinds are `number`,
            `category`, `date`, `text` and `unused`. Others are recognised from their cells.
        missing: Values that stand for "not measured", such as `{"Glucose": 0}`.
        task: `binary`, `multiclass` or `regression`. By default it follows from the target.
        positive: Which of two classes is being looked for. By default it is 1, true or yes, or
            else the rarer class.
        test: A second table to score the model on. Training never sees it.
        test_size: The share of the rows to keep out of training and score the model on. With
            neither this nor `test`, each row is scored by the networks that did not train on it.
        group: A column, such as a customer's id, whose rows stay on one side of every split.
        time: A column of numbers or dates. The latest rows are scored from the earlier ones.
            By default such a column is looked for, and `"none"` turns that off.
        weight: A column that says how much each row counts, in training and in the scores.
        per: Makes `data` a log of events. This column says whose each is, and `time` says when.
            `target` is then `"inactive"`, a number column to add up, `"COL=VALUE"`, or a column
            of `join`.
        horizon: For a log, how far ahead to predict, such as `"90d"`, `"13w"` or 90.
        active: Subjects count if they have an event this long before the as-of day. By default
            it is two horizons.
        as_of: The last day of the log to use. A label in `join` needs it, and for a label it may
            also be a column of that table.
        join: A table with one row for each subject of the log, whose columns become inputs.
        increasing: Columns of which more never lowers the predicted number, or the chance of the
            positive class, whatever the rest of the row. They hold numbers, dates or yes and no.
        decreasing: Columns of which more never raises it.
        seed: The same data, seed and machine give the same model.
        effort: `fast`, `normal` or `best`.
        recipe: One network of your design in place of the default: a `Recipe`, the name of a
            shipped one, or a TOML file.
        compact: Always (True) or never (False) distil the model into one small network, which
            scores faster. The default effort does so if that raises the loss by under 0.3%.
        challengers: Also put a linear model and boosted trees to the same test, and say whether
            they are as good. See `Model.challengers`. This needs the `sklearn` extra.
        device: `auto`, `cpu` or `gpu`.
        cluster: Train on Dask: a scheduler's address, or a `distributed.Client`.
        report: An HTML file to write. If that fails, you get a warning and still get the model.
        encoding: Of a text file.
        sheet: Of a workbook.
        query: The SQL whose rows to read, where `data` is a URL.
        table: In place of that, a table or a view to read whole.
        join_query: The same for `join`, which is by default in the database of `data`.
        join_table: Likewise.
        test_query: The same for `test`.
        test_table: Likewise.
        progress: Called with the stage and the share of it that is done, from any thread.

    Raises:
        NeurotabError: The table or an option is unusable. The message says what to change.

    Warns:
        DataWarning: The checks found something, such as a column that gives the target away.
    """
    # These import JAX, which takes about a second.
    from neurotab.training.pipeline import train_model
    from neurotab.training.workers import Workers

    with connect(options.cluster) as executor:
        workers = Workers(options.device, options.progress, executor)
        return Model(train_model(data, options, workers))


class TunedModel(Model):
    """A `Model` with the `leaderboard` of the search that found it. `save` keeps only the model."""

    def __init__(
        self,
        trained: TrainedModel,
        leaderboard: Leaderboard,
        remove_journal: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(trained)
        self.leaderboard, self._remove_journal = leaderboard, remove_journal

    def __repr__(self) -> str:
        show_sections(page := Page(), search_sections(self.leaderboard))
        return f"{page.text()}\n\n{super().__repr__()}"

    @property
    def _report_parts(self) -> dict[str, Any]:
        return {"search": self.leaderboard}

    def __reduce__(self) -> Any:
        return type(self), (public(self.trained), self.leaderboard)

    def save_recipe(self, path: PathLike) -> None:
        """Write the leaderboard's best design as TOML, which `train` takes as its `recipe`."""
        check_output(path, sort="a recipe")
        with atomic_write(path, "a recipe") as stream:
            stream.write(recipe_toml(self.leaderboard.winner).encode())

    def remove_journal(self) -> None:
        """Delete this search's files from its `journal` folder, once the model is safely saved."""
        if self._remove_journal is not None:
            self._remove_journal()


@_verb(TuneOptions)
def tune(data: Tables, options: TuneOptions) -> TunedModel:
    """Search network designs, and blend the best with the default model. Needs the `tune` extra.

    Args:
        data: A path (CSV, Excel, Parquet or JSON), a database's URL, a pandas or Polars frame, an
            Arrow stream, or a list of dicts. Several with the same columns, in a list, are one.
        minutes: About how long the whole call may take: 2, unless `trials` is given.
        trials: How many designs to try. With no `minutes`, a seed always gives the same model.
        journal: A folder to keep finished trials in. A later call with the same table and
            options goes on from them, whether this one was killed or came to its end.

    The other options are those of `train`. A `recipe` is one more starting point.

    Raises:
        NeurotabError: The table or an option is unusable. The message says what to change.

    Warns:
        DataWarning: The checks found something, such as a column that gives the target away.
    """
    started = time.perf_counter()
    require_extra("tune", "Searching network designs")
    # These import JAX and Optuna, which takes over a second.
    from neurotab.training.tuning.tune import tune_model
    from neurotab.training.workers import Workers

    with connect(options.cluster) as executor:
        workers = Workers(options.device, options.progress, executor)
        tuned = tune_model(data, options, workers, started)
    return TunedModel(tuned.model, tuned.leaderboard, tuned.journal.remove)
