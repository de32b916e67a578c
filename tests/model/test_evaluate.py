import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, roc_auc_score

from neurotab.analysis.checks.overlap import OverlapCounter, make_sketch
from neurotab.analysis.segmentation import segment
from neurotab.analysis.segments import score_segments
from neurotab.features.rows import Rows
from neurotab.metrics.curves import make_curves
from neurotab.table import Target, read_table
from tests.helpers.formulas import model_of


def sketch_of(cells, blocks=1):
    parts = np.array_split(cells, blocks)
    rows = [Rows(p[:, 1:], p[:, 0], np.ones(len(p)), np.zeros(len(p), int)) for p in parts]
    return make_sketch(rows, has_copies=False)


def overlap_of(sketch, cells):
    counter = OverlapCounter(sketch)
    for batch in np.array_split(cells, 3):
        counter.add(batch[:, 1:], batch[:, 0])
    return counter.result()


@pytest.mark.parametrize("rows", [500, 100_000])
def test_training_rows_are_recognised_in_their_share(rows):
    trained, fresh = np.random.default_rng(0).normal(size=(2, rows, 4))
    sketch = sketch_of(trained, blocks=5)
    assert len(sketch.hashes) <= 8192
    np.testing.assert_array_equal(sketch.hashes, sketch_of(trained).hashes)
    assert overlap_of(sketch, trained).share == 1
    mixed = np.concatenate([trained[: rows // 4], fresh])
    assert overlap_of(sketch, mixed).share == pytest.approx(0.2, abs=0.015)
    assert overlap_of(sketch, fresh) is None


@pytest.mark.parametrize("rows", [50, 1000, 40_000])
@pytest.mark.parametrize("columns", [2, 5, 9, 13])
def test_coincidences_among_few_values_are_not_taken_for_training_rows(rows, columns):
    for seed in range(3):
        cells = np.random.default_rng(seed).choice(3, (3 * rows, columns), p=[0.6, 0.3, 0.1]) * 1.0
        assert overlap_of(sketch_of(cells[:rows]), cells[rows:]) is None


def test_segments_are_scored_as_scikit_learn_scores_them():
    rng = np.random.default_rng(0)
    country = np.array(["Spain"] * 100 + ["France"] * 350 + [None] * 50)
    truth, predicted = rng.normal(size=500), rng.normal(size=(500, 1))
    cells = {"country": country.tolist(), "age": np.arange(500) % 50, "y": truth}
    model, table = model_of(cells), read_table(pl.DataFrame(cells))

    def by(name):
        column = segment(table, name)
        options = {"cutoff": model.cutoff}
        return score_segments(model.target, *column, truth, predicted, **options)

    assert [each.label for each in by("Country")] == ["France", "Spain", "blank"]
    expected = mean_absolute_error(truth[:100], predicted[:100])
    assert by("country")[1].evaluation.metrics["mae"].value == pytest.approx(expected)
    assert [s.label for s in by("age")] == [f"{age} to {age + 9}" for age in range(0, 50, 10)]


def test_curves_are_capped_and_true():
    rng = np.random.default_rng(0)
    score = rng.random(50_000)
    truth, weights = (rng.random(50_000) < score) * 1.0, rng.random(50_000)
    target = Target(name="y", task="binary", classes=("0", "1"), positive="1")
    roc = make_curves(target, truth, np.column_stack([1 - score, score]), weights).roc
    expected = roc_auc_score(truth, score, sample_weight=weights)
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(expected, abs=1e-3)

    actual = score + rng.normal(size=50_000)
    curves = make_curves(Target(name="y", task="regression"), actual, score[:, None])
    assert max(len(axis) for curve in curves.to_dict().values() for axis in curve.values()) <= 400
    np.testing.assert_allclose([-curves.bands.low, curves.bands.high], 1.645, atol=0.15)
    assert curves.residuals.shares.sum() == pytest.approx(1)
