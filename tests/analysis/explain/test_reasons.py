import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurotab.analysis.explain.shapley import shapley_values
from neurotab.base.errors import OptionError
from neurotab.table import Schema
from neurotab.table.kinds.number import NumberColumn
from tests.helpers.formulas import model_of, normal_columns, two_classes, values_of


def by_definition(predict, row, background):
    columns = len(row)
    worth = {}
    for own in itertools.product([False, True], repeat=columns):
        worth[own] = predict(np.where(own, row, background)).mean()
    values = np.zeros(columns)
    for own, column in itertools.product(worth, range(columns)):
        if not own[column]:
            gain = worth[(*own[:column], True, *own[column + 1 :])] - worth[own]
            values[column] += gain / (columns * math.comb(columns - 1, sum(own)))
    return values


def tangled(values):
    x = np.nan_to_num(values, nan=0.5)
    return 1 / (1 + np.exp(-(x[:, 0] * x[:, -1] + x @ np.linspace(1, 0.1, x.shape[1]))))[:, None]


def shapley_of(predict, rows, background, outputs):
    schema = Schema(tuple(NumberColumn(name=f"x{place}") for place in range(rows.shape[1])))
    return shapley_values(predict, schema, rows, background, outputs)


@pytest.mark.parametrize(("columns", "tolerance"), [(1, 1e-12), (3, 1e-12), (4, 0.01), (10, 0.02)])
def test_contributions_match_the_definition(columns, tolerance):
    rng = np.random.default_rng(0)
    cells = rng.choice([-1.0, 0.0, 0.3, 1.0, np.nan], size=(20, columns))
    rows, background = cells[:4], cells[4:]
    _, found = shapley_of(tangled, rows, background, np.zeros(4, int))
    expected = [by_definition(tangled, row, background) for row in rows]
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize("columns", [4, 9, 80, 1000])
def test_walks_are_exact_for_sums_and_pairs_at_any_width(columns):
    rng = np.random.default_rng(1)
    rows, background = rng.normal(size=(2, columns)), rng.normal(size=(4, columns))
    slopes = rng.normal(size=columns) * (np.arange(columns) % 2)

    def pair(x):
        return x[:, 0] * x[:, 1]

    _, found = shapley_of(
        lambda x: (x @ slopes + pair(x))[:, None], rows, background, np.zeros(2, int)
    )
    expected = (rows - background.mean(axis=0)) * slopes
    expected[:, :2] += [by_definition(pair, row[:2], background[:, :2]) for row in rows]
    np.testing.assert_allclose(found, expected, atol=1e-10)


@given(st.integers(1, 14), st.integers(1, 5), st.integers(0, 99))
def test_contributions_add_up_and_ignore_the_other_rows(columns, origins, seed):
    cells = np.random.default_rng(seed).choice([0.0, 1.0, np.nan], size=(origins + 3, columns))
    rows, background = cells[:4], cells[3:]  # the last row is a background row itself
    base, found = shapley_of(tangled, rows, background, np.zeros(4, int))
    np.testing.assert_allclose(base + found.sum(axis=1), tangled(rows)[:, 0], atol=1e-12)
    _, alone = shapley_of(tangled, rows[2:3], background, np.zeros(1, int))
    np.testing.assert_allclose(alone[0], found[2], atol=1e-12)


def test_reasons_use_the_users_words_and_leave_out_idle_columns():
    rng = np.random.default_rng(0)
    cells = {
        "plan": rng.choice(["basic", "gold"], 2000),
        "size": rng.integers(1, 5, 2000),
        "idle": rng.normal(size=2000),
        "y": rng.normal(size=2000),
    }
    model = model_of(cells, lambda x: (1000 * x[:, 1] - 30 * x[:, 0])[:, None])
    row = values_of(model, {"plan": ["gold"], "size": [4], "idle": [3.0]})
    explained = model.contributions(row)
    sign = "-" if model.schema.used[0].levels[1] == "gold" else "+"
    assert explained.reasons(5) == [["size = 4 (+1,500)", f"plan = gold ({sign}15.0)", None]]
    assert explained.to_dict()["rows"][0]["contributions"][0]["value"] == "4"
    assert model.contributions(row[:0]).reasons(2) == []
    with pytest.raises(OptionError, match="--explain"):
        explained.reasons(0)


def test_two_classes_explain_the_positive_one_even_when_it_is_listed_first():
    rng = np.random.default_rng(0)
    x, cells = normal_columns(rng, 500, 3)
    predict = two_classes(lambda x: x[:, 0])
    model = model_of(cells | {"y": rng.choice(["a", "b"], 500)}, predict, positive="a")
    explained = model.contributions(x[:5])
    assert explained.classes == ("a",) * 5
    np.testing.assert_allclose(
        explained.base + explained.contributions.sum(1), predict(x[:5])[:, 0]
    )


def test_the_background_keeps_correlations_but_no_training_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 6))
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    cells = {f"x{place}": x[:, place] for place in range(6)} | {"y": rng.normal(size=40)}
    background = model_of(cells).background.values
    assert np.corrcoef(background[:, 0], background[:, 1])[0, 1] > 0.9
    assert not (background[:, None] == x).all(axis=2).any()
