"""Remake report.png from the demo's synthetic bank. It needs chromium on the PATH."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from playwright.sync_api import sync_playwright

from neurotab.cli import run
from neurotab.cli.demo import bank_customers

PICTURE = Path(__file__).resolve().with_suffix(".png")
COMMANDS = (
    "train synthetic_customers.csv --target Exited -o churn.ntab",
    "threshold churn.ntab --miss-cost 500 --action-cost 20 --save-rate 0.3 -o churn.ntab "
    "--report plan.html",
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        bank_customers(6500)[:5000].write_csv("synthetic_customers.csv")
        for command in COMMANDS:
            if status := run(command.split()):
                raise SystemExit(status)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1080, "height": 1400}, device_scale_factor=1.5)
        page.goto(Path("plan.html").resolve().as_uri())
        bottom = page.locator(".nt-first").evaluate("first => first.getBoundingClientRect().bottom")
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": 1080, "height": bottom + 28})


if __name__ == "__main__":
    main()
