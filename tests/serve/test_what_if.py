"""What the service tells the page: how each field is read, and the words of an answer."""

import io
import json
import re
from dataclasses import replace
from importlib.resources import files

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

import neurotab
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.explain.words import marked_words
from neurotab.serve.routes import create_app
from neurotab.serve.whatif import controls
from neurotab.serve.whatif.fields import Field
from neurotab.table import Upload
from neurotab.table.kinds.number import NumberColumn, Style
from tests.helpers.browsing import LONG_NAME, MARKUP, house_model, houses
from tests.helpers.members import MODEL
from tests.helpers.texts import review_model
from tests.helpers.users import NEW

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


class Page:
    """Asks as the page does."""

    def __init__(self, model):
        self.client = TestClient(create_app(model.trained), base_url="http://localhost")
        self.form = self.client.get("/page/form").json()
        self.fields = {field["name"]: field for field in self.form["fields"]}
        self.typical = {name: field["typical"] for name, field in self.fields.items()}

    def post(self, path, **options):
        return self.client.post(f"/page/{path}", params={"model": self.form["id"]}, **options)

    def score(self, table):
        """The scored table, and its preview."""
        sent = self.post("file", content=table.write_csv().encode())
        cut = len(sent.content) - int(sent.headers["Neurotab-Preview-Bytes"])
        return pl.read_csv(io.BytesIO(sent.content[:cut])), json.loads(sent.content[cut:])

    def ask(self, changes):
        """The answer, and each field's level and message, if it has one."""
        reply = self.post("answer", json=[*(self.typical | changes).values()]).json()
        pairs = zip(self.fields, reply["fields"], strict=True)
        said = {name: (own["level"], own["message"]) for name, own in pairs if own["message"]}
        return reply["answer"], said


@pytest.fixture(scope="module")
def page():
    return Page(house_model())


def from_a_file(model, record):
    text = pl.DataFrame([record]).write_csv(quote_style="always")
    return model.predict(Upload("row.csv", text.encode()))["prediction"][0]


@pytest.mark.parametrize(
    ("name", "text", "level", "message"),
    [
        ("Area", "62,5", "unfamiliar", "Read as 62.5. Training had only whole numbers."),
        ("Area", " 1e2 ", "note", "Read as 100."),
        ("Area", "\u221255", "unfamiliar", "Read as -55. Outside the training range of 40 to 250."),
        ("Area", "inf", "note", "Read as blank. Training had no blanks here."),
        ("Area", "", "note", "Training had no blanks here."),
        ("YearBuilt", "73", "unfamiliar", "Outside the training range of 1890 to 2010."),
        ("__proto__", "2.5", "unfamiliar", "Training had only whole numbers."),
        ("Pool", "2", "unfamiliar", "Outside the training range of 0 to 1."),
        ("Pool", "yes", "note", "Read as 1."),
        ("Rate", "0.12", "note", "Read as 12%."),
        ("Cellar", "n/a", "note", "Read as blank."),
        ("Seen", "6 May 2021", "note", "Read as 2021-05-06."),
        ("Seen", "1921-05-06", "unfamiliar", "Far outside the training range."),
        ("Street", " STREET 7", "note", "Read as street 7."),
        ("Street", "Elm Row", "unfamiliar", "This category is new"),
    ],
)
def test_a_field_is_scored_as_a_files_cell_with_a_word_beside_it(page, name, text, level, message):
    answer, said = page.ask({name: text})
    assert list(said) == [name] and said[name][0] == level and said[name][1].startswith(message)
    expected = from_a_file(house_model(), page.typical | {name: text})
    assert float(answer["figure"].replace(",", "")) == pytest.approx(expected, abs=1)
    assert (name in answer["doubt"]) == (level == "unfamiliar")


def test_what_stops_a_file_stops_the_answer_and_every_such_field_is_named(page):
    wrong = {"Area": "yes", "YearBuilt": "4e", "Rate": "12", "Seen": "2021-02-30", LONG_NAME: "1 2"}
    for name, text in wrong.items():
        with pytest.raises(neurotab.TableError, match=re.escape(repr(text))):
            from_a_file(house_model(), page.typical | {name: text})
    answer, said = page.ask(wrong)
    assert answer is None and said.keys() == wrong.keys()
    assert all(level == "wrong" and "--" not in message for level, message in said.values())
    assert said["Area"][1] == "This is not a number. Write it like 1250.5, or leave it blank."


