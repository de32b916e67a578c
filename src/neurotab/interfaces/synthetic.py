"""A made-up bank's customers, for the demo."""

import numpy as np
import polars as pl


def bank_customers(rows: int, seed: int = 0) -> pl.DataFrame:
    """Synthetic customers, about a fifth of whom leave. Salary, tenure and cards play no part."""
    random = np.random.default_rng(seed)
    country = random.choice(["France", "Germany", "Spain"], rows, p=[0.5, 0.25, 0.25])
    age = np.clip(random.lognormal(3.63, 0.26, rows), 18, 90).astype(int)
    products = random.choice([1, 2, 3, 4], rows, p=[0.5, 0.44, 0.05, 0.01])
    is_active = random.random(rows) < 0.5
    balance = np.abs(random.normal(115_000, 32_000, rows)) * (random.random(rows) < 0.65)
    credit = np.clip(random.normal(650, 95, rows), 350, 850).astype(int)
    log_odds = (
        -2.6
        + np.exp(-np.square((age - 55) / 11)) * np.where(is_active, 2.0, 3.6)
        + np.array([0.0, -1.5, 2.4, 4.0])[products - 1]
        + 0.9 * (country == "Germany")
        - 0.6 * is_active
        + balance / 250_000
        + (650 - credit) / 400
    )
    return pl.DataFrame(
        {
            "CustomerId": 15_000_000 + random.permutation(10 * rows)[:rows],
            "CreditScore": credit,
            "Geography": country,
            "Age": age,
            "Tenure": random.integers(0, 11, rows),
            "Balance": balance.round(2),
            "NumOfProducts": products,
            "HasCrCard": (random.random(rows) < 0.7).astype(int),
            "IsActiveMember": is_active.astype(int),
            "EstimatedSalary": random.lognormal(10.9, 0.5, rows).round(2),
            "Exited": (random.logistic(size=rows) < log_odds).astype(int),
        }
    )
