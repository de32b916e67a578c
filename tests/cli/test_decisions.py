"""From scores to decisions, through the command line and Python."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import neurotab
from tests.helpers.users import CUSTOMERS, NEW, ONE, TINY, points, settings

COSTS = ("--miss-cost=500", "--action-cost=20", "--save-rate=0.3")


@pytest.fixture
def in_batches(tmp_path, monkeypatch):
    """The new customers, in a file that is read forty-five rows at a time."""
    monkeypatch.setattr("neurotab.table.io.parquet.BATCH_CELLS", 500)
    NEW.write_parquet(tmp_path / "new.parquet")
    return tmp_path / "new.parquet"


def test_explain_finds_the_columns_of_the_formula(cli, bank, bank_file, in_batches):
    for data in ((), (in_batches,)):
        facts = json.loads(cli("explain", bank_file, *data, "--json").out)
        ranked = [each["column"] for each in facts["importances"]]
        assert set(ranked[:2]) == {"Age", "NumOfProducts"}
        assert ranked == [each.column for each in bank.explain(*data).importances]
    shown = cli("explain", bank_file).words
    assert "not causes" in shown
    # Three columns play no part, and chance now and then gives one a small effect.
    idle = re.search("No clear effect: [^.]*", shown)[0]
    assert sum(name in idle for name in ("Tenure", "HasCrCard", "EstimatedSalary")) >= 2


def test_reasons_are_the_contributions_and_add_up_from_the_stated_base(cli, bank, bank_file):
    ran = cli("predict", bank_file, *settings(ONE), "--explain=99")
    found = bank.contributions(ONE)
    base = float(re.search(r"base of (0\.\d+)", ran.err)[1])
    assert base + found.contributions.sum() == pytest.approx(ran.risks[0], abs=1e-4)
    reasons = [cell for name, cell in ran.rows[0].items() if name.startswith("reason_")]
    amounts = [float(re.search(r"\((.+)\)$", reason)[1]) for reason in reasons]
    assert amounts == pytest.approx(sorted(found.contributions[0], key=abs)[::-1], rel=0.05)
    assert any(reason.startswith(f"Age = {ONE['Age']} (") for reason in reasons)
    assert bank.predict(ONE, explain=1)["reason_1"] == reasons[0]


def test_reasons_for_a_file_in_pieces_equal_those_for_the_whole(
    cli, bank, bank_file, write, monkeypatch
):
    monkeypatch.setattr("neurotab.api.predicting._ROWS_EXPLAINED_AT_ONCE", 4)
    for table in (NEW.head(10), NEW.clear()):
        rows = cli("predict", bank_file, write(table), "--explain=1").rows
        assert [row["reason_1"] for row in rows] == list(bank.predict(table, explain=1)["reason_1"])


@pytest.mark.parametrize("value", [None, "Balance", "CustomerId"])
@pytest.mark.parametrize("top", [7, 1000])
def test_top_equals_sorting_the_whole_table(cli, bank, bank_file, in_batches, value, top):
    risk = pl.col("probability_1") * (pl.col(value) if value else 1)
    expected = bank.predict(NEW).sort(risk, descending=True, maintain_order=True).head(top)
    ids, options = expected["CustomerId"].to_list(), {"top": top, "value": value}
    flags = [f"--{name}={given}" for name, given in options.items() if given]
    rows = cli("predict", bank_file, in_batches, *flags).rows
    assert [int(row["CustomerId"]) for row in rows] == ids
    assert [row["CustomerId"] for row in bank.predict(NEW.to_dicts(), **options)] == ids
    frame = pd.DataFrame(NEW.to_dict(as_series=False), index=NEW["CustomerId"].to_list())
    scored = bank.predict(frame, **options)
    assert list(scored.index) == list(scored["CustomerId"]) == ids
    if value:
        np.testing.assert_allclose(scored["value_at_risk"], expected.select(risk).to_series())


def test_a_blank_value_ranks_last(bank):
    table = NEW.head(3).with_columns(Worth=pl.Series([None, "$0", "$1,200"]))
    scored = bank.predict(table, top=3, value="worth")
    assert scored["Worth"].to_list() == ["$1,200", "$0", None]
    assert scored["value_at_risk"].to_list() == [1200 * scored["probability_1"][0], 0, None]


def test_intervals_cover_their_share_of_new_rows(cli, write, homes, prices_file):
    new = homes[1200:]
    rows = pl.DataFrame(cli("predict", prices_file, write(new), "--interval=0.9").rows)
    assert rows.columns[-3:] == ["prediction", "lower", "upper"]
    lower, upper = (rows[side].cast(float) for side in ("lower", "upper"))
    assert 0.86 < new["price"].is_between(lower, upper).mean() < 0.94
    one = neurotab.load(prices_file).predict(new.row(0, named=True), interval=0.9)
    assert (one["lower"], one["upper"]) == pytest.approx((lower[0], upper[0]))


def test_a_saved_cutoff_rules_predict_and_evaluate(cli, bank, bank_file, new_csv, tmp_path):
    (copy := tmp_path / "m.ntab").write_bytes(bank_file.read_bytes())
    assert "less than the cut-off 0.5" in cli("threshold", copy, *COSTS).words
    assert copy.read_bytes() == bank_file.read_bytes()

    cutoff = json.loads(cli("threshold", copy, *COSTS, "-o", copy, "--json").out)["cutoff"]
    assert cutoff == bank.threshold(miss_cost=500, action_cost=20, save_rate=0.3).cutoff < 0.4
    ran = cli("predict", copy, new_csv)
    said = [int(row["prediction"]) for row in ran.rows]
    assert said == list(ran.risks >= cutoff)
    assert said == [row["prediction"] for row in bank.with_cutoff(cutoff).predict(NEW.to_dicts())]
    counts = json.loads(cli("evaluate", copy, new_csv, "--json").out)["confusion"]["counts"]
    assert counts[0][1] + counts[1][1] == sum(said)
    assert bank.trained.cutoff == 0.5


def test_each_segment_scores_as_its_rows_do_alone(cli, bank, bank_file, in_batches):
    facts = json.loads(cli("evaluate", bank_file, in_batches, "--by=geography", "--json").out)
    assert len(facts["segments"]["segments"]) == 3
    for segment in facts["segments"]["segments"]:
        alone = bank.evaluate(NEW.filter(Geography=segment["label"]))
        assert segment["rows"] == alone.rows
        assert segment["metrics"]["auc"]["value"] == pytest.approx(alone.metrics["auc"].value)
    assert re.search(
        r"By Age .* 18 to \d+", cli("evaluate", bank_file, in_batches, "--by=Age").words
    )


def test_evaluate_leads_with_a_warning_on_training_rows(cli, write, bank, bank_file, new_csv):
    mixed = pl.concat([NEW, CUSTOMERS.head(300)])
    shown = cli("evaluate", bank_file, write(mixed)).words
    assert shown.startswith("These scores flatter the model The model trained on about 50%")
    assert f"{bank.evaluation.metrics['auc'].value:.1%}" in shown.partition("Scores on")[0]
    facts = json.loads(cli("evaluate", bank_file, write(mixed), "--json").out)
    assert facts["warnings"][0]["kind"] == "trained_on"
    with pytest.warns(neurotab.DataWarning, match="trained on about 50%"):
        bank.evaluate(mixed)
    assert "flatter" not in cli("evaluate", bank_file, new_csv).words


def test_drift_exits_1_and_names_the_column(cli, write, bank, bank_file, in_batches):
    assert "No drift" in cli("drift", bank_file, in_batches).words
    assert json.loads(cli("drift", bank_file, in_batches, "--json").out)["rows"] == len(NEW)
    cents = NEW.with_columns(pl.col("EstimatedSalary") * 100)
    ran = cli("drift", bank_file, write(cents))
    assert ran.status == 1 and re.search("EstimatedSalary +serious", ran.out)
    with pytest.warns(neurotab.DataWarning, match="far outside"):
        assert bank.drift(cents).is_serious
    assert not bank.drift(NEW).is_serious


def test_a_leak_heads_the_summary_and_warns_in_python(cli, write, tiny, tmp_path):
    table = points(["a", "b"]).with_columns(outcome=pl.col("y") + "!")
    train = ("train", write(table), "--target=y", "--recipe", tiny, "-o", tmp_path / "m.ntab")
    ran = cli(*train)
    assert "'outcome'" in ran.out.splitlines()[1] and not ran.err
    warning = json.loads(cli(*train, "--json").out)["warnings"][0]
    assert (warning["kind"], warning["columns"]) == ("leak", ["outcome"])
    with pytest.warns(neurotab.DataWarning, match="'outcome'"):
        neurotab.train(table, target="y", recipe=TINY)


def test_options_that_do_not_suit_the_model_are_refused(cli, bank, bank_file, prices_file, new_csv):
    for arguments, words in [
        (("predict", bank_file, new_csv, "--interval=0.9"), "predict a number"),
        (("predict", bank_file, new_csv, "--top=0"), "--top cannot be 0"),
        (("predict", bank_file, new_csv, "--explain=-1"), "--explain cannot be -1"),
        (("predict", bank_file, new_csv, "--value=Balanse"), "Did you mean 'Balance'"),
        (("predict", bank_file, new_csv, "--value=Geography"), "column of amounts"),
        (("predict", prices_file, new_csv, "--interval=90"), "such as 0.9"),
        (("predict", prices_file, new_csv, "--value=area"), "two classes"),
        (("evaluate", bank_file, new_csv, "--by=Land"), "'Land'"),
        (("threshold", bank_file), "--miss-cost"),
        (("threshold", prices_file, *COSTS), "two classes"),
    ]:
        cli(*arguments).refused(words)
    with pytest.raises(neurotab.OptionError):
        bank.with_cutoff(30)
    with pytest.raises(neurotab.OptionError, match="many classes"):
        neurotab.train(points(["a", "b", "c"]), target="y", recipe=TINY).predict(ONE, top=1)
