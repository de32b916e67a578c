"""Workbooks as people build them."""

import io
import re
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from neurotab.base.errors import TableError
from neurotab.table import Scratch, Upload, read_table, write_batches
from neurotab.table.infer import infer_columns
from neurotab.table.io import excel_survey, spill
from tests.helpers.workbooks import cells_of, ods, rewritten, xls, xlsb, xlsx

HEADER = ["depot", "crates", "litres"]
DATA = [("Oslo", 4, 1.5), ("Oslo", 9, 2.25), ("Oslo", 2, 8.5), ("Turku", 7, 3.5), ("Turku", 5, 6.5)]
CELLS = cells_of([HEADER, *DATA])
every_format = pytest.mark.parametrize("book", [xlsx, xlsb, xls, ods])


def assert_reads(upload, headers=HEADER, rows=DATA, **options):
    table = read_table(upload, **options)
    assert (table.cells.columns, table.cells.rows()) == (headers, rows)
    return table


def without(cells, *places):
    return {place: cell for place, cell in cells.items() if place not in places}


# Merged cells


@every_format
def test_every_row_of_a_merged_range_has_its_value(book):
    cells = without(cells_of([HEADER, *DATA], top=2, left=1), (4, 1), (5, 1), (7, 1))
    assert_reads(book(cells, ["B4:B6", "B7:B8"]))


@every_format
def test_a_merged_title_and_a_header_of_two_rows(book):
    heading = [["Deliveries"], [], ["depot", "Load"], [None, "crates", "litres"]]
    assert_reads(book(cells_of([*heading, *DATA]), ["A1:C2", "A3:A4", "B3:C3"]))


def test_a_name_merged_down_proves_a_second_row_of_numbers_to_be_header():
    cells = cells_of(
        [["depot", "week", None, "cost"], [None, 14, 27], *[(*row, 3) for row in DATA]]
    )
    table = read_table(xlsx(cells, ["A1:A2", "B1:C1", "D1:D2"]))
    assert table.cells.rows() == [(*row, 3) for row in DATA]
    assert [name.split()[-1] for name in table.cells.columns] == ["depot", "14", "27", "cost"]


def test_columns_under_one_merged_name_are_both_named():
    assert_reads(xlsx(without(CELLS, (0, 2)), ["B1:C1"]), ["depot", "crates", "crates (2)"])


def test_a_block_is_filled_down_and_across():
    cells = without(CELLS, (1, 2), (2, 1), (2, 2))
    assert_reads(xlsx(cells, ["B2:C3"]), rows=[("Oslo", 4, 4), ("Oslo", 4, 4), *DATA[2:]])


def test_merging_that_only_makes_cells_larger_adds_no_row_or_column():
    cells = {(2 * row, 2 * column): cell for (row, column), cell in CELLS.items()}
    merged = [f"{a}{row}:{b}{row + 1}" for row in range(1, 12, 2) for a, b in ("AB", "CD", "EF")]
    assert_reads(xlsx(cells, merged))


def test_a_blank_beside_a_merged_range_stays_blank():
    rows = [DATA[0], DATA[1], (None, 2, 8.5), *DATA[3:]]
    assert_reads(xlsx(without(CELLS, (2, 0), (3, 0)), ["A2:A3"]), rows=rows)


@every_format
@settings(max_examples=10, derandomize=True, deadline=None)
@given(runs=st.lists(st.integers(1, 4), min_size=2, max_size=5), top=st.integers(0, 3))
def test_merging_equal_cells_changes_nothing(book, runs, top):
    rows, cells, merged = [], cells_of([HEADER], top), []
    for number, run in enumerate(runs):
        first = top + len(rows) + 1
        rows += [(f"depot {number}", 10 + len(rows) + at, 0.5) for at in range(run)]
        cells |= cells_of([row[1:] for row in rows[-run:]], first, 1) | {(first, 0): rows[-1][0]}
        merged += [f"A{first + 1}:A{first + run}"] * (run > 1)
    assert_reads(book(cells, merged), rows=rows)


# Formulas


def by_xlsxwriter(formula=lambda row: f"=A{row}&1", value=lambda row: 0, column=1, mode="auto"):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.set_calc_mode(mode)
        sheet = book.add_worksheet()
        for place, cell in CELLS.items():
            sheet.write(*place, cell)
        for row in range(1, 6):
            sheet.write_formula(row, column, formula(row + 1), None, value(row))
    return Upload("book.xlsx", content.getvalue())