def test_one_fields_decimal_comma_does_not_change_how_another_is_read(page):
    _, said = page.ask({"Area": "62,5", "YearBuilt": "1,950"})
    assert said["YearBuilt"] == ("note", "Read as 1950.")


def test_the_form_starts_like_most_rows(page):
    assert (page.typical["Cellar"], page.typical["Lock"]) == ("", "")
    assert (page.typical["Street"], page.typical[MARKUP]) == ("(new category)", "South")
    table = houses()
    for name in [name for name in page.fields if name.startswith("noise")]:
        assert (table[name] <= float(page.typical[name])).mean() == pytest.approx(0.5, abs=0.04)
    assert page.ask({})[1] == {}
    assert (page.fields["Pool"]["control"], page.fields["Pool"]["choices"]) == (
        "switch",
        ["0", "1"],
    )


def test_both_ends_of_every_slider_are_within_trainings_range(page):
    assert page.fields["__proto__"]["stops"] == ["1", "2", "3", "4"]
    for end in (0, -1):
        ends = {name: own["stops"][end] for name, own in page.fields.items() if own["stops"]}
        assert len(ends) == 75 and page.ask(ends)[1] == {}


@given(st.integers(-(10**9), 10**9), st.integers(0, 8), st.booleans())
def test_a_number_that_the_page_is_given_reads_back_in_any_notation(digits, places, is_percent):
    style = Style(separator=";", decimal=",")
    percents = {"is_percent": is_percent, "has_percents": is_percent}
    column = NumberColumn(name="x", style=style, **percents)
    field = Field(column, {"typical": None}, None, None)
    for value in (digits / 10**places, 1.125, 0.01125):
        assert field.read(field.write([value])).values[0] == pytest.approx(value, rel=1e-12)


def test_the_answer_names_the_target_and_gives_reasons_in_points(bank):
    page = Page(bank)
    answer, _ = page.ask({"Age": "55"})
    record = page.typical | {"Age": "55"}
    chance = bank.predict(record)["probability_1"]
    assert answer["sentence"] == f"The chance of Exited = 1 is {chance:.1%}."
    assert f"so the model predicts Exited = {int(chance >= 0.5)}." in answer["context"]
    age, effect = re.fullmatch(
        r"(.*) \((.*)\)", bank.predict(record, explain=1)["reason_1"]
    ).groups()
    first = answer["reasons"][0]
    assert f"{page.form['fields'][first['place']]['name']} = {first['value']}" == age
    assert float(first["figure"].removesuffix(" points")) == pytest.approx(
        100 * float(effect), abs=1
    )

    picky = Page(type(bank)(replace(bank.trained, cutoff=0.01)))
    assert "reaches the cut-off of 1.0%, so the model predicts Exited = 1." in str(picky.ask({}))


@pytest.mark.parametrize(("column", "is_spoilt"), [("Age", True), ("CustomerId", False)])
def test_only_a_leak_that_is_still_in_the_model_gets_a_caution(bank, column, is_spoilt):
    leak = Finding(kind="leak", columns=(column,), message="It gives the target away.")
    form = Page(type(bank)(replace(bank.trained, findings=(leak,)))).form
    assert bool(form["caution"]) == is_spoilt


def test_the_preview_says_whose_each_row_is(bank):
    _, preview = Page(bank).score(NEW)
    riskiest = bank.predict(NEW).sort("probability_1", descending=True)["CustomerId"][:10]
    assert preview["heads"][:2] == ["CustomerId", "Chance of Exited = 1"]
    assert [int(row["who"]) for row in preview["rows"]] == riskiest.to_list()


@pytest.mark.parametrize("before", ["", "😀 İß e\u0301 ", "x " * 200])
def test_marks_fall_on_the_telling_words(before):
    (column,) = (c for c in review_model().trained.schema.used if c.kind == "text")
    text = f"{before}Lovely, but DÉCHIRÉ and\nbroken"
    stretches = marked_words(column, text, [1])
    assert "".join(words for words, _ in stretches) == text
    marked = [(words, sign) for words, sign in stretches if sign]
    assert marked == [("Lovely", -1), ("DÉCHIRÉ", 1), ("broken", 1)]
    assert marked_words(column, "", [1]) == [] and marked_words(column, "?", [1]) == [("?", 0)]


@pytest.mark.parametrize("path", sorted(MODEL.parent.glob("*.ntab")), ids=lambda path: path.stem)
def test_a_model_of_format_1_has_a_form_and_an_answer(path):
    model = neurotab.load(path)
    page = Page(model)
    answer, said = page.ask({})
    assert model.trained.target.name in answer["sentence"] and not said


