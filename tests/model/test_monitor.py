"""Drift in the scores, and holding a model to its training score. The models are formulas."""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import neurotab
from benchmarks.comparing import falls
from neurotab.analysis.checks import overlap
from neurotab.analysis.score_drift import ScoreCounts
from neurotab.api.model import Model
from neurotab.model.monitor import drift_batches
from neurotab.model.score import Surprises
from neurotab.report.monitoring import drift_sections
from neurotab.sklearn import NeurotabClassifier
from neurotab.table import read_table
from tests.helpers.deploying import customers
from tests.helpers.formulas import model_of, two_classes
from tests.helpers.users import TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

OLD_FILES = Path(__file__).parent / "format-1"
SUM = two_classes(lambda values: 1.5 * (values[:, 0] + values[:, 1]) - 3)


def rows(count, seed, *, together=0.0, strength=1.0):
    """`a` and `b` each have the same spread, however much they go together. `idle` is noise."""
    rng = np.random.default_rng(seed)
    a, b, idle = rng.normal(size=(3, count))
    b = together * a + (1 - together**2) ** 0.5 * b
    y = rng.logistic(size=count) < 1.5 * strength * (a + b) - 3
    return pl.DataFrame({"a": a, "b": b, "idle": idle, "y": y.astype(int)})


