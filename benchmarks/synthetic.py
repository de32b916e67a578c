"""Synthetic tables whose structure is known, each built to probe one weakness of networks."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.tables import BenchmarkTable

# The inputs, and the target that follows from them.
Generated = tuple[pd.DataFrame, np.ndarray]


def synthetic_tables(seed: int = 0) -> list[BenchmarkTable]:
    """Return the tables. Another seed gives new rows, and new rules where those are random."""
    designs = [
        (thresholds, "sharp", "binary", 5000),
        (random_tree, "sharp", "binary", 8000),
        (limits_by_category, "sharp", "binary", 4000),
        (graded_bands, "sharp", "multiclass", 4000),
        (tariff_steps, "sharp", "regression", 5000),
        (checklist, "sharp", "binary", 2000),
        (products, "interactions", "regression", 5000),
        (parity, "interactions", "binary", 6000),
        (useless_columns, "useless columns", "binary", 3000),
        (heavy_tails, "heavy tails", "regression", 6000),
        (rare_class, "rare classes", "binary", 10_000),
        (many_levels, "many levels", "regression", 8000),
    ]
    tables = []
    for index, (design, family, task, rows) in enumerate(designs):
        inputs, target = design(np.random.default_rng([seed, index]), rows)
        tables.append(BenchmarkTable(design.__name__, inputs.assign(y=target), "y", task, family))
    return tables


def thresholds(rng: Generator, rows: int) -> Generated:
    """A union of three boxes in five of eight columns."""
    x = rng.normal(size=(8, rows))
    inside = (x[0] > 0.43) & (x[1] < 0.21) | (np.abs(x[2]) < 0.37) & (x[3] > -0.3) | (x[4] > 1.55)
    return _frame(x), _mislabel(rng, inside, 0.01)


def random_tree(rng: Generator, rows: int) -> Generated:
    """A decision tree five levels deep, on ten skewed columns."""
    x = rng.lognormal(size=(10, rows))
    node = np.zeros(rows, dtype=int)
    for _ in range(5):
        right = np.zeros(rows, dtype=bool)
        for here in (node == number for number in np.unique(node)):
            values = x[rng.integers(len(x)), here]
            right[here] = values > np.quantile(values, rng.uniform(0.3, 0.7))
        node = 2 * node + right
    return _frame(x), _mislabel(rng, rng.permutation(32)[node] % 2, 0.01)


def limits_by_category(rng: Generator, rows: int) -> Generated:
    """A claim passes under its plan's limit, if it comes after its region's waiting time."""
    plan, region = rng.integers(8, size=rows), rng.integers(5, size=rows)
    amount, months = rng.lognormal(6, 1, rows).round(2), rng.integers(60, size=rows)
    passes = (amount < rng.lognormal(6.4, 0.6, 8)[plan]) & (
        months >= rng.integers(3, 25, 5)[region]
    )
    inputs = _frame(rng.normal(size=(3, rows))).assign(
        plan=_names("plan", plan), region=_names("region", region), amount=amount, months=months
    )
    return inputs, _mislabel(rng, passes, 0.005)


def graded_bands(rng: Generator, rows: int) -> Generated:
    """The worst of three marks sets one of five grades, and a fourth column can lift it."""
    x = rng.uniform(0, 100, size=(7, rows)).round(1)
    worst = np.digitize(x[:3], [8, 22, 41]).min(axis=0)
    return _frame(x), _names("grade", _mislabel(rng, worst + (x[3] > 72), 0.01))


def tariff_steps(rng: Generator, rows: int) -> Generated:
    """A price that jumps at set points, with a surcharge where two conditions meet."""
    x = rng.uniform(size=(6, rows))
    band = np.array([5, 9, 16, 18, 30])[np.digitize(x[0], [0.13, 0.37, 0.58, 0.86])]
    price = band * np.where(x[1] > 0.66, 1.5, 1) + 8 * ((x[2] > 0.71) & (x[3] < 0.45))
    return _frame(x), price + rng.normal(0, 0.5, rows)


def checklist(rng: Generator, rows: int) -> Generated:
    """Three or more of five readings are out of range."""
    x = rng.normal(100, 15, size=(9, rows)).round()
    points = (x[:5] > rng.integers(92, 112, size=(5, 1))).sum(axis=0)
    return _frame(x), _mislabel(rng, points >= 3, 0.01)


def products(rng: Generator, rows: int) -> Generated:
    """Smooth products of pairs and of a triple; no column tells anything alone."""
    x = rng.normal(size=(10, rows))
    signal = x[0] * x[1] + 2 * np.sin(x[2] * x[3]) + np.tanh(x[4]) * x[5] * x[6]
    return _frame(x), signal + rng.normal(0, 0.5, rows)


def parity(rng: Generator, rows: int) -> Generated:
    """The odds turn on the signs of two columns and a category, all together."""
    x, kind = rng.normal(size=(8, rows)), rng.integers(4, size=rows)
    logit = 3 * np.tanh(2 * x[0]) * np.tanh(2 * x[1]) * np.where(kind % 2, 1, -1) + 0.5 * x[2]
    return _frame(x).assign(kind=_names("kind", kind)), _coin(rng, logit)


def useless_columns(rng: Generator, rows: int) -> Generated:
    """Five columns of a hundred matter."""
    x = rng.normal(size=(100, rows))
    logit = 1.5 * x[0] + (x[1] ** 2 - 1) + 1.5 * x[2] * x[3] + 2 * np.sin(2 * x[4])
    return _frame(x[rng.permutation(100)]), _coin(rng, logit)


def heavy_tails(rng: Generator, rows: int) -> Generated:
    """Inputs that span orders of magnitude, and a skewed target whose noise multiplies."""
    sizes, shocks = rng.lognormal(0, 2, size=(4, rows)), rng.standard_t(1.5, size=(4, rows))
    level = 0.35 * np.log(sizes[0]) + 0.3 * np.log1p(sizes[1]) + 0.5 * np.tanh(shocks[0] / 3)
    return _frame(np.vstack([sizes, shocks])), 100 * np.exp(level + rng.normal(0, 0.3, rows))


def rare_class(rng: Generator, rows: int) -> Generated:
    """About one row in fifty is positive."""
    x = rng.normal(size=(12, rows))
    logit = -6.3 + 1.3 * x[0] + 0.8 * np.abs(x[1]) + 2.5 * ((x[2] > 1) & (x[3] < 0)) + 0.6 * x[4]
    return _frame(x), _coin(rng, logit)


def many_levels(rng: Generator, rows: int) -> Generated:
    """Categories of 600 and 80 levels, most of them rare, and a third that tells nothing."""
    x = rng.normal(size=(4, rows))
    shop, product, till = (
        (levels * rng.random(rows) ** 2).astype(int) for levels in (600, 80, 300)
    )
    signal = rng.normal(size=600)[shop] + rng.normal(1, 0.7, 80)[product] * x[0] + np.abs(x[1])
    inputs = _frame(x).assign(
        shop=_names("shop", shop), product=_names("product", product), till=_names("till", till)
    )
    return inputs, signal + rng.normal(0, 0.5, rows)


def _frame(columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({f"x{index}": column for index, column in enumerate(columns)})


def _names(prefix: str, codes: np.ndarray) -> np.ndarray:
    return np.array([f"{prefix}_{code}" for code in codes])


def _coin(rng: Generator, logit: np.ndarray) -> np.ndarray:
    return (rng.logistic(size=len(logit)) < logit).astype(int)


def _mislabel(rng: Generator, labels: np.ndarray, share: float) -> np.ndarray:
    """Give `share` of the rows another class, at random."""
    classes = int(labels.max()) + 1
    wrong = (labels + rng.integers(1, classes, len(labels))) % classes
    return np.where(rng.random(len(labels)) < share, wrong, labels)
