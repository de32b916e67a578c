import numpy as np
import pytest

from neurotab.base.errors import OptionError
from tests.helpers.formulas import model_of, normal_columns


def first_column(values):
    return values[:, :1]


def uneven(rng, rows):
    """Errors are skewed, and five times as large where x1 is positive."""
    x, cells = normal_columns(rng, rows, 4)
    truth = x[:, 0] + (rng.exponential(size=rows) - 1) * np.where(x[:, 1] > 0, 5, 1)
    return x, truth, cells | {"y": truth}


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_ranges_cover_new_rows_both_where_errors_are_small_and_where_large(level):
    rng = np.random.default_rng(0)
    model = model_of(uneven(rng, 6000)[2], first_column)
    x, truth, _ = uneven(rng, 20_000)
    ranges = model.intervals(x, x[:, :1], level)
    inside, widths = (ranges.lower <= truth) & (truth <= ranges.upper), ranges.upper - ranges.lower
    noisy, calm = x[:, 1] > 0.1, x[:, 1] < -0.1
    assert inside.mean() == pytest.approx(level, abs=0.015)
    assert [inside[noisy].mean(), inside[calm].mean()] == pytest.approx([level] * 2, abs=0.04)
    assert widths[noisy].mean() > 4 * widths[calm].mean()
    if level > 0.5:
        assert np.mean(ranges.upper - x[:, 0]) > 1.5 * np.mean(x[:, 0] - ranges.lower)


def test_a_small_wide_table_does_not_flatter_its_ranges():
    rng, coverages = np.random.default_rng(1), []
    new, noise = rng.normal(size=(2000, 60)), rng.normal(size=2000)
    for _ in range(12):
        x, cells = normal_columns(rng, 80, 60)
        model = model_of(cells | {"y": x[:, 0] + rng.normal(size=80)}, first_column)
        ranges = model.intervals(new, new[:, :1], 0.9)
        truth = new[:, 0] + noise
        coverages.append(np.mean((ranges.lower <= truth) & (truth <= ranges.upper)))
    assert 0.88 < np.mean(coverages) < 0.94


def test_ranges_respect_the_floor_and_refuse_what_they_cannot_honour():
    rng = np.random.default_rng(2)
    x = rng.random(99)
    model = model_of({"x": x, "y": np.maximum(x + rng.normal(size=99), 0)}, first_column)
    rows = np.array([[0.0], [1e9]])
    assert model.intervals(rows, rows, 0.9).lower[0] == 0
    for level, named in ((90, "between 0 and 1"), (np.nan, "between"), (0.999, "0.98 or less")):
        with pytest.raises(OptionError, match=named):
            model.intervals(rows, rows, level)
