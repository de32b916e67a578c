"""Upgrading the description in an older model file, as plain JSON data, to today's format.

A change sees dicts and lists, in which an array stands as the name of its tensor. It imports no
saved dataclass, since those go on changing and an old format does not.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable
from typing import Any

from neurotab.base.privacy import LISTED_ROWS, outward

FORMAT_VERSION = 2

Json = dict[str, Any]


def _gather_columns_in_schema(model: Json) -> None:
    """Format 1 gave every column the fields of every kind."""
    shared = ("name", "kind", "reason", "missing", "has_gaps")
    fields = {
        "number": (*shared, "is_flag", "is_percent", "has_percents", "magnitude", "style"),
        "date": (*shared, "order"),
        "category": (*shared, "levels"),
        "unused": ("name", "kind", "reason"),
    }
    columns = model.pop("columns")
    for column in columns:
        column["order"] = column["style"].pop("order")
    del model["target"]["style"]["order"]
    model["schema"] = {"columns": [{key: c[key] for key in fields[c["kind"]]} for c in columns]}


def _read_cells_as_they_were_learned(model: Json) -> None:
    """Format 1 learned `<150`, `1.2k` and `$ -` as gaps, and Excel's times as dates in 1899."""
    used = [column for column in model["schema"]["columns"] if column["kind"] != "unused"]
    for place, column in enumerate(used):
        if column["kind"] == "number":
            column["style"]["units"] = {"has_shorthand": False}
        elif column["kind"] == "date" and model["summaries"]:
            days = {mark // 1 for mark in model["summaries"][place]["bins"]["marks"]}
            if days == {-25_568}:
                column["day_of_times"] = -25_568


def _rename_analyses(model: Json) -> None:
    model["distributions"], model["error_model"] = model.pop("summaries"), model.pop("ranges")
    for term in model["error_model"]["spread"]["terms"] if model["error_model"] else ():
        term["variable"] = term.pop("column")


def _name_the_weights(model: Json) -> None:
    """Format 1 had one flat table of weights for each pack, with keys such as `kernel0`."""
    for part in model["predictor"]["parts"]:
        pack = part["pack"]
        old = pack["weights"]
        layers = [
            {"kernel": old[f"kernel{i}"], "bias": old[f"bias{i}"], "slope": old.get(f"slope{i}")}
            for i in range(len(pack["recipe"]["layers"]) + 1)
        ]
        new = {"layers": layers, "picker": old.get("picker"), "skip": old.get("skip")}
        if "ramps" in old:
            basis = {
                "slopes": old["kernel_ramp"],
                "offsets": old["bias_ramp"],
                "floor": old["ramp_floor"],
            }
            new["ramps"] = {"basis": basis, "kernel": old["ramps"]}
        if "waves" in old:
            new["waves"] = {
                "frequencies": old["kernel_wave"],
                "phases": old["bias_wave"],
                "kernel": old["waves"],
            }
        pack["weights"] = new


def _keep_less_of_the_rows(model: Json) -> None:
    """Format 1 kept rows to draw, and listed every category. Its counts show some to be rare."""
    if model["curves"]:
        del model["curves"]["points"]
    used = [column for column in model["schema"]["columns"] if column["kind"] != "unused"]
    for column, summary in zip(used, model["distributions"] or (), strict=False):
        marks, counts = summary["bins"]["marks"], summary["counts"]
        summary["is_whole"] = all(mark % 1 == 0 for mark in marks)
        if column["kind"] == "category":
            # The levels that have no mark share one count.
            rest = counts[-2] / max(1, len(column["levels"]) - len(marks))
            rows = dict(zip(marks, counts, strict=False))
            # This share rose with the levels of one row. Where they have no mark, any may be one.
            if summary["foreign_share"] * (sum(counts) + 1) > 2 and 1 not in rows.values():
                rest = 1
            codes = range(len(column["levels"]))
            column["unlisted"] = [code for code in codes if rows.get(code, rest) < LISTED_ROWS]


def _recover_extents(model: Json) -> None:
    """Format 1 kept limits one width outside each range, and nothing on what grows with time.

    So only a cell past those limits is noted, and none stops scoring.
    """
    used = [column for column in model["schema"]["columns"] if column["kind"] != "unused"]
    each = []
    for place, (column, own) in enumerate(zip(used, model["distributions"] or (), strict=False)):
        width = (own["highest"] - own["lowest"]) / 3
        if column["kind"] == "number" and math.isfinite(width):
            low, high = outward(own["lowest"] + width, own["highest"] - width)
            quiet = {"margins": [high - low] * 2, "stray_share": 1.0}
            each.append({"variable": place, "low": low, "high": high, **quiet})
    model["extents"] = {"each": each}


def _say_if_weighted(model: Json) -> None:
    model["evaluation"]["is_weighted"] = model["provenance"]["weight"] is not None


def _give_an_id(model: Json) -> None:
    """Format 1 had none. Its description, with the scores and the history, is as good as unique."""
    text = json.dumps({key: part for key, part in model.items() if key != "cutoff"}, sort_keys=True)
    model["provenance"]["id"] = hashlib.sha256(text.encode()).hexdigest()[:12]


def _count_unlabelled_rows(model: Json) -> None:
    """Format 1 had the count only in a note."""
    for note in model["provenance"]["notes"]:
        if found := re.fullmatch(r"Left out ([\d,]+) of the .*, whose target is blank\.", note):
            model["provenance"].setdefault("unlabelled_rows", int(found[1].replace(",", "")))


# For each format, the changes that lead to the next, in order. Each edits the model in place.
_STEPS: dict[int, tuple[Callable[[Json], None], ...]] = {
    1: (
        _give_an_id,  # first, so that no later change can alter it
        _count_unlabelled_rows,
        _gather_columns_in_schema,
        _read_cells_as_they_were_learned,
        _rename_analyses,
        _name_the_weights,
        _keep_less_of_the_rows,
        _recover_extents,
        _say_if_weighted,
    ),
}


def upgrade(description: str, version: int) -> str:
    """The JSON text of a model in format `version`, as today's format spells it."""
    if version == FORMAT_VERSION:
        return description
    model = json.loads(description)
    for older in range(version, FORMAT_VERSION):
        for change in _STEPS[older]:
            change(model)
    return json.dumps(model)
