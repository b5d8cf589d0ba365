import pytest

from support.browser import PATIENCE_MS, chromium
from support.pages import serving


@pytest.fixture
def web(site_store):
    with serving(site_store.data_dir) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, web):
    """Opens a path in a browser of its own."""
    pages, faults = [], []

    def visit(path, **device):
        page = browser.new_context(base_url=web.url, **device).new_page()
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.goto(path)
        return page

    yield visit
    for page in pages:
        page.context.close()
    assert not faults
