import pytest

from support.pages import serving


@pytest.fixture
def web(site_store):
    with serving(site_store.data_dir) as client:
        yield client
