"""Models that the tests share, since each new shape of network takes a second to compile."""

import numpy as np
import polars as pl
import pytest

import neurotab
from neurotab.cli import run
from neurotab.network.library import recipe_toml
from tests.interfaces.users import CUSTOMERS, NEW, TINY, Ran


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return call


@pytest.fixture
def write(tmp_path):
    """Save a frame, or some text, as a CSV file."""

    def save(content, name="table.csv"):
        text = content if isinstance(content, str) else content.write_csv()
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def tiny(shared):
    (shared / "tiny.toml").write_text(recipe_toml(TINY))
    return shared / "tiny.toml"


@pytest.fixture(scope="session")
def customers_csv(shared):
    CUSTOMERS.write_csv(shared / "customers.csv")
    return shared / "customers.csv"


@pytest.fixture(scope="session")
def new_csv(shared):
    NEW.write_csv(shared / "new.csv")
    return shared / "new.csv"


@pytest.fixture(scope="session")
def bank(customers_csv):
    """The default model, at its least effort, of who leaves."""
    return neurotab.train(customers_csv, target="Exited", effort="fast")


@pytest.fixture(scope="session")
def bank_file(bank, shared):
    bank.save(shared / "bank.ntab")
    return shared / "bank.ntab"


@pytest.fixture(scope="session")
def homes():
    """Synthetic prices near a million, whose noise grows with the area."""
    random = np.random.default_rng(0)
    area, town = random.uniform(50, 250, 2000), random.choice(["North", "South"], 2000)
    price = 8e5 + 2000 * area + 1e5 * (town == "North") + random.normal(0, 150 * area)
    return pl.DataFrame({"area": area.round(3), "town": town, "price": price.round()})


@pytest.fixture(scope="session")
def prices_file(homes, shared):
    neurotab.train(homes[:1200], target="price", effort="fast").save(shared / "prices.ntab")
    return shared / "prices.ntab"
