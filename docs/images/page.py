"""Remake page.png from the demo's synthetic bank. It needs chromium on the PATH."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import neurotab
from neurotab.cli.demo import bank_customers

PICTURE = Path(__file__).resolve().with_suffix(".png")


def main() -> None:
    sys.path.insert(0, str(PICTURE.parents[2]))
    from tests.helpers.browsing import field, settled, visiting
    from tests.helpers.deploying import serving

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        table, model = Path(folder, "synthetic_customers.csv"), Path(folder, "synthetic.ntab")
        bank_customers(6500)[:5000].write_csv(table)
        neurotab.train(table, target="Exited").save(model)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        window = {"width": 1184, "height": 724}
        with serving(model) as server, visiting(browser, server, viewport=window) as page:
            field(page, "Age").fill("52")
            field(page, "Geography").select_option("Germany")
            field(page, "Balance").fill("120k")
            field(page, "Balance").blur()
            settled(page)
            page.screenshot(path=PICTURE, animations="disabled")


if __name__ == "__main__":
    main()
