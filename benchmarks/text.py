"""Tables with free text: loss and time beside CatBoost and a linear model, and a million reviews.

python -m benchmarks.text peers DATA_FOLDER/text
python -m benchmarks.text million DATA_FOLDER/text
"""

import argparse
import json
import statistics
import tempfile
import time
import warnings
from pathlib import Path

from benchmarks.processes import call, measure
from benchmarks.stopwatch import median_seconds

TOOLS = ("neurotab", "neurotab, text ignored", "CatBoost", "TF-IDF, linear")
BATCH_ROWS = 50_000


def _table(folder: str, name: str):
    from benchmarks.tables import read_manifest, real_tables

    table = next(each for each in real_tables(Path(folder)) if each.name == name)
    return table, read_manifest(Path(folder))[name]["text"]


def _neurotab(table, train, ignored):
    import neurotab
    import neurotab.training.pipeline  # so that importing is not timed, as for the peers

    def fit():
        model = neurotab.train(train, target=table.target, task=table.task, ignore=ignored)
        return model, lambda rows: table.predicted(model.predict(rows, scores_only=True))

    return fit


def _words_apart(table, rows, texts):
    """The inputs with no gap in any column of strings, and the names of the categories."""
    inputs = rows.drop(columns=table.target)
    strings = list(inputs.select_dtypes(exclude="number"))
    inputs[strings] = inputs[strings].fillna("").astype(object)
    return inputs, [name for name in strings if name not in texts]


def _catboost(table, train, texts):
    import catboost

    is_number = table.task == "regression"
    inputs, categories = _words_apart(table, train, texts)
    model = (catboost.CatBoostRegressor if is_number else catboost.CatBoostClassifier)(
        cat_features=categories, text_features=texts, verbose=0, allow_writing_files=False
    )
    predict = model.predict if is_number else model.predict_proba

    def fit():
        model.fit(inputs, table.truth(train))
        return model, lambda rows: predict(_words_apart(table, rows, texts)[0])

    return fit


def _linear(table, train, texts):
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    inputs, categories = _words_apart(table, train, texts)
    numbers = list(inputs.select_dtypes("number"))
    columns = make_column_transformer(
        *((TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), c) for c in texts),
        (OneHotEncoder(handle_unknown="ignore"), categories),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
    )
    is_number, grid = table.task == "regression", [0.1, 0.3, 1, 3, 10]
    search = (
        GridSearchCV(Ridge(), {"alpha": grid}, cv=3)
        if is_number
        else GridSearchCV(
            LogisticRegression(max_iter=500), {"C": grid}, cv=3, scoring="neg_log_loss"
        )
    )
    model = make_pipeline(columns, search)

    def fit():
        model.fit(inputs, table.truth(train))
        predict = model.predict if is_number else model.predict_proba
        return model, lambda rows: predict(_words_apart(table, rows, texts)[0])

    return fit


def run_tool(folder: str, name: str, tool: str, seed: str) -> None:
    """Fit once, in a process that has compiled nothing, and print the figures."""
    warnings.simplefilter("ignore")
    table, texts = _table(folder, name)
    train, test = table.split(int(seed))
    prepare = {"CatBoost": _catboost, "TF-IDF, linear": _linear}.get(tool, _neurotab)
    fit = prepare(table, train, [] if tool == "neurotab" else texts)
    start = time.perf_counter()
    model, predict = fit()
    found = {"seconds": time.perf_counter() - start, "loss": table.loss(test, predict(test))}
    if seed == "0" and tool != "neurotab, text ignored":
        # Each text is made a little different, so that no tool gains from repeats.
        batch = table.frame.sample(BATCH_ROWS, replace=True, random_state=0, ignore_index=True)
        batch[texts[-1]] = batch[texts[-1]] + " " + batch.index.astype(str)
        found["rows a second"] = BATCH_ROWS / median_seconds(lambda: predict(batch))
    if tool == "neurotab":
        records = json.loads(test[:200].to_json(orient="records"))
        seconds = median_seconds(lambda: [model.predict(record) for record in records])
        found["one row"] = seconds / len(records)
        metric = "rmse" if table.task == "regression" else "log_loss"
        found["reported"] = model.evaluation.to_dict()["metrics"][metric]
    print(json.dumps(found))


def peers(folder: Path, tools: list[str], first_seed_only: bool) -> None:
    entries = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    print("| Table | Tool | Loss | Training | Rows a second | One row | Reported loss |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for entry in entries:
        seeds = range(3 if entry["rows"] < 3000 and not first_seed_only else 1)
        for tool in tools:
            runs = [measure(call(run_tool, folder, entry["file"], tool, seed)) for seed in seeds]
            found = [json.loads(run.output.splitlines()[-1]) for run in runs]
            loss, seconds = (statistics.mean(f[key] for f in found) for key in ("loss", "seconds"))
            first, cells = found[0], [entry["file"], tool, f"{loss:.4g}", f"{seconds:.1f} s"]
            cells.append(f"{first['rows a second']:,.0f}" if "rows a second" in first else "")
            cells.append(f"{1000 * first['one row']:.2f} ms" if "one row" in first else "")
            reported = [
                statistics.mean(f["reported"][key] for f in found)
                for key in first.get("reported", {})
                if key in ("value", "low", "high")
            ]
            cells.append("{:.4g} ({:.4g} to {:.4g})".format(*reported) if reported else "")
            print("|", " | ".join(cells), "|", flush=True)


def write_reviews(folder: str, path: str, rows: str) -> None:
    """Synthetic reviews, each of three parts of real ones that share an outcome."""
    import numpy as np
    import polars as pl

    real = pl.read_csv(Path(folder) / "clothing_reviews.csv").drop("", "Rating", "Clothing ID")
    real, rng = (
        real.drop_nulls(["Review Text", "Class Name"]).sort("Recommended IND"),
        np.random.default_rng(0),
    )
    outcome, words = real["Recommended IND"].to_numpy(), pl.col("Review Text").str.split(" ")
    parts = real.select(
        words.list.slice(words.list.len() * n // 3, words.list.len() // 3)
        .list.join(" ")
        .alias(str(n))
        for n in range(3)
    )
    chosen = rng.integers(len(real), size=int(rows))
    low, high = (np.searchsorted(outcome, outcome[chosen], side) for side in ("left", "right"))
    first, second, third = (part.gather(rng.integers(low, high)) for part in parts)
    titles = real["Title"].gather(rng.integers(low, high))
    texts = (first + " " + second + " " + third).alias("Review Text")
    real[chosen].with_columns(titles, texts, Age=rng.integers(18, 90, int(rows))).write_csv(path)


def million(folder: Path, rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table, model = Path(scratch) / "reviews.csv", Path(scratch) / "m.ntab"
        measure(call(write_reviews, folder, table, rows))
        print(f"{rows:,} reviews in {table.stat().st_size / 1e6:,.0f} MB")
        for words in (
            ["train", table, "--target", "Recommended IND", "-o", model],
            ["predict", model, table, "--scores-only", "-o", Path(scratch) / "scores.csv"],
        ):
            run = measure(["-m", "neurotab", *words])
            print(f"{words[0]}: exit {run.status}, {run.seconds:.0f} s, {run.peak_mb:,.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["peers", "million"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tool", action="append", choices=TOOLS)
    parser.add_argument("--first-seed-only", action="store_true")
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    if given.job == "peers":
        peers(given.folder.resolve(), given.tool or TOOLS, given.first_seed_only)
    else:
        million(given.folder.resolve(), given.rows)
