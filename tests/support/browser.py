"""Chromium, for the tests that use the pages as a person does."""

import os
import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
PATIENCE_MS = 60_000
IN_A_BROWSER = [
    pytest.mark.browser,
    pytest.mark.skipif(
        not CHROMIUM and not os.environ.get("EXINE_TEST_BROWSER"), reason="needs chromium on PATH"
    ),
]
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM or "chromium",
            args=["--disable-gpu", "--disable-background-networking"],
            # People's browsers keep pages for the Back button.
            ignore_default_args=["--disable-back-forward-cache"],
        )
        expect.set_options(timeout=PATIENCE_MS)
        yield browser
        browser.close()


def fits_the_screen(page):
    return page.locator("html").evaluate("it => it.scrollWidth <= it.clientWidth")


def serious_faults(page):
    """What axe-core finds that keeps somebody from using the page."""
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    return [
        (page.url, each["id"], [node["html"][:120] for node in each["nodes"][:3]])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]
