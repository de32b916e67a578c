"""`neurotab.compare`: several models on the same rows, and a verdict."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from neurotab.analysis.segmentation import By
from neurotab.api.keywords import with_keywords
from neurotab.api.model import Model, load
from neurotab.api.reading import Reading, ReadingKeywords, watched
from neurotab.api.results import Compared
from neurotab.base.errors import OptionError, warn
from neurotab.base.files import PathLike
from neurotab.base.privacy import without_folders
from neurotab.base.threads import Progress, silent
from neurotab.model.compare import compare_batches, compare_subjects, shared_target
from neurotab.model.rows import refuse_log_options
from neurotab.model.score import Surprises
from neurotab.model.trained import TrainedModel
from neurotab.report.save import check_report, write_page
from neurotab.table import Data, Table, read_batches, read_table
from neurotab.table.io.read import join_batches, rereadable

_Model = Model | PathLike


@with_keywords(Reading)
def compare(
    *models_and_data: _Model | Sequence[_Model] | Mapping[str, _Model] | Data,
    by: By = None,
    group: str | None = None,
    new_rows: bool = False,
    report: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[ReadingKeywords],
) -> Compared:
    """Score models on the same rows, and judge each against those before it.

    Call it as `compare(old, new, data)`. Rows that any of the models trained on are left out.

    Args:
        models_and_data: Two or more models or their paths, and then a table whose target is known.
            The models may also come as one list, or as a dict that names them.
        by: Also judge within each value, or band, of these columns, as `Model.evaluate` takes them.
        group: A column, such as a customer's id, whose rows are not independent. By default it is
            the one that training used, or else it is looked for.
        new_rows: Your word that these rows happened after every model was trained. They then count
            even where a model cannot vouch for that, or knows their subjects.
        report: An HTML file to write. The other options are those of `Model.evaluate`.

    Returns:
        A comparison whose `verdict` says whether the last model is "better" or "worse" than the
        first, or is "cannot tell". `winner` names a model that beats all the others, if one does.
    """
    if len(models_and_data) < 2 or isinstance(models_and_data[-1], Model):
        raise OptionError("Give two models or more, and then the table: compare(old, new, data).")
    *given, last = models_and_data
    reading = Reading(**options)
    data, named = reading.locate(last), _named(given)
    check_report(report, data, reading.join, *named.values())
    models = {name: _trained(model) for name, model in named.items()}
    surprises = Surprises()
    how: dict[str, Any] = {"by": by, "group": group, "new_rows": new_rows}
    how |= {"bad_cells": reading.bad_cells, "surprises": surprises}
    if all(trained.derivation for trained in models.values()):
        shared_target(models)  # before any slow work
        found = compare_subjects(models, _subjects(models, data, reading, progress), **how)
    else:
        refuse_log_options(reading.join, reading.as_of)
        needed = [name for m in models.values() for name in (m.target.name, *m.schema.names)]
        batches = read_batches(
            data,
            encoding=reading.encoding,
            sheet=reading.sheet,
            needed=list(dict.fromkeys(needed)),
            only_data=True,
        )
        found = compare_batches(models, watched(batches, "Reading", progress), **how)
    if report is not None:
        from neurotab.report.html import comparison_page

        write_page(report, comparison_page(found, list(models.values()), surprises.notes))
    warn(surprises.notes)
    return Compared(**vars(found))


def _subjects(
    models: Mapping[str, TrainedModel], data: Data, reading: Reading, progress: Progress
) -> dict[str, Table]:
    """The table of subjects that each model derives from one log."""
    # Each reads the log afresh, which standard input does not allow.
    is_once = isinstance(data, str) and data == "-"
    log = (
        read_table(data, encoding=reading.encoding, only_data=True) if is_once else rereadable(data)
    )
    read = partial(replace(reading, join=rereadable(reading.join)).rows, progress=progress)
    return {name: join_batches([*read(m, log, with_outcomes=True)]) for name, m in models.items()}


def _named(given: Sequence[object]) -> Mapping[str, object]:
    """A file goes by its name, and a model by its place. Equal names are numbered."""
    if len(given) == 1 and isinstance(given[0], Mapping):
        return {str(name): model for name, model in given[0].items()}
    models = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    names = [
        without_folders(os.fspath(model)) if isinstance(model, str | os.PathLike) else f"model {at}"
        for at, model in enumerate(models, 1)
    ]
    return {
        f"{name} ({at})" if names.count(name) > 1 else name: model
        for at, (name, model) in enumerate(zip(names, models, strict=True), 1)
    }


def _trained(model: object) -> TrainedModel:
    model = load(model) if isinstance(model, str | os.PathLike) else getattr(model, "model_", model)
    if not isinstance(model, Model):
        raise OptionError(
            f"compare takes models or their paths, not a value of type {type(model).__name__}. "
            "The table comes last."
        )
    return model.trained
