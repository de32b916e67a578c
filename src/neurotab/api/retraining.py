"""The verb that replaces a model: `retrain`."""

import os
from typing import Any, Unpack

from neurotab.api.keywords import with_keywords
from neurotab.api.model import Model, load
from neurotab.base.errors import OptionError, WorseModelError, warn
from neurotab.base.files import PathLike
from neurotab.base.threads import Progress, silent
from neurotab.engine.job import Device
from neurotab.events.days import AsOf
from neurotab.model.public import public
from neurotab.model.replacement import Replacement
from neurotab.model.trained import TrainedModel
from neurotab.report.replacement import replacement_sections
from neurotab.report.save import check_report, report_or_note
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.sections import show_sections
from neurotab.table import Data, SelectionWithTest, Tables, locate, sources
from neurotab.training.cluster import ClusterLike, connect


class RetrainedModel(Model):
    """A `Model` with its `replacement`: the verdict against the old one, and what changed.

    `save` keeps only the model.
    """

    def __init__(self, trained: TrainedModel, replacement: Replacement) -> None:
        super().__init__(trained)
        self.replacement = replacement

    def __repr__(self) -> str:
        show_sections(page := Page(), replacement_sections(self.replacement))
        return f"{super().__repr__()}\n\n{page.text()}"

    @property
    def _report_parts(self) -> dict[str, Any]:
        return {"replacement": self.replacement}

    def __reduce__(self) -> Any:
        return Model, (public(self.trained),)


@with_keywords(SelectionWithTest)
def retrain(
    model: Model | PathLike,
    data: Tables,
    *,
    force: bool = False,
    test: Data | None = None,
    join: Data | None = None,
    as_of: AsOf | None = None,
    device: Device = "auto",
    cluster: ClusterLike = None,
    report: PathLike | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    progress: Progress = silent,
    **selection: Unpack[SelectionWithTest],
) -> RetrainedModel:
    """Train a model again on these rows, with the same options, columns, design and aim.

    Args:
        model: The model to replace, or its file, which is only read.
        data: All that the new model is to learn from, usually the old rows and the new. It is what
            `train` takes, so it may be a list of paths or frames.
        force: Return the new model even if it is clearly worse, or the new rows look spoilt.
        test: A second table, on which to score the new model and compare it with the old.

    The other options are those of `train`.

    Raises:
        WorseModelError: The new model is not fit to replace the old. The error has the `model`.
        NeurotabError: The table or an option is unusable. The message says what to change.

    Warns:
        DataWarning: The checks found something, or a choice could not be repeated.
    """
    if isinstance(model, Model):
        old = model
    elif isinstance(model, str | os.PathLike):
        old = load(model)
    else:
        raise OptionError(f"retrain takes a model or its path first, not a {type(model).__name__}.")
    data, join, test = locate(selection, data, join=join, test=test)
    check_report(report, model, test, join, *sources(data))
    # These import JAX, which takes about a second.
    from neurotab.training.retrain import retrain_model

    per_run: dict[str, Any] = {"test": test, "device": device, "encoding": encoding, "sheet": sheet}
    per_run |= {"join": join, "as_of": as_of}
    with connect(cluster) as executor:
        new = RetrainedModel(*retrain_model(old.trained, data, per_run, progress, executor))
    found = new.replacement
    problems = [problem.message for problem in found.problems]
    if problems and not force:
        message = f"The new model is not fit to replace the old one. {' '.join(problems)}"
        raise WorseModelError(f"{message} To take it anyway, pass force=True.", new)
    findings = [finding.message for finding in new.findings]
    unwritten = report_or_note(report, new.trained, replacement=found)
    warn([*problems, *found.notes, *findings, *unwritten])
    return new
