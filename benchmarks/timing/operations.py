"""What is timed, in the order of the tables, and on which shapes."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import call
from benchmarks.timing import deployed, peer, verbs
from benchmarks.timing.shapes import (
    DATABASE,
    FEW,
    FEW_ROWS,
    MODEL,
    NEW,
    ONE_ROW,
    ONNX,
    PEER_MODEL,
    RIVAL,
    SHAPES,
    TRAIN,
    Shape,
)
from benchmarks.timing.verbs import REASONS, RECALL, TOP, TRIALS


@dataclass(frozen=True)
class Operation:
    """One process: a command, timed whole, or a function that prints the times of its steps."""

    name: str
    title: str
    work: str | Callable
    needs: str | None = MODEL
    makes: str | None = None
    shapes: tuple[str, ...] = tuple(SHAPES)
    for_two_classes: bool = False
    for_tables: bool = False  # and not for logs
    trains: bool = False  # although it needs a model

    @property
    def is_command(self) -> bool:
        return isinstance(self.work, str)

    def arguments(self, shape: Shape, folder: Path, peer_seconds: float) -> list[object]:
        """The interpreter's arguments."""
        if not isinstance(self.work, str):
            given = {peer.fit: [peer_seconds], verbs.evaluate_further: [shape.by]}
            return call(self.work, *given.get(self.work, ()))
        words = shlex.split(self.work.format(shape=shape))
        if words[-1] == "--set":
            row = json.loads((folder / ONE_ROW).read_text())
            pairs = [f"--set={name}={'' if cell is None else cell}" for name, cell in row.items()]
            words[-1:] = pairs
        return ["-m", "neurotab", *words]


_SMALL, _SMALLER = ("200",), ("200", "10k")
_EACH_SORT = (*_SMALLER, "monotone", "text", "log")
_BY_SIZE = (*_SMALLER, "1m", "log", "log-large")
_LEARN, _SCORE = f"{TRAIN} {{shape.options}}", "-o scored.csv"
_TRAIN = f"train {_LEARN} --effort {{shape.effort}}"

