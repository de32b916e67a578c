"""Which columns are read as text, what is kept of them, and that their scores are honest."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score

from neurotab.analysis.explain.words import telling_words
from neurotab.base import limits
from neurotab.base.errors import TableError
from neurotab.table import read_table
from neurotab.table.terms import characters, find_words
from neurotab.training.assembly import open_dataset
from neurotab.training.options import Options
from neurotab.training.text import learn, matrix
from neurotab.training.text.linear import fit_logistics, fit_mixed_ridges, fit_ridges
from tests.helpers.formulas import dataset_of
from tests.helpers.texts import BAD, GOOD, jobs, nonsense, people, reviews

pytestmark = pytest.mark.quick

REVIEWS = reviews().drop("logit").rename({"sent back": "y"})
RETURNED = (REVIEWS["y"] == "yes").to_numpy()


def column_of(dataset, name):
    return next(column for column in dataset.schema.columns if column.name == name)


def first_score(dataset, values):
    return values[:, [v.scale for v in dataset.schema.variables].index("score")]


def knows(column, word):
    return bool(column.vocabulary.find(np, find_words(np, characters([word])).hashes)[0])


def with_words(frame, words):
    """Add words to the reviews, by row."""
    texts = [f"{text} {words.get(row, '')}" for row, text in enumerate(frame["Review"])]
    return frame.with_columns(Review=pl.Series(texts))


def test_linear_fits_equal_scikit_learns():
    rng = np.random.default_rng(0)
    terms = sparse.random_array((400, 60), density=0.1, rng=rng, format="csr", dtype=np.float32)
    outcome = terms @ rng.normal(size=60) + rng.normal(size=400)
    weights = rng.random(400) * (rng.random(400) < 0.8)
    centred = outcome - np.average(outcome, weights=weights)
    for penalty, found in (
        (3.0, fit_ridges(terms, outcome[:, None], weights[:, None], 3.0)),
        (1.0, fit_mixed_ridges(terms, outcome[:, None], weights[:, None])),
    ):
        ridge = Ridge(penalty, fit_intercept=False).fit(terms.toarray(), centred, weights)
        np.testing.assert_allclose(found[:, 0], ridge.coef_, atol=0.03)

    # With equal classes, the base rate's logit is 0, and a ridge's penalty counts an eighth.
    flags = (outcome > np.median(outcome)).astype(float)
    expected = LogisticRegression(C=8 / 3, fit_intercept=False, tol=1e-8).fit(terms, flags).coef_
    found = fit_logistics(terms, flags[:, None], np.ones((400, 1)), 3.0)
    np.testing.assert_allclose(found.T, expected, atol=0.02)


@pytest.mark.parametrize(
    "words",
    [
        {},
        {
            "good": "好棒美",
            "bad": "差坏破",
            "filler": [chr(0x5000 + n) for n in range(150)],
            "space": "",
        },
        {"good": ["ดีมาก", "สวยงาม"], "bad": ["แย่จริง", "พังแล้ว"], "space": "", "length": 6}
        | {"filler": [a + b + c for a in "กขคงจ" for b in "าิีุู" for c in "นมยรล"]},
        {"good": "😀😍👍", "bad": "😡💔👎"},
    ],
    ids=["spaces", "chinese", "thai", "emoji"],
)
def test_prose_that_helps_is_found_in_any_script(words):
    frame, new = (reviews(seed=seed, **words) for seed in (0, 1))
    dataset = dataset_of(frame.drop("logit"), target="sent back")
    truth = new["sent back"] == "yes"
    assert column_of(dataset, "Review").kind == "text"
    assert not dataset.findings
    worst = column_of(dataset, "Review").words[0].up[0]
    column, bad = column_of(dataset, "Review"), words.get("bad", BAD)
    quoted = [telling_words(column, text, [1], 1.0) for text in new.filter(truth)["Review"][:50]]
    assert np.mean([any(word in each for word in bad) for each in quoted]) > 0.7
    assert any(part in word for word in bad for part in (worst[:3], worst[-3:]))
    scores = first_score(dataset, dataset.schema.read(read_table(new)).values)
    assert roc_auc_score(truth, scores) > roc_auc_score(truth, new["logit"]) - 0.1


def test_titles_that_training_never_had_are_understood_by_their_parts():
    frame, new = jobs(), jobs(seed=1)
    dataset = dataset_of(frame, target="pay")
    new = new.filter(~pl.col("title").is_in(frame["title"].implode()))
    scores = first_score(dataset, dataset.schema.read(read_table(new)).values)
    assert len(new) > 100
    assert np.corrcoef(scores, new["pay"] - new["years"])[0, 1] > 0.9


def test_text_that_does_not_help_is_set_aside():
    rng, names = np.random.default_rng(0), people(len(REVIEWS))
    frame = REVIEWS.with_columns(
        who=pl.Series(names),
        mail=pl.Series(
            [f"{name.replace(' ', '.')}{n}@example.com" for n, name in enumerate(names)]
        ),
        chatter=reviews(seed=3)["Review"],
        reference=pl.Series([rng.bytes(9).hex("-", 3) for _ in names]),
    )
    dataset = dataset_of(frame)
    assert dataset.schema.names == ("price", "Review")
    assert "--kind chatter=text" in column_of(dataset, "chatter").explanation
    assert column_of(dataset_of(frame, kind={"chatter": "text"}), "chatter").kind == "text"
    assert column_of(dataset_of(frame, kind={"Review": "category"}), "Review").kind == "category"
    assert dataset_of(frame, ignore="Review").schema.names == ("price",)


def test_the_digits_of_a_serial_number_are_no_words_in_a_sorted_table():
    frame = REVIEWS.sort("y").with_columns(
        order=pl.Series([f"ORD-EU-{row // 100:02}-{row:05}" for row in range(len(REVIEWS))])
    )
    assert "order" not in dataset_of(frame).schema.names


def test_a_table_may_have_nothing_but_text():
    assert dataset_of(REVIEWS.drop("price")).schema.names == ("Review",)
    shuffled = REVIEWS.drop("price").with_columns(pl.col("y").shuffle(0))
    with pytest.raises(TableError, match="'Review': free text whose words predict nothing"):
        dataset_of(shuffled)
    assert dataset_of(shuffled[:12], as_estimator=True).schema.names == ("Review",)


def test_a_term_needs_three_rows_to_be_stored_and_five_to_be_shown():
    yes = np.flatnonzero(RETURNED).tolist()
    rare = dict.fromkeys(yes[:2], "qxtwo") | dict.fromkeys(yes[2:6], "qxfour")
    column = column_of(
        dataset_of(with_words(REVIEWS, rare | dict.fromkeys(yes[6:11], "qxfive"))), "Review"
    )
    assert [knows(column, word) for word in ("qxtwo", "qxfour", "qxfive")] == [False, True, True]
    shown = column.mentions(["qxtwo, qxfour, qxfive"])
    assert [shown.spelling(at) for at in range(len(shown.terms))] == ["qxfive"]


def test_one_subject_or_one_pasted_text_cannot_get_a_term_stored():
    frame = with_words(REVIEWS, dict.fromkeys(range(6), "qxsubject") | {9: "qxpasted"})
    frame = frame.with_columns(buyer=pl.int_range(len(frame)) // 3)
    pasted = frame[[9] * 5].with_columns(buyer=pl.Series([900, 901, 902, 903, 904]))
    column = column_of(dataset_of(pl.concat([frame, pasted]), group="buyer"), "Review")
    assert knows(column, "cheap")
    assert not knows(column, "qxsubject")
    assert not knows(column, "qxpasted")


def test_the_vocabulary_has_a_limit(monkeypatch):
    assert limits.MAX_TERMS < 2**20
    monkeypatch.setattr(matrix, "MAX_TERMS", 50)
    column = column_of(dataset_of(REVIEWS), "Review")
    assert len(column.vocabulary.hashes) == 50
    assert all(knows(column, word) for word in BAD)


def edited(text, seed):
    """With one word changed."""
    words, rng = text.split(), np.random.default_rng(seed)
    words[rng.integers(len(words))] = f"typo{rng.integers(999)}"
    return " ".join(words)


@pytest.mark.parametrize("length", [9, 40])
@pytest.mark.parametrize(
    "edit",
    [lambda text, _: text, lambda text, _: f"{text.upper()} Thanks", edited],
    ids=["same", "longer", "edited"],
)
@pytest.mark.parametrize("group", [None, "buyer"])
def test_pasted_reviews_do_not_raise_the_score(edit, length, group):
    """Buyers chain the copies into one crowd, which no folds could keep together."""
    rng = np.random.default_rng(0)
    frame = reviews(300, length=length).select("Review", y=pl.col("sent back").shuffle(0))
    frame = frame[np.tile(np.arange(300), 3)].with_columns(price=rng.random(900))
    frame = frame.with_columns(Review=pl.Series(map(edit, frame["Review"], range(900))))
    if group:
        frame = frame.with_columns(buyer=rng.integers(200, size=900))
    dataset = dataset_of(frame, kind={"Review": "text"}, group=group)
    rows = dataset.sample.rows
    assert group or np.mean(rows.folds[:300] == rows.folds[600:]) > 0.95
    assert roc_auc_score(rows.truth, first_score(dataset, rows.values)) < 0.6


def test_stock_phrases_are_learned_from():
    rng = np.random.default_rng(0)
    is_stock = RETURNED & (rng.random(900) < 0.15)
    stock = "The customer asked us to call back about a qxstock fault"
    dataset = dataset_of(REVIEWS.with_columns(Review=np.where(is_stock, stock, REVIEWS["Review"])))
    assert knows(column_of(dataset, "Review"), "qxstock")
    assert len(set(dataset.sample.rows.folds[is_stock])) == 5


def test_a_test_table_that_repeats_the_texts_is_named():
    fresh, again = reviews(seed=1).rename({"sent back": "y"}), REVIEWS.with_columns(price=50.5)
    assert not dataset_of(REVIEWS, test=fresh).findings
    (finding,) = dataset_of(REVIEWS, test=again).findings
    assert (finding.kind, finding.columns) == ("overlap", ("Review",))


def test_the_words_of_one_regular_among_passers_by_are_not_stored():
    ids = [f"K{row * 7919 % 10007 * (row >= 12)}" for row in range(900)]
    frame = with_words(REVIEWS, dict.fromkeys(range(12), "qxregular")).with_columns(
        who=pl.Series(ids)
    )
    assert not knows(column_of(dataset_of(frame), "Review"), "qxregular")


def test_no_target_of_a_fold_reaches_the_scores_that_its_networks_get(monkeypatch):
    """Nor any later target those of the back-test."""
    frame = jobs().with_columns(day=pl.int_range(900))
    monkeypatch.setattr(learn, "best_penalty", lambda *_: 1.0)
    for dealer in ("_deal", "TrainingSide._folds_by_period"):
        monkeypatch.setattr(f"neurotab.training.dealing.{dealer}", lambda *_: np.arange(900) % 5)
    monkeypatch.setattr(learn, "outcomes_to_fit", lambda truth, _: ((), truth[:, None] / 20))

    def built(changed):
        pay = frame["pay"].to_numpy() + 30 * changed * np.cos(np.arange(900))
        return dataset_of(frame.with_columns(pay=pay), "pay", kind={"title": "text"}, time="day")

    plain, in_fold = built(0), built(np.arange(900) % 5 == 2)
    before, after = plain.sample.rows, in_fold.sample.rows
    np.testing.assert_array_equal(before.blind_to(2), after.blind_to(2))
    np.testing.assert_array_equal(before.values[2::5], after.values[2::5])
    assert not np.array_equal(before.blind_to(1), after.blind_to(1))

    later = built(plain.timeline.latest)
    known = [each.timeline.as_known_earlier(each.sample).rows for each in (plain, later)]
    np.testing.assert_array_equal(known[0].values, known[1].values)
    np.testing.assert_array_equal(known[0].blind_to(0), known[1].blind_to(0))


def test_test_rows_give_no_term():
    dataset = dataset_of(REVIEWS, test_size=0.3)
    tested = np.setdiff1d(np.arange(len(REVIEWS)), dataset.places).tolist()
    marked = dataset_of(with_words(REVIEWS, dict.fromkeys(tested, "qxtest")), test_size=0.3)
    assert not knows(column_of(marked, "Review"), "qxtest")


@pytest.mark.parametrize("share", [0.4, 1.0])
def test_a_note_that_spells_out_the_outcome_is_named_with_its_words(share):
    rng = np.random.default_rng(0)
    told = RETURNED & (rng.random(len(REVIEWS)) < share)
    endings = np.where(told, rng.choice(["Refunded.", "Chargeback!"], len(told)), "")
    notes = [f"{text} {end}" for text, end in zip(reviews(seed=4)["Review"], endings, strict=True)]
    dataset = dataset_of(REVIEWS.with_columns(note=pl.Series(notes)))
    (finding,) = dataset.findings
    assert (finding.kind, finding.columns, dataset.suspects) == ("leak", ("note",), ("note",))
    assert '"refunded"' in finding.message
    assert '"chargeback"' in finding.message


def test_a_note_that_only_leavers_have_is_set_aside():
    notes = pl.when(pl.col("y") == "yes").then("Refunded " + reviews(seed=4)["Review"])
    dataset = dataset_of(REVIEWS.with_columns(note=notes))
    assert "note" not in dataset.schema.names
    (finding,) = dataset.findings
    assert finding.undo == "--kind note=text"
    assert '"refunded"' in finding.message


def test_a_note_that_states_a_number_is_named():
    stars = np.random.default_rng(0).integers(1, 6, len(REVIEWS))
    notes = {row: f"gave {count}stars" for row, count in enumerate(stars)}
    frame = with_words(REVIEWS, notes).with_columns(y=stars * 1.5)
    (finding,) = dataset_of(frame, task="regression").findings
    assert '"5stars"' in finding.message or '"1stars"' in finding.message


def test_each_of_many_classes_gets_a_score():
    rng, topics, filler = np.random.default_rng(0), nonsense(12, 9), nonsense(100)
    labels = rng.integers(12, size=900)
    said = np.where(rng.random(900) < 0.7, labels, rng.integers(12, size=900))
    texts = [" ".join([*rng.choice(filler, 8), topics[label]]) for label in said]
    dataset = dataset_of({"ticket": texts, "y": [f"team {label:02}" for label in labels]})
    places = [at for at, v in enumerate(dataset.schema.variables) if v.scale == "score"]
    assert np.mean(dataset.sample.rows.values[:, places].argmax(axis=1) == said) > 0.95


def test_the_listed_words_are_the_telling_ones():
    (words,) = column_of(dataset_of(reviews(3000).drop("logit"), "sent back"), "Review").words
    assert (words.of_class, set(words.up[:5]), set(words.down[:5])) == ("yes", {*BAD}, {*GOOD})


def test_neither_the_names_nor_the_order_of_columns_change_the_values():
    frame = REVIEWS.with_columns(Summary=pl.col("Review").str.slice(0, 60))
    turned = frame.select(z="Summary", y="y", a="Review", b="price")
    first, second = (dataset_of(each) for each in (frame, turned))
    np.testing.assert_array_equal(*(d.sample.rows.values[:, d.inputs] for d in (first, second)))


def test_rows_past_memory_get_the_scores_and_topics_of_a_sample(little_memory, monkeypatch, write):
    monkeypatch.setattr(learn, "_MOST_ROWS", 1500)
    monkeypatch.setattr(matrix, "_ROWS_AT_ONCE", 1100)
    frame = jobs(6000).with_columns(row=pl.int_range(6000) + 0.5)
    with open_dataset(write(frame), Options(target="pay", time="none"), lambda *_: None) as dataset:
        rows = dataset.source.block(0, 1)
    assert len(dataset.sample.rows) < len(rows) == len(frame)
    own = frame[(rows.values[:, -1] - 0.5).astype(int)]
    read = dataset.schema.read(read_table(own)).values
    fixed = [variable.scale != "score" for variable in dataset.schema.variables]
    np.testing.assert_allclose(rows.values[:, fixed], read[:, fixed], atol=2e-3)
    for values in (rows.values, rows.blind_to(0)):
        assert r2_score(first_score(dataset, read), first_score(dataset, values)) > 0.9
