import numpy as np
import pytest

from neurotab.analysis.explain.drivers import measure_drivers
from neurotab.base.errors import TableError
from tests.helpers.formulas import model_of, normal_columns, two_classes


def test_importance_and_effect_match_arithmetic():
    rng = np.random.default_rng(0)
    x, cells = normal_columns(rng, 4000, 4)
    truth = 3 * x[:, 2] + x[:, 0] + rng.normal(size=4000)
    model = model_of(cells | {"y": truth}, lambda x: 3 * x[:, 2:3] + x[:, :1])
    for drivers in (
        model.drivers,
        measure_drivers(model.schema, model.target, model.predictor, x, truth),
    ):
        assert [i.column for i in drivers.importances if i.is_clear] == ["x2", "x0"]
        # The mean size of a normal error is its deviation times the root of 2 / pi.
        expected = (np.sqrt([1 + 2 * 9, 1 + 2, 1, 1]) - 1) * np.sqrt(2 / np.pi)
        assert [i.value for i in drivers.importances] == pytest.approx(expected, rel=0.08)
        first, effect = drivers.importances[0], drivers.effects[0]
        assert first.low < first.value < first.high
        slopes = np.diff(effect.predicted["y"]) / np.diff(effect.positions)
        np.testing.assert_allclose(slopes, 3)


def test_a_column_that_the_model_uses_in_vain_is_not_clear():
    rng = np.random.default_rng(1)
    x, cells = normal_columns(rng, 3000, 6)
    truth = (2 * x[:, 0] - 4 + rng.logistic(size=3000) > 0) * 1
    predict = two_classes(lambda x: 2 * x[:, 0] - 4 + 0.05 * x[:, 1:].sum(axis=1))
    drivers = model_of(cells | {"y": truth}, predict).drivers
    assert [i.column for i in drivers.importances if i.is_clear] == ["x0"]


def test_a_wide_table_finds_its_drivers_without_measuring_every_column():
    rng = np.random.default_rng(2)
    x, cells = normal_columns(rng, 500, 600)
    slopes = np.full(600, 0.02)
    slopes[[7, 300, 599]] = 3, 2, 1.5
    truth = x @ slopes + rng.normal(size=500)
    drivers = model_of(cells | {"y": truth}, lambda x: (x @ slopes)[:, None]).drivers
    assert [i.column for i in drivers.importances[:3]] == ["x7", "x300", "x599"]
    assert drivers.unmeasured + len(drivers.importances) == 600
    assert drivers.unmeasured > 500


def test_rows_without_weight_or_target_do_not_count():
    rng = np.random.default_rng(3)
    x, cells = normal_columns(rng, 400, 2)
    model = model_of(cells | {"y": x[:, 0] + rng.normal(size=400)}, lambda x: x[:, :1])
    truth, weights = np.r_[x[:200, 0], np.full(100, np.nan), np.full(100, 1e9)], np.ones(400)
    weights[300:] = 0
    drivers = measure_drivers(
        model.schema, model.target, model.predictor, x, truth, weights=weights
    )
    assert (drivers.rows, drivers.loss) == (200, 0)
    with pytest.raises(TableError, match="at least 2 rows"):
        measure_drivers(model.schema, model.target, model.predictor, x[:1], truth[:1])
