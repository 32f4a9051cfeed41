"""Opening a report in headless Chromium."""

from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from support import find_program


@contextmanager
def open_browser():
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=find_program("chromium", "chromium-browser", "google-chrome"),
            args=["--disable-gpu", "--disable-quic"],
        )
        yield browser
        browser.close()


def record_errors(page, url_prefix):
    """Return a list that collects console errors, and requests for URLs outside `url_prefix`."""
    errors = []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(url_prefix) or errors.append(request.url)
    )
    return errors


@contextmanager
def open_page(report_path):
    """Yield the page at `report_path`, offline; fail on any network request or console error."""
    with open_browser() as browser:
        page = browser.new_context(offline=True, viewport={"width": 1100, "height": 900}).new_page()
        errors = record_errors(page, "file:")
        page.goto(Path(report_path).as_uri())
        page.wait_for_selector(".chart .trace", state="attached")
        yield page
    assert not errors
