"""The what-if page, in real Chromium against the real server."""

import re
import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import neurotab
from neurotab.sklearn import NeurotabClassifier
from tests.helpers.deploying import churn_model, customers, serving
from tests.helpers.users import PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def server(churn_file):
    with serving(churn_file) as server:
        yield server


@contextmanager
def visiting(browser, server):
    """Open the page, and fail on any script error, breach of policy or request to elsewhere."""
    page, faults, addresses = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
    page.goto(server.url)
    yield page
    page.close()
    assert not faults
    assert all(address.startswith((server.url, "data:")) for address in addresses)


@pytest.fixture
def page(browser, server):
    with visiting(browser, server) as page:
        expect(page.locator("#prediction")).to_contain_text("%")
        yield page


def form_values(page):
    names = ["Age", "Country", "Income", "Joined"]
    return {name: page.get_by_label(name, exact=True).input_value() or None for name in names}


def assert_shows_the_models_answer(page):
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")
    expected = churn_model().predict(form_values(page), explain=1)
    shown = float(re.search(r"[\d.]+", page.locator("#prediction").inner_text())[0])
    assert shown == pytest.approx(100 * expected["probability_yes"], abs=0.1)
    expect(page.locator("#context")).to_contain_text(f"Predicts {expected['prediction']},")
    name, effect = expected["reason_1"].removesuffix(")").rsplit(" (", 1)
    expect(page.locator("#reasons li").first).to_have_text(f"{name} {effect}")
    return shown


def test_the_form_starts_typical_and_the_keyboard_alone_changes_the_answer(page):
    typical, start = form_values(page), assert_shows_the_models_answer(page)
    assert float(typical["Age"]) == pytest.approx(customers()["Age"].median(), abs=1)
    assert None not in typical.values()

    for key in ("Tab", "Tab", "7", "5", "Enter", "Tab", "G", "Tab", "Delete"):
        page.keyboard.press(key)
    assert form_values(page) == typical | {"Age": "75", "Country": "Germany", "Income": None}
    assert assert_shows_the_models_answer(page) > start

    page.get_by_role("button", name="Reset to typical").press("Enter")
    assert form_values(page) == typical
    assert assert_shows_the_models_answer(page) == start


def test_a_slider_moves_its_number(page):
    page.locator("input[type=range]").first.fill("25")
    assert form_values(page)["Age"] == "25"
    assert_shows_the_models_answer(page)


def test_a_half_typed_number_is_not_taken_for_a_blank(page):
    age = page.get_by_label("Age", exact=True)
    age.press_sequentially("e")
    expect(page.locator("#answer-problem")).to_contain_text("Age is incomplete")
    expect(age).to_have_attribute("aria-invalid", "true")
    age.fill("30")
    expect(page.locator("#answer-problem")).to_be_hidden()


def test_a_dropped_file_is_downloaded_scored(page):
    table = customers(20, seed=3)
    dragged = page.evaluate_handle(
        """text => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "new customers.csv"));
            return transfer;
        }""",
        table.write_csv(),
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dragged})
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").press("Enter")
    assert download.value.suggested_filename == "new customers-scored.csv"
    found, expected = pl.read_csv(download.value.path()), churn_model().predict(table)
    assert found["probability_yes"].to_list() == pytest.approx(list(expected["probability_yes"]))


def test_a_chosen_file_with_a_bad_cell_says_where_and_can_be_scored_anyway(page, tmp_path):
    customers(2).with_columns(Age=pl.Series(["30", MARKUP])).write_csv(tmp_path / "new.csv")
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Choose a file").press("Space")
    chooser.value.set_files(tmp_path / "new.csv")
    expect(page.locator("#file-problem")).to_contain_text(f"'Age', data row 2: '{MARKUP}'")
    page.get_by_text("Options").click()
    page.get_by_label("Take unreadable cells as blank").check()
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    expect(page.locator("#file-notes")).to_contain_text("'Age'")


@pytest.mark.parametrize(("width", "height"), [(320, 640), (390, 760), (1280, 720)])
def test_the_page_fits_the_screen_and_the_answer_stays_in_view(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_label("Joined").focus()
    expect(page.get_by_label("Joined")).to_be_in_viewport()
    expect(page.locator("#prediction")).to_be_in_viewport()


def test_the_page_asks_for_the_token_and_says_when_the_service_has_gone(browser, churn_file):
    with serving(churn_file, token="open-sesame") as server, visiting(browser, server) as page:
        token = page.get_by_label("token")
        token.fill("guess")
        token.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the service's token.")
        token.fill("open-sesame")
        token.press("Enter")
        assert_shows_the_models_answer(page)
        server.process.terminate()
        server.process.wait(PATIENCE)
        page.get_by_label("Age", exact=True).fill("20")
        expect(page.locator("#answer-problem")).to_contain_text("does not answer")


def test_an_estimators_model_has_a_page_without_reasons(browser, tmp_path):
    table = customers()
    fitted = NeurotabClassifier(effort="fast").fit(table.drop("Exited"), table["Exited"])
    fitted.model_.save(tmp_path / "m.ntab")
    with serving(tmp_path / "m.ntab") as server, visiting(browser, server) as page:
        page.get_by_label("Age", exact=True).fill("79")
        expect(page.locator("#context")).to_contain_text("Predicts yes")
        expect(page.get_by_text("Strongest reasons")).to_be_hidden()


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_other_tasks_and_kinds_of_column_show_with_markup_as_text(browser, tmp_path, task):
    age, row = pl.col("Age"), pl.int_range(pl.len())
    table = customers().select(
        age.alias("__proto__"),
        pl.format("{}{}", pl.lit(MARKUP), "Country").alias(MARKUP),
        Rate=pl.format("{}%", row % 30),
        Seen=pl.col("Joined").cast(pl.Datetime) + pl.duration(hours=row % 24),
        Town=pl.format("town {}", row % 150),
        Outcome=age * 1000 + row if task == "regression" else pl.format("<b>{}</b>", age // 30),
    )
    kind = {"__proto__": "number", "Town": "category", "Seen": "date"}
    model = neurotab.train(table, target="Outcome", kind=kind, effort="fast")
    model.save(tmp_path / "m.ntab")
    record = {"__proto__": 70, MARKUP: f"{MARKUP}Spain", "Rate": "12%", "Town": "town 7"}
    record["Seen"] = "2021-05-06T07:30"
    with serving(tmp_path / "m.ntab") as server, visiting(browser, server) as page:
        page.get_by_label(MARKUP).select_option(record[MARKUP])
        for label in ("__proto__", "Rate", "Town", "Seen"):
            page.get_by_label(label).fill(str(record[label]).removesuffix("%"))
        expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")
        if task == "regression":
            expected = model.predict(record, interval=0.9)
            expect(page.locator("#prediction")).to_have_text(f"{expected['prediction']:,.0f}")
            span = f"{expected['lower']:,.0f} to {expected['upper']:,.0f}"
            expect(page.locator("#context")).to_contain_text(span)
        else:
            expect(page.locator("#prediction")).to_have_text("<b>2</b>")
            expect(page.locator("#classes li")).to_have_count(3)
        expect(page.locator("#reasons li").first).to_contain_text("__proto__ = 70")
        expect(page.locator("main img")).to_have_count(0)
