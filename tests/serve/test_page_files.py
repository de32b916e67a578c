"""Dropping files and logs on the page, in real Chromium against the real server."""

import io

import openpyxl
import polars as pl
import pytest
from playwright.sync_api import expect

import neurotab
from neurotab.training.events import backtests
from tests.helpers.browsing import MARKUP, assert_is_usable, field, settled, visiting
from tests.helpers.deploying import churn_model, customers, serving
from tests.helpers.logs import END, ORDERS, ROLES
from tests.helpers.users import TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


@pytest.fixture(scope="module")
def server(churn_file):
    with serving(churn_file) as server:
        yield server


@pytest.fixture
def page(browser, server):
    with visiting(browser, server, viewport={"width": 1280, "height": 800}) as page:
        settled(page)
        yield page


def drop(page, *paths):
    """Drag real files or folders onto the heading, which is far from any place for them."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 150, "y": 60, "data": data})


def card(page, name):
    return page.get_by_role("article").filter(has=page.get_by_role("heading", name=name))


def downloaded(page, name, **options):
    with page.expect_download() as download:
        card(page, name).get_by_role("link", name="Download").press("Enter")
    assert download.value.suggested_filename == name.replace(".csv", "-scored.csv")
    return pl.read_csv(download.value.path(), **options)


def test_each_of_two_dropped_files_is_in_view_and_is_downloaded_scored(page, write):
    tables = {"new customers.csv": customers(20, seed=3), f"{MARKUP}.csv": customers(30, seed=4)}
    drop(page, *(write(table, name) for name, table in tables.items()))
    for name, table in tables.items():
        expect(card(page, name).get_by_role("link")).to_be_in_viewport(ratio=1)
        picked = (churn_model().predict(table)["prediction"] == "yes").sum()
        said = f"Scored {len(table)} rows. The model predicts Exited = yes for {picked} of them."
        expect(card(page, name).get_by_role("status")).to_have_text(said)
    found = downloaded(page, "new customers.csv")["probability_yes"]
    expected = churn_model().predict(tables["new customers.csv"])["probability_yes"]
    assert found.to_list() == pytest.approx(expected.to_list())


def test_a_scored_file_becomes_a_call_list_of_any_length(page, write):
    table = customers(150, seed=3)
    drop(page, write(table, "new.csv"))
    page.get_by_role("button", name="Make a call list").press("Enter")
    expect(page.locator(".job .status")).to_contain_text("Listed 100 rows")
    page.keyboard.press("Control+A")
    page.keyboard.type("7")
    page.keyboard.press("Tab")
    expect(page.locator(".job .status")).to_contain_text("Listed 7 rows")
    assert_is_usable(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "new-calls.xlsx"
    book = openpyxl.load_workbook(io.BytesIO(download.value.path().read_bytes()))
    heads, *rows = book["Call list"].values
    assert heads[0] == "Rank" and "Reason 3" in heads
    expected = churn_model().predict(table)["probability_yes"].sort(descending=True)[:7]
    at = heads.index("Chance of Exited = yes")
    assert [row[at] for row in rows] == pytest.approx(expected.to_list(), abs=1e-6)


def test_a_folder_and_a_file_that_has_gone_are_not_blamed_on_the_service(page, write, tmp_path):
    (tmp_path / "exports").mkdir()
    drop(page, tmp_path / "exports", write(customers(5), "gone.csv"))
    expect(card(page, "exports").get_by_role("alert")).to_contain_text("If it is a folder")
    gone = card(page, "gone.csv")
    expect(gone.get_by_role("link")).to_be_visible()
    (tmp_path / "gone.csv").unlink()
    gone.get_by_text("Options for this file").click()
    gone.get_by_label("Add three reasons").check()
    expect(gone.get_by_role("alert")).to_contain_text("gone.csv cannot be read")
    expect(gone.get_by_role("link")).to_be_hidden()


def test_a_chosen_file_with_a_bad_cell_says_where_and_can_be_scored_anyway(page, write):
    path = write(customers(2).with_columns(Age=pl.Series(["30", MARKUP])), "new.csv")
    with page.expect_file_chooser() as chooser:
        for key in ("Tab", "Tab", "Enter", "Tab", "Space"):
            page.keyboard.press(key)
    chooser.value.set_files(path)
    problem = page.locator(".problem")
    expect(problem).to_contain_text(f"'Age', data row 2: '{MARKUP}'")
    expect(problem).to_contain_text("tick “Take unreadable cells as blank”")
    assert_is_usable(page)
    page.get_by_label("Take unreadable cells as blank").check()
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    expect(page.locator(".notes")).to_contain_text("'Age'")


def test_a_file_can_be_sent_again_after_a_lost_connection_or_once_it_is_mended(page, write):
    page.route("**/page/file?*", lambda route: route.abort(), times=1)
    drop(page, write(customers(3).drop("Age"), "new.csv"))
    expect(page.locator(".problem")).to_contain_text("The service does not answer")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".problem")).to_contain_text("'Age'")
    expect(page.get_by_role("button", name="Try again")).to_be_hidden()
    drop(page, write(customers(3), "new.csv"))
    expect(page.locator(".status")).to_contain_text(["Scored 3 rows."])
    expect(page.get_by_role("article")).to_have_count(1)


def test_options_belong_to_one_file(page, tmp_path):
    text = customers(3).with_columns(Name=pl.lit("Zoë")).write_csv()
    for encoding in ("cp1252", "utf-8"):
        (tmp_path / f"{encoding}.csv").write_bytes(text.encode(encoding))
    drop(page, tmp_path / "cp1252.csv")
    expect(page.locator(".problem")).to_contain_text("“Text encoding”")
    page.get_by_label("Text encoding").select_option("cp1252")
    assert downloaded(page, "cp1252.csv")["Name"][0] == "Zoë"
    drop(page, tmp_path / "utf-8.csv")
    assert downloaded(page, "utf-8.csv")["Name"][0] == "Zoë"


def test_a_log_and_its_table_give_scored_customers_in_either_order(
    browser, write, tmp_path, monkeypatch
):
    monkeypatch.setattr(backtests, "plan", lambda *_: [TINY])
    who = pl.col("customer_id")
    people = ORDERS.select(who.unique().sort()).with_columns(plan=pl.format("plän {}", who % 3))
    log, table = write(ORDERS, "orders.csv"), write(people, "people.csv")
    (tmp_path / "old.csv").write_bytes(people.write_csv().encode("cp1252"))
    model = neurotab.train(log, target="inactive", join=table, recipe=TINY, **ROLES)
    model.save(tmp_path / "m.ntab")

    def assert_is_scored(page, **options):
        expected, found = model.predict(log, join=table, **options), downloaded(page, "orders.csv")
        assert found.select(who, "plan").rows() == expected.select(who.cast(int), "plan").rows()
        risks = expected["probability_inactive"]
        assert found["probability_inactive"].to_list() == pytest.approx(risks.to_list())
        return expected.row(risks.arg_max(), named=True)

    with serving(tmp_path / "m.ntab") as server, visiting(browser, server) as page:
        expect(page.locator("#drop")).to_be_visible()
        drop(page, log, table)
        riskiest = assert_is_scored(page)
        expect(card(page, "orders.csv")).to_contain_text(f"as of {END}")
        card(page, "people.csv").get_by_role("button", name="Remove").click()
        expect(card(page, "orders.csv")).to_contain_text("Drop the table of subjects here too")

        drop(page, tmp_path / "old.csv")
        card(page, "old.csv").get_by_label("Text encoding").select_option("cp1252")
        assert_is_scored(page)
        page.set_viewport_size({"width": 390, "height": 760})
        assert_is_usable(page)
        first = page.locator("tbody tr").first
        figure = first.locator(".score").inner_text()
        assert figure == f"{riskiest['probability_inactive']:.1%}"
        first.get_by_role("button", name=str(riskiest["customer_id"])).click()
        assert settled(page) == f"The chance of no event in the next 90 days is {figure}."
        expect(field(page, "plan")).to_have_value(riskiest["plan"])

        page.get_by_role("button", name="Score a log").click()
        card(page, "orders.csv").get_by_text("Options for this file").click()
        card(page, "orders.csv").get_by_label("As of").fill("2025-10-01")
        page.keyboard.press("Enter")
        assert_is_scored(page, as_of="2025-10-01")
