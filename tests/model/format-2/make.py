"""Train this folder's models on synthetic tables, and record their answers beside them.

    python tests/model/format-2/make.py

Run it only while format 2 is unreleased. After that these files stand for users' own, and must
stay as they are.
"""

import json
import warnings
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import neurotab
from neurotab.cli.demo import shop_orders

FOLDER = Path(__file__).parent
SMALL = neurotab.Recipe(
    layers=[neurotab.Layer(units=8)],
    optimiser=neurotab.Optimiser(learning_rate=0.01),
    training=neurotab.Training(epochs=8),
)


def days(numbers):
    return [str(date(2020, 1, 1) + timedelta(int(number))) for number in numbers]


def narrowed(name):
    """A part of the default model with few units, which keeps the file small."""
    recipe = neurotab.load_recipe(name)
    layers = tuple(layer.model_copy(update={"units": 8}) for layer in recipe.layers)
    return recipe.model_copy(update={"layers": layers})


def plain(rng, rows=4000):
    """A blend for two classes, with a code, a pair, a ratio, a date, weights and a cut-off."""
    debt, income = rng.lognormal(3, 0.8, (2, rows)).round(1)
    desk, (shop, plan) = rng.integers(20, size=rows), rng.integers(5, size=(2, rows))
    logits = 4 * (np.abs(np.log(debt / income)) < 0.4) + rng.normal(0, 0.8, 20)[desk]
    logits += rng.normal(0, 0.8, (5, 5))[shop, plan] + np.log(income) - 5
    table = pl.DataFrame(
        {
            "ref": np.arange(rows),
            "debt": np.where(rng.random(rows) < 0.03, -1, debt),
            "income": income,
            "desk": 100 + 7 * desk,
            "shop": np.array(list("ABCDE"))[shop],
            "plan": np.array(["basic", "plus", "pro", "team", "trial"])[plan],
            "joined": days(rng.integers(1500, size=rows)),
            "worth": rng.integers(1, 4, rows),
            "outcome": np.where(rng.logistic(size=rows) < logits, "left", "stayed"),
        }
    )
    options = {"weight": "worth", "missing": {"debt": -1}, "challengers": True}
    with mock.patch("neurotab.training.effort.load_recipe", narrowed):
        model = neurotab.train(table, target="outcome", compact=False, **options)
    found = model.to_dict()["found_inputs"]
    assert all(found.values()) and len(model.trained.predictor.parts) > 1, found
    return model.with_cutoff(model.threshold(miss_cost=9, action_cost=2)), table, "income"


def text(rng, rows=900):
    """A distilled network of three classes, which reads a note."""
    topics = {"bill": ["invoice", "refund"], "fault": ["broken", "déchiré"], "post": ["parcel"]}
    filler = ["please", "help", "my", "the", "again", "today", "with", "order", "thanks", "is"]
    size, told = rng.uniform(10, 90, rows).round(1), rng.choice(list(topics), rows)
    notes = [
        " ".join(rng.permutation([rng.choice(topics[topic]), *rng.choice(filler, 9)]))
        for topic in told
    ]
    desk = np.where(rng.logistic(size=rows) < (size - 75) / 6, "fault", told)
    table = pl.DataFrame({"size": size, "note": notes, "desk": desk})
    model = neurotab.train(table, target="desk", effort="fast", compact=True)
    assert model.trained.schema.used[1].kind == "text"
    return model, table, "size"


def constrained(rng, rows=1200):
    """A recipe's network of a number, with both directions, a rising trend and known towns."""
    size, age = rng.uniform(20, 120, rows).round(1), rng.integers(60, size=rows)
    town, day = rng.integers(120, size=rows), np.sort(rng.integers(900, size=rows))
    price = 40 + size - age / 3 + day / 15 + rng.normal(0, 20, 120)[town] + rng.normal(0, 4, rows)
    table = pl.DataFrame(
        {
            "size": size,
            "age": age,
            "town": [f"town {number}" for number in town],
            "height": rng.integers(900, size=120)[town],
            "sold": days(day),
            "price": price.round(1),
        }
    )
    directions = {"increasing": "size", "decreasing": "age"}
    model = neurotab.train(table, target="price", time="sold", recipe=SMALL, **directions)
    assert model.trained.predictor.trend
    return model, table, "size"


def log(_rng):
    """Spending, from a log and a joined table. The last customers' events are kept to score."""
    orders = shop_orders(500)
    people = orders.select(pl.col("customer_id").unique().sort())
    people = people.with_columns(size=pl.col("customer_id") * 37 % 50)
    roles = {"per": "customer_id", "time": "date", "horizon": "90d"}
    model = neurotab.train(orders, target="amount", join=people, recipe=SMALL, **roles)
    is_kept = pl.col("customer_id") >= 100_485
    orders.filter(is_kept).write_csv(FOLDER / "log.csv")
    people.filter(is_kept).write_csv(FOLDER / "log-joined.csv")
    derived = model.predict(FOLDER / "log.csv", join=FOLDER / "log-joined.csv")
    return model, derived, "days since last event"


def record(name, model, table, number):
    """`number` names a column in which the tests may cause drift."""
    model.save(path := FOLDER / f"{name}.ntab")
    model = neurotab.load(path)
    rows = table.select(model.trained.schema.names).head(3).to_dicts()
    if name != "log":  # whose rows must be those that its events give
        rows[2][number] = None
    options = {"explain": 1} | ({} if model.trained.target.classes else {"interval": 0.8})
    recorded = {
        "about": "Trained on a synthetic table.",
        "id": model.id,
        "rows": rows,
        "number": number,
        "options": options,
        "scores": model.predict(rows, scores_only=True, **options),
        "metrics": {key: score.value for key, score in model.evaluation.metrics.items()},
        "epochs": model.history.epochs,
        "leading_driver": model.explain().importances[0].column,
        "contributions": model.contributions(pl.DataFrame(rows)).contributions.ravel().tolist(),
    }
    content = json.dumps(recorded, indent=1, ensure_ascii=False)
    path.with_suffix(".json").write_text(content + "\n", encoding="utf-8")
    print(f"{path.name}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    warnings.simplefilter("ignore", neurotab.DataWarning)
    for make in (plain, text, constrained, log):
        record(make.__name__, *make(np.random.default_rng(0)))
