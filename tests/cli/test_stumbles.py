"""What a new user gets wrong, and what they might misread."""

import json
import warnings

import polars as pl
import pytest

import neurotab
from tests.helpers.users import CUSTOMERS, NEW, ONE, settings


@pytest.fixture(scope="module")
def eager_file(bank, shared):
    bank.with_cutoff(0.15).save(shared / "eager.ntab")
    return shared / "eager.ntab"


def test_a_number_far_from_trainings_is_scored_with_a_note(cli, bank, bank_file):
    # The oldest customer's age is nobody else's, so the model keeps the next round number.
    low, high = CUSTOMERS["Age"].min(), CUSTOMERS["Age"].max() + 1
    limit = high + (high - low)
    ran = cli("predict", bank_file, *settings({**ONE, "Age": 450}))
    assert len(ran.rows) == 1
    assert ran.err == "Column 'Age': 1 cell with a value far outside the training range: '450'.\n"
    rows = [{**ONE, "Age": age} for age in (limit, limit + 1, -450, high)]
    for data in (rows, pl.DataFrame(rows)):
        with pytest.warns(neurotab.DataWarning, match="'Age': 2 cells with a value far outside"):
            bank.predict(data)
    with warnings.catch_warnings(action="error"):
        bank.predict(NEW)


def test_a_new_category_is_named(cli, bank_file, write):
    table = NEW.head(3).with_columns(Geography=pl.Series(["Spain", "NA", "Frnace"]))
    note = "Column 'Geography': 2 cells with a category that training never had, such as 'NA'.\n"
    assert cli("predict", bank_file, write(table)).err == note


def test_an_absent_column_is_not_taken_for_another_that_the_model_needs(cli, bank_file, write):
    cli("predict", bank_file, write(NEW.drop("Age"))).refused("needs: 'Age'. Add it")
    cli("predict", bank_file, write(NEW.rename({"Age": "Aeg"}))).refused("Did you mean 'Aeg'")


@pytest.mark.parametrize("command", ["evaluate", "explain"])
def test_a_table_without_the_outcome_is_told_why_it_needs_one(cli, bank_file, write, command):
    cli(command, bank_file, write(NEW.drop("Exited"))).refused("'Exited'", "use predict")
    cli(command, bank_file, write(NEW.rename({"Exited": "Left"}))).refused("rename it: 'Left'")


@pytest.mark.parametrize("command", ["predict", "evaluate", "explain", "drift"])
def test_a_table_before_the_model_is_not_called_damaged(cli, bank_file, new_csv, command):
    cli(command, new_csv, bank_file).refused("The model comes first")


def test_several_columns_in_one_option_are_told_to_repeat_it(cli, bank_file, new_csv, tmp_path):
    cli("predict", bank_file, "--set=Age=40,Tenure=3").refused("a --set of its own")
    cli("predict", bank_file, "--set", "Age=40", "Tenure=3").refused("a --set of its own")
    train = ("train", new_csv, "--target=Exited", "-o", tmp_path / "m.ntab")
    cli(*train, "--ignore=Age,Tenure").refused("one column at a time")


def test_a_share_may_be_a_percentage(cli, bank_file):
    as_share = cli("threshold", bank_file, "--recall=0.35", "--json")
    assert (
        as_share.status == 0 and cli("threshold", bank_file, "--recall=35%", "--json") == as_share
    )


@pytest.mark.parametrize(
    ("command", "option", "advice"),
    [
        ("threshold", "--recall=most", "0.8 or 80%"),
        ("threshold", "--miss-cost=$500", "like 1250.5"),
        ("predict", "--top=10%", "whole number"),
    ],
)
def test_an_unreadable_option_shows_a_readable_one(cli, bank_file, command, option, advice):
    ran = cli(command, bank_file, option)
    assert ran.status == 2 and advice in ran.err and option.partition("=")[0] in ran.err


def test_a_cut_off_from_a_handful_of_rows_says_so(cli, bank_file):
    assert "figures are rough" in cli("threshold", bank_file, "--recall=0.01").words
    assert "figures are rough" not in cli("threshold", bank_file, "--recall=0.8").words


def test_scores_from_before_a_new_cut_off_do_not_pass_for_the_models(
    cli, bank_file, eager_file, customers_csv
):
    for text in (cli("describe", eager_file).words, str(neurotab.load(eager_file))):
        assert "probability of 0.15. Guessing picks as many" in " ".join(text.split())
    # The model keeps no counts for this one.
    odd = neurotab.load(eager_file).with_cutoff(0.1567)
    for text in (str(odd), odd.describe()):
        assert "is 0.1567, and these scores are at 0.16," in " ".join(text.split())
    assert "that training counted" not in cli("describe", bank_file).words
    warning = cli("evaluate", eager_file, customers_csv).words.partition("Scores on")[0]
    assert "(AUC)" in warning and "(Accuracy)" not in warning


def test_a_chosen_cut_off_is_judged_by_what_it_finds(cli, eager_file, new_csv):
    picked = cli("predict", eager_file, new_csv).risks >= 0.15
    left = NEW["Exited"].to_numpy() == 1
    shown = cli("evaluate", eager_file, new_csv).words
    assert f"It finds {picked[left].mean():.1%} of the cases of Exited = 1" in shown
    assert (
        f"{left[picked].mean():.1%} are such cases, against {left.mean():.1%} of all rows" in shown
    )


def test_a_segment_of_one_row_claims_no_range(cli, homes, prices_file, write):
    table = write(homes[1500:1520].with_columns(street=pl.Series(["Lone"] + ["Main"] * 19)))
    lines = cli("evaluate", prices_file, table, "--by=street").out.splitlines()
    assert [line.split()[0] for line in lines if "too few rows" in line] == ["Lone"]
    facts = json.loads(cli("evaluate", prices_file, table, "--by=street", "--json").out)
    assert [segment["rows"] for segment in facts["segments"]["segments"]] == [19, 1]
