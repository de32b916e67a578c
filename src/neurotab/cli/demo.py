"""The command `demo`, and its synthetic bank and shop."""

import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from neurotab.base.errors import OutputError
from neurotab.cli.apply import evaluate, predict
from neurotab.cli.console import new_page, print_page, print_text
from neurotab.cli.learn import train

if TYPE_CHECKING:
    import polars as pl

_PAST, _LATER, _NEW = (f"synthetic_{name}.csv" for name in ("customers", "later", "new"))
_MODEL = "synthetic.ntab"
_ORDERS, _SHOP_MODEL, _CALLS = "synthetic_orders.csv", "synthetic_orders.ntab", "calls.xlsx"


def demo(
    keep: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Keep the files, in a new or empty folder."),
    ] = None,
) -> None:
    """Train, evaluate and score on a synthetic bank's customers, and on a shop's log of orders.

    \b
    Examples:
      neurotab demo
      neurotab demo --keep playground
    """
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="neurotab-demo-") as folder, chdir(folder):
            _walk_through()
        print_text("\nNow try your own table: neurotab train DATA --target COLUMN -o MODEL.ntab")
        return
    try:
        Path(keep).mkdir(exist_ok=True)
        is_taken = any(Path(keep).iterdir())
    except OSError as error:
        raise OutputError(f"Cannot make the folder {keep}: {error.strerror}.") from None
    if is_taken:
        raise OutputError(f"The folder {keep} has files in it. Give --keep a new or empty folder.")
    with chdir(keep):
        _walk_through()
    print_text(f"\nThe files are yours to try things on: cd {shlex.quote(keep)}")


def _walk_through() -> None:
    from neurotab.table import write_batches

    customers = bank_customers(6500)
    write_batches([customers[:5000]], _PAST)
    write_batches([customers[5000:6000]], _LATER)
    write_batches([customers[6000:].drop("Exited")], _NEW)
    page = new_page()
    page.say("Which customers will leave the bank? These are synthetic: a formula made them up.")
    print_page(page)

    _announce(f"train {_PAST} --target Exited -o {_MODEL}")
    train(data=[_PAST], target="Exited", output=_MODEL)
    _announce(f"evaluate {_MODEL} {_LATER}")
    evaluate(_MODEL, _LATER)
    _announce(f"predict {_MODEL} {_NEW} --top 5 --explain 2 --ids-only")
    predict(_MODEL, _NEW, top=5, explain=2, ids_only=True)
    _from_a_log()


def _from_a_log() -> None:
    from neurotab.report.wording import percent
    from neurotab.table import read_table, write_batches

    write_batches([shop_orders(1500)], _ORDERS)
    print_text("\nNo table of customers? A log of orders is enough. This one is synthetic too.")
    log = "--per customer_id --time date --horizon 90d --target inactive"
    _announce(f"train {_ORDERS} {log} --effort fast -o {_SHOP_MODEL}")
    options = {"per": "customer_id", "time": "date", "horizon": "90d", "effort": "fast"}
    train(data=[_ORDERS], target="inactive", output=_SHOP_MODEL, **options)
    _announce(f"predict {_SHOP_MODEL} {_ORDERS} --top 50 --explain 2 -o {_CALLS}")
    predict(_SHOP_MODEL, _ORDERS, output=_CALLS, top=50, explain=2)
    calls = read_table(_CALLS, sheet="Call list").cells.head(3).iter_rows()
    rows = [[f"{who}", percent(float(risk)), why] for _rank, who, _day, risk, why, *_ in calls]
    page = new_page()
    page.say("The list starts with these:")
    page.table([["Customer", "Risk", "Main reason"], *rows], "<><")
    print_page(page)


def _announce(command: str) -> None:
    print_text(f"\n$ neurotab {command}\n")


def bank_customers(rows: int, seed: int = 0) -> "pl.DataFrame":
    """Synthetic customers, about a fifth of whom leave. Salary, tenure and cards play no part."""
    import numpy as np
    import polars as pl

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


def shop_orders(customers: int, seed: int = 0) -> "pl.DataFrame":
    """Two years of synthetic orders, about twenty for each customer, by date.

    Each customer orders at a pace of their own until they leave. Those who get refunds leave
    sooner, and those who use the app leave later.
    """
    import numpy as np
    import polars as pl

    random, days = np.random.default_rng(seed), 730
    joined = random.uniform(0, days, customers) * (random.random(customers) < 0.6)
    is_unhappy, likes_app = random.random((2, customers)) < [[0.2], [0.4]]
    stay = random.exponential(900 * np.where(is_unhappy, 0.3, 1) * np.where(likes_app, 2, 1))
    stay = np.minimum(stay, days - joined)
    orders = 1 + random.poisson(random.gamma(2, 0.028, customers) * stay)
    whose = np.repeat(np.arange(customers), orders)
    day = (joined[whose] + stay[whose] * random.random(len(whose))).astype(int)
    amount = random.lognormal(random.normal(3.4, 0.5, customers)[whose], 0.5).round(2)
    is_refund = random.random(len(whose)) < np.where(is_unhappy, 0.2, 0.02)[whose]
    on_app = random.random(len(whose)) < np.where(likes_app, 0.7, 0.05)[whose]
    channel = np.where(on_app, 0, random.integers(1, 3, len(whose)))
    log = {
        "customer_id": 100_000 + whose,
        "date": np.datetime64("2024-01-01") + day,
        "amount": np.where(is_refund, -amount, amount),
        "channel": pl.Series(["app", "web", "store"]).gather(channel),
    }
    return pl.DataFrame(log).sort("date", maintain_order=True)
