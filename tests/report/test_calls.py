"""`predict --top` to a workbook gives a list that can be handed on."""

import re
from datetime import UTC, datetime
from itertools import chain

import openpyxl
import polars as pl
import pytest
from openpyxl.utils.escape import unescape

import neurotab
from tests.helpers.members import MODEL, members
from tests.helpers.panels import monthly, monthly_model
from tests.helpers.texts import review_model, reviews
from tests.helpers.users import NEW, TINY, points

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
REASON = re.compile(r"(.+?) = .+ (raises|lowers) the chance by ([\d.]+) points")


class Book:
    """A call list, as another library reads it."""

    def __init__(self, path):
        self.sheet, about = openpyxl.load_workbook(path).worksheets
        self.heads, *rows = self.sheet.values
        self.columns = {head: [row[at] for row in rows] for at, head in enumerate(self.heads)}
        self.about = " ".join(filter(None, chain(*about.values)))


@pytest.fixture
def calls(tmp_path):
    def write(model, data, top=10, **options):
        model.write_predictions(data, tmp_path / "calls.xlsx", top=top, **options)
        return Book(tmp_path / "calls.xlsx")

    return write


def changes(reasons):
    """Each reason's column, and its change in the probability."""
    found = map(REASON.fullmatch, reasons)
    return [(f[1], float(f[3]) / (100 if f[2] == "raises" else -100)) for f in found]


def strongest(shares):
    places = abs(shares.contributions).argmax(axis=1)
    return [
        (shares.columns[at].name, pytest.approx(row[at], abs=0.0051))
        for row, at in zip(shares.contributions, places, strict=True)
    ]


def test_it_leads_with_rank_who_risk_and_reasons(cli, bank, bank_file, new_csv, tmp_path):
    days = [f"{datetime.now(UTC):%Y-%m-%d}"]
    ran = cli("predict", bank_file, new_csv, "--top=25", "--explain=3", "-o", tmp_path / "c.XLSX")
    days += [f"{datetime.now(UTC):%Y-%m-%d}"]
    assert ran.status == 0 and "Wrote 25 rows" in ran.err
    (tmp_path / "c.XLSX").rename(tmp_path / "c.xlsx")
    book, expected = Book(tmp_path / "c.xlsx"), bank.predict(NEW, top=25)
    leading = ("Rank", "CustomerId", "Chance of Exited = 1", "Reason 1", "Reason 2", "Reason 3")
    assert book.heads == (*leading, *NEW.drop("CustomerId").columns)
    assert book.columns["Rank"] == list(range(1, 26))
    for name in NEW.columns:
        assert book.columns[name] == expected[name].to_list()
    assert book.columns[leading[2]] == pytest.approx(expected["probability_1"].to_list(), 1e-14)
    assert changes(book.columns["Reason 1"]) == strongest(bank.contributions(expected))

    sheet = book.sheet
    assert sheet["C2"].number_format.endswith("0.0%") and sheet["D2"].alignment.wrap_text
    assert sheet.freeze_panes == "C2" and sheet.auto_filter.ref == sheet.dimensions
    assert sheet.print_title_rows == "$1:$1" and sheet.print_area.endswith("$A$1:$F$26")
    assert sheet.sheet_properties.pageSetUpPr.fitToPage and sheet.page_setup.fitToHeight == 0
    assert sheet.column_dimensions["B"].width > len(str(sheet["B2"].value))
    assert all(words in book.about for words in (bank.id, bank.date[:10], "new.csv", "points"))
    assert any(f"Made On {day}" in book.about for day in days)


def test_no_other_output_has_that_layout(bank, tmp_path):
    columns = [*NEW.columns, "prediction", "probability_0", "probability_1"]
    bank.write_predictions(NEW, tmp_path / "all.xlsx")
    (sheet,) = openpyxl.load_workbook(tmp_path / "all.xlsx").worksheets
    assert list(next(sheet.values)) == columns
    bank.write_predictions(NEW, tmp_path / "top.csv", top=3)
    assert pl.read_csv(tmp_path / "top.csv").equals(bank.predict(NEW, top=3))


