"""What the tests of the Python API and the command line share: tables, a tiny recipe, a runner."""

import csv
import io
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from neurotab import Layer, Optimiser, Recipe, Training
from neurotab.cli.demo import bank_customers

COMMAND = str(Path(sys.executable).with_name("neurotab"))
PATIENCE = 120  # seconds; it ends a test that hangs, and no test may need to be faster
TINY = Recipe(
    name="tiny",
    layers=[Layer(units=4, activation="tanh")],
    optimiser=Optimiser(learning_rate=0.02),
    training=Training(epochs=10),
)
CUSTOMERS = bank_customers(1500)
NEW = bank_customers(300, seed=1)
ONE = NEW.drop("Exited").row(0, named=True)


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def risks(self):
        return np.array([float(row["probability_1"]) for row in self.rows])

    @property
    def words(self):
        """Standard output with its line breaks and padding taken out."""
        assert self.status == 0, self.err
        return " ".join(self.out.split())

    def refused(self, *words):
        """Assert exit 2, with one message that holds every one of `words`."""
        assert (self.status, self.out) == (2, ""), self
        assert self.err.startswith("Error: ") and self.err.count("\n") == 1, self.err
        assert all(word in self.err for word in words), self.err


def points(labels, rows=120):
    """A table in which `x` tells the labels apart, though not perfectly. All have one shape."""
    random = np.random.default_rng(0)
    codes = random.permutation(rows) % len(labels)
    return pl.DataFrame(
        {
            "x": (codes + random.normal(0, 0.4, rows)).round(4),
            "z": random.normal(size=rows).round(4),
            "y": [labels[code] for code in codes],
        }
    )


def settings(row):
    return [f"--set={name}={value}" for name, value in row.items()]