@pytest.mark.parametrize("body", [[], {"Area": 3}, [1] * 80, "text"], ids=str)
def test_anything_but_the_forms_texts_is_refused(page, body):
    assert page.post("answer", json=body).status_code == 422


def test_the_pages_routes_need_the_token():
    app = create_app(neurotab.load(MODEL).trained, token="secret")
    client = TestClient(app, base_url="http://localhost")
    asked = [client.get("/page/form"), client.post("/page/answer"), client.post("/page/file")]
    assert [answer.status_code for answer in asked] == [401] * 3
    assert client.get("/what-if.js").status_code == 200


def test_a_files_errors_name_controls_that_the_page_has(page):
    table = houses(40)
    spoilt = [
        table.with_columns(Area=pl.lit("see --sheet")).write_csv().encode(),
        table.with_columns(Area=pl.col("Area") * 10).write_csv().encode(),
        table.write_csv().encode("utf-16"),
        table.write_csv().replace("South", "Süd").encode("cp1252", "replace"),
    ]
    messages = [page.post("file", content=each).json()["detail"][0]["msg"] for each in spoilt]
    assert "'see --sheet'" in messages[0]
    assert all("“" in each and "--" not in each.replace("see --sheet", "") for each in messages)
    markup = (files("neurotab.serve") / "page" / "index.html").read_text(encoding="utf-8")
    for name in re.findall("“(.*?)”", " ".join(controls._REWORDED.values())):
        assert re.search(rf"> ?{name}\s*<", markup)


def test_the_preview_has_the_highest_rows_of_all_batches_as_the_form_scores_them(
    page, small_batches
):
    table = houses().with_columns(Street=pl.lit("Elm Row"))
    scored, preview = page.score(table)
    expected = house_model().predict(table)["prediction"].to_numpy()
    np.testing.assert_allclose(scored["prediction"], expected, rtol=1e-5)
    assert [int(row["who"]) for row in preview["rows"]] == (np.argsort(-expected)[:10] + 1).tolist()
    for row in preview["rows"][:3]:
        answer, _ = page.ask(dict(zip(page.fields, row["texts"], strict=True)))
        assert answer["figure"] == row["figure"]


def test_a_number_that_is_read_as_a_code_has_no_slider_and_no_curve(tmp_path):
    random = np.random.default_rng(0)
    codes, effects = 1003 + 7 * np.arange(30), random.normal(0, 300, 30)
    own, size = random.integers(0, 30, 1500), random.uniform(1, 99, 1500).round(1)
    cost = 1000 + effects[own] + 5 * size + random.normal(0, 20, 1500)
    table = pl.DataFrame({"k": codes[own], "size": size, "cost": cost})
    model = neurotab.train(table, target="cost", effort="fast", report=tmp_path / "r.html")
    assert "The model reads these numbers as codes." in (tmp_path / "r.html").read_text()
    code, amount = model.trained.drivers.effects
    assert amount.is_curve and not code.is_curve
    means = [cost[codes[own] == int(name.replace(",", ""))].mean() for name in code.labels]
    assert code.observed["cost"] == pytest.approx(means)

    page = Page(model)
    assert page.fields["size"]["stops"] and not page.fields["k"]["stops"]
    assert int(page.typical["k"]) in codes
    said = [page.post("answer", json=[k, "50"]).json()["fields"][0] for k in ("1010", "1011")]
    assert [each["level"] for each in said] == ["note", "unfamiliar"]


def test_a_file_is_given_no_advice_that_the_page_cannot_follow():
    said = Page(house_model()).post("file", content=b"SQLite format 3\0" + bytes(99)).text
    assert "is a database" in said and "Export one of its tables" in said and "--" not in said
    kept = "Ranked each 'k' on one row, its last in the table."
    advice = " To go by a column of dates, pass --time. To rank every row, pass --per none."
    assert controls.in_the_pages_terms(kept + advice) == kept


@pytest.mark.parametrize("top", ["0", "many", "2.5"])
def test_a_wrong_length_of_list_names_its_control(top):
    page, table = Page(house_model()), houses(5).write_csv()
    said = page.client.post(
        "/page/file", params={"model": page.form["id"], "top": top}, content=table
    )
    assert said.json()["detail"][0]["msg"].startswith("“Rows to list” cannot be")
