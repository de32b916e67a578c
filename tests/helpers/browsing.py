"""Visiting the what-if page, and a wide table with every awkward sort of column."""

from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import neurotab
from tests.helpers.users import PATIENCE, TINY

MARKUP = "<img src=x onerror=alert(1)>"
LONG_NAME = "距離_" + "VeryLongNameWithoutAnySpace" * 2
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=1000 * PATIENCE)


def houses(rows=600):
    """Synthetic prices of 80 columns. The last three columns are the ones that matter."""
    rng = np.random.default_rng(0)
    area, year = rng.integers(50, 250, rows), rng.integers(1900, 2011, rows)
    town = rng.choice([f"{MARKUP}North", "South"], rows, p=[0.4, 0.6])
    hours = rng.integers(0, 20_000, rows).tolist()
    columns = {f"noise {at}": rng.normal(size=rows).round(2) for at in range(69)} | {
        "__proto__": rng.integers(1, 5, rows),
        "Pool": (rng.random(rows) < 0.2).astype(int),
        "Rate": [f"{rate}%" for rate in rng.integers(0, 30, rows)],
        LONG_NAME: rng.uniform(1, 1.5, rows).round(4),
        "Seen": [datetime(2020, 1, 1) + timedelta(hours=each) for each in hours],
        "Cellar": pl.Series(np.where(rng.random(rows) < 0.3, area / 2 + 1, np.nan)).fill_nan(None),
        "Lock": [f"lock {at % 9}" if at % 5 == 0 else None for at in range(rows)],
        "Street": [f"street {at % 120}" for at in range(rows)],
        MARKUP: town,
        "YearBuilt": year,
        "Area": area,
    }
    price = 1000 * area + 900 * (year - 1900) + 40_000 * (town == "South")
    return pl.DataFrame(columns | {"Price": price + rng.normal(0, 5000, rows).round()})


@cache
def house_model():
    kind = {"Lock": "category", "Street": "category", "Seen": "date", "Cellar": "number"}
    return neurotab.train(houses(), target="Price", kind=kind, time="none", recipe=TINY)


@contextmanager
def visiting(browser, server, **options):
    """Open the page, and fail on any script error, breach of policy or request to elsewhere."""
    page, faults, addresses = browser.new_page(**options), [], []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
    page.goto(server.url)
    try:
        yield page
        assert page.locator("main img").count() == 0
    finally:
        page.close()
    assert not faults
    assert all(address.startswith((server.url, "data:")) for address in addresses)


def field(page, name):
    return page.get_by_label(name, exact=True)


def settled(page):
    """Wait until the page has the answer to its form, and return that sentence."""
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")
    return page.locator("#sentence").text_content()


def assert_is_usable(page):
    """It fits its window, and axe-core finds no fault, light or dark."""
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        found = Axe().run(page)
        assert not found.violations_count, found.generate_report()
