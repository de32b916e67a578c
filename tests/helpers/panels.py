"""Synthetic tables in which rows share a label: customers by month, houses by town, and shops."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl

import neurotab
from tests.helpers.users import TINY

MONTHS = 6


def monthly(customers=150, seed=0):
    """Its names say nothing, so only the cells can show that `k` is a customer and `m` a month."""
    random, rows = np.random.default_rng(seed), customers * MONTHS
    who, month = np.divmod(np.arange(rows), MONTHS)
    calls, spend = random.poisson(2, rows), random.gamma(3, 20, rows).round(2)
    odds = np.exp(0.8 * (calls - 3) - 0.02 * (spend - 60))
    return pl.DataFrame(
        {
            "k": [f"K{at:04}" for at in who],
            "m": [date(2024, at + 1, 1) for at in month],
            "age": random.integers(18, 80, customers)[who],
            "plan": random.choice(list("abcd"), customers)[who],
            "calls": calls,
            "spend": spend,
            "left": (random.random(rows) < odds / (1 + odds)).astype(int),
        }
    )


def houses(rows=1000):
    random = np.random.default_rng(0)
    town, area = random.choice(100, rows, p=random.dirichlet([1] * 100)), random.gamma(9, 12, rows)
    return pl.DataFrame(
        {
            "k": [f"T{at}" for at in town],
            "people": random.integers(1000, 90_000, 100)[town],
            "tax": random.uniform(1, 5, 100).round(2)[town],
            "schools": random.integers(1, 40, 100)[town],
            "area": area.round(1),
            "m": [date(2022, 1, 1) + timedelta(int(at)) for at in random.integers(0, 700, rows)],
            "y": (2000 * area + random.normal(3e5, 2e4, rows)).round(),
        }
    )


def shops(count, weeks, products):
    random, rows = np.random.default_rng(0), count * weeks * products
    shop, week, product = np.unravel_index(np.arange(rows), (count, weeks, products))
    size = random.integers(100, 900, count)[shop]
    return pl.DataFrame(
        {
            "k": [f"S{at}" for at in shop],
            "m": [date(2023, 1, 2) + timedelta(7 * int(at)) for at in week],
            "product": product,
            "size": size,
            "price": random.uniform(1, 9, rows).round(2),
            "y": (size + random.normal(0, 20, rows)).round(1),
        }
    )


@cache
def monthly_model():
    return neurotab.train(monthly(), target="left", recipe=TINY)


def latest_of_each(scored, subject, time, count, by="probability_1"):
    """What `--top` should give, by plain sorting."""
    latest = {}
    for place, row in enumerate(scored.iter_rows(named=True)):
        key = place if row[subject] is None else (row[subject],)
        rank = (row[time] is not None, row[time], place) if time else (place,)
        latest[key] = max(latest.get(key, rank), rank)
    rows = scored[sorted(rank[-1] for rank in latest.values())]
    return rows.sort(by, descending=True, maintain_order=True).head(count)
