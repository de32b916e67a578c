"""The three budgets, what the default is built to be good at, and the layouts of other machines."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from neurotab.analysis.checks.copies import recurring_share
from neurotab.network import trees
from neurotab.network.head import without_freaks
from neurotab.network.trees import BinnedInputs, split_gains
from neurotab.table import read_table
from neurotab.training import effort, fit
from neurotab.training.assembly import build_dataset
from neurotab.training.effort import plan
from neurotab.training.options import Options
from neurotab.training.workers import Workers
from tests.helpers.training import answers, noise, score, train, with_signal

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def dataset_of(frame, rows=None, **options):
    """With `rows`, the table claims to have that many."""
    dataset = build_dataset(read_table(frame), Options(target="y", **options))
    return replace(dataset, source=range(rows)) if rows else dataset


@pytest.mark.parametrize(
    ("rows", "epochs"),
    [(8000, 20), (40_000, 12), (1_000_000, 2.4), (10_000_000, 0.7), (10**10, 0.1)],
)
def test_larger_tables_get_fewer_passes(rows, epochs):
    assert plan("normal", dataset_of(with_signal(), rows))[0].training.epochs == epochs


def test_a_tiny_table_gets_enough_steps():
    assert plan("fast", dataset_of(with_signal(60)))[0].training.epochs == 150


def test_a_long_run_forgets_more_slowly():
    short, long = (plan("fast", dataset_of(with_signal(), n))[0].optimiser for n in (8000, 10**7))
    assert long.muon_rate * long.weight_decay < short.muon_rate * short.weight_decay / 2


def test_only_a_long_tail_without_negatives_gets_the_poisson_loss():
    frame = with_signal(task="regression")
    for target, loss in (
        (pl.col("y"), "mse"),
        (pl.col("y").exp(), "poisson"),
        (pl.col("y").exp() - 1, "mse"),
    ):
        recipes = plan("normal", dataset_of(frame.with_columns(target)))
        assert {recipe.training.loss for recipe in recipes} == {"binned", loss}


def test_best_trains_ten_folds_of_more_recipes():
    frame = with_signal(120).select("x0", "x1", "y")
    assert len(plan("best", dataset_of(frame))) > len(plan("normal", dataset_of(frame)))
    model = train(frame, effort="best")
    assert {part.pack.members for part in model.trained.predictor.parts} == {10}
    assert score(model, "auc") > 0.9


def test_on_a_large_table_best_trains_again_on_all_rows(monkeypatch):
    monkeypatch.setattr(effort, "SMALL_ROWS", 100)
    jobs, run = [], Workers.run
    monkeypatch.setattr(
        Workers, "run", lambda self, own, *more: jobs.append(own) or run(self, own, *more)
    )
    frame, new = (with_signal(300, seed=seed).select("x0", "x1", "y") for seed in (0, 1))
    model = train(frame, effort="best")
    folds = set(jobs[0][0].source.folds)
    assert folds == set(jobs[0][0].runs[0].held_out) == set(range(5))
    assert all(folds.isdisjoint(job.runs[0].held_out) for job in jobs[-1])
    assert [part.pack.members for part in model.trained.predictor.parts] == [3] * len(jobs[-1])
    assert model.evaluation.source.startswith("every row, each predicted by networks that never")
    assert roc_auc_score(new["y"], answers(model, new)) > 0.95


def test_histograms_count_and_add_up_as_a_loop_does(monkeypatch):
    monkeypatch.setattr(trees, "_CACHED_CELLS", 1000)
    rng = np.random.default_rng(0)
    bins = BinnedInputs.cut(rng.integers(0, [2, 5, 3, 1, 4], size=(400, 5)).astype(np.float32))
    residual, node = rng.standard_cauchy(400) * 1e6, rng.integers(4, size=400)
    sizes, sums = np.zeros((2, len(bins.inputs), 4))
    for cells in bins.of_cell:
        for cell, own, amount in zip(cells, node, residual, strict=True):
            sizes[cell, own] += 1
            sums[cell, own] += amount
    found = trees._histograms(bins.of_cell, bins.inputs, residual, node, 4)
    np.testing.assert_array_equal(found[0], sizes)
    np.testing.assert_allclose(found[1], sums, rtol=1e-6)


def test_the_trees_find_the_edges_of_a_box_and_nothing_in_noise():
    x = noise(4000, 5).to_numpy().astype(np.float32)
    bins, everyone = BinnedInputs.cut(x), np.ones(len(x), bool)
    inside = ((x[:, 1] > 0.4) & (x[:, 3] < -0.2)).astype(np.float32)
    cuts = np.argsort(-split_gains(bins, everyone, inside[:, None]))[:2]
    found = dict(zip(bins.inputs[cuts].tolist(), bins.centres[cuts].tolist(), strict=True))
    assert found == pytest.approx({1: 0.4, 3: -0.2}, abs=0.02)
    coins = np.random.default_rng(7).integers(2, size=(len(x), 1)).astype(np.float32)
    assert split_gains(bins, everyone, coins).sum() < 0.01 * coins.var() * len(x)


def test_a_sharp_rule_is_learnt_nearly_to_its_noise():
    def table(rows, seed):
        frame = noise(rows, seed=seed)
        rule = ((frame["x0"] > 0.3) & (frame["x2"] < 0.5) | (frame["x4"] > 1.4)).to_numpy()
        flipped = np.random.default_rng([seed, 1]).random(rows) < 0.02
        return frame.with_columns(y=(rule ^ flipped).astype(int))

    new = table(8000, 2)
    unavoidable = -(0.02 * np.log(0.02) + 0.98 * np.log(0.98))
    assert log_loss(new["y"], answers(train(table(3000, 1)), new)) < 1.35 * unavoidable


def test_one_freak_row_counts_for_sixteen_times_the_mean():
    errors = np.r_[np.ones(99), 901.0]  # the mean is 10
    np.testing.assert_allclose(errors * without_freaks(errors, np.ones(100)), [1] * 99 + [160])


@pytest.mark.parametrize(
    ("copies", "share"), [([0, 0, 1, 2, 3, 4, 5, 6], 0.25), ([0, 0, 1, 1, 2, 2], 0.0)]
)
def test_rows_are_expected_to_recur_unless_the_file_was_pasted_twice(copies, share):
    assert recurring_share(np.array(copies)) == share


@pytest.mark.parametrize("machine", ["gpu", "many cores"])
def test_the_layout_for_another_machine_trains_the_same_model(monkeypatch, machine):
    frame = with_signal()
    expected = answers(train(frame), frame)
    if machine == "gpu":
        monkeypatch.setattr(fit, "find_device", lambda _: SimpleNamespace(platform="gpu"))
    else:
        monkeypatch.setattr(fit, "core_count", lambda: 64)
    # Other kernels round differently, and training magnifies that.
    assert np.abs(answers(train(frame), frame) - expected).mean() < 0.01


def test_a_wide_table_embeds_the_columns_that_matter_wherever_they_stand():
    frame = noise(1500, 150)
    frame = frame.with_columns(y=(pl.col("x140").abs() > 0.7) & (pl.col("x3") > -0.5))
    model = train(frame, kind={"x140": "number"})
    assert score(model, "accuracy") > 0.98
    parts = model.trained.predictor.parts
    assert all(part.pack.weights.ramps.basis.slopes.shape[1] == 64 for part in parts)
