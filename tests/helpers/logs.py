"""Small logs, and the rows that they give without any training."""

from datetime import date, timedelta

import polars as pl

from neurotab.base.threads import silent
from neurotab.cli.demo import shop_orders
from neurotab.events.subjects import rows_of_log
from neurotab.table import Schema, read_batches, read_table
from neurotab.training.events.rows import log_dataset
from neurotab.training.options import Options
from neurotab.training.workers import Workers

ORDERS = shop_orders(600)
START, END = date(2024, 1, 1), date(2025, 12, 30)
ROLES = {"per": "customer_id", "time": "date", "horizon": "90d"}
FLAGS = ["--per", "customer_id", "--time", "date", "--horizon", "90d"]


def day(number):
    return START + timedelta(number)


def until(last, log=ORDERS):
    return log.filter(pl.col("date") <= last)


def dataset(log=ORDERS, target="inactive", **options):
    options = Options(target=target, **(ROLES | options))
    return log_dataset(log, options, Workers("cpu", silent, None))


def derived(derivation, log, *, as_of=None, join=None, with_outcomes=False):
    """The table of subjects, and its notes."""
    join = None if join is None else read_table(join)
    (table,) = rows_of_log(
        derivation, Schema(()), read_batches(log), join, as_of, with_outcomes=with_outcomes
    )
    return table.cells, " ".join(table.notes)
