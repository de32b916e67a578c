"""Inputs that stand in for a column are named, and those that only seem to are not."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from neurotab.analysis import proxies
from neurotab.analysis.segmentation import segment
from neurotab.table import infer_columns, read_table

pytestmark = pytest.mark.quick


def found_for(group, inputs, is_input=False, **about):
    table = read_table(pl.DataFrame({"group": group, **inputs}))
    typed = infer_columns(table, exclude=[] if is_input else ["group"])
    (divided,) = segment(table, "GROUP", schema=typed.schema, **about)
    return proxies.find_proxies(typed.schema, divided, np.arange(len(table)), typed.values, **about)


@pytest.mark.parametrize("is_input", [False, True])
def test_each_kind_of_stand_in_is_named_and_noise_is_not(is_input):
    rng = np.random.default_rng(0)
    is_few, noise = rng.random(6000) < 0.2, rng.normal(size=(4, 6000))
    towns = np.where(is_few, rng.integers(20, size=6000), rng.integers(200, size=6000))
    inputs = {
        "shifted": noise[0] + is_few,
        "spread": noise[1] * np.where(is_few, 3, 1),
        "blank": np.where(is_few & (rng.random(6000) < 0.8), np.nan, noise[2]),
        "town": [f"town {town}" for town in towns],
        "noise": noise[3],
        "name": [f"name {name}" for name in rng.integers(2000, size=6000)],
    }
    found = found_for(np.where(is_few, "few", "most"), inputs, is_input)
    by_name = {proxy.column: proxy for proxy in found.inputs}
    assert by_name.keys() == {"shifted", "spread", "blank", "town"}
    assert (found.is_input, found.inputs[0].column, found.inputs[0].group) == (
        is_input,
        "town",
        "few",
    )
    assert by_name["shifted"].auc == pytest.approx(norm.cdf(0.5**0.5), abs=0.03)


def test_inputs_that_tell_a_group_only_together_are_found():
    rng = np.random.default_rng(0)
    group, common = rng.integers(2, size=2000), rng.normal(0, 10, 2000)
    found = found_for(group, {"a": common + group, "b": common + rng.normal(0, 0.1, 2000)})
    assert not found.inputs
    assert found.together.auc > 0.9


def test_recognising_a_subject_is_not_standing_in():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(200), 10)
    group, inputs = rng.integers(2, size=200)[subjects], {"card": [f"c{s}" for s in subjects]}
    assert found_for(group, inputs).inputs
    found = found_for(group, inputs, subjects=subjects)
    assert (found.rows, found.inputs, found.together) == (1000, (), None)


def test_among_many_inputs_none_is_named_by_chance():
    rng = np.random.default_rng(0)
    inputs = {f"x{at}": rng.normal(size=200) for at in range(300)}
    found = found_for(rng.integers(3, size=200), inputs)
    assert (found.rows, found.inputs, found.together) == (100, (), None)


@pytest.mark.parametrize("group", [[0], [0] * 100, [0] * 90 + [1] * 10])
def test_too_few_rows_are_not_tried(group):
    inputs = {"x": np.arange(len(group)) * 0.5}
    table = read_table(pl.DataFrame({"group": group, **inputs}))
    typed = infer_columns(table, exclude=["group"], keep_all=True)
    rows = np.arange(len(group))
    assert (
        proxies.find_proxies(typed.schema, *segment(table, "group"), rows, typed.values).rows == 0
    )


@pytest.mark.parametrize("limit", [1.0, 0.05])
def test_the_kept_inputs_are_few_and_stay_with_their_rows(limit, monkeypatch):
    monkeypatch.setattr(proxies, "_MOST_KEPT_ROWS", 100)
    draws = np.random.default_rng(0).random(1000)
    sample = proxies.InputSample(infer_columns(read_table(pl.DataFrame({"x": draws}))).schema)
    for batch in np.array_split(draws, 7):
        sample.add(batch[:, None], batch)
    rows, values = sample.among(kept := draws[draws < limit])
    assert len(rows) == min(100, len(kept))
    np.testing.assert_array_equal(values[:, 0], kept[rows])
