"""A model of text, as its users meet it."""

import json
import sys
import warnings

import httpx
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import neurotab
from neurotab import DataWarning
from neurotab.base.limits import MAX_TEXT_CHARACTERS
from neurotab.onnx.text import _tidied
from neurotab.sklearn import NeurotabClassifier, NeurotabRegressor
from neurotab.table import Records, read_table
from neurotab.table.terms import SPACE, tidy_character
from tests.helpers.deploying import run_onnx, serving
from tests.helpers.texts import BAD, GOOD, jobs, nonsense, review_model, reviews
from tests.helpers.users import PATIENCE, TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

TRAINED, NEW = reviews().drop("logit"), reviews(600, seed=1)
ODD = [
    *(
        "DÉCHIRÉ, de\u0301chire\u0301 and cheap",
        "lovely 👍🏽❤\ufe0f Chief",
        "很好 Senior 差",
        "ΟΔΟΣ ß",
    ),
    *(None, "", "  ", "None", "qqq zzz", 'a "quoted",\nline', "=cheap()", "soft " * 3000),
]


def loss(model, frame=NEW):
    return log_loss(frame["sent back"], model.predict(frame)["probability_yes"])


def ideal_loss(frame=NEW):
    return log_loss(frame["sent back"], 1 / (1 + np.exp(-frame["logit"].to_numpy())))


@pytest.fixture(scope="module")
def saved(shared):
    review_model().save(shared / "reviews.ntab")
    return shared / "reviews.ntab"


def test_the_reported_score_holds_on_new_reviews(saved):
    model = neurotab.load(saved)
    assert loss(model) < ideal_loss() + 0.08
    assert abs(model.evaluation.to_dict()["metrics"]["log_loss"]["value"] - loss(model)) < 0.06
    assert "Texts" in repr(model)


def test_a_shuffled_target_is_reported_as_chance():
    frame = TRAINED.with_columns(pl.col("sent back").shuffle(0))
    model = neurotab.train(frame, target="sent back", kind={"Review": "text"}, effort="fast")
    assert model.evaluation.to_dict()["metrics"]["auc"]["low"] < 0.5


def test_reasons_quote_the_words_as_the_row_spells_them():
    filler = " ".join(nonsense(150)[:15])
    rows = [
        {"price": 50, "Review": f"CHEAP {filler} Itchy, returned"},
        {"price": 50, "Review": f"lovely {filler} perfect, sturdy"},
    ]
    for data in (rows, pl.DataFrame(rows)):
        bad, good = pl.DataFrame(review_model().predict(data, explain=1))["reason_1"]
        assert bad.startswith('Review = "…')
        assert sum(f'"…{word}…"' in bad for word in ("CHEAP", "Itchy", "returned")) > 1
        assert "(+0." in bad
        assert sum(f'"…{word}…"' in good for word in GOOD) > 1
        assert "(-0." in good
    shared = review_model().contributions(rows)
    np.testing.assert_allclose(
        shared.base + shared.contributions.sum(axis=1), shared.prediction, atol=1e-6
    )


def test_explain_and_the_report_list_the_words(saved, cli, tmp_path):
    printed = cli("explain", saved, "--report", tmp_path / "r.html").out
    raising = printed[
        printed.index("Raise the chance of sent back = yes") : printed.index("Lower the chance")
    ]
    assert all(word in raising for word in BAD)
    assert "<bdi>déchiré</bdi>" in (tmp_path / "r.html").read_text(encoding="utf-8")
    (words,) = json.loads(cli("explain", saved, "--json").out)["words"]
    assert set(GOOD) <= set(words["down"])


def test_drift_notices_new_words_and_nothing_else():
    assert review_model().drift(NEW).severity == "none"
    foreign = review_model().drift(reviews(200, seed=2, filler=nonsense(150, seed=8)))
    assert (foreign.is_serious, foreign.columns[0].column) == (True, "Review")
    assert "86% of its words are new" in foreign.columns[0].message  # 18 of 21
    blank = review_model().drift(NEW.with_columns(Review=pl.lit("")))
    assert "Blank cells went from 0% to 100%" in blank.columns[0].message


def test_an_unknown_text_counts_as_an_average_one():
    scored = review_model().predict({"price": 50, "Review": "qqq"}, explain=2)
    assert abs(scored["probability_yes"] - (TRAINED["sent back"] == "yes").mean()) < 0.15
    assert "Review = no known word" in scored["reason_1"] + scored["reason_2"]


def test_free_text_cannot_divide_the_rows():
    with pytest.raises(neurotab.NeurotabError, match="'Review' is free text"):
        review_model().evaluate(NEW, by="Review")