UNCALCULATED = {
    "XlsxWriter": by_xlsxwriter,
    "XlsxWriter, manual": lambda: by_xlsxwriter(mode="manual"),
    "openpyxl": lambda: xlsx(CELLS | {(1, 1): "=2+2"}),
    "ods": lambda: ods(CELLS | {(1, 1): b'table:formula="of:=2+2"/>'}),
}


@pytest.mark.parametrize("make", UNCALCULATED.values(), ids=UNCALCULATED)
def test_a_formula_that_was_never_calculated_stops_only_what_uses_its_column(make):
    table = read_table(make())
    refusal = r"column 'crates': cell B2 .* never calculated\. Open the file .* save"
    with pytest.raises(TableError, match=refusal):
        infer_columns(table)
    with pytest.raises(TableError, match=refusal):
        infer_columns(read_table(xlsx(CELLS))).schema.read(table)
    schema = infer_columns(table, ignore=["crates"]).schema
    assert schema.read(table).values[:, -1].tolist() == [row[2] for row in DATA]
    assert table.cells["crates"][0] is None
    assert "'crates', which were never calculated" in table.notes[-1]


def test_a_table_on_disk_still_refuses_them(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "MOST_CELLS_IN_MEMORY", 1)
    (tmp_path / "book.xlsx").write_bytes(by_xlsxwriter().content)
    with Scratch() as scratch, pytest.raises(TableError, match="never calculated"):
        infer_columns(spill.open_table(tmp_path / "book.xlsx", scratch))


def test_rows_of_nothing_but_formulas_are_not_lost():
    table = read_table(xlsx(CELLS | cells_of([["=A2", "=B3", "=C2"]], top=6)))
    with pytest.raises(TableError, match="cell C7"):
        table.column("litres")


@pytest.mark.parametrize("cells", [CELLS | {(0, 1): "=Z1"}, dict.fromkeys(CELLS, "=Z1")])
def test_formulas_in_place_of_names_are_refused(cells):
    with pytest.raises(TableError, match="never calculated"):
        read_table(xlsx(cells))


def test_an_array_formula_bears_on_every_column_that_it_fills():
    def fill(book):
        book.active["B2"] = openpyxl.worksheet.formula.ArrayFormula("B2:C6", "=Y2:Z6")

    cells = {place: cell for place, cell in CELLS.items() if 0 in place}
    with pytest.raises(TableError, match="cell C2"):
        read_table(xlsx(cells, finish=fill)).column("litres")


def test_a_formula_in_a_title_or_on_another_sheet_bears_on_nothing():
    def add(book):
        book.create_sheet("Sums")["A1"] = "=SUM(Plan!B:B)"

    book = xlsx(cells_of([["Report", "=TODAY()"], [], HEADER, *DATA]), finish=add)
    assert not assert_reads(book, needed=["crates"]).unreadable


