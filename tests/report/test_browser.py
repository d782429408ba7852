import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
def test_the_page_opens_offline_without_errors(browser, request, kind):
    address = request.getfixturevalue(kind).page.path.as_uri()
    tab, complaints, requests = browser.new_page(offline=True), [], []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        tab.on(event, lambda complaint: complaints.append(complaint))
    tab.on("request", lambda each: requests.append(each.url))
    tab.goto(address)

    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
    assert tab.locator(".drawing svg").is_visible()
    for width in (1280, 360):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
