"""Codes, pairs and ratios are found from the cells, and do not flatter."""

from functools import cache

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.metrics import log_loss

import neurotab
from neurotab.report.facts import description_facts
from neurotab.table import read_table
from neurotab.training.assembly import build_dataset
from neurotab.training.feature_search import FeatureSearch
from neurotab.training.options import Options
from tests.helpers.training import answers, score, train, with_chance_target

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def shop(rows, seed):
    """Returns the table, and each row's true chance. `a` is a code, and `b` a measurement."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    codes, effects = fixed.choice(90_000, 60, replace=False), fixed.normal(0, 1.2, 60)
    together = fixed.normal(0, 1.2, (7, 8))
    a, b, c, d = (rng.integers(size, size=rows) for size in (60, 70, 7, 8))
    e, f = np.exp(rng.normal(size=(2, rows)))
    chance = 1 / (1 + np.exp(-(effects[a] + (b - 35) / 25 + together[c, d] + 2.5 * np.sign(e - f))))
    letters = np.array(list("pqrstuvw"))
    cells = {"a": codes[a], "b": b, "c": letters[c], "d": letters[d], "e": e, "f": f}
    return pl.DataFrame(cells | {"y": (rng.random(rows) < chance).astype(int)}), chance


def found_in(frame, **options):
    dataset = build_dataset(read_table(frame), Options(target="y", **options))
    search, names = FeatureSearch(dataset), [each.column.name for each in dataset.schema.variables]
    ratios = zip(search.ratios.firsts, search.ratios.seconds, strict=True) if search.ratios else ()
    places = [*(each.places for each in search.combinations), *ratios]
    return {"".join(sorted(names[place] for place in own)) for own in places}


@cache
def model():
    return train(shop(5000, 0)[0])


def test_the_code_the_pair_and_the_ratio_are_found_and_the_measurement_is_left():
    found = found_in(shop(5000, 0)[0])
    assert found == {"a", "cd", "ef"}


def test_a_difference_of_dates_is_found_though_one_of_them_is_the_time():
    rng = np.random.default_rng(0)
    ordered, wait = rng.integers(18_000, 19_500, 2500), rng.integers(40, size=2500)
    days = {"o": ordered.astype("M8[D]"), "p": (ordered + wait).astype("M8[D]")}
    frame = pl.DataFrame(days | {"y": (wait + rng.normal(0, 10, 2500) > 20).astype(int)})
    assert found_in(frame, time="o") == {"op"}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_nothing_is_found_in_chance(task, seed):
    assert found_in(with_chance_target(shop(3000, seed)[0], task, seed)) == set()


def test_a_constrained_column_is_in_nothing():
    found = found_in(shop(5000, 0)[0], increasing=["a", "e"])
    assert "cd" in found
    assert not any({"a", "e"} & set(names) for names in found)


def test_the_model_nears_the_true_chances_and_does_not_flatter_itself():
    new, chance = shop(20_000, 1)
    loss = log_loss(new["y"], answers(model(), new))
    assert loss < 1.15 * log_loss(new["y"], chance)
    assert score(model(), "log_loss") > loss - 0.015


def test_what_was_found_is_described():
    found = description_facts(model().trained)["found_inputs"]
    assert found["codes"] == ["a"]
    assert "c & d" in found["combinations"]
    assert "These numbers are also read as codes: a." in " ".join(str(model().describe()).split())


def test_files_rows_and_onnx_agree_on_new_codes_and_gaps(tmp_path):
    new = shop(300, 2)[0].drop("y")
    place = pl.int_range(pl.len())
    new = new.with_columns(
        a=pl.when(place % 7 > 0).then(pl.col("a") + (place % 5 == 0)),
        c=pl.when(place % 11 > 0).then("c").otherwise(pl.lit("new")),
        f=pl.when(place % 13 > 0).then(pl.col("f") * (place % 17 > 0)),
    )
    expected = answers(model(), new)
    model().save(tmp_path / "m.ntab")
    loaded = neurotab.load(tmp_path / "m.ntab")
    np.testing.assert_array_equal(answers(loaded, new), expected)
    singly = [loaded.predict(row)["probability_1"] for row in new.head(40).to_dicts()]
    np.testing.assert_allclose(singly, expected[:40], atol=1e-5)

    loaded.export(tmp_path / "m.onnx")
    feed = {c.name: c.to_numpy().astype(object if c.dtype == pl.String else float) for c in new}
    _, probabilities = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    np.testing.assert_allclose(probabilities[:, 1], expected, atol=1e-5)
