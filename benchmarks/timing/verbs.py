"""The Python verbs and the estimators. Each function runs in a process of its own.

Loading the model and reading the frame come before the clock starts, but count as memory.
"""

from benchmarks.stopwatch import median_seconds, print_step, step
from benchmarks.timing.shapes import (
    DATABASE,
    FEW,
    FEW_ROWS,
    MODEL,
    NEW,
    RIVAL,
    TRAIN,
    read_frame,
    read_keywords,
    read_pandas,
    read_row,
)

TOP, REASONS, TRIALS, RECALL = 100, 3, 2, 0.8


def _model():
    import neurotab

    return neurotab.load(MODEL)


def train() -> None:
    from neurotab import train

    frame = read_frame(TRAIN)
    with step("`neurotab.train`"):
        train(frame, **read_keywords())


def challengers() -> None:
    from neurotab import train

    frame = read_frame(TRAIN)
    with step("`neurotab.train(challengers=True)`"):
        train(frame, challengers=True, **read_keywords())


def retrain() -> None:
    from neurotab import retrain

    model, frame = _model(), read_frame(NEW)
    with step("`neurotab.retrain`"):
        retrain(model, frame, force=True)


def compare() -> None:
    from neurotab import compare, load

    model, rival, frame = _model(), load(RIVAL), read_frame(NEW)
    with step("`neurotab.compare`"):
        compare(model, rival, frame)


def tune() -> None:
    from neurotab import tune

    frame = read_frame(TRAIN)
    with step(f"`neurotab.tune`, {TRIALS} trials, fast"):
        tune(frame, trials=TRIALS, effort="fast", **read_keywords())


def without_a_table() -> None:
    """These need little beside the model, so they share a process."""
    from neurotab import load

    row = read_row()
    with step("`neurotab.load`"):
        model = load(MODEL)
    with step("`model.save`"):
        model.save("copy.ntab")
    with step("`model.describe`"):
        model.describe()
    if model.trained.target.task == "binary":
        with step("`model.threshold`"):
            model.threshold(recall=RECALL)
    if not model.trained.derivation:
        print_step("`model.predict`, one row", median_seconds(lambda: model.predict(row)))


def predict() -> None:
    model, frame = _model(), read_frame(NEW)
    with step("`model.predict`"):
        model.predict(frame)


def top() -> None:
    model, frame = _model(), read_frame(NEW)
    with step(f"`model.predict(top={TOP})`"):
        model.predict(frame, top=TOP)


def reasons() -> None:
    model, frame = _model(), read_frame(FEW)
    with step(f"`model.predict(explain={REASONS})`, {FEW_ROWS} rows"):
        model.predict(frame, explain=REASONS)


def evaluate() -> None:
    model, frame = _model(), read_frame(NEW)
    with step("`model.evaluate`"):
        model.evaluate(frame)


def evaluate_further(by: str) -> None:
    model, frame = _model(), read_frame(NEW)
    with step("`model.evaluate(by=)`"):
        model.evaluate(frame, by=by)
    with step("`model.evaluate(report=)`"):
        model.evaluate(frame, report="report.html")


def write() -> None:
    model, frame = _model(), read_frame(NEW)
    with step("`model.write_predictions`, a call list"):
        model.write_predictions(frame, "calls.xlsx", top=TOP, explain=REASONS)
    with step("`model.write_predictions`, to SQLite"):
        model.write_predictions(frame, DATABASE, into="scores")
    with step("`model.predict`, from SQLite"):
        model.predict(DATABASE, table="new")


def explain() -> None:
    model, frame = _model(), read_frame(NEW)
    with step("`model.explain`"):
        model.explain(frame)


def drift() -> None:
    model, frame = _model(), read_frame(NEW)
    with step("`model.drift`"):
        model.drift(frame)


def export() -> None:
    model = _model()
    with step("`model.export`"):
        model.export("copy.onnx")


def classifier() -> None:
    from neurotab.sklearn import NeurotabClassifier

    keywords = read_keywords()
    target = keywords.pop("target")
    _fit_and_predict(NeurotabClassifier(**keywords), target)


def regressor() -> None:
    from neurotab.sklearn import NeurotabRegressor

    _fit_and_predict(NeurotabRegressor(), "x0")


def _fit_and_predict(estimator, target: str) -> None:
    name = type(estimator).__name__
    (frame, truth), (new, _) = read_pandas(TRAIN, target), read_pandas(NEW, target)
    known = truth.notna()
    frame, truth = frame[known], truth[known]
    with step(f"`{name}.fit`"):
        estimator.fit(frame, truth)
    with step(f"`{name}.predict`"):
        estimator.predict(new)
