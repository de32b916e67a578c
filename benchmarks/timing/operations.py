"""What is timed, in the order of the tables, and on which shapes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import call
from benchmarks.timing import deployed, peer, verbs
from benchmarks.timing.shapes import (
    FEW,
    FEW_ROWS,
    MODEL,
    NEW,
    ONE_ROW,
    ONNX,
    PEER_MODEL,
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

    @property
    def is_command(self) -> bool:
        return isinstance(self.work, str)

    def arguments(self, shape: Shape, folder: Path, peer_seconds: float) -> list[object]:
        """The interpreter's arguments."""
        if not isinstance(self.work, str):
            return call(self.work, *[peer_seconds] * (self.work is peer.fit))
        words = self.work.format(effort=shape.effort, options=shape.options).split()
        if words[-1] == "--set":
            row = json.loads((folder / ONE_ROW).read_text())
            pairs = [f"--set={name}={'' if cell is None else cell}" for name, cell in row.items()]
            words[-1:] = pairs
        return ["-m", "neurotab", *words]


_SMALL, _SMALLER = ("200",), ("200", "10k")
_LEARN, _SCORE = f"{TRAIN} --target y", "-o scored.csv"

OPERATIONS = (
    Operation(
        "train",
        "`train`",
        f"train {_LEARN} --effort {{effort}} {{options}} -o {MODEL}",
        None,
        MODEL,
    ),
    Operation("catboost-train", "*CatBoost, training*", peer.fit, None, PEER_MODEL),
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
    Operation("set", "`predict --set`", f"predict {MODEL} --set"),
    Operation("evaluate", "`evaluate`", f"evaluate {MODEL} {NEW}"),
    Operation("explain", "`explain`, with a table", f"explain {MODEL} {NEW}"),
    Operation("drift", "`drift`", f"drift {MODEL} {NEW}"),
    Operation("describe", "`describe`", f"describe {MODEL}"),
    Operation(
        "threshold", "`threshold`", f"threshold {MODEL} --recall {RECALL}", for_two_classes=True
    ),
    Operation("export", "`export`", f"export {MODEL} -o {ONNX}", makes=ONNX),
    Operation("demo", "`demo`, on its own table", "demo", needs=None, shapes=_SMALL),
    Operation("recipe", "`recipe`", "recipe", needs=None, shapes=_SMALL),
    Operation("python-train", "`neurotab.train`", verbs.train, needs=None, shapes=_SMALLER),
    Operation("python-tune", "`neurotab.tune`", verbs.tune, needs=None, shapes=_SMALL),
    Operation("python-model", "`neurotab.load`, and verbs with no table", verbs.without_a_table),
    Operation("python-predict", "`model.predict`", verbs.predict),
    Operation("python-top", "`model.predict(top=)`", verbs.top, for_two_classes=True),
    Operation("python-reasons", "`model.predict(explain=)`", verbs.reasons, shapes=_SMALLER),
    Operation("catboost-predict", "*CatBoost, predicting*", peer.predict, needs=PEER_MODEL),
    Operation("python-evaluate", "`model.evaluate`", verbs.evaluate),
    Operation("python-explain", "`model.explain`", verbs.explain, shapes=_SMALLER),
    Operation("python-drift", "`model.drift`", verbs.drift),
    Operation("python-export", "`model.export`", verbs.export, shapes=_SMALLER),
    Operation("classifier", "`NeurotabClassifier`", verbs.classifier, needs=None, shapes=_SMALLER),
    Operation("regressor", "`NeurotabRegressor`", verbs.regressor, needs=None, shapes=_SMALLER),
    Operation("http-row", "`serve`, one row", deployed.http_row),
    Operation("http-bodies", "`serve`, JSON records and a file", deployed.http_bodies),
    Operation("onnx", "ONNX Runtime", deployed.onnx_runtime, needs=ONNX),
)