def amounts(count, seed, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return pl.DataFrame({"x": x, "y": 3 * x + rng.normal(0, noise, count)})


@pytest.fixture(scope="module")
def model():
    return Model(model_of(rows(4000, 0), SUM))


@pytest.fixture(scope="module")
def line():
    return Model(model_of(amounts(2000, 0), lambda values: 3 * values[:, :1]))


def as_format_1(model):
    return Model(replace(model.trained, score_counts=()))


@pytest.mark.parametrize("cutoff", [0.5, 0.123])
@pytest.mark.parametrize("kept", [lambda model: model, as_format_1], ids=["counts", "recalled"])
def test_the_share_flagged_and_the_average_are_those_of_the_rows(model, kept, cutoff):
    before, now = (SUM(table.to_numpy())[:, 1] for table in (rows(4000, 0), rows(3000, 1)))

    drift = kept(model).with_cutoff(cutoff).drift(rows(3000, 1).drop("y"))

    assert (drift.severity, drift.scores.severity) == ("none", "none")
    assert drift.scores.flagged.now == pytest.approx((now >= cutoff).mean())
    assert drift.scores.flagged.before == pytest.approx((before >= cutoff).mean(), abs=0.003)
    assert drift.scores.average.now == pytest.approx(now.mean())
    assert drift.scores.average.before == pytest.approx(before.mean(), abs=0.001)


@pytest.mark.parametrize("kept", [lambda model: model, as_format_1], ids=["counts", "recalled"])
def test_scores_show_a_change_that_no_single_column_does(model, kept):
    drift = kept(model).drift(rows(3000, 1, together=-0.7))

    assert {column.severity for column in drift.columns} == {"none"}
    assert drift.scores.flagged.now < drift.scores.flagged.before / 3
    assert drift.is_serious


def test_held_out_scores_that_spread_wider_than_the_models_own_fail_no_job(model):
    def narrower(values):
        chances = SUM(values)
        return 0.4 * chances + 0.6 * SUM(rows(4000, 0).to_numpy()).mean(axis=0)

    held_out, _ = model.trained.score_counts
    own = ScoreCounts.fit(model.trained.target, narrower(rows(4000, 0).to_numpy()))
    predictor = replace(model.trained.predictor, predict=narrower)
    blended = Model(replace(model.trained, predictor=predictor, score_counts=(held_out, own)))

    assert blended.drift(rows(3000, 1)).severity == "none"
    assert as_format_1(blended).drift(rows(3000, 1)).severity == "moderate"


@pytest.mark.parametrize("count", [5, 50, 500])
def test_rows_like_trainings_raise_no_alarm(model, line, count):
    for seed in range(1, 21):
        assert model.drift(rows(count, seed)).scores.severity == "none"
        assert line.drift(amounts(count, seed)).scores.severity == "none"


def test_a_column_counts_by_how_much_it_matters(model):
    def moved(*names):
        return model.drift(rows(2000, 1).with_columns(pl.col(names) + 1.5))

    idle = moved("idle")
    assert (idle.severity, idle.columns[0].is_excused) == ("moderate", True)
    assert idle.weighted_shift < 0.02 < 0.5 < moved("a").weighted_shift
    assert moved("a").is_serious
    assert model.drift(rows(2000, 1).with_columns(pl.col("idle") * 100)).is_serious
    both = moved("idle", "b")
    assert [(c.column, c.severity) for c in both.columns[:2]] == [
        ("b", "serious"),
        ("idle", "serious"),
    ]


def test_numbers_and_many_classes_have_scores_too(line):
    def three(values):
        return np.eye(3)[np.digitize(values[:, 0] + values[:, 1], [-1, 1])] * 0.7 + 0.1

    table = rows(2000, 0).with_columns(y=(pl.col("a") + pl.col("b") + 1).floordiv(2).clip(-1, 1))
    classes = Model(model_of(table, three))

    for kept in (lambda model: model, as_format_1):
        assert kept(line).drift(amounts(1000, 1)).scores.severity == "none"
        higher = kept(line).drift(amounts(1000, 1).with_columns(pl.col("x") + 1)).scores
        assert higher.severity == "serious"
        assert higher.average.now - higher.average.before == pytest.approx(3, abs=0.3)
        assert kept(classes).drift(rows(1000, 1)).severity == "none"
        assert kept(classes).drift(rows(1000, 1, together=-0.8)).is_serious


def test_a_long_file_is_sampled_evenly(line):
    table = read_table(amounts(20_000, 1).sort("x"))
    batches = [table.take(slice(start, start + 2500)) for start in range(0, 20_000, 2500)]

    scores = drift_batches(line.trained, batches, bad_cells="stop", surprises=Surprises()).scores

    assert (scores.rows, scores.severity) == (4000, "none")
    assert scores.average.now == pytest.approx(0, abs=0.15)


def test_a_weighted_format_1_model_needs_the_weights():
    def weighted(seed):
        return rows(3000, seed).with_columns(w=pl.when(pl.col("a") > 1).then(10).otherwise(1))

    model = Model(model_of(weighted(0), SUM, weight="w"))

    assert model.drift(weighted(1).drop("w")).scores.severity == "none"
    assert as_format_1(model).drift(weighted(1)).scores.severity == "none"
    with pytest.warns(neurotab.DataWarning, match="scores were not compared"):
        assert as_format_1(model).drift(weighted(1).drop("w")).scores is None


def test_a_fall_must_be_clear(model):
    assert model.evaluate(rows(2000, 1), hold=True).hold.verdict == "holds"
    assert model.evaluate(rows(2000, 1, strength=0.5), hold=True).hold.verdict == "fallen"
    assert model.evaluate(rows(10, 1, strength=-1), hold=True).hold.verdict == "cannot tell"
    assert model.evaluate(rows(2000, 1, strength=0.5)).hold is None


def test_the_luck_of_trainings_own_rows_is_allowed_for():
    assert falls(200, trained_rows=200, rows=5000) <= 6
    assert falls(200, trained_rows=2000, rows=200) <= 6


def test_subjects_that_no_column_names_count_once():
    def visits(seed):
        often = pl.concat([rows(300, seed)] * 6)
        return often.with_columns(noise=np.random.default_rng(seed).normal(size=1800))

    model = Model(model_of(visits(0), SUM))

    once = model.evaluate(visits(1)[:300]).metrics["log_loss"]
    often = model.evaluate(visits(1)).metrics["log_loss"]
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_training_rows_cannot_hide_a_fall(model):
    spoilt = rows(300, 1, strength=-0.5)

    found = model.evaluate(pl.concat([rows(4000, 0), spoilt]), hold=True)

    assert (found.rows, found.hold.verdict) == (300, "fallen")
    with pytest.raises(neurotab.TableError, match="Give newer rows"):
        model.evaluate(rows(4000, 0), hold=True)


@pytest.mark.parametrize(("noise", "has_fallen"), [(1, False), (2, True)])
def test_coverage_is_the_share_of_truths_inside_predicts_ranges(line, noise, has_fallen):
    table = amounts(1000, 1, noise)
    scored = line.predict(table, interval=0.9)

    found = line.evaluate(table, interval=0.9, hold=True)

    inside = scored["y"].is_between(scored["lower"], scored["upper"]).mean()
    assert found.coverage.share == pytest.approx(inside)
    assert found.coverage.above == pytest.approx((scored["y"] > scored["upper"]).mean())
    assert found.coverage.width == pytest.approx((scored["upper"] - scored["lower"]).mean())
    assert found.metrics == line.evaluate(table).metrics
    assert {check.metric: check.has_fallen for check in found.hold.checks} == dict.fromkeys(
        ["rmse", "mae", "coverage"], has_fallen
    )


def test_a_scheduled_job_gets_its_status_and_its_reports(cli, write, tmp_path, churn_file):
    later, report = customers(1000, seed=3), tmp_path / "report.html"
    spoilt = write(later.with_columns(pl.col("Exited").shuffle(0)), "spoilt.csv")
    older = write(later.with_columns(pl.col("Age") + 20, Country=pl.lit("Atlantis")), "older.csv")

    assert cli("evaluate", churn_file, write(later), "--hold").status == 0
    assert cli("evaluate", churn_file, spoilt).status == 0
    assert cli("evaluate", churn_file, spoilt, "--interval", "0.9").status == 2
    ran = cli("evaluate", churn_file, spoilt, "--hold", "--json", "--report", report)
    assert (ran.status, json.loads(ran.out)["hold"]["verdict"]) == (1, "fallen")
    assert "has clearly fallen" in report.read_text()
    assert cli("drift", churn_file, write(later), "--report", report).status == 0
    assert "No drift" in report.read_text()
    ran = cli("drift", churn_file, older, "--report", report)
    assert (ran.status, "Atlantis" in ran.out, "Rows flagged as Exited = yes" in ran.out) == (
        1,
        True,
        True,
    )
    assert "Serious drift" in report.read_text()
    assert "Atlantis" not in report.read_text()


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_format_1_files_have_their_scores_compared(task, tmp_path):
    model = neurotab.load(OLD_FILES / f"{task}.ntab")
    recorded = json.loads((OLD_FILES / f"{task}.json").read_text())

    drift = model.drift(recorded["rows"], report=tmp_path / "drift.html")

    assert drift.scores.rows == len(recorded["rows"])
    assert "s scores" in (tmp_path / "drift.html").read_text()


def test_old_rows_cast_no_doubt_on_later_ones(monkeypatch):
    monkeypatch.setattr(overlap, "_MOST_HASHES", 100)
    first, later = rows(2000, 0), rows(500, 1).with_columns(pl.col("idle") + 20)
    trained = model_of(first, SUM)
    trend = SimpleNamespace(variable=2, last=first["idle"].max())
    model = Model(replace(trained, predictor=replace(trained.predictor, trend=trend)))

    assert model.evaluate(pl.concat([first, later]), hold=True).rows == 500


def test_a_score_from_the_training_rows_is_nothing_to_hold_a_model_to():
    table = rows(200, 0)
    estimator = NeurotabClassifier(recipe=TINY).fit(table.drop("y"), table["y"])
    later = rows(200, 1).rename({"y": estimator.model_.trained.target.name})

    with pytest.raises(neurotab.OptionError, match="only on the rows that it trained on"):
        estimator.model_.evaluate(later, hold=True)
    assert estimator.model_.evaluate(later).rows == 200


def test_a_weighted_score_is_not_held_against_an_unweighted_one():
    def weighted(seed):
        return rows(2000, seed).with_columns(w=1 + 5 * pl.col("y"))

    model = Model(model_of(weighted(0), SUM, weight="w"))

    assert model.evaluate(weighted(1), hold=True).hold.verdict == "holds"
    with pytest.raises(neurotab.TableError, match="weighted by 'w'"):
        model.evaluate(rows(2000, 1, strength=0.5), hold=True)


def test_scores_that_have_moved_are_not_also_called_steady(model):
    drift = model.drift(rows(4000, 1, together=-0.3))
    scores = drift_sections(drift, model.trained)[-1]

    assert drift.scores.shift < 0.1 and "have moved" in scores.title
    assert "steady" not in " ".join(scores.remarks)


@pytest.mark.parametrize(("new", "severity"), [(40, "none"), (140, "moderate"), (200, "serious")])
def test_renumbered_codes_are_noted_and_are_drift(new, severity):
    model = neurotab.load(Path(__file__).parent / "format-2" / "plain.ntab")
    # Its desks are 100, 107 and so on up to 233, so one more is within their range and unknown.
    desks = 100 + 7 * (np.arange(200) % 19) + (np.arange(200) < new)
    same = {"debt": 20.0, "income": 20.0, "shop": "A", "plan": "pro", "joined": "2021-01-01"}
    rows = pl.DataFrame({"desk": desks, **same})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(rows)
        (desk,) = (each for each in model.drift(rows).columns if each.column == "desk")
    is_noted = bool(caught) and f"'desk': {new // 2}% of its codes" in str(caught[0].message)
    assert is_noted == (severity != "none")
    assert ("renumbered" in desk.message) == is_noted
    assert not is_noted or (desk.severity, desk.foreign_share) == (severity, new / 200)
