"""A table saved again in another way trains to the same model."""

import csv
import io
import re
from datetime import date, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest

import neurotab
from tests.helpers.users import CUSTOMERS, TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

NUMBER, DAY = re.compile(r"-?\d+(\.\d+)?"), re.compile(r"\d{4}-\d\d-\d\d")
TITLE = [["Export for the third quarter"], []]


def text(rows, separator=",", end="\n"):
    csv.writer(buffer := io.StringIO(), delimiter=separator, lineterminator=end).writerows(rows)
    return buffer.getvalue().encode()


def respell(rows, number=str, day=str, word=str):
    def spell(cell):
        if NUMBER.fullmatch(cell):
            return number(cell)
        return day(date.fromisoformat(cell)) if DAY.fullmatch(cell) else word(cell)

    return [rows[0], *([spell(cell) for cell in row] for row in rows[1:])]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def copies(rows):
    german = respell(rows, lambda cell: cell.replace(".", ","), lambda day: f"{day:%d.%m.%Y}")
    return {
        "german.csv": text(german, ";", "\r\n"),
        "titled.tsv": b"\xef\xbb\xbf" + text(TITLE + rows, "\t"),
        "american.txt": text(respell(rows, day=lambda day: f"{day:%m/%d/%Y}"), "|"),
        "upper.csv": text(respell(rows, day=lambda day: f"{day:%d %b %Y}", word=str.upper)),
        "typed.xlsx": workbook(TITLE + respell(rows, float, lambda day: day)),
        "text.xlsx": workbook(rows),
    }


def check(rows, target, folder):
    def risks(model, path):
        return model.predict(path, scores_only=True)[:, -1].to_numpy()

    (clean := folder / "clean.csv").write_bytes(text(rows))
    model = neurotab.train(clean, target=target, recipe=TINY)
    expected = risks(model, clean)
    for name, content in copies(rows).items():
        (path := folder / name).write_bytes(content)
        np.testing.assert_array_equal(risks(model, path), expected, name)
        again = neurotab.train(path, target=target, recipe=TINY)
        np.testing.assert_array_equal(risks(again, clean), expected, name)


def test_synthetic_customers(tmp_path):
    joined = [date(2020, 1, 1) + timedelta(day * 7 % 900) for day in range(200)]
    table = CUSTOMERS.head(200).with_columns(Joined=pl.Series(joined))
    check(list(csv.reader(io.StringIO(table.write_csv()))), "Exited", tmp_path)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("Churn_Modelling", "Exited"),
        ("telco_churn", "Churn"),
        ("bike_hour", "cnt"),
        ("house_prices", "SalePrice"),
    ],
)
def test_samples_of_real_tables(real_tables, tmp_path, name, target):
    with (real_tables / f"{name}.csv").open(newline="") as stream:
        header, *rows = csv.reader(stream)
    check([header, *rows[:: len(rows) // 200]], target, tmp_path)
