"""Totals, footnotes and repeated headers are skipped on proof. Every data row comes out."""

import csv as text_rows
import gzip
import io
import json
from unittest import mock

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurotab.base.errors import TableError
from neurotab.table import Upload, read_batches, read_table
from neurotab.table.io import csv, sieve
from neurotab.table.io.scratch import Scratch
from neurotab.table.io.spill import open_table
from tests.helpers.tables import read_csv

HEADER = ["ticket", "depot", "crates", "freight", "margin"]
FORMATS = ["csv", "tsv", "csv.gz", "xlsx", "parquet", "json", "jsonl"]


def shipments(count, seed=0, depot="Oslo"):
    rng = np.random.default_rng(seed)
    columns = rng.integers(20, 400, count), rng.uniform(50, 7000, count), rng.normal(0, 90, count)
    return [
        [f"T{seed}x{at}", depot, int(crates), round(float(freight), 2), round(float(margin), 2)]
        for at, (crates, freight, margin) in enumerate(zip(*columns, strict=True))
    ]


def total(rows, label=None, depot=None):
    return [label, depot, *(round(sum(row[at] for row in rows), 2) for at in (2, 3, 4))]


def saved(rows, form="csv"):
    """Write rows, the first of which is the header."""
    content = io.BytesIO()
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(content)
    elif form in ("parquet", "json", "jsonl"):
        records = [dict(zip(rows[0], row + [None] * 9, strict=False)) for row in rows[1:]]
        if form == "parquet":
            pl.DataFrame(records, infer_schema_length=None).write_parquet(content)
        else:
            lines = [records] if form == "json" else records
            content.write("\n".join(map(json.dumps, lines)).encode())
    else:
        text = io.StringIO()
        text_rows.writer(text, delimiter="\t" if form == "tsv" else ",").writerows(rows)
        content.write((gzip.compress if form == "csv.gz" else bytes)(text.getvalue().encode()))
    return Upload(f"shipments.{form}", content.getvalue())


def assert_only(data, rows, form="csv", mention=None):
    table = read_table(saved(rows, form))
    assert table.cells.to_series(0).to_list() == [row[0] for row in data]
    assert table.row_name(-1) == str(len(data))
    assert mention in " ".join(table.notes) if mention else table.notes == ()


DATA = shipments(40)
SUMS = total(DATA)[2:]


def written(style):
    return [[*row[:2], *map(style, row[2:])] for row in [*DATA, total(DATA, "Kaikki", "Oslo")]]


def german(number):
    return f"{number:,.2f} €".translate(str.maketrans(",.", ".,"))


TOTALS = {
    "no label": [*DATA, total(DATA)],
    "a label like any other": [*DATA, total(DATA, "T0x40", "Oslo")],
    "at the top": [total(DATA, "全部"), *DATA],
    "at both ends": [total(DATA, "All"), *DATA, total(DATA, "All")],
    "accounting": written(lambda n: f"(${-n:,.2f})" if n < 0 else f" ${n:,.2f} "),
    "German": written(german),
    "rounded rows": written(lambda n: f"{n:,.0f}"),
    "a rounded total": [*DATA, ["Łącznie", None, None, round(SUMS[1], -2), None]],
    "only the total formatted": [*DATA, ["All", None, f"{SUMS[0]:,}", f"£{SUMS[1]:,.2f}", None]],
    "averages": [*DATA, ["All", "Oslo", round(SUMS[0] / 40, 1), SUMS[1], round(SUMS[2] / 40, 2)]],
    "only a signed column": [*DATA, [None, None, None, None, SUMS[2]]],
}


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("how", TOTALS)
def test_a_total_is_known_by_its_numbers(how, form):
    assert_only(DATA, [HEADER, *TOTALS[how]], form, "of totals")


def test_a_chance_sum_among_the_first_rows_does_not_hide_the_total():
    crates = [317, 254, 571, *(row[2] for row in DATA)]
    data = [[f"T{at}", number] for at, number in enumerate(crates)]
    assert_only(
        data, [["ticket", "crates"], *data, ["T99", sum(crates)]], mention="1 row of totals"
    )


@pytest.mark.parametrize("label", ["Subtotal", "Yhdessä", None])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_of_two_levels_and_a_grand_total_are_skipped(above, label):
    def with_total(rows, data):
        return [total(data, label), *rows] if above else [*rows, total(data, label)]

    rows, data = [], []
    for region, sizes in enumerate([(5, 1, 9), (2, 30), (4, 3, 6)]):
        groups = [shipments(size, 10 * region + at) for at, size in enumerate(sizes)]
        members = [row for group in groups for row in group]
        rows += with_total([row for group in groups for row in with_total(group, group)], members)
        data += members
    assert_only(data, [HEADER, *rows, total(data, label)], mention="12 rows of totals")


