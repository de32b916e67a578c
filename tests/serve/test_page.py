"""The what-if page's form, in real Chromium against the real server."""

import re

import psutil
import pytest
from playwright.sync_api import expect

import neurotab
from neurotab.sklearn import NeurotabClassifier
from tests.helpers.browsing import (
    LONG_NAME,
    MARKUP,
    PHONE,
    assert_is_usable,
    field,
    house_model,
    settled,
    visiting,
)
from tests.helpers.deploying import churn_model, customers, serving
from tests.helpers.texts import review_model
from tests.helpers.users import TINY, points

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


@pytest.fixture(scope="module")
def server(churn_file):
    with serving(churn_file) as server:
        yield server


@pytest.fixture(scope="module")
def house_server(shared):
    house_model().save(shared / "house.ntab")
    with serving(shared / "house.ntab") as server:
        yield server


@pytest.fixture
def page(browser, server):
    with visiting(browser, server) as page:
        settled(page)
        yield page


def form_values(page):
    names = ["Age", "Country", "Income", "Joined"]
    return {name: field(page, name).input_value() or None for name in names}


def assert_shows_the_models_answer(page):
    expect(page.locator("#prediction")).to_be_visible()
    sentence, expected = settled(page), churn_model().predict(form_values(page), explain=1)
    shown = float(re.fullmatch(r"The chance of Exited = yes is [<>]?(.*)%\.", sentence)[1])
    assert shown == pytest.approx(100 * expected["probability_yes"], abs=0.1)
    expect(page.locator("#context")).to_contain_text(f"predicts Exited = {expected['prediction']}.")
    name, effect = expected["reason_1"].removesuffix(")").rsplit(" (", 1)
    reason = page.locator("#reasons li").first.text_content()
    points = float(re.fullmatch(rf"{re.escape(name)} (\S+) points", reason)[1])
    assert points == pytest.approx(100 * float(effect), abs=1)
    return shown


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tab_to(page, target, most):
    for _ in range(most):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"{target} is over {most} Tabs away")


def test_the_form_starts_typical_and_the_keyboard_alone_changes_the_answer(page):
    typical, start = form_values(page), assert_shows_the_models_answer(page)
    assert float(typical["Age"]) == pytest.approx(customers()["Age"].median(), abs=1)
    assert None not in typical.values()

    tab_to(page, field(page, "Age"), 4)
    press(page, "7", "5", "Enter")
    settled(page)
    press(page, "ArrowUp", "ArrowUp", "ArrowDown")
    tab_to(page, field(page, "Country"), 2)
    press(page, "G")
    tab_to(page, field(page, "Income"), 3)
    press(page, "Delete")
    assert form_values(page) == typical | {"Age": "76", "Country": "Germany", "Income": None}
    assert assert_shows_the_models_answer(page) > start

    press(page, "Tab", "Enter")  # its Undo
    expect(field(page, "Income")).to_be_focused()
    assert form_values(page) == typical | {"Age": "76", "Country": "Germany"}
    page.get_by_role("button", name="Reset to typical").press("Enter")
    assert form_values(page) == typical
    assert assert_shows_the_models_answer(page) == start


def test_a_slider_follows_the_mouse_and_its_field_but_not_the_wheel(page):
    age, slider = field(page, "Age"), page.locator("input[type=range]").first
    slider.click(position={"x": 1, "y": 10})
    assert form_values(page)["Age"] == "18"
    assert_shows_the_models_answer(page)
    age.fill("28")
    expect(slider).to_have_value("10")
    before = form_values(page)
    for control in (age, field(page, "Country"), field(page, "Joined"), slider):
        control.focus()
        control.hover()
        page.mouse.wheel(0, 120)
    assert_shows_the_models_answer(page)
    assert form_values(page) == before


def test_a_wrong_field_has_its_message_and_takes_the_answer_away(page):
    age = field(page, "Age")
    for text in ("yes", "4e"):
        age.fill("")
        age.press_sequentially(text)
        settled(page)
        expect(age).to_have_accessible_description(re.compile("This is not a number"))
        expect(age).to_have_attribute("aria-invalid", "true")
        expect(page.locator("#prediction")).to_be_hidden()
        expect(page.locator("#reasons")).to_be_hidden()
    assert_is_usable(page)
    page.locator("#answer-problem").get_by_role("button", name="Age").click()
    page.keyboard.press("Control+a")
    page.keyboard.type("62,5")
    assert_shows_the_models_answer(page)
    expect(age).to_have_accessible_description("Read as 62.5. Training had only whole numbers.")
    expect(age).not_to_have_attribute("aria-invalid", "true")
    expect(page.locator("#doubt")).to_contain_text("Age")
    assert_is_usable(page)


