"""`neurotab.compare`: several models on the same rows, and a verdict."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from neurotab.analysis.compare import Comparison
from neurotab.analysis.segmentation import By
from neurotab.api.keywords import with_keywords
from neurotab.api.model import Model, load, watched
from neurotab.base.errors import OptionError, warn
from neurotab.base.files import PathLike
from neurotab.base.privacy import without_folders
from neurotab.base.threads import Progress, silent
from neurotab.events.days import AsOf
from neurotab.model.compare import compare_batches, compare_subjects, shared_target
from neurotab.model.rows import read_rows, refuse_log_options
from neurotab.model.score import Surprises
from neurotab.model.trained import TrainedModel
from neurotab.report.comparison import comparison_sections
from neurotab.report.save import check_report, write_page
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.sections import show_sections
from neurotab.table import BadCells, Data, Selection, locate, read_batches, read_table
from neurotab.table.io.read import join_batches, rereadable

_Model = Model | PathLike


@dataclass(frozen=True, kw_only=True, repr=False)
class Compared(Comparison):
    """A comparison that prints as the command does, and draws itself in a notebook."""

    def __repr__(self) -> str:
        show_sections(page := Page(), comparison_sections(self))
        return str(page.text())

    def _repr_html_(self) -> str:
        from neurotab.report.html import comparison_page

        return comparison_page(self, is_fragment=True)


@with_keywords(Selection)
def compare(
    *models_and_data: _Model | Sequence[_Model] | Mapping[str, _Model] | Data,
    by: By = None,
    group: str | None = None,
    new_rows: bool = False,
    report: PathLike | None = None,
    join: Data | None = None,
    as_of: AsOf | None = None,
    bad_cells: BadCells = "stop",
    encoding: str = "utf-8",
    sheet: str | None = None,
    progress: Progress = silent,
    **selection: Unpack[Selection],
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
    (data, join), named = locate(selection, last, join=join), _named(given)
    check_report(report, data, join, *named.values())
    models = {name: _trained(model) for name, model in named.items()}
    surprises = Surprises()
    how: dict[str, Any] = {"by": by, "group": group, "new_rows": new_rows, "bad_cells": bad_cells}
    if all(trained.derivation for trained in models.values()):
        shared_target(models)  # before any slow work
        # Each model reads the log afresh, which standard input does not allow.
        is_once = isinstance(data, str) and data == "-"
        log = read_table(data, encoding=encoding, only_data=True) if is_once else rereadable(data)
        read = partial(
            read_rows,
            data=log,
            with_outcomes=True,
            join=rereadable(join),
            as_of=as_of,
            bad_cells=bad_cells,
            encoding=encoding,
            sheet=sheet,
            progress=progress,
        )
        tables = {name: join_batches([*read(trained)]) for name, trained in models.items()}
        found = compare_subjects(models, tables, surprises=surprises, **how)
    else:
        refuse_log_options(join, as_of)
        needed = [name for m in models.values() for name in (m.target.name, *m.schema.names)]
        batches = read_batches(
            data, encoding=encoding, sheet=sheet, needed=list(dict.fromkeys(needed)), only_data=True
        )
        batches = watched(batches, "Reading", progress)
        found = compare_batches(models, batches, surprises=surprises, **how)
    if report is not None:
        from neurotab.report.html import comparison_page

        write_page(report, comparison_page(found, list(models.values()), surprises.notes))
    warn(surprises.notes)
    return Compared(**vars(found))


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
