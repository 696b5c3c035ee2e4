import shutil

import pytest
from made_reports import POISON_VALUE, bracket, finding, full_report, report_of, report_with
from playwright.sync_api import sync_playwright

from ld50.core.schema import Column, Schema
from ld50.render.audit.layout import document_of

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
MARKUP = "</td></script><img src=x onerror=alert(1)>\"'$\\frac$"


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML offline, and fails the test on any error, dialog or further request."""
    page, path, trouble = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == path.as_uri() or trouble.append(sent.url))

    def opened(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert not trouble


def column(page, place):
    """Of the table of targets, top to bottom."""
    return page.evaluate(
        "place => [...document.querySelectorAll('table')[1].tBodies]"
        ".map(body => body.rows[0].cells[place].textContent)",
        place,
    )


@pytest.mark.parametrize("targets", [1, 50, 5000])
def test_it_fits_a_desktop_a_phone_and_paper(show, targets):
    report = full_report(targets)
    page = show(report.to_html())
    assert page.inner_text("h1") == document_of(report).headline
    assert len(column(page, 0)) == targets
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    for screen in (DESKTOP, PHONE):
        page.set_viewport_size(screen)
        assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]
        assert page.evaluate("document.documentElement.scrollHeight") < 6000
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 1000})
    heights = "[...document.querySelectorAll('table')[1].tBodies].map(body => body.offsetHeight)"
    assert sum(map(bool, page.evaluate(heights))) == min(targets, 100)
    assert ("and 4,900 more targets" in page.inner_text("main")) == (targets == 5000)
    cut_off = "[...document.querySelectorAll('.table')].some(t => t.scrollWidth > t.clientWidth)"
    assert not page.evaluate(cut_off)


def test_the_table_sorts_by_number_and_opens_a_target(show):
    page = show(report_with((9, 9), (1, None), (100, 100), (0, 0), (1, 20)).to_html())
    ascending = ["row 3", "row 0", "row 4", "row 2", "row 1"]
    page.get_by_role("button", name="Target", exact=True).click()
    assert column(page, 0) == sorted(ascending)
    for expected in (ascending, ascending[::-1]):
        page.get_by_role("button", name="Dose").click()
        assert column(page, 0) == expected
    routes = page.get_by_text("Routes: bridge 100")
    assert not routes.is_visible()
    page.get_by_role("button", name="row 2").press("Enter")
    assert routes.is_visible()


def test_names_and_labels_stay_text(show):
    schema = Schema(
        container="pandas", columns=[Column(name=MARKUP * 9, kind="float", dtype="float64")]
    )
    found = finding(0, bracket(3, 3, schema=schema), label=MARKUP, schema=schema)
    page = show(report_of([found], schema=schema).to_html())
    page.set_viewport_size(PHONE)
    assert column(page, 1) == [MARKUP]
    assert MARKUP * 9 in page.inner_text("main")
    assert page.locator("img").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_notebook_shows_the_same_page_and_keeps_its_own_style(show):
    report = full_report(3, label=MARKUP)
    page = show(f'<meta charset="utf-8"><link rel="icon" href="data:,">{report._repr_html_()}')
    frame = page.frame_locator("iframe")
    assert frame.locator("h1").inner_text() == document_of(report).headline
    frame.get_by_role("button", name="row 1").click()
    assert frame.locator(".details:visible").count() == 1
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"


def test_the_page_holds_no_records_and_is_reproducible():
    html = full_report(2).to_html()
    assert str(POISON_VALUE) not in html
    assert html == full_report(2).to_html()