@pytest.mark.parametrize(("width", "height"), [(320, 640), (390, 760), (1280, 720)])
def test_the_page_fits_the_screen_and_the_answer_stays_in_view(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    field(page, "Joined").focus()
    expect(field(page, "Joined")).to_be_in_viewport()
    expect(page.locator("#prediction")).to_be_in_viewport()
    field(page, "Joined").evaluate("node => node.scrollIntoView({ block: 'end' })")
    page.keyboard.type("x")
    expect(page.get_by_text("This is not a date")).to_be_in_viewport(ratio=0.9)


def test_a_paused_service_leaves_no_old_answer_and_gets_only_the_latest_form(page, server):
    sent, process = [], psutil.Process(server.process.pid)
    page.on("request", lambda request: sent.append(request.post_data_json[0]))
    process.suspend()
    try:
        field(page, "Age").fill("")
        field(page, "Age").press_sequentially("70.25")
        expect(page.locator("#answer-problem")).to_have_text("Waiting for the service…")
        expect(page.locator("#prediction")).to_be_hidden()
        expect(page.locator("#reasons")).to_be_hidden()
        page.wait_for_timeout(250)  # until the first request's form has been gone for too long
        page.evaluate(
            """() => {
                const sentence = document.getElementById("sentence");
                window.seen = [];
                new MutationObserver(() => seen.push(sentence.textContent))
                    .observe(sentence, { childList: true });
            }"""
        )
    finally:
        process.resume()
    assert_shows_the_models_answer(page)
    assert sent == ["", "70.25"] and page.evaluate("seen") == [settled(page)]


def sign_in(page, token):
    page.get_by_label("token").fill(token)
    page.keyboard.press("Enter")


def test_the_form_outlives_a_stop_a_new_token_and_another_model(browser, churn_file, bank_file):
    with serving(churn_file, token="open-sesame") as first, visiting(browser, first) as page:
        port = ("--port", first.url.rpartition(":")[2])
        sign_in(page, "guess")
        expect(page.locator("#token-problem")).to_have_text("That is not the service's token.")
        assert_is_usable(page)
        sign_in(page, "open-sesame")
        assert_shows_the_models_answer(page)
        first.process.terminate()
        first.process.wait()
        field(page, "Age").fill("20")
        expect(page.locator("#answer-problem")).to_contain_text("does not answer")
        expect(page.locator("#prediction")).to_be_hidden()

        with serving(churn_file, *port, token="another"):
            expect(page.locator("#token-problem")).to_contain_text("token has changed")
            sign_in(page, "another")
            assert_shows_the_models_answer(page)
            expect(field(page, "Age")).to_have_value("20")
            expect(field(page, "Age")).to_be_focused()

        with serving(bank_file, *port, token="another"):
            field(page, "Age").fill("21")
            expect(page.locator("#notice")).to_contain_text("another model")
            expect(page.locator("#sentence")).to_contain_text("Exited = 1")
            expect(field(page, "Age")).to_have_value("21")
            expect(field(page, "Geography")).to_be_visible()


def test_of_80_fields_those_that_matter_lead_and_the_rest_can_be_searched(browser, house_server):
    with visiting(browser, house_server) as page:
        settled(page)
        labels = page.locator(".field:visible > label")
        assert labels.all_inner_texts()[:3] == ["Area", "YearBuilt", MARKUP]
        expect(labels).to_have_count(12)
        tab_to(page, page.get_by_role("button", name="Score a file"), 2)
        search = page.get_by_label("Find a field")
        tab_to(page, search, 2)
        page.keyboard.type("POOL")
        press(page, "Tab", "ArrowRight")
        expect(page.get_by_role("radio")).to_have_count(2)
        expect(page.get_by_role("radio", name="1")).to_be_checked()

        changes = {"YearBuilt": "73", "__proto__": "3", "Rate": "12%", "Street": "street 7"}
        changes |= {"Seen": "2021-05-06 07:30", LONG_NAME: "1.25"}
        for name, text in changes.items():
            search.fill(name.replace("YearBuilt", "year built"))
            field(page, name).fill(text)
        search.fill("")
        field(page, MARKUP).select_option(f"{MARKUP}North")
        changes |= {"Pool": 1, MARKUP: f"{MARKUP}North"}
        assert set(changes) <= set(labels.all_inner_texts())
        sentence = settled(page)
        expect(page.get_by_text("Outside the training range")).to_be_in_viewport()
        expect(field(page, "YearBuilt")).to_have_accessible_description(re.compile("Outside the"))

        page.get_by_role("button", name="more, which matter less").click()
        expect(labels).to_have_count(80)
        record = dict(
            page.locator(".field:not(:has(.switch))").evaluate_all(
                "all => all.map(({ children }) => [children[0].textContent, children[1].value])"
            )
        )
        expected = house_model().predict(record | changes, interval=0.9)
        assert sentence == f"The predicted Price is {expected['prediction']:,.0f}."
        span = f"{expected['lower']:,.0f} to {expected['upper']:,.0f}"
        expect(page.locator("#context")).to_contain_text(span)
        expect(page.locator("#reasons")).to_contain_text(f"{MARKUP} = {MARKUP}North")
        page.get_by_role("button", name="Show only those").click()
        page.set_viewport_size({"width": 390, "height": 760})
        assert_is_usable(page)


def swipe(page, slider, share, across, down):
    """Put a finger on a slider, some share of the way along it, and move it."""
    slider.evaluate("node => node.scrollIntoView({ block: 'end' })")
    box, finger = slider.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + share * box["width"], box["y"] + box["height"] / 2
    for step in range(9):
        point = {"x": x + across * step / 8, "y": y + down * step / 8}
        kind = "touchMove" if step else "touchStart"
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    page.wait_for_timeout(200)  # or the page would glide on, and the next touch only stop it
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_finger_scrolls_over_the_sliders_and_moves_one_only_sideways(browser, house_server):
    with visiting(browser, house_server, **PHONE) as page:
        before, area = settled(page), field(page, "Area")
        start, slider = area.input_value(), page.locator("input[type=range]").first
        for share, across, down in [(0.1, 0, 0), (0.9, 0, -200), (0.5, 60, -200)]:
            swipe(page, slider, share, across, down)
            assert (area.input_value(), settled(page)) == (start, before)
        page.wait_for_function("() => scrollY > 100")

        swipe(page, slider, 0.5, 60, 4)
        assert int(area.input_value()) > int(start) + 50 and settled(page) != before
        page.get_by_role("button", name="Undo").tap()
        assert (area.input_value(), settled(page)) == (start, before)


def test_a_text_has_a_box_and_its_reason_marks_the_words(browser, tmp_path):
    review_model().save(tmp_path / "m.ntab")
    text = f"Sturdy, but {MARKUP} cheap\nand broken"
    with serving(tmp_path / "m.ntab") as server, visiting(browser, server, **PHONE) as page:
        field(page, "Review").fill(text)
        record = {"Review": text, "price": field(page, "price").input_value()}
        assert f"{review_model().predict(record)['probability_yes']:.1%}" in settled(page)
        assert page.locator("#reasons q").text_content() == text
        expect(page.locator("#reasons mark.raises")).to_have_text(["cheap", "broken"])
        expect(page.locator("#reasons mark.lowers")).to_have_text(["Sturdy"])
        assert_is_usable(page)


def test_many_classes_show_the_likeliest_with_markup_as_text(browser, tmp_path):
    classes = [f"<b>{at}</b> {LONG_NAME}" for at in range(3)]
    model = neurotab.train(points(classes), target="y", recipe=TINY)
    model.save(tmp_path / "m.ntab")
    with serving(tmp_path / "m.ntab") as server, visiting(browser, server, **PHONE) as page:
        field(page, "x").fill("2")
        field(page, "z").fill("0")
        expected = model.predict({"x": 2, "z": 0})
        assert settled(page) == f"The likeliest y is {expected['prediction']}."
        chances = sorted((expected[f"probability_{name}"] for name in classes), reverse=True)
        expect(page.locator("#classes b")).to_have_text([f"{each:.1%}" for each in chances])
        assert_is_usable(page)


def test_an_estimators_model_has_a_page_without_reasons(browser, tmp_path):
    table = customers()
    fitted = NeurotabClassifier(effort="fast").fit(table.drop("Exited"), table["Exited"])
    fitted.model_.save(tmp_path / "m.ntab")
    with serving(tmp_path / "m.ntab") as server, visiting(browser, server) as page:
        field(page, "Age").fill("79")
        expect(page.locator("#context")).to_contain_text("predicts Exited = yes")
        expect(page.get_by_text("Strongest reasons")).to_be_hidden()
