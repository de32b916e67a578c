"""Subjects, time, strong inputs and wild targets: what is said holds on the rows that come next."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score

import neurotab
from neurotab.analysis.checks import subjects
from neurotab.table import read_table
from neurotab.training.assembly import build_dataset
from neurotab.training.options import Options
from tests.helpers.deploying import run_onnx
from tests.helpers.training import answers, score, train

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def prepare(frame, **options):
    return build_dataset(read_table(frame), Options(target="y", **options))


def unused(model):
    return {column.name: column for column in model.trained.schema.unused}


def findings(model, kind):
    return [finding for finding in model.findings if finding.kind == kind]


def coverage(model, frame):
    scored = model.predict(frame, interval=0.9, scores_only=True)
    low, high = (scored[name] for name in scored.columns[-2:])
    return ((frame["y"] >= low) & (frame["y"] <= high)).mean()


def assert_exports(model, frame, folder):
    model.export(folder / "m.onnx")
    found = run_onnx(folder / "m.onnx", frame.drop("y"))["prediction"]
    np.testing.assert_allclose(found, answers(model, frame), rtol=1e-4)


def members(count, seed):
    """One row for each member of a club. The truth's own AUC is about 0.75."""
    rng = np.random.default_rng(seed)
    age, fee = rng.integers(18, 80, count), rng.uniform(100, 900, count).round(2)
    odds = (age - 49) / 22 + (fee - 500) / 330
    return pl.DataFrame(
        {
            "k1": age,
            "k2": fee,
            "k3": rng.normal(170, 9, count).round(1),
            "k4": rng.choice(["a", "b", "c"], count),
            "k5": rng.normal(size=count).round(3),
            "y": (rng.random(count) < 1 / (1 + np.exp(-odds))).astype(int),
        }
    )


def seen_monthly(naming):
    """Each of 500 members four times. Only `k5` changes."""
    rng = np.random.default_rng(1)
    frame = members(500, 0)
    numbers = rng.choice(9_000_000, 500, replace=False) + 1_000_000
    if naming != "absent":
        names = pl.Series([f"Q{number}" for number in numbers])
        frame = frame.with_columns(zz=numbers if naming == "number" else names)
    return pl.concat(frame.with_columns(k5=rng.normal(size=500).round(3)) for _ in range(4))


def near_copies():
    frame, rng = members(500, 0), np.random.default_rng(1)
    return pl.concat(
        frame.with_columns(pl.col(name) + rng.normal(0, 0.02, 500) for name in ("k2", "k3", "k5"))
        for _ in range(4)
    )


@pytest.mark.parametrize("naming", ["text", "ignored", "number", "absent", "near copies"])
def test_the_same_subjects_several_times_do_not_flatter(naming):
    frame = near_copies() if naming == "near copies" else seen_monthly(naming)
    strangers = members(4000, 7)

    model = train(frame, ignore=["zz"] * (naming == "ignored"))

    got = roc_auc_score(strangers["y"], answers(model, strangers))
    assert got > 0.7
    assert score(model, "auc") < got + 0.04
    # Nor is it needlessly low: the true odds rank these very members little better.
    truth = roc_auc_score(frame["y"], frame["k1"] / 22 + frame["k2"] / 330)
    assert score(model, "auc") == pytest.approx(truth, abs=0.04)
    assert "training never had" in model.evaluation.question


@pytest.mark.parametrize("naming", ["text", "number", "absent"])
def test_subjects_are_found_from_a_sample_of_a_long_table(monkeypatch, naming):
    monkeypatch.setattr(subjects, "_MOST_ROWS", 400)

    groups = prepare(seen_monthly(naming)).cautious.sample.groups

    assert (groups.reshape(4, 500) == groups[:500]).all()
    assert groups.max() + 1 >= (495 if naming == "absent" else 500)  # A few share a fee.


def test_a_survey_s_respondents_are_found_although_their_answers_share_circumstances():
    rng, who = np.random.default_rng(0), np.arange(6000) // 20
    fixed = {
        f"q{n}": rng.integers(size, size=300)[who] for n, size in enumerate([25, 9, 8] + [5] * 6)
    }
    passing = {f"c{n}": (rng.random(6000) < 0.15).astype(int) for n in range(3)}
    frame = pl.DataFrame(fixed | passing | {"v": rng.integers(12, size=6000)})
    liking = rng.normal(size=300)[who] + rng.normal(size=6000)
    frame = frame.with_columns(y=(liking > 0).astype(int)).sample(fraction=1, shuffle=True, seed=0)

    assert prepare(frame).cautious.sample.groups.max() + 1 == 300


