"""Replacing a model: its choices are repeated, and a worse one or a spoilt quarter is refused."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, recall_score

import neurotab
from neurotab.cli.demo import bank_customers
from neurotab.training.choices import recall_choices
from tests.helpers.training import train, with_signal
from tests.helpers.users import CUSTOMERS, TINY

OLD = Path(__file__).parents[1] / "model" / "format-1"
FIRST = CUSTOMERS
SECOND, THIRD = (
    bank_customers(1500, seed=seed).with_columns(pl.col("CustomerId") + seed * 10**6)
    for seed in (11, 12)
)
EXITED, ROW = pl.col("Exited"), pl.int_range(pl.len())
pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def problems(model, data, **options):
    found = neurotab.retrain(model, data, force=True, **options).replacement
    return [problem.kind for problem in found.problems]


def changes(model):
    return " ".join(change.message for change in model.replacement.changes)


def test_three_quarters(cli, write, tmp_path):
    model, report = tmp_path / "churn.ntab", tmp_path / "churn.html"
    costs = ("--miss-cost=500", "--action-cost=20", "--save-rate=0.3")
    first = write(FIRST, "q1.csv")
    cli("train", first, "--target=Exited", "--effort=fast", "--ignore=Tenure", "-o", model)
    assert cli("threshold", model, *costs, "-o", model).status == 0
    old = neurotab.load(model)

    # A new country opens, whose customers leave far more often.
    is_new = ROW % 3 == 0
    second = SECOND.with_columns(
        Geography=pl.when(is_new).then(pl.lit("Italy")).otherwise("Geography"),
        Exited=pl.when(is_new & (ROW % 2 == 0)).then(1).otherwise(EXITED),
    )
    second = write(second, "q2.csv")
    assert cli("drift", model, second).status == 1
    ran = cli("retrain", model, first, second, "-o", model, "--json", "--report", report)
    facts, new = json.loads(ran.out), neurotab.load(model)
    assert (ran.status, facts["verdict"], facts["saved"]) == (0, "better", True)
    assert (facts["rows"], facts["retrain"]["fair_rows"]) == (3000, 1500)
    # The old model's loss is that of the second quarter alone, as scikit-learn measures it.
    scored = old.predict(second)
    expected = log_loss(scored["Exited"].cast(int), scored["probability_1"])
    assert facts["retrain"]["old_metrics"]["log_loss"]["value"] == pytest.approx(expected)
    assert (facts["id"], new.to_dict()["replaces"]) == (new.id, old.id)
    assert "Tenure" not in new.trained.schema.names and new.to_dict()["design"] == "effort fast"
    again = json.loads(cli("threshold", model, *costs, "--json").out)["cutoff"]
    assert new.trained.cutoff == again != old.trained.cutoff
    said = " ".join(change["message"] for change in facts["retrain"]["changes"])
    assert "gained 1 category: 'Italy'" in said and "worked out again for --miss-cost 500" in said
    assert "is better than the old one" in report.read_text() and old.id in report.read_text()
    assert cli("drift", model, second).status == 0

    third = write(THIRD.with_columns(EXITED.shuffle(0)), "q3.csv")
    before, files = model.read_bytes(), set(tmp_path.iterdir())
    command = ("retrain", model, first, second, third, "-o", model)
    ran = cli(*command, "--report", tmp_path / "refused.html")
    assert ran.status == 1 and "new rows of q3.csv" in " ".join(ran.out.split())
    assert model.read_bytes() == before and set(tmp_path.iterdir()) == files
    assert "because of --force" in cli(*command, "--force").words
    assert neurotab.load(model).trained.provenance.rows == 4500


SPOILT = {
    "shuffled": (EXITED.shuffle(0), "lost_signal"),
    "half shuffled": (
        pl.when(ROW % 2 == 0).then(EXITED.shuffle(0)).otherwise(EXITED),
        "lost_signal",
    ),
    "one row out": (EXITED.shift(1, fill_value=0), "lost_signal"),
    "flipped": (EXITED.xor(1), "swapped_labels"),
    "unrecorded": (EXITED * (ROW % 10 == 0), "changed_rate"),
    "unlabelled": (pl.when(ROW % 10 == 0).then(EXITED), "blank_labels"),
    "in months": (pl.col("Age") * 12, "changed_unit"),
    "zeroed": (pl.col("Age") * 0, "changed_unit"),
    "blank": (pl.when(ROW < 0).then("Age"), "blank_column"),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_quarter_is_refused(fault, bank):
    change, kind = SPOILT[fault]
    assert problems(bank, pl.concat([FIRST, SECOND.with_columns(change)])) == [kind]


@pytest.mark.parametrize("fault", ["shuffled", "flipped", "in months"])
def test_a_spoilt_quarter_by_itself_is_refused_though_the_new_model_fits_it_better(fault, bank):
    change, kind = SPOILT[fault]
    with pytest.raises(neurotab.WorseModelError, match="force=True") as refused:
        neurotab.retrain(bank, SECOND.with_columns(change))
    found = refused.value.model.replacement
    assert [problem.kind for problem in found.problems] == [kind]
    assert (found.comparison.verdict, found.verdict) == ("better", "worse")


def test_ordinary_change_is_not_refused(bank):
    drifted = SECOND.with_columns(pl.col("Age") + 8, pl.col("Balance") * 2, Tenure=None)
    assert problems(bank, [FIRST, drifted]) == []
    assert problems(bank, SECOND) == []
    for column in ("Exited", "Age"):
        assert problems(bank, pl.concat([FIRST, SECOND]).sort(column)) == []


def test_too_few_rows_make_a_worse_model(bank):
    assert problems(bank, SECOND[:150]) == ["worse"]
    assert problems(bank, FIRST[:150]) == ["fewer_rows"]


def test_the_same_table_gives_the_same_model_whatever_the_options(tiny, tmp_path):
    table = FIRST.with_columns(w=1 + ROW % 3, family=ROW // 2)
    options = {"ignore": "Tenure", "kind": {"NumOfProducts": "category"}, "missing": {"Balance": 0}}
    options |= {"weight": "w", "group": "family", "seed": 7, "positive": 0, "test_size": 0.3}
    (copy := tmp_path / "mine.toml").write_text(tiny.read_text())
    old = neurotab.train(table, target="Exited", recipe=copy, **options)
    old.with_cutoff(old.threshold(precision=0.9)).save(path := tmp_path / "m.ntab")
    copy.unlink()
    new = neurotab.retrain(path, table)
    assert new.id == neurotab.load(path).id != old.id
    assert new.evaluation.metrics == old.evaluation.metrics
    assert new.replacement.verdict == "cannot tell" and "the very one" in changes(new)

    # Format 1 saved no options, and each must be recovered from its trace.
    made = replace(old.trained.provenance, choices=None)
    recovered, _ = recall_choices(replace(old.trained, provenance=made))
    saved = old.trained.provenance.choices
    lists = {"ignore": ["Tenure"], "missing": {"Balance": ["0"]}}
    assert recovered == replace(saved, options=saved.options | lists)


def test_columns_keep_their_meaning_and_the_positive_class_its_place():
    def table(frame, words):
        return frame.with_columns(
            Exited=pl.when(EXITED == 1).then(pl.lit("left")).otherwise(pl.lit("stayed")),
            Tenure=pl.when((ROW % 5 == 0) & words).then(pl.lit("few")).otherwise(ROW % 4),
            Branch=pl.when((ROW % 2 == 0) & words).then(pl.lit("north")).otherwise(pl.lit("main")),
        )

    old = neurotab.train(table(FIRST, False), target="Exited", recipe=TINY, ignore="CustomerId")
    later = table(SECOND.filter((EXITED == 1) | (ROW % 8 == 0)), True)
    later = later.drop("CustomerId").with_columns(Closed=pl.col("Exited"))
    fresh = neurotab.train(later.drop("Closed"), target="Exited", recipe=TINY).trained
    assert fresh.target.positive == "stayed" and "Branch" in fresh.schema.names
    new = neurotab.retrain(old, later, force=True)
    kinds = [[(c.name, c.kind) for c in m.schema.used] for m in (old.trained, new.trained, fresh)]
    assert kinds[0] == kinds[1] and ("Tenure", "category") in kinds[2]
    assert new.trained.target.positive == "left"
    assert "gained 'Closed'" in changes(new) and "lost 'CustomerId'" in changes(new)
    assert "'Tenure' would now be taken as a category" in new.replacement.notes[0]
    assert new.to_dict()["options"] == old.to_dict()["options"]


def test_the_aim_is_met_again_and_a_bare_cutoff_is_kept(bank):
    new = neurotab.retrain(bank.with_cutoff(bank.threshold(recall=0.8).cutoff), [FIRST, SECOND])
    found = recall_score(THIRD["Exited"], new.predict(THIRD)["prediction"])
    assert found == pytest.approx(0.8, abs=0.06) and new.to_dict()["aim"] == {"recall": 0.8}
    with pytest.warns(neurotab.DataWarning, match="kept as a number"):
        assert neurotab.retrain(bank.with_cutoff(0.3), [FIRST, SECOND]).trained.cutoff == 0.3


def test_a_number_in_another_unit_or_with_another_sign_is_refused(homes, prices_file):
    first, second = homes[:1200], homes[1200:]
    assert problems(prices_file, [first, second]) == []
    for change, kind in [
        (pl.col("price") / 1000, "changed_unit"),
        (-pl.col("price") + 2e6, "swapped_labels"),
        (pl.col("price").shuffle(0), "lost_signal"),
    ]:
        assert problems(prices_file, [first, second.with_columns(change)]) == [kind]


def test_the_designs_of_an_old_search_are_recovered():
    old = neurotab.load(OLD / "binary.ntab").trained
    found = old.predictor.parts[0].pack.recipe.model_copy(update={"name": "trial-3"})
    part = replace(old.predictor.parts[0], pack=replace(old.predictor.parts[0].pack, recipe=found))
    tuned = replace(
        old,
        predictor=replace(old.predictor, parts=(part, *old.predictor.parts[1:])),
        provenance=replace(old.provenance, design="tuned over 9 trials"),
    )
    choices, (note,) = recall_choices(tuned)
    assert choices.tuned == (found,) and "the effort of its search" in note


def test_a_model_of_format_1_is_retrained_with_what_it_records(cli, write, tmp_path):
    old, random = neurotab.load(OLD / "multiclass.ntab"), np.random.default_rng(0)
    cells = {
        column.name: random.choice(column.categories, 400)
        if column.categories
        else [column.cell(mark) for mark in random.choice(before.bins.marks, 400)]
        for column, before in zip(old.trained.schema.used, old.trained.distributions, strict=True)
    }
    rows = old.predict(pl.DataFrame(cells, strict=False))
    data = write(rows.select(*cells, y="prediction"))
    ran = cli("retrain", OLD / "multiclass.ntab", data, "-o", tmp_path / "m.ntab", "--force")
    assert "first saved in format 1" in ran.words and "does not record its date" in ran.words
    new = neurotab.load(tmp_path / "m.ntab").to_dict()
    assert new["options"]["kind"] == {"shop": "category"} and new["replaces"] == old.id
    assert new["networks"][0]["recipe"] == old.to_dict()["networks"][0]["recipe"]


def test_a_table_past_memory_is_judged_file_by_file(bank, write, little_memory):
    files = [write(FIRST, "q1.csv"), write(SECOND.with_columns(EXITED.xor(1)), "q2.csv")]
    (problem,) = neurotab.retrain(bank, files, force=True).replacement.problems
    assert problem.kind == "swapped_labels" and "q2.csv" in problem.message


def test_mistakes_are_refused_before_training(bank_file, customers_csv, write, cli, tmp_path):
    before, output = bank_file.read_bytes(), tmp_path / "m.ntab"
    narrow = write(SECOND.drop("Age"), "narrow.csv")
    cli("retrain", bank_file, narrow, "-o", bank_file).refused("narrow.csv", "'Age'")
    cli("retrain", bank_file, customers_csv, narrow, "-o", output).refused("narrow.csv", "'Age'")
    cli("retrain", bank_file, customers_csv, narrow, "-o", narrow).refused("would overwrite")
    cli("retrain", customers_csv, bank_file, "-o", output).refused("The model comes first")
    assert bank_file.read_bytes() == before and not output.exists()


def test_a_changed_rule_is_learned_and_not_taken_for_noise():
    first, second = with_signal(1200)[:600], with_signal(1200)[600:]
    # `y` now follows `x2` where it followed `x0`.
    second = second.with_columns(x0="x2", x2="x0")
    found = neurotab.retrain(train(first), [first, second]).replacement
    assert found.verdict == "better"


def test_two_of_many_classes_that_changed_places_are_named():
    table = with_signal(1200, "multiclass")
    swapped = table[600:].with_columns(pl.col("y").replace({"mid": "top", "top": "mid"}))
    with pytest.raises(neurotab.WorseModelError, match="'mid' and 'top' were swapped"):
        neurotab.retrain(train(table[:600], recipe=TINY), swapped)


def test_subjects_that_return_are_compared_on_their_new_rows():
    table = with_signal(1200).with_columns(who=ROW % 300)
    old = train(table[:600], group="who")
    found = neurotab.retrain(old, table).replacement.comparison
    assert found.fair_rows == 600 and "may favour it" in found.notes[-1]
