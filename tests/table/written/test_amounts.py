"""Units, currencies, abbreviations, limits and stray words, in training and in scoring."""

import numpy as np
import pytest

from neurotab.base.errors import TableError
from neurotab.table import CellError, Records, Schema, infer_columns, infer_target, parse_target
from neurotab.training.assembly import build_dataset
from neurotab.training.options import Options
from tests.helpers.tables import (
    NAN,
    assert_same,
    learn,
    one_column,
    read_csv,
    saved,
    score,
    score_both_ways,
)

RNG = np.random.default_rng(3)
WHOLE = RNG.integers(20, 90_000, 60).tolist()
SMALL = RNG.integers(1, 60, 60).tolist()
TENTHS = (RNG.integers(11, 990, 60) / 10).tolist()


def spelt(form, numbers=WHOLE):
    return [form.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("{:,} mi", "250 mi"),
        ("{}kg", "250kg"),
        ("{} sq. ft.", "250 sq. ft."),
        ("{} m", "250 m"),
        ("{} K", "250 K"),
        ("{}°F", "250°F"),
        ("{} l/100km", "250 l/100km"),
        ("{} км", "250 км"),
        ("{:,}円", "250円"),
        ("{}平米", "250平米"),
        ("{} ريال", "250 ريال"),
        ("NOK {}", "NOK 250"),
        ("{} HUF", "250 HUF"),
        ("Rs.{:,}", "Rs.250"),
        ("R{:,.2f}", "R250"),
        ("Tk {:,}", "Tk 250"),
        ("PEN {}", "PEN 250"),
        ("S$ {:,}", "S$ 250"),
        ('{}"', '250"'),
        ("Birr {:,}", "Birr 250"),
        ("₦{:,}", "₦250"),
        ("£{}/week", "£250/week"),
        ("{},- kr", "250 kr"),
    ],
)
def test_a_column_has_one_unit_which_is_saved_and_shown(form, shown):
    column, values = learn(spelt(form))
    assert_same(values, WHOLE)
    assert column.show(250.0) == shown
    assert_same(score_both_ways(column, [form.format(731), "64.5", None]), [731, 64.5, NAN])


def test_units_follow_the_regions_decimal_mark():
    cells = [f"{n:,.1f} m²".translate(str.maketrans(",.", ".,")) for n in (1200.5, 7.5, 31000)]
    assert_same(learn([*cells, "1.400 m²"])[1], [1200.5, 7.5, 31000, 1400])
    table = read_csv("way;y\n1.710 km;a\n856 km;b\n2.405 km;a\n")
    assert_same(infer_columns(table).values[:, 0], [1710, 856, 2405])


@pytest.mark.parametrize(
    ("trained", "same", "other"),
    [
        ("{} hours", "7 Hour", "7 days"),
        ("€{}", "7 EUR", "$7"),
        ("DKK {}", "7 DKK", "SEK 7"),
        ("{} m", "7m", "7 km"),
        ("{} MW", "7MW", "7 mW"),
        ("{}", "$7", "7 kg"),
    ],
)
def test_another_unit_is_a_bad_cell(trained, same, other):
    column, _ = learn(spelt(trained))
    assert_same(score_both_ways(column, [same]), [7])
    with pytest.raises(CellError, match="is not a number"):
        score(column, [same, other])
    with pytest.raises(CellError, match="is not a number"):
        Schema((column,)).read(Records([{"x": other}]))
    assert_same(score_both_ways(column, [other], bad_cells="missing"), [NAN])


@pytest.mark.parametrize("forms", [("{} kg", "{} lb"), ("${}", "€{}"), ("{} km", "{} m")])
def test_mixed_units_are_never_read_as_one(forms):
    cells = [forms[row % 3 == 0].format(number) for row, number in enumerate(WHOLE)]
    typed = infer_columns(one_column(cells))
    assert typed.schema.columns[0].kind != "number"
    assert "mixes units" in typed.notes[0]
    with pytest.raises(TableError, match="mixes units"):
        infer_target(one_column(cells), "x")

    cells = [*spelt(forms[0]), *spelt(forms[1], [5, 6, 7])]
    typed = infer_columns(one_column(cells))
    assert_same(typed.values[:, 0], [*WHOLE, NAN, NAN, NAN])
    assert "took 3 cells without a number in" in typed.notes[0]
    assert_same(score(typed.schema.columns[0], cells), typed.values[:, 0])


def test_a_unit_among_bare_numbers_counts_only_if_its_values_are_like_theirs():
    heights = [str(n) for n in RNG.integers(150, 200, 90)]
    assert_same(learn([*heights, *spelt("{} cm", range(170, 176))])[1][-6:], range(170, 176))
    assert_same(learn([*heights, *spelt("1.{} m", range(70, 76))])[1][-6:], [NAN] * 6)


@pytest.mark.parametrize(
    "cells",
    [
        *(spelt(form, SMALL) for form in ("A{}", "N{}", "Room {}", "{}A", "{}B", "Gate {}")),
        *(spelt(form, SMALL) for form in ("CUST-{:03}", "AUD-{}", "USD{:04}", "TOP {}", "R{}")),
        *(spelt(form, SMALL) for form in ("v1.{}", "Room 2.{:02}", "E11.{:02}", "{}th", "{}.png")),
        *(spelt(form, SMALL) for form in ("第{}", "Зал {}", "#{}", "{}@example.org", "{}-X")),
        spelt("INV {}"),
        [f"{n}{'ABCKM'[n % 5]}" for n in SMALL],
        spelt("{}th floor", SMALL),
        ["2WD", "4WD"] * 9,
        ["4K", "8K"] * 9,
        ["$10 - $19"] * 99 + ["$20 - $29"],
        ["<10", "<50", ">50"] * 9,
    ],
    ids=lambda cells: cells[0],
)
def test_codes_do_not_become_amounts(cells):
    assert learn(cells, keep_all=True)[0].kind == "category"