def test_words_that_change_with_time_are_tested_on_later_rows():
    words = np.reshape(nonsense(60, seed=4), (6, 2, 5))
    months = [
        reviews(200, n, good=list(good), bad=list(bad)) for n, (good, bad) in enumerate(words)
    ]
    days = np.datetime64("2024-01-01") + np.arange(1200) // 4
    frame = pl.concat(months).drop("logit").with_columns(day=days)
    scores = neurotab.train(frame, target="sent back", effort="fast").evaluation.to_dict()
    assert "latest rows" in scores["source"]
    assert scores["metrics"]["auc"]["value"] < 0.7 < scores["also"][0]["metrics"]["auc"]["value"]


def test_trained_rows_are_recognised():
    with pytest.warns(DataWarning, match="trained on"):
        review_model().evaluate(TRAINED)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        review_model().evaluate(NEW.with_columns(pl.col("price").clip(11, 89)))


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("", "left blank"),
        ("qqq zzz", "with no word that the model knows"),
        ("soft " * 1_000_000, f"only the first {MAX_TEXT_CHARACTERS:,} characters"),
    ],
    ids=["empty", "unknown", "enormous"],
)
def test_an_odd_text_is_scored_and_counted(text, note, copies):
    rows = [{"price": 30, "Review": each} for each in (text, "soft")] * copies
    for data in (rows, pl.DataFrame(rows)):
        with pytest.warns(DataWarning, match=f"'Review': {copies} cells? .*{note}"):
            scored = pl.DataFrame(review_model().predict(data))
        assert scored["probability_yes"].is_between(0, 1).all()


@given(st.lists(st.lists(st.text(max_size=4) | st.sampled_from(BAD), max_size=8), max_size=6))
def test_a_text_reads_the_same_alone_and_in_a_table(texts):
    schema = review_model().trained.schema
    rows = [{"price": 1, "Review": " ".join(words)} for words in [*texts, ["soft"]]]
    alone = [schema.read(Records([row])).values[0] for row in rows]
    np.testing.assert_array_equal(alone, schema.read(read_table(pl.DataFrame(rows))).values)


def test_a_large_table_reads_as_its_rows_do():
    schema, many = review_model().trained.schema, reviews(8000, seed=3)
    alone = [schema.read(Records([row])).values[0] for row in many[::80].to_dicts()]
    np.testing.assert_array_equal(alone, schema.read(read_table(many)).values[::80])


@pytest.mark.parametrize("is_number", [pytest.param(False, marks=pytest.mark.quick), True])
def test_every_way_out_gives_the_same_scores(is_number, cli, tmp_path):
    frame = jobs() if is_number else TRAINED
    X, y, name = frame[:, :-1], frame[:, -1], "title" if is_number else "Review"
    estimator = (NeurotabRegressor if is_number else NeurotabClassifier)(effort="fast").fit(X, y)
    estimator.model_.save(path := tmp_path / "m.ntab")
    assert name in [c.name for c in estimator.model_.trained.schema.used if c.kind == "text"]
    new = X[:60].with_columns(pl.Series(name, [*ODD, *X[name][len(ODD) : 60]]))
    new.write_csv(tmp_path / "new.csv")
    model, output = neurotab.load(path), "prediction" if is_number else "probability_yes"
    model.export(tmp_path / "m.onnx")

    def by_onnx(rows):
        found = run_onnx(tmp_path / "m.onnx", rows)
        return found["prediction"] if is_number else found["probabilities"][:, 1]

    with serving(path) as server:
        served = httpx.post(
            f"{server.url}/predict", json=new.to_dicts(), trust_env=False, timeout=PATIENCE
        ).json()
    cli("predict", path, tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    expected = model.predict(new)[output].to_numpy()
    for found in (
        estimator.predict(new) if is_number else estimator.predict_proba(new)[:, 1],
        [model.predict(row)[output] for row in new.to_dicts()],
        pl.read_csv(tmp_path / "out.csv")[output],
        [row[output] for row in served],
        by_onnx(new),
        [by_onnx(new[[row]])[0] for row in range(len(new))],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5 * (y.std() if is_number else 1))
    assert len(by_onnx(new[:0])) == 0


@pytest.mark.parametrize(
    "options", [{"recipe": TINY}, {"effort": "fast", "compact": True}], ids=["recipe", "compact"]
)
def test_other_designs_learn_from_text(options):
    assert loss(neurotab.train(TRAINED, target="sent back", **options)) < ideal_loss() + 0.12


def test_a_search_learns_from_text():
    tuned = neurotab.tune(TRAINED, target="sent back", trials=2, effort="fast")
    assert loss(tuned) < ideal_loss() + 0.1


def test_retraining_keeps_a_column_of_text(saved):
    both = pl.concat([TRAINED, NEW.drop("logit")])
    again = neurotab.retrain(neurotab.load(saved), both)
    assert [column.kind for column in again.trained.schema.used] == ["number", "text"]


def test_an_onnx_graph_knows_every_character_that_python_reads():
    left_out = set(map(chr, range(sys.maxunicode + 1))) - _tidied().keys()
    assert set(map(tidy_character, left_out)) == {SPACE}
