"""A Chromium page that can reach only files and this machine's loopback address."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

requires_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


@contextmanager
def launch_browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


def open_page(browser):
    page = browser.new_page(viewport={"width": 1900, "height": 900})
    page.set_default_timeout(40_000)
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
    return page
