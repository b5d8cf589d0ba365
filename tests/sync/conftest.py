import pytest

from support.network import hub, running_hub, scan  # noqa: F401
from support.relay import Relay


@pytest.fixture
def relay(hub, site_store):  # noqa: F811
    with Relay(hub.url) as link:
        hub.connect(site_store, url=link.url)
        yield link


@pytest.fixture
def slides(site_store):
    """Three days with 1, 2 and 3 grains."""
    three = site_store.slides(stop="2026-04-09 00:00")
    for number, slide in enumerate(three, 1):
        scan(site_store, slide, [5] * number)
    return three
