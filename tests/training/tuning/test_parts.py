"""The space, the proposals, the journal and the choice of finalists, with no training."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, root_mean_squared_error

from neurotab import OptionError, load_recipe
from neurotab.engine.job import job_key
from neurotab.features.rows import Rows
from neurotab.network.library import recipe_toml
from neurotab.table import read_table
from neurotab.training.assembly import build_dataset
from neurotab.training.effort import plan
from neurotab.training.options import Options, TuneOptions
from neurotab.training.tuning.finals import choose_finalists
from neurotab.training.tuning.journal import Journal, fingerprint
from neurotab.training.tuning.proposals import Proposer, importances
from neurotab.training.tuning.space import Space
from neurotab.training.tuning.trials import Bench, Trial, loss_of
from tests.helpers.training import with_signal

FRAME = with_signal(200, "regression")


def dataset_of(frame=FRAME, **options):
    return build_dataset(read_table(frame), Options(target="y", **options))


DATASET = dataset_of()
SPACE = Space([*plan("normal", DATASET), load_recipe("deep-regression")], ["mse", "mae"])


def proposer():
    made = Proposer(SPACE, Bench(DATASET).work)
    starts = range(len(SPACE.starts))
    made.tell([Trial(choices=SPACE.choices_of(n), state="finished", loss=1.0 + n) for n in starts])
    return made


@given(st.integers(1, 100), st.integers(0, 2**52))
def test_a_pack_shares_one_job_and_its_recipes_survive_a_file(tmp_path_factory, number, seed):
    recipes = [SPACE.recipe(choices) for choices in proposer().propose(number, 3, seed)]
    assert len({job_key(recipe) for recipe in recipes}) == 1
    path = tmp_path_factory.getbasetemp() / "proposed.toml"
    path.write_text(recipe_toml(recipes[0]))
    assert load_recipe(path) == recipes[0]


def test_every_choice_gets_varied():
    made = proposer()
    drawn = [choices for number in range(1, 80) for choices in made.propose(number, 1, number)]
    assert [name for name in drawn[0] if len({choices[name] for choices in drawn}) < 2] == []


def test_the_search_finds_a_planted_optimum_and_names_the_choice_behind_it():
    def judged(choices):
        loss = float(np.log(choices["weight_decay"] / 0.02) ** 2)
        return Trial(choices=choices, state="finished", loss=loss)

    made, trials = Proposer(SPACE, Bench(DATASET).work), []
    made.tell([judged(SPACE.choices_of(0))])
    for number in range(1, 13):
        trials += (pack := [judged(choices) for choices in made.propose(number, 5, number)])
        made.tell(pack)
    best = min(trials, key=lambda trial: trial.loss)
    assert best.choices["weight_decay"] == pytest.approx(0.02, rel=0.25)

    rng = np.random.default_rng(0)
    evenly = [
        judged(t.choices | {"weight_decay": float(np.exp(rng.uniform(-4.5, 1)))}) for t in trials
    ]
    shares = importances(SPACE, evenly)
    assert next(iter(shares)) == "weight_decay"
    assert sum(shares.values()) == pytest.approx(1)
    assert importances(SPACE, evenly[:5]) == {}


def test_losses_are_scikit_learns_with_weights():
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(3, size=50).astype(float), rng.random(50)
    rows = Rows(np.zeros((50, 1)), truth, weights, np.zeros(50, int))
    chances, values = rng.dirichlet([1, 1, 1], 50), rng.normal(size=(50, 1))
    assert loss_of(chances, rows) == pytest.approx(log_loss(truth, chances, sample_weight=weights))
    assert loss_of(values, rows) == pytest.approx(
        root_mean_squared_error(truth, values, sample_weight=weights)
    )


def test_a_finalist_that_cancels_the_others_errors_comes_before_a_better_one_that_repeats_them():
    def off_by(error):
        predictions = DATASET.sample.rows.truth[:, None] + error
        return Trial(choices={}, state="finished", loss=abs(error), predictions=predictions)

    others = [off_by(0.6), Trial(choices={}, state="stopped", loss=0.1), off_by(-1.5), off_by(0.5)]
    assert choose_finalists(Bench(DATASET), [off_by(1.0)], others) == [3, 2, 0]


def test_a_journal_gives_back_its_own_packs_and_skips_a_damaged_one(tmp_path):
    predictions = np.arange(6.0).reshape(2, 3).T
    pack = [
        Trial(choices=SPACE.choices_of(0), state="diverged"),
        Trial(choices=SPACE.choices_of(1), state="finished", loss=0.1, predictions=predictions),
    ]
    own, other = Journal(tmp_path, "aa"), Journal(tmp_path, "bb")
    for journal, number in ((own, 1), (own, 2), (other, 3)):
        journal.write(number, pack, seconds=number)
    damaged = tmp_path / "aa-00002.trials"
    damaged.write_bytes(damaged.read_bytes()[:-9])

    packs, seconds = own.read()
    assert (list(packs), seconds) == ([1], 1)
    assert [(t.choices, t.state, t.loss) for t in packs[1]] == [
        (t.choices, t.state, t.loss) for t in pack
    ]
    np.testing.assert_array_equal(packs[1][1].predictions, predictions)
    own.remove()
    assert [path.name for path in tmp_path.iterdir()] == ["bb-00003.trials"]


def test_another_table_or_other_options_have_another_fingerprint():
    one_cell = FRAME.with_columns(FRAME["x3"].clone().scatter(7, 0.0))
    weighted = FRAME.with_columns(w=FRAME["x2"].abs())
    datasets = [
        DATASET,
        dataset_of(one_cell),
        dataset_of(ignore=["x4"]),
        dataset_of(test_size=0.3),
        dataset_of(weighted),
        dataset_of(weighted, weight="w"),
    ]
    prints = [fingerprint(dataset, dataset, SPACE, 0) for dataset in datasets]
    prints.append(fingerprint(DATASET, DATASET, SPACE, 1))
    prints.append(fingerprint(DATASET, DATASET, replace(SPACE, starts=SPACE.starts[:1]), 0))
    assert len(set(prints)) == len(prints)
    assert fingerprint(dataset_of(), dataset_of(), SPACE, 0) == prints[0]


@pytest.mark.parametrize(
    "limits",
    [{"minutes": m} for m in (0, -1, float("nan"), float("inf"), "2")]
    + [{"trials": t} for t in (0, 2.5, True)],
    ids=str,
)
def test_an_impossible_budget_is_refused(limits):
    with pytest.raises(OptionError, match=f"--{next(iter(limits))} cannot be"):
        TuneOptions(target="y", **limits)


def test_time_is_limited_unless_only_trials_are_given():
    budgets = [
        TuneOptions(target="y", **limits)
        for limits in ({}, {"trials": 5}, {"minutes": 0.5, "trials": 5})
    ]
    assert [budget.seconds for budget in budgets] == [120, float("inf"), 30]
