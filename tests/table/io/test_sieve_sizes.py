"""Totals are found at every length and width of table, with the figures that stand around them."""

import numpy as np
import pytest

from neurotab.table import read_table
from neurotab.table.io import csv
from tests.table.io.test_sieve import DATA, HEADER, assert_only, saved, shipments, total


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("count", [299, 300, 301, 306, 400, 501, 700])
def test_a_total_is_found_at_any_length(count, form):
    data = shipments(count)
    assert_only(data, [HEADER, *data, total(data)], form, "1 row of totals")
    assert_only(data, [HEADER, total(data, "Alles", "Oslo"), *data], form, "1 row of totals")


def test_a_total_is_found_where_every_batch_is_short(monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 1000)
    data = shipments(450)
    assert_only(data, [HEADER, *data, total(data)], mention="1 row of totals")


@pytest.mark.parametrize("how", ["mostly zero", "gains and losses"])
def test_a_total_is_found_where_it_is_small_for_its_rows(how):
    rng = np.random.default_rng(1)
    is_kept = rng.random(2000) < 0.04
    cells = rng.uniform(10, 99, 2000) * is_kept if how == "mostly zero" else rng.normal(1, 90, 2000)
    data = [[f"T{at}", round(cell, 2)] for at, cell in enumerate(cells.tolist())]
    rows = [["ticket", "refund"], *data, ["Ukupno", round(sum(row[1] for row in data), 2)]]
    assert_only(data, rows, mention="1 row of totals")


def figure(label, statistic):
    return [label, None, *(round(float(statistic([r[at] for r in DATA])), 2) for at in (2, 3, 4))]


SUM, MEAN, NET = total(DATA, "Yhteensä"), figure("Keskiarvo", np.mean), total(DATA)[3]
FEET = {
    "statistics below": [SUM, MEAN, figure("Pienin", min), figure("Suurin", max)],
    "statistics above": [figure("Lkm", len), MEAN, SUM],
    "on both sides": [MEAN, SUM, figure("Mediaani", np.median)],
    "tax": [
        [None, None, label, round(NET * share, 2), None]
        for label, share in [("Netto", 1), ("ALV", 0.24), ("Brutto", 1.24)]
    ],
}


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("how", FEET)
def test_the_figures_around_a_total_go_with_it(how, form):
    assert_only(DATA, [HEADER, *DATA, *FEET[how]], form, "rows of totals")


def test_real_rows_beside_a_total_stay():
    late, nil = shipments(2, seed=5), ["T7", "Oslo", 0, 0.0, 0.0]
    assert_only([*DATA, *late], [HEADER, *DATA, SUM, *late], mention="1 row of totals")
    assert_only([*DATA, nil], [HEADER, *DATA, nil, SUM], mention="1 row of totals")


def test_a_gross_amount_that_follows_its_parts_is_no_total():
    data = shipments(30)
    for at in range(2, 30, 3):
        data[at][3] = round(data[at - 1][3] + data[at - 2][3], 2)
    assert_only(data, [HEADER, *data])


def test_a_frequent_customer_called_total_adds_no_weight_to_a_chance_sum():
    rng = np.random.default_rng(0)
    for _ in range(40):
        sizes = np.exp(rng.normal(3, 2.5, 200))
        names = rng.choice(["Total", "Esso", "Aral"], 200).tolist()
        rows = [
            [name, *(round(s * k) for k in (1, 1.2, 2))]
            for name, s in zip(names, sizes, strict=True)
        ]
        assert len(read_table(saved([["firm", "cost", "price", "list"], *rows]))) == 200


def test_columns_in_proportion_are_one_proof_and_not_three():
    net = [5, 20, 40, 149, 3, 46, 15, 93, 52, 20, 39, 69, 1, 220, 708]  # 149 + ... + 220 is 707
    data = [[f"T{at}", cell, round(cell * 0.2), round(cell * 1.2)] for at, cell in enumerate(net)]
    assert_only(data, [["ticket", "net", "tax", "gross"], *data])


@pytest.mark.parametrize("count", [30, 600])
@pytest.mark.parametrize("order", ["DG", "DGT", "DTG", "TGD"])
def test_a_block_of_totals_by_group_is_skipped(order, count):
    data = shipments(count)
    groups = [total(data[at::3], None, depot) for at, depot in enumerate(["Bodø", "Moss", "Alta"])]
    parts = {"D": data, "G": groups, "T": [total(data)]}
    assert_only(data, [HEADER, *(row for part in order for row in parts[part])], mention="totals")


def test_full_rows_that_balance_the_others_stay():
    sources = [total(DATA[at::3], f"S{at}", "Oslo") for at in range(3)]
    assert_only([*DATA, *sources], [HEADER, *DATA, *sources])
