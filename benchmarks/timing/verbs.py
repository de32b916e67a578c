"""The Python verbs and the estimators. Each function runs in a process of its own.

Loading the model and reading the frame come before the clock starts, but count as memory.
"""

from benchmarks.stopwatch import median_seconds, print_step, step
from benchmarks.timing.shapes import FEW, MODEL, NEW, TRAIN, read_frame, read_pandas, read_row

TOP, REASONS, TRIALS, RECALL = 100, 3, 2, 0.8


def _model():
    import neurotab

    return neurotab.load(MODEL)


def train() -> None:
    from neurotab import train

    frame = read_frame(TRAIN)
    with step("`neurotab.train`"):
        train(frame, target="y")


def tune() -> None:
    from neurotab import tune

    frame = read_frame(TRAIN)
    with step(f"`neurotab.tune`, {TRIALS} trials, fast"):
        tune(frame, target="y", trials=TRIALS, effort="fast")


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
    with step(f"`model.predict(explain={REASONS})`, {len(frame)} rows"):
        model.predict(frame, explain=REASONS)


def evaluate() -> None:
    model, frame = _model(), read_frame(NEW)
    with step("`model.evaluate`"):
        model.evaluate(frame)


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

    _fit_and_predict(NeurotabClassifier(), "y")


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
