"""What `evaluate --by` says of fairness, on the terminal, as JSON and in the report."""

import html
import json

import numpy as np
import polars as pl
import pytest

import neurotab
from tests.helpers.formulas import model_of, two_classes

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def applicants(seed, task="two"):
    """Synthetic. The model sees `debt`, which is higher in the north."""
    rng = np.random.default_rng(seed)
    region = np.array(
        [*rng.choice(["north", "<south>"], 1980, p=[0.3, 0.7]), *["isle"] * 19, "Rockall"]
    )
    debt = rng.normal(size=2000) + (region == "north")
    outcomes = {
        "two": (rng.random(2000) < 1 / (1 + np.exp(-debt))) * 1,
        "many": rng.choice(["a", "b", "c"], 2000),
        "number": np.r_[(debt + rng.normal(size=2000))[:-1], 7654.0],
    }
    others = {"age": rng.integers(18, 80, 2000), "coin": rng.choice(["heads", "tails"], 2000)}
    return pl.DataFrame({"debt": debt, "region": region, **others, "y": outcomes[task]})


def model_for(task):
    formulas = {
        "two": two_classes(lambda values: values[:, 0]),
        "many": lambda values: np.eye(3)[(values[:, 0] > 0) * 1] * 0.7 + 0.1,
        "number": lambda values: values[:, :1],
    }
    return neurotab.Model(model_of(applicants(0, task)[:-1], formulas[task], ignore=["region"]))


@pytest.mark.parametrize(
    ("task", "claim"),
    [
        ("two", "For y = 1, '<south>' rows are flagged 0."),
        ("many", "For y = a, 'north' rows are flagged 0."),
        ("number", "'<south>' rows are predicted above the median 0."),
    ],
)
def test_each_view_names_the_difference_and_its_stand_in(task, claim, cli, write, monkeypatch):
    model, path = model_for(task), write(applicants(1, task))
    monkeypatch.setattr(neurotab, "load", lambda _: model)
    by = ["--by", "region", "--by", "age:40"]
    ran = cli("evaluate", "m.ntab", path, *by)
    assert max(map(len, ran.out.splitlines())) <= 80
    page = model.evaluate(path, by=by[1::2])._repr_html_()
    assert "<south>" not in page
    for text in (" ".join(ran.out.split()), html.unescape(page)):
        assert claim in text
        assert "under four fifths" in text
        assert "independent rows: 'isle', " in text
        assert "does not use 'region' as an input. These inputs stand in" in text
        assert "uses 'age' as an input. On 1,000 held-out rows, no other input" in text
    assert "Rockall" in ran.out
    assert "Rockall" not in page

    facts = json.loads(cli("evaluate", "m.ntab", path, *by, "--json").out)
    region, age = facts["by"]
    assert facts["segments"] == region
    assert [each["label"] for each in age["segments"]] == ["under 40", "40 and over"]
    assert region["fairness"]["too_small"] == ["isle", "Rockall"]
    assert [proxy["column"] for proxy in region["proxies"]["inputs"]] == ["debt"]


def test_groups_that_are_alike_or_too_small_are_not_said_to_differ():
    model, rows = model_for("two"), applicants(1)
    assert "no clear difference" in model.evaluate(rows, by="coin")._repr_html_()
    page = model.evaluate(rows[:40], by="coin")._repr_html_()
    assert "none are compared" in page
    assert "not enough to tell" in page
    assert "so none is flagged" in model.with_cutoff(1.0).evaluate(rows, by="coin")._repr_html_()


def test_cells_that_fit_no_band_are_reported():
    rows = applicants(1).with_columns(years=pl.Series(["withheld", *map(str, range(1999))]))
    with pytest.warns(neurotab.DataWarning, match="took 1 cell without a number as blank"):
        found = model_for("two").evaluate(rows, by="years:40").segments
    assert [each.evaluation.rows for each in found.segments] == [40, 1959, 1]


def test_batches_change_nothing(write, small_batches):
    model, rows = model_for("two"), applicants(1)
    whole, batched = (model.evaluate(data, by="region").segments for data in (rows, write(rows)))
    assert (whole.fairness, whole.proxies) == (batched.fairness, batched.proxies)
