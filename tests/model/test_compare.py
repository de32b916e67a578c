"""Which rows are fair to the models. Each model is a formula, so nothing trains."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from neurotab.analysis.checks import overlap
from neurotab.base.errors import OptionError, TableError
from neurotab.model import compare
from neurotab.model.compare import compare_batches, compare_models
from neurotab.model.score import Surprises
from neurotab.table import read_table
from tests.helpers.formulas import model_of, two_classes

SHARP = two_classes(lambda values: 2 * values[:, 0] - 1)
DULL = two_classes(lambda values: 0.3 * values[:, 0] - 1)


def rows(count, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, count))
    y = rng.random(count) < 1 / (1 + np.exp(1 - 2 * x))
    return pl.DataFrame({"x": x, "z": z, "y": np.where(y, "yes", "no")})


def visits(people, seed, each=4, spread=1.5):
    """Several rows for each person, who has a height, a salary and a risk of their own."""
    own = np.random.default_rng(0).normal(size=(5000, 3))[np.repeat(people, each)]
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(own))
    y = rng.logistic(size=len(own)) < 2 * x - 1 + spread * own[:, 2]
    return pl.DataFrame(
        {
            "x": x,
            "height": own[:, 0],
            "salary": own[:, 1],
            "kto": [f"K{person}" for person in np.repeat(people, each)],
            "y": np.where(y, "yes", "no"),
        }
    )


def compared(old, new, table, **options):
    return compare_models({"old": old, "new": new}, read_table(table), **options)


def loss_of(formula, table, weights=None):
    predicted = formula(table.select("x").to_numpy())
    return log_loss(table["y"], predicted, sample_weight=weights)


FIRST, SECOND, THIRD = rows(600, 1), rows(600, 2), rows(600, 3)


@pytest.fixture(scope="module")
def old():
    return model_of(FIRST, DULL)


@pytest.fixture(scope="module")
def new():
    return model_of(SECOND, SHARP)


def test_only_rows_that_no_model_trained_on_count(old, new):
    found = compared(old, new, pl.concat([FIRST, SECOND, THIRD]))

    assert (found.rows, found.fair_rows) == (1800, 600)
    assert (found.verdict, found.winner) == ("better", "new")
    expected = loss_of(SHARP, THIRD) - loss_of(DULL, THIRD)
    assert found.pairs[0].difference.value == pytest.approx(expected)
    assert "Left out 600 rows that old trained on." in found.notes


@pytest.mark.parametrize("new_rows", [False, True])
def test_without_fair_rows_it_cannot_tell(old, new, new_rows):
    found = compared(old, new, SECOND, new_rows=new_rows)

    assert (found.fair_rows, found.verdict, found.winner) == (0, "cannot tell", None)
    assert found.scores == {}


def test_held_out_predictions_let_a_model_take_part_on_its_own_rows(old, new):
    predicted = SHARP(SECOND.select("x").to_numpy())
    predicted[:100] = np.nan

    found = compared(old, new, SECOND, held_out={"new": predicted})

    assert (found.fair_rows, found.verdict) == (500, "better")
    assert "Left out 100 rows that the test of new did not keep back." in found.notes


def test_only_the_subjects_of_fair_rows_are_counted(old, new):
    table = pl.concat([FIRST, THIRD]).with_columns(who=pl.int_range(pl.len()) // 4)

    assert "(150 groups)" in " ".join(compared(old, new, table, group="who").notes)


def test_a_partial_record_clears_a_new_table_and_only_part_of_a_mixed_one(old, monkeypatch):
    monkeypatch.setattr(overlap, "_MOST_HASHES", 150)
    large = model_of(SECOND, SHARP)

    assert compared(old, large, THIRD).fair_rows == 600
    assert compared(old, large, SECOND).fair_rows == 0
    assert 110 < compared(old, large, pl.concat([SECOND, THIRD])).fair_rows < 190
    assert compared(old, large, THIRD[:20]).fair_rows < 10


def test_an_estimator_needs_the_users_word(old):
    estimator = model_of(SECOND, SHARP, as_estimator=True)

    assert compared(old, estimator, THIRD).verdict == "cannot tell"
    assert "--new-rows" in compared(old, estimator, THIRD).notes[0]
    assert compared(old, estimator, THIRD, new_rows=True).verdict == "better"


def test_rows_that_equal_training_rows_by_chance_still_count():
    def coarse(seed):
        return rows(600, seed).with_columns((pl.col("x", "z") * 4).round() / 4)

    models = model_of(coarse(1), DULL), model_of(coarse(2), SHARP)

    assert compared(*models, coarse(3)).fair_rows == 600
    assert compared(*models, coarse(2)).fair_rows == 0


def test_decisions_change_at_each_models_own_cutoff(old, new):
    before, after = (formula(THIRD.select("x").to_numpy())[:, 1] for formula in (DULL, SHARP))
    before, after = before >= 0.3, after >= 0.5

    changes = compared(replace(old, cutoff=0.3), new, THIRD).pairs[0].changes

    assert changes.changed == (before != after).sum()
    moves = {(move.before, move.after): move.rows for move in changes.moves}
    assert moves.get(("yes", "no"), 0) == (before & ~after).sum()
    assert moves.get(("no", "yes"), 0) == (~before & after).sum()


def test_the_order_of_classes_and_the_positive_one_change_nothing(old, new):
    target = replace(new.target, classes=("YES", "NO"), positive="NO")
    predictor = replace(new.predictor, predict=lambda values: SHARP(values)[:, ::-1])
    flipped = replace(new, target=target, predictor=predictor, cutoff=0.7)

    found, expected = (compared(old, m, THIRD) for m in (flipped, replace(new, cutoff=0.3)))

    assert found.pairs == expected.pairs
    assert found.scores["new"].metrics == expected.scores["new"].metrics


def test_a_class_that_one_model_lacks_is_left_out(old):
    def with_maybe(table):
        return table.with_columns(y=pl.when(pl.col("z") > 1).then(pl.lit("maybe")).otherwise("y"))

    three = model_of(
        with_maybe(SECOND), lambda v: np.column_stack([np.full(len(v), 0.2), 0.8 * SHARP(v)])
    )
    shared = THIRD.filter(pl.col("z") <= 1)

    for models, name in (((old, three), "new"), ((three, old), "old")):
        found = compared(*models, with_maybe(THIRD))
        assert found.fair_rows == len(shared)
        assert found.scores[name].metrics["log_loss"].value == pytest.approx(loss_of(SHARP, shared))


def test_models_may_have_other_columns_and_weights(old):
    weighted = SECOND.drop("z").with_columns(w=pl.int_range(600) % 5 + 1)
    table = THIRD.with_columns(w=pl.int_range(600) % 3)

    found = compared(old, model_of(weighted, SHARP, weight="w"), table)

    expected = loss_of(SHARP, table, table["w"]) - loss_of(DULL, table, table["w"])
    assert found.pairs[0].difference.value == pytest.approx(expected)
    with pytest.raises(TableError, match=r"For old: .* 'z'"):
        compared(old, old, table.drop("z"))


def test_models_of_different_things_are_refused(old):
    with pytest.raises(OptionError, match="old predicts 'y' and new predicts 'z'"):
        compared(old, model_of(SECOND, target="z"), THIRD)
    with pytest.raises(OptionError, match="as a class and new as a number"):
        compared(old, model_of(SECOND.with_columns(y="z").drop("z")), THIRD)
    with pytest.raises(OptionError, match="different classes"):
        compared(old, model_of(SECOND.with_columns(y=pl.col("y") + "t")), THIRD)


def test_three_models_have_a_winner_only_if_it_beats_both(old, new):
    table = read_table(THIRD)

    assert compare_models({"a": old, "b": new, "c": old}, table).winner == "b"
    tied = compare_models({"a": old, "b": new, "c": new}, table)
    assert [pair.verdict for pair in tied.pairs] == ["better", "better", "cannot tell"]
    assert tied.winner is None
    assert tied.pairs[0].difference.high > compared(old, new, THIRD).pairs[0].difference.high


def test_segments_are_judged_each_on_its_own_rows(old, new):
    (bands,) = compared(old, new, THIRD, by="z:0").by

    for band, part in zip(bands.segments, (pl.col("z") < 0, pl.col("z") >= 0), strict=True):
        own = THIRD.filter(part)
        assert band.rows == len(own)
        expected = loss_of(SHARP, own) - loss_of(DULL, own)
        assert band.pairs[0].difference.value == pytest.approx(expected)


def test_a_long_table_is_sampled(old, new, monkeypatch):
    monkeypatch.setattr(compare, "MOST_ROWS", 300)
    table = read_table(THIRD)
    batches = [table.take(slice(start, start + 100)) for start in range(0, 600, 100)]

    found = compare_batches({"old": old, "new": new}, batches, surprises=Surprises())

    assert 250 < found.rows < 350
    assert found.source.startswith("a random sample of the 600 rows")


@pytest.fixture(scope="module")
def of_people():
    some, others = visits(np.arange(300), 1), visits(np.arange(300, 600), 2)
    return model_of(some, DULL), model_of(some, SHARP), model_of(others, SHARP)


def test_subjects_that_only_one_model_knows_do_not_count(of_people):
    dull, _, of_others = of_people

    known = compared(dull, of_others, visits(np.arange(300), 3))
    mixed = compared(dull, of_others, visits(np.arange(450, 900), 3))

    assert (known.fair_rows, known.verdict) == (0, "cannot tell")
    assert 0.9 * 1200 < mixed.fair_rows <= 1200
    assert compared(dull, of_others, visits(np.arange(600, 900), 3)).fair_rows == 1200
    assert compared(dull, of_others, visits(np.arange(300), 3), new_rows=True).fair_rows == 1200


def test_subjects_that_every_model_knows_count_with_a_note(of_people):
    found = compared(*of_people[:2], visits(np.arange(300), 3))

    assert found.fair_rows == 1200
    assert "may not hold for new subjects" in found.notes[-1]


def test_a_known_subject_never_counts_where_it_has_one_outcome():
    def settled(people, seed):
        return visits(people, seed, spread=1e6)

    models = (model_of(settled(np.arange(300), 1), each) for each in (DULL, SHARP))

    assert compared(*models, settled(np.arange(300), 2)[::4]).fair_rows == 0


def test_a_model_without_a_roster_is_known_by_its_rows(of_people):
    dull, _, of_others = of_people
    table = pl.concat([visits(np.arange(300), 1), visits(np.arange(300), 3)])

    assert compared(replace(dull, roster=None), of_others, table).fair_rows == 0


@pytest.mark.parametrize("columns", [["kto"], ["height", "salary"]], ids=["named", "by traits"])
def test_subjects_that_training_never_met_are_found_for_the_interval(columns):
    def leaning(values):
        return 2 * values[:, 0] - 1 + values[:, 1]

    single = visits(np.arange(1000, 1600), 1, each=1).drop("kto")
    table = visits(np.arange(100), 2, each=20)
    models = model_of(single, SHARP), model_of(single, two_classes(leaning))
    shown = table if "kto" in columns else table.drop("kto")

    found = compared(*models, shown).pairs[0].difference

    assert found == compared(*models, table, group="kto").pairs[0].difference
    apart = table.with_row_index("row")
    narrow = compared(*models, apart, group="row").pairs[0].difference
    assert found.high - found.low > 1.5 * (narrow.high - narrow.low)
