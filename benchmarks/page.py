"""Time the what-if page in Chromium, from a key's press to the painted answer and its reasons.

    python -m benchmarks.page DATA_FOLDER [--edits 200] [--model MODEL]...

It trains the default model on the house prices, and on a synthetic table of 80 numbers.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import Browser, sync_playwright

from benchmarks.processes import running
from benchmarks.records import markdown
from benchmarks.tables import read_manifest

TABLE = "house_prices.csv"
WARM_UP_EDITS = 5
# A task that is queued from an animation frame runs once that frame has been painted.
STOPWATCH = """() => {
    const answer = document.getElementById("answer");
    addEventListener("keydown", ({ timeStamp }) => {
        window.taken = new Promise((resolve) => {
            const watcher = new MutationObserver(() => {
                if (answer.ariaBusy !== "false") return;
                watcher.disconnect();
                const stop = () => resolve(performance.now() - timeStamp);
                requestAnimationFrame(() => setTimeout(stop));
            });
            watcher.observe(answer, { attributeFilter: ["aria-busy"] });
        });
    }, true);
}"""


def train(data: Path, folder: Path) -> Iterator[Path]:
    import neurotab

    houses, numbers = folder / "house_prices.ntab", folder / "synthetic_numbers.ntab"
    neurotab.train(data / TABLE, target=read_manifest(data)[TABLE]["target"]).save(houses)
    yield houses
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(3000, 80))
    logits = cells @ rng.normal(size=80) / 5 + cells[:, 0] * cells[:, 1]
    table = pl.DataFrame(cells).with_columns(y=rng.logistic(size=len(cells)) < logits)
    neurotab.train(table, target="y").save(numbers)
    yield numbers


def measure(browser: Browser, model: Path, edits: int) -> list:
    """Step the leading number up and down, with every field on show."""
    with running([str(Path(sys.executable).with_name("neurotab")), "serve", str(model)]) as served:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{served[1]}")
        page.wait_for_selector("#reasons li")
        if page.is_visible("#more"):
            page.click("#more")
        page.focus(".field:has([type=range]) .control")
        page.evaluate(STOPWATCH)
        taken = []
        for edit in range(WARM_UP_EDITS + edits):
            page.keyboard.press("ArrowDown" if edit % 2 else "ArrowUp")
            taken.append(page.evaluate("taken"))
        if not page.is_visible("#reasons"):
            raise SystemExit(f"The page gave no answer: {page.inner_text('#answer-problem')}")
        fields = page.locator(".field").count()
        page.close()
    return [model.stem, fields, *map(round, np.quantile(taken[WARM_UP_EDITS:], [0.5, 0.95]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="the benchmark tables, with manifest.json")
    parser.add_argument("--edits", type=int, default=200)
    parser.add_argument("--model", type=Path, action="append", help="a saved one, to skip training")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        models = arguments.model or [*train(arguments.folder, Path(folder))]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            rows = [measure(browser, model, arguments.edits) for model in models]
    print(markdown(["Model", "Columns", "Median, ms", "95th percentile, ms"], rows))


if __name__ == "__main__":
    main()