OPERATIONS = (
    Operation("train", "`train`", f"{_TRAIN} -o {MODEL}", None, MODEL),
    Operation(
        "catboost-train", "*CatBoost, training*", peer.fit, None, PEER_MODEL, for_tables=True
    ),
    # It waits for the first model only so that `compare` finds both.
    Operation(
        "train-report",
        "`train --report`",
        f"{_TRAIN} --seed 1 --report report.html -o {RIVAL}",
        makes=RIVAL,
        shapes=(*_SMALLER, "1m", "log"),
        trains=True,
    ),
    Operation(
        "challengers",
        "`train --challengers`",
        f"{_TRAIN} --challengers -o challenged.ntab",
        needs=None,
        shapes=_SMALLER,
    ),
    Operation(
        "retrain",
        "`retrain`",
        f"retrain {MODEL} {NEW} --force -o retrained.ntab",
        shapes=(*_SMALLER, "log"),
        trains=True,
    ),
    Operation(
        "tune",
        f"`tune`, {TRIALS} trials, fast",
        f"tune {_LEARN} --trials {TRIALS} --effort fast -o tuned.ntab",
        needs=None,
        shapes=_SMALLER,
    ),
    Operation("predict", "`predict`", f"predict {MODEL} {NEW} {_SCORE}"),
    Operation(
        "top",
        f"`predict --top {TOP}`",
        f"predict {MODEL} {NEW} --top {TOP} {_SCORE}",
        for_two_classes=True,
    ),
    Operation(
        "reasons",
        f"`predict --explain {REASONS}`, {FEW_ROWS} rows",
        f"predict {MODEL} {FEW} --explain {REASONS} {_SCORE}",
    ),
    Operation(
        "calls",
        f"`predict --top {TOP} --explain {REASONS}`, to a call list",
        f"predict {MODEL} {NEW} --top {TOP} --explain {REASONS} -o calls.xlsx",
        shapes=(*_BY_SIZE, "text"),
        for_two_classes=True,
    ),
    Operation(
        "sqlite-in",
        "`predict`, from SQLite",
        f"predict {MODEL} {DATABASE} --table new {_SCORE}",
        shapes=_BY_SIZE,
    ),
    Operation(
        "sqlite-out",
        "`predict`, to SQLite",
        f"predict {MODEL} {NEW} -o {DATABASE} --into scores",
        shapes=_BY_SIZE,
    ),
    Operation("set", "`predict --set`", f"predict {MODEL} --set", for_tables=True),
    Operation("evaluate", "`evaluate`", f"evaluate {MODEL} {NEW}"),
    Operation(
        "by", "`evaluate --by`", f"evaluate {MODEL} {NEW} --by {{shape.by!r}}", shapes=_BY_SIZE
    ),
    Operation(
        "report",
        "`evaluate --report`",
        f"evaluate {MODEL} {NEW} --report report.html",
        shapes=_BY_SIZE,
    ),
    Operation(
        "compare",
        "`compare`, two models",
        f"compare {MODEL} {RIVAL} {NEW}",
        needs=RIVAL,
        shapes=(*_SMALLER, "1m", "log"),
    ),
    Operation("explain", "`explain`, with a table", f"explain {MODEL} {NEW}"),
    Operation("drift", "`drift`", f"drift {MODEL} {NEW}"),
    Operation("describe", "`describe`", f"describe {MODEL}"),
    Operation(
        "threshold", "`threshold`", f"threshold {MODEL} --recall {RECALL}", for_two_classes=True
    ),
    Operation("export", "`export`", f"export {MODEL} -o {ONNX}", makes=ONNX),
    Operation("demo", "`demo`, on its own table", "demo", needs=None, shapes=_SMALL),
    Operation("recipe", "`recipe`", "recipe", needs=None, shapes=_SMALL),
    Operation("python-train", "`neurotab.train`", verbs.train, needs=None, shapes=_EACH_SORT),
    Operation(
        "python-challengers",
        "`neurotab.train(challengers=)`",
        verbs.challengers,
        needs=None,
        shapes=_SMALL,
    ),
    Operation("python-retrain", "`neurotab.retrain`", verbs.retrain, shapes=_SMALL, trains=True),
    Operation("python-tune", "`neurotab.tune`", verbs.tune, needs=None, shapes=_SMALL),
    Operation("python-model", "`neurotab.load`, and verbs with no table", verbs.without_a_table),
    Operation("python-predict", "`model.predict`", verbs.predict),
    Operation("python-top", "`model.predict(top=)`", verbs.top, for_two_classes=True),
    Operation("python-reasons", "`model.predict(explain=)`", verbs.reasons, shapes=_EACH_SORT),
    Operation(
        "python-write",
        "A call list and SQLite, from Python",
        verbs.write,
        shapes=_SMALLER,
        for_two_classes=True,
    ),
    Operation(
        "catboost-predict",
        "*CatBoost, predicting*",
        peer.predict,
        needs=PEER_MODEL,
        for_tables=True,
    ),
    Operation("python-evaluate", "`model.evaluate`", verbs.evaluate),
    Operation(
        "python-by",
        "`model.evaluate(by=)` and `(report=)`",
        verbs.evaluate_further,
        shapes=_SMALLER,
    ),
    Operation("python-compare", "`neurotab.compare`", verbs.compare, needs=RIVAL, shapes=_SMALLER),
    Operation("python-explain", "`model.explain`", verbs.explain, shapes=_SMALLER),
    Operation("python-drift", "`model.drift`", verbs.drift),
    Operation("python-export", "`model.export`", verbs.export, shapes=_SMALLER),
    Operation(
        "classifier",
        "`NeurotabClassifier`",
        verbs.classifier,
        needs=None,
        shapes=_EACH_SORT,
        for_tables=True,
    ),
    Operation(
        "regressor",
        "`NeurotabRegressor`",
        verbs.regressor,
        needs=None,
        shapes=_SMALLER,
        for_tables=True,
    ),
    Operation("http-row", "`serve`, one row", deployed.http_row, for_tables=True),
    Operation("http-bodies", "`serve`, JSON records and a file", deployed.http_bodies),
    Operation("onnx", "ONNX Runtime", deployed.onnx_runtime, needs=ONNX, for_tables=True),
)
