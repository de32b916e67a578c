"""CatBoost with its defaults, stopped at a deadline. Each function runs in a process of its own."""

import time
from types import SimpleNamespace

from benchmarks.scale import CATEGORIES
from benchmarks.stopwatch import median_seconds, print_step, step
from benchmarks.timing.shapes import (
    FEW_ROWS,
    NEW,
    PEER_MODEL,
    TEXT,
    TRAIN,
    read_keywords,
    read_pandas,
)

DEFAULT_TREES = 1000


def fit(most_seconds: str) -> None:
    """Like the command `train`, this counts importing, reading and saving."""
    start = time.perf_counter()
    from catboost import CatBoostClassifier

    frame, truth = read_pandas(TRAIN)
    deadline, grown = time.perf_counter() + float(most_seconds), []

    def after_iteration(_) -> bool:
        grown.append(time.perf_counter())
        return len(grown) < 2 or grown[-1] < deadline

    keywords, ways = read_keywords(), {"increasing": 1, "decreasing": -1}
    model = CatBoostClassifier(
        cat_features=[*CATEGORIES],
        text_features=[TEXT] if TEXT in frame else None,
        monotone_constraints={keywords[way]: ways[way] for way in ways if way in keywords} or None,
        verbose=0,
        allow_writing_files=False,
    )
    model.fit(frame, truth, callbacks=[SimpleNamespace(after_iteration=after_iteration)])
    model.save_model(PEER_MODEL)
    seconds = time.perf_counter() - start
    print_step("*CatBoost, training*", seconds, _trees(model))
    left = (DEFAULT_TREES - len(grown)) * (grown[-1] - grown[0]) / (len(grown) - 1)
    print_step(f"*CatBoost, {DEFAULT_TREES:,} trees at that pace*", seconds + left)


def predict() -> None:
    from catboost import CatBoostClassifier, Pool

    frame, _ = read_pandas(NEW)
    model, row = CatBoostClassifier().load_model(PEER_MODEL), frame.iloc[0].tolist()
    trees = _trees(model)
    with step("*CatBoost, predicting*", trees):
        model.predict_proba(frame)
    one = median_seconds(lambda: model.predict_proba(row, thread_count=1))
    print_step("*CatBoost, one row*", one, trees)
    few = Pool(
        frame.head(FEW_ROWS), cat_features=[*CATEGORIES], text_features=[TEXT] * (TEXT in frame)
    )
    with step(f"*CatBoost, Shapley values, {FEW_ROWS} rows*", trees):
        model.get_feature_importance(few, type="ShapValues")


def _trees(model) -> str:
    return f"{model.tree_count_} trees" if model.tree_count_ < DEFAULT_TREES else ""