def sales(days, seed, slope=0.08):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 8, len(days))
    return pl.DataFrame(
        {
            "t": pl.Series(days + 18_000).cast(pl.Date),
            "x": x,
            "y": 60 + slope * days + 4 * x + rng.normal(0, 4, len(days)),
        }
    )


@pytest.fixture(scope="module")
def rising():
    return sales(np.random.default_rng(0).integers(0, 900, 2000), 1)


def test_a_trend_is_tested_on_later_rows_and_continued(rising, tmp_path):
    later = sales(np.random.default_rng(2).integers(900, 1100, 1000), 3)

    model = train(rising)

    # Noise alone gives an error of 3.2, and holding the last level one of 8.4.
    got = mean_absolute_error(later["y"], answers(model, later))
    assert got < 5
    assert score(model, "mae") == pytest.approx(got, rel=0.35)
    assert "after the last 't'" in model.evaluation.question
    assert [other.rows for other in model.evaluation.also] == [2000]
    assert coverage(model, later) > 0.8
    assert coverage(model, sales(np.arange(3000, 3300), 4)) > 0.8  # It holds, and knows it may err.
    assert_exports(model, later, tmp_path)
    model.save(tmp_path / "m.ntab")
    np.testing.assert_array_equal(
        answers(neurotab.load(tmp_path / "m.ntab"), later), answers(model, later)
    )


def test_real_bike_hires_are_tested_on_later_days(real_tables):
    hires = pl.read_csv(real_tables / "bike_hour.csv").drop("instant", "casual", "registered")
    hires = hires.rename({"cnt": "y"}).sample(fraction=1, shuffle=True, seed=0)
    is_past = pl.col("dteday") < "2012-06-01"
    summer = hires.filter(~is_past, pl.col("dteday") <= "2012-09-15")

    model = train(hires.filter(is_past).head(4000))

    assert "after the last 'dteday'" in model.evaluation.question
    assert score(model, "mae") > 0.9 * mean_absolute_error(summer["y"], answers(model, summer))
    assert coverage(model, summer) > 0.85


def test_time_none_turns_the_search_for_a_time_off(rising):
    assert prepare(rising).timeline.column == "t"
    assert prepare(rising, time="none").timeline is None