def test_calculated_zeros_and_empty_texts_are_results():
    def crates(book):
        return read_table(book).column("crates").to_list()

    def saved(part):
        return part.replace(b' fullCalcOnLoad="1"', b"")

    def with_chain(part):
        return part.replace(b'relationships/theme"', b'relationships/calcChain"')

    assert crates(by_xlsxwriter(value=lambda row: row // 5)) == [0, 0, 0, 0, 1]
    assert crates(by_xlsxwriter(value=lambda row: 0.0001)) == [0.0001] * 5
    assert crates(rewritten(by_xlsxwriter(), saved)) == [0] * 5
    assert crates(rewritten(by_xlsxwriter(), with_chain)) == [0] * 5
    empty = rewritten(
        xlsx(CELLS | {(1, 1): '=""'}), lambda part: saved(part).replace(b'"B2"', b'"B2" t="str"')
    )
    assert crates(empty) == [None, 9, 2, 7, 5]
    empty = ods(CELLS | {(1, 1): b'table:formula="of:=T(1)"><text:p/></table:table-cell>'})
    assert crates(empty) == [None, 9, 2, 7, 5]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#FIELD!", "#BUSY!", "#NEWER!", "#REF!"])
def test_an_error_is_a_gap(error):
    book = rewritten(xlsx(CELLS | {(1, 2): "#N/A"}), lambda p: p.replace(b"#N/A", error.encode()))
    assert_reads(book, rows=[("Oslo", 4, None), *DATA[1:]])


# Sheets


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(state):
    def hide_a_copy(book):
        book.copy_worksheet(book.active).title = "New"
        book["New"]["B1"] = "crats"
        book["Plan"].sheet_state, book.active = state, 1

    book, misspelt = xlsx(CELLS, finish=hide_a_copy), ["depot", "crats", "litres"]
    assert_reads(book, misspelt, needed=HEADER)
    assert_reads(book, misspelt, sheet=1)
    assert_reads(book, sheet="plan")


def test_a_table_that_is_only_on_a_hidden_sheet_is_named():
    def hide(book):
        book.create_sheet("Front")
        book["Plan"].sheet_state, book.active = "hidden", 1

    with pytest.raises(TableError, match=r"visible sheet.*--sheet: 'Plan'"):
        read_table(xlsx(CELLS, finish=hide))


def test_a_chart_sheet_is_passed_over_in_silence(capfd, caplog):
    def chart(book):
        book.create_chartsheet("Graph", 0).add_chart(openpyxl.chart.BarChart())

    book = xlsx(CELLS, finish=chart)
    assert assert_reads(book).notes == ()
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    with pytest.raises(TableError, match="'Graph' is a chart"):
        read_table(book, sheet="Graph")


def test_a_sheet_is_chosen_by_names_that_two_rows_make():
    def add(book):
        for row in [["depot", "manager"], ["Oslo", "Ida"], ["Turku", "Eero"]]:
            (book["Staff"] if "Staff" in book else book.create_sheet("Staff")).append(row)

    heading = [["depot", "In", None, "Out"], [None, "crates", "litres", "crates", "litres"]]
    book = xlsx(cells_of([*heading, *[(*row, 1, 2) for row in DATA]]), finish=add)
    table = read_table(book, needed=["depot", "In crates", "Out litres"])
    assert table.column("In crates").to_list() == [row[1] for row in DATA]


# Far cells


def test_formatting_is_not_data():
    def colour(book):
        for place in ("XFD9000", "A1048576"):
            book.active[place].fill = openpyxl.styles.PatternFill("solid", fgColor="00FF00")

    assert assert_reads(xlsx(CELLS, finish=colour)).notes == ()


@every_format
@pytest.mark.parametrize(("place", "name"), [((65_535, 255), "IV65536"), ((40_000, 0), "A40001")])
def test_a_far_cell_is_refused_by_name(book, place, name):
    with pytest.raises(TableError, match=f"sheet 'Plan': cell {name} lies far"):
        read_table(book(CELLS | {place: "x"}))


@pytest.mark.parametrize("book", [xlsx, xlsb, ods])
@pytest.mark.parametrize(
    ("place", "name"), [((1_048_575, 16_383), "XFD1048576"), ((2, 16_383), "XFD3")]
)
def test_a_far_cell_on_a_larger_grid_is_refused_by_name(book, place, name):
    with pytest.raises(TableError, match=f"cell {name} lies far"):
        read_table(book(CELLS | {place: 1}))


SPELLINGS = {
    "renamed parts": lambda part: part.replace(b"worksheets/sheet1.xml", b"tabs/first.dat"),
    "single quotes": lambda part: re.sub(rb' r="(\w+)"', rb" r = '\1'", part),
    "prefixes": lambda part: re.sub(rb"<(/?)(c|row|v|is|t)\b", rb"<\1x:\2", part),
    "cells without places": lambda part: re.sub(rb'<c r="\w+"', b"<c", part),
    "few places": lambda part: re.sub(rb' r="([A-Z]\d+|\d)"', b"", part),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("piece", [200, 2**22])
def test_the_survey_follows_any_spelling_of_a_sheet(spell, piece, monkeypatch):
    monkeypatch.setattr(excel_survey, "_PIECE_BYTES", piece)
    assert_reads(rewritten(xlsx(CELLS), spell))
    with pytest.raises(TableError, match="cell A900001 lies far"):
        read_table(rewritten(xlsx(CELLS | {(900_000, 0): "x"}), spell))
    with pytest.raises(TableError, match="cell C5 holds a formula"):
        read_table(rewritten(xlsx(CELLS | {(4, 2): "=1"}), spell)).column("litres")


@every_format
def test_a_table_far_from_the_corner_is_no_stray(book):
    assert_reads(book(cells_of([HEADER, *DATA], top=20_000, left=200)))


def test_a_stray_cell_above_the_table_is_the_one_named():
    with pytest.raises(TableError, match="cell B1 lies far"):
        read_table(xlsx(cells_of([HEADER, *DATA], top=20_000) | {(0, 1): "x"}))


def test_a_far_cell_on_a_sheet_that_is_not_read_does_no_harm():
    def add(book):
        book.create_sheet("Notes").append(["a"])
        book["Notes"]["XFD1048576"] = "b"

    assert_reads(xlsx(CELLS, finish=add), sheet="Plan")


def test_sheets_past_a_limit_are_refused(monkeypatch):
    with pytest.raises(TableError, match="10,000,000 empty cells"):
        read_table(xlsb({(at, at): 1 for at in range(4000)}))
    wide = b'office:value-type="float" office:value="1" table:number-columns-repeated="99999999"/>'
    with pytest.raises(TableError, match="repeats its values"):
        read_table(ods(CELLS | {(6, 0): wide}))
    monkeypatch.setattr(excel_survey, "MAX_SHEET_CELLS", 17)
    with pytest.raises(TableError, match="6 rows by 3 columns, and the limit is 17 cells"):
        read_table(xlsx(CELLS))


def test_a_long_sheet_is_refused_by_its_ends_before_it_is_surveyed(monkeypatch):
    cells = {(row, column): row + column for row in range(1, 200) for column in range(3)}
    cells |= {(0, at): name for at, name in enumerate("abc")}
    monkeypatch.setattr(excel_survey, "_PIECE_BYTES", 2000)
    monkeypatch.setattr(excel_survey, "_LONG_SHEET_BYTES", 0)
    monkeypatch.setattr(excel_survey, "MAX_SHEET_CELLS", 600)
    assert len(read_table(xlsx(cells))) == 199
    with pytest.raises(TableError, match="cell A20001 lies far"):
        read_table(xlsx(cells | {(20_000, 0): 1}))
    monkeypatch.delattr(excel_survey, "_survey_xlsx")
    with pytest.raises(TableError, match="201 rows by 3 columns, and the limit is 600 cells"):
        read_table(xlsx(cells | {(200, 0): 1}))


@every_format
def test_a_workbook_that_is_cut_short_is_refused(book):
    whole = book(CELLS)
    with pytest.raises(TableError, match="damaged"):
        read_table(Upload(whole.name, whole.content[:600]))


# Days and times


@every_format
@pytest.mark.parametrize(("from_1904", "first"), [(False, (1899, 12, 30)), (True, (1904, 1, 1))])
def test_a_bare_number_counts_days_as_its_workbook_does(book, from_1904, first, tmp_path):
    def days(data):
        table = read_table(data)
        return table, infer_columns(table, kinds={"sent": "date"}).values[:, 0].tolist()

    serials = [41_000, 41_777, 42_500]
    expected = [(date(*first) + timedelta(serial) - date(1970, 1, 1)).days for serial in serials]
    table, found = days(book(cells_of([["sent"], *zip(serials)]), from_1904=from_1904))
    assert found == expected
    write_batches([table.cells], tmp_path / "out.xlsx", like=table)
    assert days(tmp_path / "out.xlsx")[1] == expected


@pytest.mark.parametrize("from_1904", [False, True])
def test_times_and_durations_keep_their_types_there_and_back(from_1904, tmp_path):
    header = ["rang", "took", "sent"]
    rows = [
        (time(0), timedelta(hours=31), datetime(2021, 3, 4)),
        (time(17, 5, 30), timedelta(minutes=4), datetime(2021, 3, 5, 6, 7)),
    ]
    table = assert_reads(xlsx(cells_of([header, *rows]), from_1904=from_1904), header, rows)
    write_batches([table.cells], tmp_path / "out.xlsx", like=table)
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1:] == rows


@pytest.mark.parametrize("from_1904", [False, True])
def test_a_time_is_never_a_day_in_1899(from_1904):
    def past_midnight(book):
        book.active["A3"].number_format = "hh:mm"

    rows = [["rang", "took"], [time(6, 30), timedelta(hours=31)], [1.0625, 2], ["closed", "open"]]
    table = read_table(xlsx(cells_of(rows), from_1904=from_1904, finish=past_midnight))
    assert table.cells.rows() == [("06:30:00", "31:00:00"), ("01:30:00", "2"), ("closed", "open")]


def test_a_duration_in_an_open_document_may_pass_a_day():
    def took(text):
        return f'office:value-type="time" office:time-value="{text}"/>'.encode()

    book = ods(cells_of([["took"], [took("PT31H15M00S")], [took("PT02H00M00S")]]))
    assert_reads(book, ["took"], [(timedelta(hours=31.25),), (timedelta(hours=2),)])