@pytest.mark.parametrize("grand", [False, True])
@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("size", [12, 900])
def test_subtotals_are_found_across_blocks_from_a_condensed_record(monkeypatch, size, above, grand):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(sieve, "_ROWS_HELD_WHOLE", 1000)
    groups = [shipments(size, seed) for seed in range(2700 // size)]
    data = [row for group in groups for row in group]
    rows = [row for g in groups for row in ([total(g), *g] if above else [*g, total(g)])]
    assert_only(data, [HEADER, *rows, *[total(data)] * grand], mention="of totals")


REAL = {
    "one, two, three": "n,m\n1,10\n2,20\n3,30\n",
    "round prices": "item,price\npen,100\nink,200\npad,300\n",
    "in proportion": "qty,cost,tax\n1,19.99,4.13\n2,39.98,8.26\n3,59.97,12.39\n",
    "zeros": "a,b\n0,0\n0,0\n0,0\n0,0\n",
    "flags": "a,b,c\n1,0,0\n0,1,0\n0,0,1\n1,1,1\n",
    "a firm": "firm,staff\nShell,5\nEsso,7\nTotal,12\n",
    "a firm with a gap": "firm,staff,sales\nShell,510,3.5\nEsso,720,8.25\nTotal,930,\n",
    "doubling": "step,cells\n" + "".join(f"s{n},{1237 * 2 ** max(n - 1, 0)}\n" for n in range(12)),
    "Fibonacci": "x\n" + "".join(f"{round(1.6180339887**n / 5**0.5)}\n" for n in range(20, 32)),
    "running sum": "paid,so far\n120.5,120.5\n310.25,430.75\n77.1,507.85\n19.9,527.75\n",
    "copies": "a,b\n" + "".join(f"{n * 1013.17:.2f},{n * 77}\n" * 2 for n in (9, 4, 7, 1)),
    "a large value that recurs": "what,paid\n" + "tea,4\nbun,2\nrent,184250\n" * 4,
    "no answers": "size,age,income\nL,unknown,refused\nS,31,5200\nXL,45,6100\nS,28,3900\n",
    "no answers in German": "size,age,pay\nL,unbekannt,verweigert\nS,31,52\nXL,45,61\nS,28,39\n",
    "a name alone": "name,age,pay\nAda,31,5200\nBo,45,6100\nCy,28,3900\nDi,,\n",
    "a long name alone": "name,age,pay\nAda,31,52\nBo,,\nCy,28,39\nDi de la Torre y Sol,,\n",
    "a marked id alone": "id,age,pay\n#a1,31,5200\n#a2,45,6100\n#a3,28,3900\n#a4,,\n",
    "words in the middle": "a,b,c\n1,2,3\n7,5,6\noffline,error,timeout\n4,8,9\n5,1,2\n",
    "a column's name as a value": "kind,size\nkind,4\nsort,5\nkind,size 6\n",
}


@pytest.mark.parametrize("how", REAL)
def test_real_rows_that_look_like_others_are_kept(how):
    table = read_csv(REAL[how])
    assert (len(table), table.notes) == (REAL[how].count("\n") - 1, ())


def test_chance_sums_in_many_short_tables_prove_nothing():
    rng = np.random.default_rng(3)
    for _ in range(300):
        cells = rng.integers(0, rng.choice([2, 6, 30]), (rng.integers(3, 12), rng.integers(1, 6)))
        cells = (cells * rng.choice([1, 5, 0.25, 19.99])).round(2).tolist()
        assert len(read_table(saved([list("vwxyz"[: len(cells[0])]), *cells]))) == len(cells)


TITLE, UNITS = [["Freight in March"], []], [None, None, "count", "EUR", "EUR"]
AGAIN = {
    "the same": [HEADER],
    "re-spelt": [["Ticket", " DEPOT", "Crates", "Freight (EUR)", "Margin_"]],
    "with a byte-order mark": [["\ufeffticket", *HEADER[1:]]],
    "with its title and units": [["Freight in April"], [], HEADER, UNITS],
    "after a total and a footnote": [total(DATA[:25]), [], ["* Estimated"], *TITLE, HEADER, UNITS],
}


@pytest.mark.parametrize("block", [150, 10**6])
@pytest.mark.parametrize("how", AGAIN)
def test_the_headers_of_joined_exports_are_skipped(monkeypatch, how, block):
    monkeypatch.setattr(csv, "BLOCK_BYTES", block)
    rows = [*TITLE, HEADER, UNITS, *DATA[:25], *AGAIN[how], *DATA[25:]]
    assert_only(DATA, rows, mention="repeated header")


@pytest.mark.parametrize("header", ["colour,size", "shop,2023,2024"])
def test_a_header_of_words_over_words_or_of_years_is_known_again(header):
    row = "red,big\nblue,small\n" if "colour" in header else "Ely,17,52\nRye,40,31\n"
    assert len(read_csv(f"{header}\n{row}" * 3, needed=[header.split(",")[0]])) == 6


def test_a_joined_export_with_its_columns_in_another_order_is_refused():
    swapped = ["ticket", "depot", "freight", "crates", "margin"]
    with pytest.raises(TableError, match="another order"):
        read_table(saved([HEADER, *DATA[:9], swapped, *DATA[9:]]))


@pytest.mark.parametrize(
    "further",
    [
        [["单号", "仓库", "箱数", "运费", "利润"], UNITS],
        [["Ticket number", "Depot of origin", "How many crates?", "What it cost", "What was left"]],
        [["string", "string", "integer", "float", "float"]],
        [[None, None, "Stück", "Euro", "Euro netto"]],
    ],
)
def test_further_rows_of_header_are_skipped(further):
    assert_only(DATA, [HEADER, *further, *DATA], mention="under the header")


@pytest.mark.parametrize("needed", [(), ["margin"], ["crates", "freight"]])
def test_two_rows_of_header_make_the_names(needed):
    header = [["ticket", "depot", "Load", None, "margin"], [None, None, "crates", "freight", None]]
    table = read_table(saved([*header, *DATA]), needed=needed)
    assert (table.cells.columns, len(table)) == (HEADER, 40)


def test_names_that_repeat_gain_the_name_of_their_group():
    table = read_csv(",Spring,,Autumn,\nshop,sold,lost,sold,lost\nEly,17,2,40,5\nRye,9,4,31,8\n")
    names = ["shop", "Spring sold", "Spring lost", "Autumn sold", "Autumn lost"]
    assert (table.cells.columns, len(table)) == (names, 2)


FOOTNOTES = [
    [["Quelle: Hafenamt"]],
    [["* Vorläufig"], ["† Geschätzt"]],
    [[], ["Vertraulich"]],
    [["All figures were taken from the harbour's own books"]],
    [[], ["Exported:", "2024-01-31"]],
    [total(DATA), ["社外秘"]],
]


@pytest.mark.parametrize("form", ["csv", "padded", "xlsx"])
@pytest.mark.parametrize("notes", FOOTNOTES)
def test_footnotes_are_skipped(notes, form):
    if form == "padded":
        notes = [(row + [None] * 5)[:5] for row in notes]
    assert_only(DATA, [HEADER, *DATA, *notes], form, "footnotes")


def test_a_short_row_that_is_no_footnote_is_still_a_fault():
    with pytest.raises(TableError, match="line 42: the row has 1 cell"):
        read_table(saved([HEADER, *DATA, ["T0x4"]]))


def test_a_stored_name_is_no_pattern():
    header = ["^t.+x$", "*", "^$", "freight", "^flag$"]
    rows = [*([*row[:4], True] for row in DATA), total(DATA)[:4], ["Source: harbour office"]]
    assert_only(DATA, [header, *rows], "parquet", "of totals")


def test_a_frame_keeps_every_row_except_in_training():
    frame = pl.DataFrame([*DATA, total(DATA)], schema=HEADER, orient="row")
    assert len(read_table(frame)) == 41
    assert open_table(frame, Scratch()).cells.equals(frame.head(40))


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_the_titles_of_totalled_groups_go_with_their_totals(form):
    groups = {"Bergen": DATA[:9], "Tromsø": DATA[9:30], "Bodø": DATA[30:]}
    rows = [row for name, group in groups.items() for row in [[name], *group, total(group), []]]
    assert_only(DATA, [HEADER, *rows, total(DATA)], form, "3 rows of titles")


@settings(max_examples=120)
@given(
    form=st.sampled_from(FORMATS),
    sizes=st.lists(st.integers(4, 25), min_size=1, max_size=4),
    seed=st.integers(0, 1000),
    planted=st.sets(st.sampled_from(["subtotals", "total", "headers", "footnote"])),
    label=st.sampled_from([None, "Total", "Samtals"]),
    block=st.sampled_from([200, 10**6]),
)
def test_every_data_row_comes_out_of_every_format(form, sizes, seed, planted, label, block):
    groups = [shipments(size, seed + at, f"Pier {'ABCD'[at]}") for at, size in enumerate(sizes)]
    data, rows = [row for group in groups for row in group], []
    for group in groups:
        rows += [HEADER] * (not rows or "headers" in planted)
        rows += [*group, *[total(group, label)] * ("subtotals" in planted)]
    rows += [total(data, label)] * ("total" in planted)
    rows += [["Source: harbour office"]] * ("footnote" in planted)
    with mock.patch.object(csv, "BLOCK_BYTES", block):
        batches = list(read_batches(saved(rows, form)))
    cells = [row for batch in batches for row in batch.cells.rows()]
    assert [[*row[:2], *map(float, row[2:])] for row in cells] == data
    assert [row for batch in batches for row in batch.source_rows] == list(range(len(data)))
    assert any(batch.notes for batch in batches) == (len(rows) > len(data) + 1)
