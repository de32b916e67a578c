"""Each kind of report in Chromium, with long and non-Latin names: on a phone, on A4, and dark."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe

import neurotab
from neurotab import Optimiser, Recipe, Training
from neurotab.analysis.checks.findings import Finding
from neurotab.metrics import Confusion
from neurotab.report.html import report_page
from tests.helpers.logs import ORDERS
from tests.helpers.texts import reviews

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

FAULTS = (Path(__file__).parents[1] / "helpers" / "layout.js").read_text(encoding="utf-8")
PHONE, A4 = 390, int((210 - 2 * 14) / 25.4 * 96)  # pixels, between the page's margins
LINEAR = Recipe(
    name="linear", layers=[], optimiser=Optimiser(learning_rate=0.1), training=Training(epochs=10)
)
UNBROKEN = "Kundenzufriedenheitsbefragungsergebnis_Quartal_2026_Niederlassung_Süd"
CHINESE, ARABIC = (
    "客户在过去十二个月内联系客服中心的总次数以及投诉记录",
    "عدد المعاملات في الأشهر الستة الأخيرة",
)
QUESTION = "Покинул ли клиент банк в течение девяноста дней после звонка"
PLACES = [f"Verwaltungsgemeinschaft {n} an der Donau, <b>Bezirk</b> Süd" for n in range(25)]
CLASSES = [f"Обращение типа {n} направлено в отдел обслуживания 顧客" for n in range(26)]
KINDS = ["two classes", "26 classes", "a number", "text", "a log"]
OTHERS = ["7 classes", "12 classes", "evaluation", "by class", "drift", "comparison"]


def table(task, seed=0, rows=1500):
    random = np.random.default_rng(seed)
    amount, calls = random.normal(size=(2, rows))
    place, day = random.integers(0, 25, rows), random.integers(0, 1000, rows)
    signal = 2 * amount + calls + (place % 5 - 2) + (day - 500) / 200 + random.normal(size=rows)
    outcomes = {
        "two classes": np.where(signal > 2, "Customer churned in 90 days", "לקוח נשאר בבנק"),
        "26 classes": np.array(CLASSES)[signal.argsort().argsort() * 26 // rows],
        "a number": (4e9 + 2e8 * signal).round(),
    }
    return pl.DataFrame(
        {
            UNBROKEN: (1_250_000 + 900 * amount).round(2),
            CHINESE: pl.Series(np.where(day % 9, calls, np.nan), nan_to_null=True),
            ARABIC: np.array(PLACES)[place],
            "<script>$x$": np.datetime64("2020-01-01") + day.astype("m8[D]"),
            QUESTION: outcomes[task],
        }
    )


def with_matrix(trained, size, count):
    counts = tuple(tuple(count + 7 * i + j for j in range(size)) for i in range(size))
    confusion = Confusion(tuple(CLASSES[:size]), counts)
    return replace(trained, evaluation=replace(trained.evaluation, confusion=confusion))


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """The path of each report, by its kind."""
    folder = tmp_path_factory.mktemp("reports")
    paths = {kind: folder / f"{kind}.html" for kind in [*KINDS, *OTHERS]}

    def train(name, rows, **options):
        rows.write_csv(data := folder / f"{UNBROKEN} 客户.csv")
        options = {"target": QUESTION, "time": "none", "recipe": LINEAR} | options
        return neurotab.train(data, report=paths[name], **options)

    two, many, _ = (train(kind, table(kind)) for kind in KINDS[:3])
    said = reviews(600, bad=(UNBROKEN[:38], "ужасно", "سيء"), good=("отлично", "ממש", "élégant"))
    said = said.drop("logit").rename({"Review": CHINESE, "sent back": UNBROKEN})
    train("text", said, target=UNBROKEN, kind={CHINESE: "text"})
    orders = ORDERS.rename({"customer_id": CHINESE, "amount": UNBROKEN, "channel": ARABIC})
    train("a log", orders, target="inactive", per=CHINESE, time="date", horizon="90d")

    costly = two.with_cutoff(two.threshold(miss_cost=5e7, action_cost=4e6, save_rate=0.3))
    findings = (Finding(kind="leak", message=f"{UNBROKEN!r} may be a leak: --ignore {UNBROKEN}"),)
    documents = {
        "two classes": replace(costly.trained, findings=findings),
        "7 classes": with_matrix(many.trained, 7, 2900),
        "12 classes": with_matrix(many.trained, 12, 129_000),
    }
    for kind, trained in documents.items():
        paths[kind].write_text(report_page(trained), encoding="utf-8")
    later = table("two classes", seed=1)
    costly.evaluate(later, by=[ARABIC, UNBROKEN], hold=True, report=paths["evaluation"])
    many.evaluate(table("26 classes", seed=1), by=CHINESE, report=paths["by class"])
    moved = later.with_columns(pl.col(UNBROKEN) + 1500).filter(pl.col(ARABIC) < PLACES[20])
    two.drift(moved, report=paths["drift"])
    models = {f"{UNBROKEN}_a.ntab": two, f"{UNBROKEN}_b.ntab": costly, f"{CHINESE}.ntab": two}
    neurotab.compare(models, later, by=CHINESE, report=paths["comparison"])
    return paths


@pytest.fixture
def show(reports, browser):
    def open_report(kind, width=PHONE, media="screen", scheme="light"):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media, color_scheme=scheme)
        page.goto(reports[kind].as_uri())
        return page

    with browser.new_page() as page:
        yield open_report


@pytest.mark.parametrize("kind", [*KINDS, *OTHERS])
def test_no_text_is_clipped_on_a_phone_or_on_paper(show, kind):
    for width, media in ((PHONE, "screen"), (A4, "print")):
        assert show(kind, width, media).evaluate(FAULTS) == [], media


@pytest.mark.parametrize(
    ("media", "style", "fault"),
    [
        ("screen", "h1 { white-space: nowrap }", "leaves its h1"),
        ("screen", ".nt-verdict { height: 1em; overflow: hidden }", "leaves its p"),
        ("screen", ".nt-scroll::before { padding: 0 !important }", "leaves its div"),
        ("screen", ".nt-plot span { font-size: 40px }", "lies on another tick"),
        ("print", ".nt-scroll { font-size: 20px !important }", "leaves its div"),
        ("print", ".nt-scroll { font-size: 6px !important }", "too small to read"),
        ("print", ".nt-grid td { overflow-wrap: anywhere; max-width: 2em }", "is a split figure"),
    ],
)
def test_the_search_for_clipped_text_can_fail(show, media, style, fault):
    page = show("12 classes", A4 if media == "print" else PHONE, media)
    page.add_style_tag(content=style)
    assert any(found.startswith(fault) for found in page.evaluate(FAULTS))


def test_only_a_table_that_scrolls_says_so(show):
    hints = show("evaluation").evaluate(
        """[...document.querySelectorAll('.nt-scroll')].map(box => [
            box.scrollWidth > box.clientWidth + 1,
            parseFloat(getComputedStyle(box, '::before').paddingBottom) > 0])"""
    )
    assert set(map(tuple, hints)) == {(True, True), (False, False)}


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext, of poppler-utils")
@pytest.mark.parametrize("kind", [*KINDS, "7 classes", "evaluation"])
def test_printed_pages_are_clean_and_have_every_figure(show, kind, tmp_path):
    page = show(kind, A4, "print")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = ["pdftotext", "-layout", tmp_path / "report.pdf", "-"]
    printed = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    sheets = printed.split("\f")[:-1]

    cells = " ".join(page.locator("td:not(.nt-words), .nt-tiles b").all_inner_texts())
    figure = r"\d(?:[\d,.]*\d)?"
    assert set(re.findall(figure, cells)) <= set(re.findall(figure, printed))
    assert "WHATTODO" in "".join(sheets[0].split())
    assert "Details for the reviewer" in sheets[1]
    assert min(len(re.findall(r"\S.*", sheet)) for sheet in sheets) >= 6


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("kind", ["two classes", "7 classes", "drift"])
def test_axe_finds_no_fault(show, kind, scheme):
    found = Axe().run(show(kind, scheme=scheme)).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found] == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_ticks_stay_readable_in_a_browser_that_forces_dark_pages(show, scheme):
    page = show("a number", scheme=scheme)
    forcing = page.context.new_cdp_session(page)
    forcing.send("Emulation.setAutoDarkModeOverride", {"enabled": True})

    picture = page.locator(".nt-y").first.screenshot()

    ground, ink = page.evaluate(
        """async bytes => {
            const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
            const canvas = new OffscreenCanvas(image.width, image.height).getContext('2d');
            canvas.drawImage(image, 0, 0);
            const { data } = canvas.getImageData(0, 0, image.width, image.height);
            const greens = data.filter((_, at) => at % 4 == 1);
            return [Math.min(...greens), Math.max(...greens)];
        }""",
        list(picture),
    )
    assert ground < 50 and ink > 140
