"""The verb `tune`."""

import inspect
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurotab.analysis.leaderboard import Leaderboard
from neurotab.base.errors import OptionError, suggest
from neurotab.base.extras import require_extra
from neurotab.base.files import PathLike, atomic_write, check_output
from neurotab.interfaces.cluster import connect
from neurotab.interfaces.model import Model
from neurotab.interfaces.notes import warn
from neurotab.interfaces.reporting import check_report, report_or_note
from neurotab.interfaces.train import checked_options, train
from neurotab.model.trained import TrainedModel
from neurotab.network.library import load_recipe, recipe_toml
from neurotab.report.leaderboard import show_leaderboard
from neurotab.report.text import Page
from neurotab.table import Data
from neurotab.training.tuning.budget import Budget

if TYPE_CHECKING:
    from neurotab.training.tuning.pipeline import Tuned


class TunedModel(Model):
    """A `Model` with the `leaderboard` of the search that found it. `save` keeps only the model."""

    def __init__(self, trained: TrainedModel, leaderboard: Leaderboard) -> None:
        super().__init__(trained)
        self.leaderboard = leaderboard

    def __repr__(self) -> str:
        show_leaderboard(page := Page(), self.leaderboard)
        return f"{page.text()}\n\n{super().__repr__()}"

    def __reduce__(self) -> Any:
        return type(self), (self.trained, self.leaderboard)

    def save_recipe(self, path: PathLike) -> None:
        """Write the leaderboard's best design as TOML, which `train` takes as its `recipe`."""
        check_output(path)
        with atomic_write(path) as stream:
            stream.write(recipe_toml(self.leaderboard.winner).encode())


def tune(
    data: Data,
    *,
    minutes: float | None = None,
    trials: int | None = None,
    journal: PathLike | None = None,
    **options: Any,
) -> TunedModel:
    """Search network designs, and blend the best with the default model. Needs the `tune` extra.

    Args:
        data: A path (CSV, Excel, Parquet or JSON), a pandas or Polars frame, or a list of dicts.
        minutes: About how long the whole call may take: 2, unless `trials` is given.
        trials: How many designs to try. With no `minutes`, a seed always gives the same model.
        journal: A folder to keep finished trials in. A later call with the same table and
            options goes on from them, whether this one was killed or came to its end.
        **options: `target`, and any other of `train`'s. A `recipe` is one more starting point.

    Raises:
        NeurotabError: The table or an option is unusable. The message says what to change.

    Warns:
        DataWarning: The checks found something, such as a column that gives the target away.
    """
    report = options.get("report")
    check_report(report, data, options.get("test"), options.get("recipe"), journal)
    tuned = run_search(data, minutes=minutes, trials=trials, journal=journal, **options)
    findings = [finding.message for finding in tuned.model.findings]
    warn([*findings, *report_or_note(report, tuned.model)])
    return TunedModel(tuned.model, tuned.leaderboard)


def run_search(
    data: Data, *, minutes: float | None, trials: int | None, journal: PathLike | None, **given: Any
) -> "Tuned":
    """`tune`, for a caller that will remove the journal."""
    started = time.perf_counter()
    require_extra("tune", "Searching network designs")
    signature = inspect.signature(train)
    if unknown := sorted(given.keys() - signature.parameters.keys()):
        known = [*signature.parameters, "minutes", "trials", "journal"]
        raise OptionError(f"tune has no option {unknown[0]!r}. {suggest(unknown[0], known)}")
    if not isinstance(journal, str | os.PathLike | None):
        raise OptionError(f"journal takes the path of a folder, not {type(journal).__name__}.")
    bound = signature.bind(data, **given)
    bound.apply_defaults()
    # Here a recipe is only a starting point. It changes neither the split nor the default.
    options, budget = checked_options(bound.arguments | {"recipe": None}), Budget(minutes, trials)
    recipe = None if given.get("recipe") is None else load_recipe(given["recipe"])
    # These import JAX and Optuna, which takes over a second.
    from neurotab.training.tuning.pipeline import tune_model
    from neurotab.training.workers import Workers

    folder = None if journal is None else Path(journal)
    with connect(bound.arguments["cluster"]) as executor:
        workers = Workers(options.device, bound.arguments["progress"], executor)
        return tune_model(
            data, options, workers, budget=budget, started=started, own_recipe=recipe, folder=folder
        )
