"""New rows unlike any in training: when scoring stops, what is noted, and how intervals widen."""

import json
import warnings
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from starlette.testclient import TestClient

import neurotab
from neurotab.analysis.extrapolation import Extents, fit_extents
from neurotab.base.errors import ModelFileError
from neurotab.serve.routes import create_app
from neurotab.sklearn import NeurotabRegressor
from tests.helpers.formulas import dataset_of, model_of, two_classes
from tests.helpers.users import TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

ROWS = 900


def draws(seed=0):
    return np.random.default_rng([seed, 77])


def line_model(x, more=None, **options):
    """A model of a line in `x`. Like a network, it flattens outside the training range."""
    rng, scale = draws(), 10 / np.std(np.clip(x, *np.quantile(x, [0.02, 0.98])))
    low, high = np.quantile(x, [0.005, 0.995])

    def predict(values):
        return scale * np.nan_to_num(values[:, :1], nan=low).clip(low, high)

    y = predict(x[:, None])[:, 0] + rng.normal(0, 9, len(x))
    cells = {"x": x, "idle": rng.normal(size=len(x)), **(more or {}), "y": y}
    return neurotab.Model(model_of(cells, predict, kind={"x": "number"}, **options))


def rows_of(x, **more):
    return pl.DataFrame({"x": x, "idle": np.zeros(len(x)), **more})


def notes_of(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    return [note for each in caught for note in each.message.notes]


def stops(model, rows):
    try:
        model.predict(rows)
    except neurotab.TableError as error:
        assert "--out-of-range score" in str(error)
        return True
    return False


def pulses(rows, seed=0):
    return draws(seed + 1).normal(125, 22, rows).clip(60, 190).round(1)


@pytest.fixture(scope="module")
def even():
    return line_model(np.r_[draws(1).uniform(0, 40, ROWS), [0.0, 40.0] * 5])


def test_another_unit_stops_and_names_the_column_and_both_ranges(even):
    rows = rows_of(np.linspace(61.5, 79, 30))
    for data in (rows, rows.to_pandas(), rows.to_dicts()):
        with pytest.raises(neurotab.TableError, match=r"'x': 30 .*'61.5' to '79', .* 0 to 40\."):
            even.predict(data, top=3)
        assert len(even.predict(data, out_of_range="score")) == 30
    with pytest.raises(neurotab.OptionError, match="'stop' or 'score'"):
        even.predict(rows.row(0, named=True), out_of_range="go")


@pytest.mark.parametrize(
    ("outside", "inside", "blank", "expected"),
    [(19, 0, 0, False), (20, 0, 0, True), (11, 9, 0, True), (50, 50, 0, False), (20, 0, 90, True)],
)
def test_it_takes_most_of_twenty_filled_cells(even, outside, inside, blank, expected):
    assert stops(even, rows_of([-3.5] * outside + [7.0] * inside + [None] * blank)) == expected


def test_a_column_that_does_not_matter_is_only_noted(even):
    (note,) = notes_of(even.predict, rows_of([5.0] * 40, idle=[6.5] * 40))
    assert note.startswith("Column 'idle': 40 cells outside the training range, at '6.5', where")


@pytest.mark.parametrize(
    ("wild", "factor"),
    [
        ([0.0] * 6, 1 / 18),
        ([0.0] * 200, 1 / 18),
        ([4.4, 6.1], 1 / 18),
        ([1300.0, 9e9], 2.2),
        ([-999.0] * 30, 1 / 18),
        ([9999.0] * 80, 10),
    ],
)
def test_wild_training_cells_hide_no_change_of_unit(wild, factor):
    x = draws().permutation(np.r_[pulses(ROWS), wild])
    model = line_model(x)
    assert stops(model, rows_of(pulses(60, 5) * factor))
    assert not stops(model, rows_of(pulses(60, 5)))
    if len(wild) >= 5:
        assert not notes_of(model.predict, rows_of(np.r_[wild * 5, pulses(10, 5)]))


def test_the_top_of_a_long_tail_is_in_range():
    for seed in range(4):
        x = draws(seed).lognormal(3, 1.2, 3000)
        assert not notes_of(line_model(x).predict, rows_of(np.sort(x)[-25:]))
        assert notes_of(line_model(x).predict, rows_of(np.r_[x[:500], 1.6 * x.max()]))


@pytest.mark.parametrize("rows", [400, 2000])
def test_ordinary_new_extremes_are_seldom_noted(rows):
    noted = records = 0
    for seed in range(24):
        rng = draws(seed)
        draw = (rng.normal, rng.uniform, rng.exponential, rng.logistic)[seed % 4]
        old, new = draw(size=400), draw(size=rows)
        records += new.max() > old.max() or new.min() < old.min()
        noted += bool(notes_of(line_model(old).predict, rows_of(new)))
    assert records >= 12 and noted <= 2


def test_a_few_cells_a_little_outside_are_counted(even):
    x = np.r_[draws(3).uniform(0, 40, 500), 41.5, 42, -1]
    assert notes_of(even.predict, rows_of(x)) == [
        "Column 'x': 3 of 503 cells outside the training range, at '-1' and '41.5' to '42', "
        "where training had 0 to 40."
    ]
    assert len(notes_of(even.predict, {"x": 41.0, "idle": 0})) == 1


def test_the_stored_range_is_no_row_of_its_own():
    x = pulses(ROWS) + draws().normal(size=ROWS)
    own = line_model(x).trained.extents.each[0]
    assert 0 < x.min() - own.low <= np.ptp(x) / 10 and 0 < own.high - x.max() <= np.ptp(x) / 10


RAMP = np.linspace(0, 1, ROWS)
SHUFFLE = draws(2).permutation(ROWS)
PRICES = 50 + 30 * RAMP + draws(3).normal(0, 4, ROWS)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (PRICES, 130.5),
        (PRICES[::-1], 130.5),
        (draws().integers(2019, 2023, ROWS), 2031),
        (draws().integers(202301, 202313, ROWS), 202405),
        (draws().integers(1, 31, ROWS), 31),
        (draws().integers(1, 31, ROWS), 42),
    ],
    ids=["rises", "falls", "year", "year and month", "counter", "counter a year on"],
)
def test_what_grows_with_time_never_stops(old, new):
    model = line_model(old * 1.0)
    assert model.explain().importances[0].is_clear
    scores = model.predict(rows_of([new] * 50), interval=0.9)
    assert np.isfinite(scores["lower", "upper"].to_numpy()).all()