def test_options_choose_its_columns(calls, bank):
    chance, data = "Chance of Exited = 1", NEW.with_columns(Phone=pl.lit("0113 496 0000"))
    assert calls(bank, NEW, ids_only=True).heads == ("Rank", "CustomerId", chance)
    assert calls(bank, NEW, scores_only=True).heads == ("Rank", "Row", chance)
    book = calls(
        bank.with_cutoff(0.3), data, 100, ids_only=True, keep="Phone", value="Balance", stamp=True
    )
    assert book.heads[:6] == ("Rank", "CustomerId", "Phone", chance, "Balance at risk", "Model id")
    expected = bank.predict(NEW, top=100, value="Balance")
    assert book.columns["Balance at risk"] == pytest.approx(expected["value_at_risk"].to_list())
    assert f"30.0%, which {(expected['probability_1'] >= 0.3).sum()} of these 100" in book.about
    assert "It finds" in book.about and "in place of its own" not in book.about
    assert f"On this list it averages {expected['probability_1'].mean():.1%}." in book.about
    assert "at a cut-off of 35.0% in place of its own" in calls(bank.with_cutoff(0.3456), NEW).about
    assert calls(bank, NEW.head(0), explain=1).columns["Reason 1"] == []


def test_reasons_speak_of_the_class_that_is_ranked(calls, bank):
    book = calls(bank, NEW, rank_by=0, explain=1)
    expected = bank.predict(NEW, top=10, rank_by=0)
    assert book.columns["Chance of Exited = 0"] == pytest.approx([*expected["probability_0"]])
    turned = [(name, -change) for name, change in changes(book.columns["Reason 1"])]
    assert turned == strongest(bank.contributions(expected))

    model = neurotab.train(data := points(["a", "b", "c"]), target="y", recipe=TINY)
    book = calls(model, data, 120, rank_by=["a", "b"], explain=9)
    chances, reasons = book.columns["Chance of y = a or b"], book.columns["Reason 1"]
    assert chances == pytest.approx(sorted(1 - model.predict(data)["probability_c"])[::-1])
    assert "raises" in reasons[0] and "lowers" in reasons[-1]


def test_a_number_with_no_identifier(calls, homes, prices_file):
    model = neurotab.load(prices_file)
    book = calls(model, homes, explain=1, interval=0.9)
    assert book.heads[:6] == (
        "Rank",
        "Row",
        "Predicted price",
        "Likely from",
        "Likely up to",
        "Reason 1",
    )
    expected = model.predict(homes, interval=0.9)[[row - 1 for row in book.columns["Row"]]]
    assert book.columns["Predicted price"] == pytest.approx([*expected["prediction"]])
    assert book.columns["Likely up to"] == pytest.approx([*expected["upper"]])
    assert book.sheet["C2"].number_format == "#,##0" and "about 90%" in book.about
    assert re.fullmatch(r"area = [\d.]+ raises the prediction by [\d,]+", book.sheet["F2"].value)


def test_it_says_which_month_and_which_rows_were_left_out(calls):
    book = calls(monthly_model(), monthly(40, seed=3))
    assert book.heads[:4] == ("Rank", "k", "m", "Chance of left = 1")
    assert set(book.columns["m"]) == {datetime(2024, 6, 1)} and "latest by 'm'" in book.about


def test_a_reason_quotes_the_words_of_a_text(calls):
    reasons = calls(review_model(), reviews(50, seed=5), explain=1).columns["Reason 1"]
    assert all(re.search(r' = "….+…" raises the chance by', reason) for reason in reasons)


def test_a_model_of_format_1(calls):
    model = neurotab.load(MODEL)
    book = calls(model, members(30), explain=2)
    assert book.heads[:2] == ("Rank", "número") and "records no date" in book.about


def test_users_text_stays_text(calls, bank, tmp_path):
    texts = ["=1+1", "{=A1}", "@SUM(A1)", "https://example.org", "mailto:a@b.c", "<r>&amp;</r>"]
    texts += ["a\x07b", "_x0041_", "two\nlines", "007", "1e5", "x" * 30_000]
    data = NEW.head(len(texts)).with_columns(
        pl.Series("=name", texts), pl.Series("{=B2}", texts), pl.col("Balance").alias("&P=" * 99)
    )
    book = calls(bank, data, 99, value="&P=" * 99)
    for name in ("=name", "{=B2}"):
        assert sorted(map(unescape, book.columns[name])) == sorted(texts)
    assert not any(c.data_type == "f" or c.hyperlink for c in chain(*book.sheet.iter_rows()))
    assert "&&P" in book.sheet.oddHeader.left.text

    before = (tmp_path / "calls.xlsx").read_bytes()
    with pytest.raises(neurotab.OutputError, match="32,767 letters"):
        calls(bank, NEW.with_columns(note=pl.lit("x" * 40_000)))
    assert (tmp_path / "calls.xlsx").read_bytes() == before


def test_a_long_id_keeps_every_digit(calls, bank):
    book = calls(bank, NEW.with_columns(pl.col("CustomerId") + 10**13))
    assert book.sheet["B2"].number_format == "0" and book.sheet["B2"].value > 10**13
