"""The network server's pages in a browser, through HTTPS behind nginx."""

from datetime import date
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from exine.runtime.network.server import accounts
from exine.runtime.network.server.visibility import Visibility
from exine.runtime.store.sites import add_site
from exine.runtime.web.pages import users
from support.browser import IN_A_BROWSER, PATIENCE_MS, PHONE, fits_the_screen, serious_faults
from support.network import BACKENDS, scan, serving, sync
from support.pollen_years import THIRTY, days_up_to, import_days, seasons
from support.proxy import NEEDS_NGINX, https_proxy
from support.site_store import SiteStore

pytestmark = IN_A_BROWSER
PASSWORD = "a long password"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """On PostgreSQL, where there is one. `roof` has thirty plants in season, long ago."""
    folder = tmp_path_factory.mktemp("network")
    with (
        serving(BACKENDS[-1], folder) as hub,
        https_proxy(folder, hub.url) as url,
        SiteStore(folder / "station") as store,
    ):
        scan(store, store.slides("2026-04-01 00:00", "2026-04-02 00:00")[0], [5])
        week = days_up_to(date(2026, 4, 8), 5)
        import_days(
            store, {day: {it: 3.0 ** (n % 8) for n, it in enumerate(THIRTY)} for day in week}
        )
        add_site(store, "field", "UTC")
        import_days(store, seasons(week, THIRTY[:4]), "field")
        hub.connect(store, url=url, ca_file=folder / "authority.pem")
        sync(store)
        for site in ("roof", "field"):
            accounts.change_site(hub.database, site, visibility=Visibility.PUBLIC)
        accounts.add_user(hub.database, "ada", PASSWORD)
        yield SimpleNamespace(hub=hub, url=url)


@pytest.fixture
def phone(browser, network):
    options = {"base_url": network.url, "locale": "de-CH", "ignore_https_errors": True}
    with browser.new_context(**options, **PHONE) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


def log_in(page):
    page.get_by_label("Name").fill("ada")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()


@NEEDS_NGINX
def test_thirty_levels_are_on_a_phone_s_first_screen_in_its_language(phone, network):
    phone.goto("/")
    phone.get_by_role("link", name="roof").click()
    expect(phone.locator(".old")).to_contain_text("Alte Daten")
    levels = phone.locator(".plants .level")
    assert levels.count() == 30
    bottoms = levels.evaluate_all("all => all.map(it => it.getBoundingClientRect().bottom)")
    assert max(bottoms) <= PHONE["viewport"]["height"]
    phone.get_by_role("link", name="Français").click()
    phone.get_by_role("link", name="Bouleau").click()
    expect(phone.locator("#season")).to_have_text("La saison: Bouleau 2026")
    phone.goto(f"{network.url.replace('localhost', '127.0.0.1')}/other-site")
    expect(phone.frame_locator("iframe").locator("li", has_text="Birke")).to_contain_text("schwach")


@NEEDS_NGINX
def test_a_login_returns_to_its_page_and_every_page_is_accessible(phone, network):
    phone.goto("/site/season?name=roof&taxon=Betula")
    assert not serious_faults(phone)
    log_in(phone)
    expect(phone.locator("h1")).to_have_text("Season · roof")
    assert [it["secure"] for it in phone.context.cookies()] == [True]
    for path in (
        *("/pollen", "/pollen?site=field", "/embed?site=roof", "/network", "/stations", "/export"),
        *("/table?day=2026-04-01", "/site?name=field", "/api"),
        "/bulletin?site_pages=yes",
        *(f"/site/{view}?name=field" for view in ("levels", "calendar", "season")),
    ):
        assert phone.goto(path).ok
        assert (fits_the_screen(phone), serious_faults(phone)) == (True, []), path


def test_the_station_page_asks_for_a_login_once_its_session_is_gone(visit, site_store):
    users.set_password(site_store.data_dir, "ada", PASSWORD)
    page = visit("/")
    assert not serious_faults(page)
    log_in(page)
    expect(page.locator("#state")).to_be_visible()
    page.context.clear_cookies()  # To the page, this is the same as a restart.
    expect(page.get_by_label("Password")).to_be_visible()