def test_a_trend_is_seen_through_a_date_a_time_or_a_random_split():
    later, x = rows_of([130.5] * 50), PRICES[SHUFFLE]
    plain = line_model(x)
    assert stops(plain, later)
    days = [date(2021, 1, 1) + timedelta(int(700 * share)) for share in RAMP[SHUFFLE]]
    dated = line_model(x, {"day": days})
    assert not stops(dated, later.with_columns(day=date(2029, 1, 1)))
    assert not stops(line_model(PRICES, test_size=0.2), later)

    trained, sample = plain.trained, dataset_of({"x": x, "idle": RAMP % 0.01, "y": x % 1}).sample
    arguments = (sample.rows, sample.groups, trained.drivers, trained.predictor)
    extents = fit_extents(trained.schema, trained.target, *arguments, times=RAMP[SHUFFLE])
    timed = neurotab.Model(replace(trained, extents=extents))
    assert not stops(timed, later)
    # The held-out errors of later rows already allow for the next stretch of the trend.
    unwidened = neurotab.Model(replace(trained, extents=Extents()))
    row = {"x": 100.0, "idle": 0.005}
    assert timed.predict(row, interval=0.9) == unwidened.predict(row, interval=0.9)


def test_a_counter_in_another_unit_stops():
    years = draws().integers(0, 13, ROWS) * 1.0
    assert stops(line_model(years), rows_of(years[:50] * 12))


def test_a_table_sorted_by_class_shows_no_trend():
    x = pulses(ROWS)
    ill = x + draws().normal(0, 15, ROWS) > 125
    order = np.argsort(ill, kind="stable")
    cells = {"x": x[order], "idle": draws(4).normal(size=ROWS), "y": ill[order] * 1}
    model = model_of(cells, two_classes(lambda values: (values[:, 0] - 125) / 9))
    assert stops(neurotab.Model(model), rows_of(x[:40] / 18))


