"""When the default is one network, and what its reported scores then rest on."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.metrics import log_loss

from neurotab.table import read_table
from neurotab.training import distil, pipeline
from neurotab.training.assembly import build_dataset
from neurotab.training.effort import plan
from neurotab.training.fit import fit_ensemble
from neurotab.training.options import Options
from neurotab.training.workers import Workers
from tests.helpers.training import answers, noise, score, train

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def noisy(rows, seed=0):
    frame = noise(rows, 4, seed)
    chance = 1 / (1 + np.exp(-(frame["x0"] - frame["x1"]).to_numpy()))
    return frame.with_columns(y=(np.random.default_rng([7, seed]).random(rows) < chance) * 1)


def intricate():
    return noise(1500, 4).with_columns(
        y=(pl.col("x0") * 3).sin() * pl.col("x1") + pl.col("x2") ** 2
    )


def networks(model):
    return sum(part.pack.members for part in model.trained.predictor.parts)


@cache
def default():
    return train(noisy(1500), effort="normal")


def test_the_default_is_one_network_where_that_costs_nothing():
    new, whole = noisy(30_000, 1), train(noisy(1500), effort="normal", compact=False)
    assert networks(default()) == 1 < networks(whole)
    assert default().trained.provenance.design == "effort normal, distilled"
    student, teacher = (log_loss(new["y"], answers(each, new)) for each in (default(), whole))
    assert student < 1.003 * teacher
    # The reported score is the students' own.
    assert score(default(), "log_loss") != score(whole, "log_loss")
    assert score(default(), "log_loss") == pytest.approx(score(whole, "log_loss"), rel=0.005)


def test_its_scores_and_cut_offs_rest_on_every_row():
    assert default().evaluation.rows == 1500
    assert default().evaluation.source.startswith("every row")


def test_the_ensemble_stays_where_one_network_would_be_worse_unless_compact():
    assert networks(train(intricate(), effort="normal")) >= 5
    compact = train(intricate(), compact=True)
    assert networks(compact) == 1
    assert compact.evaluation.rows == 1500
    assert score(compact, "r2") > 0.9


def test_a_folds_student_knows_nothing_of_that_fold():
    """Given the same teachers, neither the fold's targets nor its cells change its student."""
    dataset = build_dataset(read_table(noisy(600)), Options(target="y"))
    ensemble = fit_ensemble(dataset, plan("fast", dataset), 0, Workers())
    rows = dataset.sample.rows
    own = rows.folds == 2
    values = np.where(own[:, None], -rows.values, rows.values)
    changed = replace(rows, values=values, truth=np.where(own, 1 - rows.truth, rows.truth))
    other = replace(dataset, source=changed, sample=replace(dataset.sample, rows=changed))

    students = []
    for each in (ensemble, replace(ensemble, dataset=other)):
        school = distil._School(each, distil.load_recipe("default-student"), 0, Workers())
        taught = school.teach([2, 3])
        students.append([school.predictor(taught[f], f).predict(rows.values) for f in (2, 3)])
    np.testing.assert_array_equal(students[0][0], students[1][0])
    assert not np.array_equal(students[0][1], students[1][1])


def test_teachers_give_the_very_predictions_that_were_scored():
    """Or a student would learn from checkpoints that its own test rows had helped to choose."""
    dataset = build_dataset(read_table(noisy(300)), Options(target="y"))
    ensemble = fit_ensemble(dataset, plan("normal", dataset), 0, Workers())
    assert any(
        not np.array_equal(
            each.pack.weights.layers[-1].kernel, each.tested.weights.layers[-1].kernel
        )
        for _, each in ensemble.trained
    )
    rows, scored = dataset.sample.rows, ensemble.held_out.predicted
    for fold in range(5):
        taught = ensemble.blind_to(fold).predict(rows.values[rows.folds == fold])
        np.testing.assert_allclose(taught, scored[rows.folds == fold], atol=1e-5)


def test_a_student_is_as_sure_of_rare_categories_as_its_ensemble():
    """Averages from fewer folds than the saved encoder has would make it more timid."""
    rng = np.random.default_rng(0)
    effects, shops = rng.normal(0, 2, 600), rng.integers(600, size=6000)
    frame = noise(6000, 2).with_columns(
        shop=pl.Series(shops).cast(pl.String) + "x",
        y=(rng.logistic(size=6000) < effects[shops]) * 1,
    )
    dataset = build_dataset(
        read_table(frame[:3000]), Options(target="y", kind={"shop": "category"})
    )
    ensemble = fit_ensemble(dataset, plan("fast", dataset), 0, Workers())
    student, _ = distil.distil(ensemble, 0, Workers(), insist=True)
    values = dataset.schema.read(read_table(frame[3000:])).values
    taught, learned = (logit(each.predict(values)[:, 1]) for each in (ensemble.predictor, student))
    assert np.polyfit(taught, learned, 1)[0] == pytest.approx(1, abs=0.04)


def test_a_student_with_room_to_spare_gives_up_half_its_ramps(monkeypatch):
    (usual,) = default().trained.predictor.parts
    monkeypatch.setattr(distil, "SMALL_ROWS", 1000)
    monkeypatch.setattr(distil, "_MANY_RAMPS", 10)
    (lean,) = train(noisy(1500), effort="normal").trained.predictor.parts
    assert (lean.pack.recipe.name, usual.pack.recipe.name) == ("default-lean", "default-student")
    assert lean.pack.cost < usual.pack.cost


def test_a_back_test_is_of_a_student_if_the_model_is_one(monkeypatch):
    made = []

    def noting(*arguments, **named):
        made.append(distil.distil(*arguments, **named))
        return made[-1]

    monkeypatch.setattr(pipeline, "distil", noting)
    days = np.datetime64("2020-01-01") + np.arange(1500) // 3
    train(noisy(1500).with_columns(day=days), time="day", compact=True)
    assert [distil.is_distilled(predictor) for predictor, _ in made] == [True, True]