def test_where_later_rows_are_harder_they_give_the_headline_and_the_intervals():
    def rides(days, seed):
        """Demand wanders from month to month, and nothing in a row foretells it."""
        level = np.random.default_rng(5).normal(0, 12, 40)[days // 30]
        return sales(days, seed, slope=0).with_columns(y=pl.col("y") + level)

    rng = np.random.default_rng(0)
    later = rides(rng.integers(750, 990, 1500), 2)

    model = train(rides(np.sort(rng.integers(0, 750, 3000)), 1))

    shuffled = model.evaluation.also[0].metrics["mae"].value
    assert score(model, "mae") > 1.5 * shuffled
    # Five months of errors say only so much. Intervals from shuffled rows would cover under half.
    assert coverage(model, later) > 0.65


def test_a_date_of_birth_is_no_time():
    rng = np.random.default_rng(0)
    born = rng.integers(-10_000, 12_000, 1500)
    frame = pl.DataFrame({"d": pl.Series(born).cast(pl.Date), "x": rng.normal(size=1500)})

    assert prepare(frame.with_columns(y=born / 4000 + rng.normal(size=1500))).timeline is None


def test_outcomes_that_are_not_yet_known_are_reported():
    days, rng = np.arange(3000) // 5, np.random.default_rng(0)
    frame = sales(days, 1).with_columns(y=(rng.random(3000) < 0.3).astype(int))
    cut_short = frame.with_columns(y=pl.col("y") * (days < 560))

    model = train(cut_short)

    assert model.findings[0].kind == "late_outcomes"
    assert answers(model, sales(np.arange(600, 700), 2)).mean() == pytest.approx(0.3, abs=0.07)
    assert prepare(frame).findings == ()


def test_a_reference_that_rises_down_a_table_sorted_by_class_is_set_aside():
    rng, frame = np.random.default_rng(0), members(1500, 0)
    filed = frame[np.argsort(frame["y"].to_numpy() ^ (rng.random(1500) < 0.07), kind="stable")]
    filed = filed.with_columns(n=np.sort(rng.choice(5_000_000, 1500, replace=False)) + 3_000_000)

    (column,) = prepare(filed).schema.unused

    assert (column.name, column.undo) == ("n", "--kind n=number")
    assert prepare(filed, kind={"n": "number"}).schema.unused == ()


def rents(rows, seed, first=0):
    """Flats in 50 villages, of which only the name tells the rent."""
    facts, rng = np.random.default_rng(9), np.random.default_rng(seed)
    east, north, premium = (
        facts.uniform(size=100),
        facts.uniform(size=100),
        facts.normal(0, 25, 100),
    )
    place, area = first + rng.integers(50, size=rows), rng.normal(60, 12, rows).round(1)
    return pl.DataFrame(
        {
            "p": [f"V{number}" for number in place],
            "e": east[place].round(4),
            "n": north[place].round(4),
            "a": area,
            "y": 200 + premium[place] + area + rng.normal(0, 4, rows),
        }
    )


def test_a_place_is_kept_and_tested_both_ways(tmp_path):
    same, others = rents(1500, 1), rents(1500, 2, first=50)

    model = train(rents(1500, 0))

    assert unused(model) == {}
    assert r2_score(same["y"], answers(model, same)) > 0.95
    (known,) = model.evaluation.also
    assert known.metrics["r2"].value > 0.95
    assert score(model, "r2") < 0.4
    assert "'p', which training never had" in model.evaluation.question
    # An unseen village gets the cautious model, and intervals to match.
    assert r2_score(others["y"], answers(model, others)) > 0
    assert coverage(model, same) > 0.8
    # These fifty differ more than training's: errors of 30 against 21 make 90% into about 75%.
    assert coverage(model, others) > 0.65
    model.save(tmp_path / "m.ntab")
    both = pl.concat([same.head(5), others.head(5)])
    one_by_one = [
        neurotab.load(tmp_path / "m.ntab").predict(row)["prediction"] for row in both.to_dicts()
    ]
    np.testing.assert_allclose(one_by_one, answers(model, both), rtol=1e-5)
    assert_exports(model, both, tmp_path)


def test_counts_and_evenly_spaced_measurements_stay_numbers():
    rng = np.random.default_rng(0)
    guests, height = rng.integers(10, 250, 1200), np.arange(40, 6040, 5)
    frame = pl.DataFrame({"guest_number": guests, "h": height})
    frame = frame.with_columns(y=guests + 80 * np.sin(height / 400) + rng.normal(0, 20, 1200))

    dataset = prepare(frame)

    assert [column.kind for column in dataset.schema.columns] == ["number", "number"]
    assert (dataset.has_subjects, dataset.timeline) == (False, None)


@pytest.mark.parametrize("task", ["r2", "auc"])
def test_a_strong_input_is_kept_and_named_with_the_score_without_it(task):
    rng = np.random.default_rng(0)
    hours = rng.lognormal(1, 0.6, 1200).round(1)
    truth = 20 + 35 * hours + rng.normal(0, 6, 1200) if task == "r2" else (hours >= 3.5) * 1

    model = train(pl.DataFrame({"h": hours, "x": rng.normal(size=1200), "y": truth}))

    assert unused(model) == {}
    assert score(model, task) > 0.95
    without = model.evaluation.also[0].metrics[task].value
    assert without == pytest.approx(0.0 if task == "r2" else 0.5, abs=0.06)
    (finding,) = findings(model, "leak")
    assert (finding.columns, findings(model, "duplicates")) == (("h",), [])
    assert f"{without:z.2f}" in finding.message


def bills(rows, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 5, rows), rng.normal(size=rows)
    return pl.DataFrame({"x": x, "z": z, "y": (30 + 9 * x + rng.normal(0, 5, rows)).round(2)})


@pytest.mark.parametrize(
    ("rows", "value", "named"), [([16], 4.2e7, "data row 17"), (range(0, 900, 30), -9999, "-9999")]
)
def test_wild_targets_are_left_out_and_named(rows, value, named):
    frame, fresh = bills(900, 0), bills(1000, 1)
    frame = frame.with_columns(y=frame["y"].scatter(list(rows), value))

    model = train(frame)

    assert r2_score(fresh["y"], answers(model, fresh)) > 0.84  # the truth's own is 0.87
    assert model.trained.provenance.trained_rows == 900 - len(rows)
    (finding,) = findings(model, "wild_target")
    assert named in finding.message
    assert len(prepare(frame, kind={"y": "number"}).source) == 900


@given(st.integers(0, 10**6), st.sampled_from(["lognormal", "pareto", "mostly zero"]))
def test_an_honest_heavy_tail_keeps_every_row(seed, shape):
    rng = np.random.default_rng(seed)
    claims = rng.pareto(1.5, 600) if shape == "pareto" else rng.lognormal(6, 1.8, 600)
    claims *= (shape != "mostly zero") | (rng.random(600) < 0.15)

    assert len(prepare(bills(600, 0).with_columns(y=claims)).source) == 600


def test_a_weight_that_outweighs_all_others_is_refused_by_its_row():
    frame = bills(900, 0).with_columns(w=pl.Series(np.ones(900)).scatter(40, 5e5))

    with pytest.raises(neurotab.TableError, match=r"'w', (data )?row 41.*too few rows"):
        prepare(frame, weight="w")


def test_neither_the_names_nor_the_order_of_the_columns_change_the_model():
    frame = members(600, 0)
    names = {"k1": "ślad", "k2": "q", "k3": "列", "k4": "b", "k5": "a"}
    other = frame.select(reversed(frame.columns)).rename(names)

    np.testing.assert_array_equal(answers(train(frame), frame), answers(train(other), other))


def test_subjects_of_a_narrow_table_are_found_by_cells_that_are_exactly_the_same():
    rng, who = np.random.default_rng(0), np.arange(1600) % 400
    fixed = {f"c{n}": rng.integers(2 + n % 2, size=400)[who] for n in range(5)}
    fixed["rate"] = (rng.integers(400, 900, 400) * 0.05)[who]  # Half of them share theirs.
    months = rng.integers(60, size=400)[who] + np.arange(1600) // 400
    changing = {"m": months, "u": rng.poisson(3, 1600), "v": rng.gamma(2, 5, 1600).round(1)}

    dataset = prepare(pl.DataFrame(fixed | changing | {"y": rng.integers(2, size=400)[who]}))

    groups = dataset.cautious.sample.groups.reshape(4, 400)
    assert (groups == groups[0]).all()


def test_a_compact_model_keeps_the_place_too():
    same = rents(1000, 1)
    assert r2_score(same["y"], answers(train(rents(1500, 0), compact=True), same)) > 0.9


def test_a_count_of_days_is_a_time_and_a_sorted_age_is_not():
    rng = np.random.default_rng(0)
    counts = {"day": np.arange(1500) // 3, "age": np.sort(rng.normal(45, 12, 1500).round())}
    day, age = (
        prepare(pl.DataFrame({"n": n, "x": rng.normal(size=1500), "y": n + rng.normal(size=1500)}))
        for n in counts.values()
    )
    assert (day.timeline.column, age.timeline) == ("n", None)


def test_slips_of_several_sizes_are_all_left_out():
    frame = bills(900, 0)
    frame = frame.with_columns(y=frame["y"].scatter([3, 4, 5], [200.0, 700.0, 2400.0]))
    assert len(prepare(frame).source) == 897


def test_near_copies_are_found_where_noise_blurs_whole_numbers_too():
    rng, who = np.random.default_rng(0), np.arange(1200) % 300
    originals = np.column_stack([rng.normal(size=(300, 2)), rng.integers(3, size=(300, 5))])
    frame = pl.DataFrame(originals[who] + rng.normal(0, 0.003, (1200, 7)))

    groups = prepare(frame.with_columns(y=rng.integers(2, size=300)[who])).sample.groups

    assert (groups == groups[who]).mean() > 0.95
    assert groups.max() > 280
