"""Models of logs: their back-tests, and every verb that takes a log."""

import io
import json
import warnings
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from starlette.testclient import TestClient

import neurotab
from neurotab import DataWarning, NeurotabError
from neurotab.analysis.checks.plausibility import check_scores
from neurotab.report.events import period_rows
from neurotab.serve.routes import create_app
from neurotab.training.events import backtests
from tests.helpers.logs import END, FLAGS, ORDERS, ROLES, until
from tests.helpers.users import TINY

WHO, WHEN = pl.col("customer_id"), pl.col("date")
LAST = END - timedelta(90)
PAST = until(LAST)
PEOPLE = ORDERS.select(WHO.unique().sort()).with_columns(plan=WHO % 3, name=pl.format("P{}", WHO))


@pytest.fixture(scope="module", autouse=True)
def tiny_lesser_tests():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backtests, "plan", lambda *_: [TINY])
        yield


def train(log=PAST, target="inactive", **options):
    return neurotab.train(log, target=target, **({"recipe": TINY} | ROLES | options))


def quiet_after(day, who):
    later = set(ORDERS.filter(WHEN.is_between(day, day + timedelta(90), "right"))["customer_id"])
    return [each not in later for each in who]


@pytest.fixture(scope="module")
def churn(tiny_lesser_tests, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "churn.ntab"
    train().save(path)
    return neurotab.load(path)


@pytest.fixture(scope="module")
def spend(tiny_lesser_tests):
    return train(target="amount", join=PEOPLE, increasing="days since first event")


def test_the_headline_is_the_last_period_beside_recency_and_earlier_periods(churn):
    facts, day = churn.to_dict(), LAST - timedelta(90)
    last = until(day).group_by(WHO).agg(silence=(day - WHEN.max()).dt.total_days())
    last = last.filter(pl.col("silence") < 180)
    truth = quiet_after(day, last["customer_id"])
    assert (facts["positive"], facts["scored_rows"]) == ("inactive", len(last))
    assert facts["positive_share"] == pytest.approx(np.mean(truth))
    assert [p["as_of"] for p in facts["periods"]] == [str(day - timedelta(n)) for n in (0, 90, 180)]
    rule = facts["also"][0]["metrics"]
    assert rule["auc"]["value"] == pytest.approx(roc_auc_score(truth, last["silence"]))
    assert rule["log_loss"]["value"] < rule["log_loss"]["baseline"]
    assert facts["metrics"]["auc"]["value"] > 0.8
    assert "Period by period" in repr(churn) and "Period by period" in churn._repr_html_()


@pytest.mark.filterwarnings("ignore:The model is not clearly")
def test_the_back_tests_model_knows_nothing_of_its_period(churn):
    """Hand every event of that period to another customer: the same rows get the same answers."""
    is_late = WHEN.gt(LAST - timedelta(90))
    other = train(PAST.with_columns(pl.when(is_late).then(WHO + 1).otherwise(WHO)))
    said = (np.sum(m.evaluation.confusion.counts, axis=0).tolist() for m in (churn, other))
    assert next(said) == next(said)
    assert churn.trained.periods[1:] == other.trained.periods[1:]
    assert other.evaluation.metrics["auc"].value < 0.6


def test_a_call_list_has_the_active_customers_with_readable_reasons(churn):
    with warnings.catch_warnings(action="error"):
        rows = churn.predict(ORDERS)
        calls = churn.predict(ORDERS.to_pandas(), top=5, explain=2)
    active = ORDERS.filter(WHEN.gt(END - timedelta(180)))["customer_id"].unique().sort()
    assert rows["customer_id"].equals(active) and rows["as_of"].unique().to_list() == [END]
    assert (
        list(calls.probability_inactive)
        == rows["probability_inactive"].top_k(5).sort(descending=True).to_list()
    )
    assert all("days" in reason or "gap" in reason for reason in calls.reason_1)
    assert churn.predict(ORDERS, as_of=LAST).to_dicts() == churn.predict(PAST.to_dicts())
    assert len(churn.contributions(PAST.tail(9000), as_of=LAST).prediction) > 100


def test_derived_rows_score_as_their_log_does(churn, write):
    rows = churn.predict(ORDERS)
    risks, inputs = rows["probability_inactive"], rows[:, :-3]
    assert churn.predict(write(inputs))["probability_inactive"].equals(risks)
    assert churn.predict(inputs.row(0, named=True))["probability_inactive"] == pytest.approx(
        risks[0]
    )
    with pytest.raises(NeurotabError, match="for a log"):
        churn.predict(inputs, as_of=LAST)
    with pytest.raises(NeurotabError, match="lacks 'date'"):
        churn.predict(ORDERS.drop("date"))


def test_evaluate_takes_the_last_period_and_says_if_training_saw_it(churn):
    rows = churn.predict(PAST)
    expected = log_loss(quiet_after(LAST, rows["customer_id"]), rows["probability_inactive"])
    scores = churn.evaluate(ORDERS)
    assert scores.metrics["log_loss"].value == pytest.approx(expected) and not scores.overlap
    with pytest.warns(DataWarning, match="trained on"):
        overlap = churn.evaluate(ORDERS, as_of=LAST - timedelta(30)).overlap
    assert overlap.share == pytest.approx(1 / 3, abs=0.03)
    with pytest.raises(NeurotabError, match="newer rows"):
        churn.evaluate(until(END - timedelta(30)), hold=True)
    assert churn.explain(ORDERS).importances[0].is_clear
    assert 0 < churn.threshold(recall=0.8).cutoff < 1


def test_inputs_that_grow_with_time_are_no_drift_but_another_unit_is(spend):
    assert spend.drift(PAST, join=PEOPLE).severity == "none"
    assert not spend.drift(ORDERS, join=PEOPLE).is_serious
    with warnings.catch_warnings(action="ignore"):
        assert spend.drift(PAST.with_columns(pl.col("amount") * 100), join=PEOPLE).is_serious


def test_a_sum_is_in_the_users_unit_and_keeps_a_direction(spend):
    rows = spend.predict(PAST, join=PEOPLE, interval=0.8)
    later = ORDERS.filter(WHEN.gt(LAST)).group_by(WHO).agg(truth=pl.col("amount").sum())
    truth = rows.join(later, WHO, "left", maintain_order="left")["truth"].fill_null(0)
    rmse = {
        name: ((truth - rows[name]) ** 2).mean() ** 0.5
        for name in ("prediction", "amount in last 90 days")
    }
    assert rmse["prediction"] < rmse["amount in last 90 days"]
    assert spend.evaluate(ORDERS, join=PEOPLE).metrics["rmse"].value == pytest.approx(
        rmse["prediction"]
    )
    assert 0.7 < truth.is_between(rows["lower"], rows["upper"]).mean() < 0.92
    assert rows["name"][0] == f"P{rows['customer_id'][0]}"
    older = rows[:, :-3].with_columns(pl.col("days since first event") + 100)
    assert (spend.predict(older)["prediction"] >= rows["prediction"] - 1e-4).all()


def test_the_service_takes_a_log_as_a_file_and_onnx_the_derived_columns(spend, tmp_path):
    import onnxruntime

    rows = spend.predict(PAST, join=PEOPLE)
    client = TestClient(create_app(spend.trained), base_url="http://localhost")
    assert "derived columns" in client.get("/model").json()["log"]["note"]
    event = client.post("/predict", json={"customer_id": 1, "date": "2025-01-01", "amount": 5})
    assert event.status_code == 422 and "derived columns" in event.text
    log = ORDERS.join(PEOPLE, WHO).write_csv()
    answer = client.post("/predict/file", params={"as_of": str(LAST)}, content=log)
    np.testing.assert_allclose(
        pl.read_csv(io.StringIO(answer.text))["prediction"], rows["prediction"], 1e-5
    )
    spend.export(tmp_path / "spend.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "spend.onnx")
    assert "derived columns" in session.get_modelmeta().custom_metadata_map["neurotab"]
    assert {each.name for each in session.get_inputs()} <= set(rows.columns)


def test_models_are_compared_only_on_a_period_that_neither_saw(churn, spend):
    other = train(PAST.drop("amount"), active="120d", as_of=LAST - timedelta(20))
    found = neurotab.compare(churn, other, ORDERS)
    assert found.fair_rows == len(other.predict(PAST))
    alone = other.evaluate(ORDERS).metrics["log_loss"].value
    assert found.scores["model 2"].metrics["log_loss"].value == pytest.approx(alone)
    early = neurotab.compare(churn, other, until(END - timedelta(10)))
    assert early.fair_rows == 0 and "trained on" in " ".join(early.notes)
    assert "train with --as-of" in " ".join(early.notes)
    with pytest.raises(NeurotabError, match="cannot be compared"):
        neurotab.compare(churn, spend, ORDERS)


def test_retraining_keeps_the_inputs_and_is_judged_on_the_new_period(churn):
    new = neurotab.retrain(churn, ORDERS.with_columns(extra=WHO % 7))
    assert new.trained.schema.names == churn.trained.schema.names
    assert new.to_dict()["log"]["last_day"] == str(END)
    assert new.replacement.comparison.fair_rows == len(churn.predict(PAST))


def test_the_command_line_goes_from_a_log_to_a_call_list(cli, write, tiny, tmp_path):
    log, model = write(ORDERS.with_columns(WHEN.dt.strftime("%Y%m%d"))), tmp_path / "m.ntab"
    people, report = write(PEOPLE, "people.csv"), tmp_path / "report.html"
    options = "--target", "channel=store", "--join", people, "--recipe", tiny, "--report", report
    ran = cli("train", log, *FLAGS, *options, "-o", model, "--json")
    facts = json.loads(ran.out)
    assert (facts["classes"], facts["positive"]) == (["no", "yes"], "yes")
    assert facts["positive_share"] > 0.5 and "Period by period" in report.read_text()
    assert b"100001" not in model.read_bytes()
    rows = cli("predict", model, log, "--join", people, "--top", 3, "--explain", 1).rows
    assert [*rows[0]][:4] == ["customer_id", "as_of", "plan", "name"] and len(rows) == 3
    cli("predict", model, log).refused("'plan'", "--join")
    cli("predict", model, log, "--join", people, "-o", people).refused("people.csv")


@pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
def test_a_label_is_scored_on_other_subjects():
    people = PEOPLE.with_columns(left=pl.Series(quiet_after(LAST, PEOPLE["customer_id"])))
    model = train(ORDERS, "left", join=people, as_of=LAST, horizon=None, test_size=0.5)
    assert 0.5 < model.evaluation.metrics["auc"].low < 0.95
    assert len(model.predict(ORDERS, join=PEOPLE)) > 100
    with pytest.raises(NeurotabError, match="Give --as-of"):
        model.evaluate(ORDERS, join=people)


def test_tuning_leads_with_the_same_back_test(churn):
    tuned = neurotab.tune(PAST, target="inactive", trials=1, effort="fast", **ROLES)
    assert tuned.evaluation.source == churn.evaluation.source
    assert len(tuned.predict(ORDERS)) == len(churn.predict(ORDERS))


def test_a_joined_text_is_learned_from_and_named_if_it_tells_too_much():
    random, quiet = np.random.default_rng(0), quiet_after(LAST, PEOPLE["customer_id"])
    words = [f"{first}{second}" for first in "bcdfghklm" for second in ("ar", "en", "is", "on")]
    notes = [" ".join([*random.choice(words, 8), "closed" if gone else "fine"]) for gone in quiet]
    people = PEOPLE.with_columns(note=pl.Series(notes))
    with pytest.warns(DataWarning, match="'note'"):
        model = train(ORDERS, join=people)
    assert [f.kind for f in model.findings if "note" in f.columns] == ["leak"]
    assert model.predict(ORDERS, join=people)["note"].is_in(notes).all()


def test_a_call_list_leads_with_who_and_why_and_never_loses_its_ids(churn):
    calls = churn.predict(ORDERS, join=PEOPLE, top=3, explain=1)
    scores = ["prediction", "probability_active", "probability_inactive", "reason_1"]
    assert calls.columns[:9] == [
        *["customer_id", "as_of", "plan", "name"],
        *[*scores, "days since last event"],
    ]
    brief = churn.predict(ORDERS, join=PEOPLE, top=3, explain=1, scores_only=True)
    assert brief.equals(calls.select("customer_id", "as_of", *scores))


def test_guessing_knows_no_more_of_the_last_period_than_the_model(spend):
    headline, period = spend.evaluation, spend.trained.periods[0].model
    assert headline.metrics["rmse"].baseline == period.metrics["rmse"].baseline


def test_a_rule_that_beats_guessing_is_no_reason_to_use_the_model(churn):
    own = churn.evaluation
    poor = replace(own, metrics={"auc": replace(own.metrics["auc"], value=0.5, low=0.4)})
    (finding,) = check_scores(churn.trained.target, poor, None, ())
    assert "use it only" not in finding.message


def test_a_period_of_one_class_has_no_range(churn):
    period = churn.trained.periods[0]
    period = replace(period, model=replace(period.model, metrics={}))
    assert period_rows(replace(churn.trained, periods=(period,)))[1][3:5] == ["-", "-"]


def test_inputs_that_stand_in_for_each_other_are_also_shuffled_together(churn):
    """All of timing, taken from another subject, makes it that subject's prediction."""
    drivers, rows = churn.explain(ORDERS), churn.predict(PAST)
    truth, chances = np.array(quiet_after(LAST, rows["customer_id"])), rows["probability_inactive"]
    unrelated = log_loss(np.repeat(truth, len(rows)), np.tile(chances, len(rows)))
    timing = drivers.families[0]
    assert timing.column == "the timing of events" and timing.value > drivers.importances[0].value
    assert drivers.loss + timing.value == pytest.approx(unrelated, rel=0.1)
    assert "for the timing of events" in churn._repr_html_()