@pytest.mark.parametrize("ends", [(41, 50), (60, 80), (-40, -20), (300, 900)])
def test_intervals_cover_outside_the_range_and_are_unchanged_inside(even, ends):
    rng, plain = draws(6), neurotab.Model(replace(even.trained, extents=Extents()))
    x = rng.uniform(*ends, 400)
    slope = np.diff(even.predict(rows_of([10.0, 11.0]))["prediction"]).item()
    truth = slope * x + rng.normal(0, 9, 400)
    scores = even.predict(rows_of(x), interval=0.9, out_of_range="score")
    lower, upper = scores["lower", "upper"].to_numpy().T
    assert np.mean((lower <= truth) & (truth <= upper)) >= 0.88
    inside = rows_of([0.0, 17.0, None, 40.0], idle=[0, 90, 0, 0])
    assert even.predict(inside, interval=0.9).equals(plain.predict(inside, interval=0.9))


@pytest.fixture
def beyond(homes):
    return homes[1200:].with_columns(pl.col("area") * 10.76)


def test_the_command_line_stops_with_no_output(cli, prices_file, beyond, write, small_batches):
    path = write(pl.concat([beyond] * 4))
    cli("predict", prices_file, path).refused("'area': 3,200 cells", "--out-of-range score")
    cli("predict", prices_file, path, "-o", path.with_name("out.csv")).refused("'area'")
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert len(cli("predict", prices_file, path, "--out-of-range=score").rows) == 3200


def test_a_table_is_judged_whole(cli, prices_file, homes, beyond, write, small_batches):
    begins_badly = pl.concat([beyond, beyond, homes])
    ran = cli("predict", prices_file, write(begins_badly))
    assert [float(row["area"]) for row in ran.rows] == begins_badly["area"].to_list()
    assert "1,600 cells" in ran.err
    path = write(pl.concat([homes, beyond, beyond, beyond]))
    cli("predict", prices_file, path, "-o", path.with_name("out.csv")).refused("of 4,400 cells")
    assert not path.with_name("out.csv").exists()


@pytest.mark.parametrize(("verb", "status"), [("evaluate", 0), ("explain", 0), ("drift", 1)])
def test_commands_that_measure_report_it_and_go_on(cli, prices_file, beyond, write, verb, status):
    ran = cli(verb, prices_file, write(beyond), "--json")
    assert ran.status == status and json.loads(ran.out)
    assert "'area': 800 cells outside the training range" in ran.err


def test_the_service_refuses_records_and_files(prices_file, beyond):
    client = TestClient(create_app(neurotab.load(prices_file).trained), "http://localhost")
    bodies = {"/predict": beyond[:20].write_json(), "/predict/file": beyond.write_csv()}
    for path, body in bodies.items():
        answer = client.post(path, content=body)
        (problem,) = answer.json()["detail"]
        assert (answer.status_code, problem["loc"]) == (422, ["body", "area"])
        assert "pass out_of_range score" in problem["msg"]
        assert client.post(f"{path}?out_of_range=score", content=body).status_code == 200
    misspelt = client.post("/predict?out_of_range=go", content=beyond[:1].write_json())
    assert misspelt.status_code == 422


def test_an_estimator_never_stops(homes, beyond):
    columns = homes["area", "town"].to_pandas()
    estimator = NeurotabRegressor(recipe=TINY).fit(columns, homes["price"].to_numpy())
    assert np.isfinite(estimator.predict(beyond["area", "town"].to_pandas())).all()


def test_a_model_of_format_1_notes_far_cells_and_never_stops():
    path = Path(__file__).parents[1] / "model" / "format-1" / "regression.ntab"
    row = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))["rows"][0]
    notes = notes_of(neurotab.load(path).predict, [row | {"size": 1e6}] * 30)
    assert [note.partition(",")[0] for note in notes] == [
        "Column 'size': 30 cells with a value far outside the training range"
    ]


@pytest.mark.parametrize("fault", [{"variable": 1}, {"variable": 9}, {"low": 1e9}, {"rise": -1.0}])
def test_extents_that_do_not_fit_the_model_are_damage(prices_file, tmp_path, fault):
    trained = neurotab.load(prices_file).trained
    extents = Extents(each=(replace(trained.extents.each[0], **fault),))
    neurotab.Model(replace(trained, extents=extents)).save(tmp_path / "m.ntab")
    with pytest.raises(ModelFileError, match="is damaged"):
        neurotab.load(tmp_path / "m.ntab")