def test_a_house_number_is_not_billions():
    assert_same(learn([*spelt("{}", SMALL), "12B", "3M"])[1][-2:], [NAN, NAN])


def test_asking_for_numbers_reads_a_unit_that_looks_like_a_code():
    assert_same(learn(spelt("{}A", SMALL), kinds={"x": "number"})[1], SMALL)


@pytest.mark.parametrize(
    ("forms", "exponents"),
    [
        (["{}k"], [3]),
        (["{}M"], [6]),
        (["{} bn"], [9]),
        (["{}", "{}K", "{}M", "{}B"], [0, 3, 6, 9]),
        (["{}k", "{}m"], [3, 6]),
        (["£{}k", "£{}m", "£{}bn"], [3, 6, 9]),
        (["{} Lakh", "{} Cr"], [5, 7]),
        (["₹{}L", "₹{} crores"], [5, 7]),
        (["{} Mio. €", "{} k€"], [6, 3]),
        (["{}万円", "{}億円"], [4, 8]),
        (["{}k km", "{} km"], [3, 0]),
        (["{}m"], [0]),
        (["{} K"], [0]),
    ],
    ids=str,
)
def test_abbreviations_are_numbers_and_metres_are_not_millions(forms, exponents):
    cells = [forms[row % len(forms)].format(n) for row, n in enumerate(TENTHS)]
    expected = [n * 10 ** exponents[row % len(forms)] for row, n in enumerate(TENTHS)]
    column, values = learn(cells)
    np.testing.assert_allclose(values, expected, rtol=1e-15)
    assert_same(score_both_ways(column, cells[:4]), values[:4])


def test_a_later_abbreviation_needs_a_column_of_its_size():
    assert_same(score_both_ways(learn(WHOLE)[0], ["1.2k", "3M", "2 bn"]), [1200, 3e6, 2e9])
    for numbers, cell in ((SMALL, "30K"), (WHOLE, "300 m")):
        with pytest.raises(CellError):
            score(learn(numbers)[0], [cell])
    assert learn(spelt("{}K", TENTHS), "temperature")[1][0] == TENTHS[0]


@pytest.mark.parametrize(("form", "zero"), [(" £ {:,.2f} ", " £ -   "), ("{:.2f} €", "\u2013 €")])
def test_an_accountants_dash_is_zero_and_a_lone_dash_a_gap(form, zero):
    column, values = learn([*[zero] * 90, *spelt(form), "-"])
    assert_same(values, [*[0] * 90, *WHOLE, NAN])
    assert_same(score_both_ways(column, [zero]), [0])


def test_a_limit_counts_as_just_past_itself():
    cells = ["<0.5" if n < 20 else "> 80" if n > 80 else str(n) for n in TENTHS]
    column, values = learn(cells)
    assert_same(values, [0.495 if n < 20 else 80.5 if n > 80 else n for n in TENTHS])
    assert not column.has_gaps
    assert_same(score_both_ways(column, ["<200", "≤200", "200+", ">-4"]), [199.5, 200, 200, -3.96])
    assert np.isnan(learn(cells, missing={"x": ["<0.5"]})[1]).sum() == cells.count("<0.5")


def test_scoring_accepts_words_only_where_training_met_some():
    column, _ = learn([*spelt("{} kg"), "see Ms Okafor's letter"])
    assert "Okafor" not in saved(column)
    assert_same(score_both_ways(column, ["pending", "ask, ref 12/b", "4 kg"]), [NAN, NAN, 4])
    parsed = Schema((column,)).read(Records([{"x": "pending"}]))
    assert parsed.notes == ("Column 'x': 1 cell that could not be read, taken as missing.",)
    with pytest.raises(CellError, match="'4 lb' is not a number in kg"):
        score(column, ["pending", "4 lb"])
    with pytest.raises(CellError, match="'pending' is not a number"):
        score(learn(spelt("{} kg"))[0], ["pending"])


def test_one_rows_own_text_is_never_saved_as_a_unit():
    for cells in ([*spelt("{}"), "12 Okafor"], ["7", "12 Okafor"]):
        assert "Okafor" not in saved(learn(cells, kinds={"x": "number"})[0])


@pytest.mark.parametrize("outcome", ["", "7.5"])
def test_words_in_rows_that_were_left_out_are_accepted_too(outcome):
    rows = [
        f"{a},2021-03-{b % 28 + 1:02},{c}" for a, b, c in zip(WHOLE, SMALL, TENTHS, strict=True)
    ]
    table = read_csv("\n".join(["load,due,y", *rows, f"unweighed,soon,{outcome}"]))
    dataset = build_dataset(table, Options(target="y", test_size=0.7))
    assert_same(dataset.schema.read(table).values[-1], [NAN, NAN])


def test_a_target_keeps_its_unit():
    target, truth = infer_target(one_column(spelt("{} days", TENTHS)), "x")
    assert (target.task, target.style.unit) == ("regression", "days")
    assert_same(truth, TENTHS)
    assert_same(parse_target(one_column(["1 day", "3"]), target), [1, 3])
    with pytest.raises(CellError, match="'2 weeks' is not a number in days"):
        parse_target(one_column(["2 weeks"]), target)
