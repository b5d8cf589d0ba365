"""The report pages as a person uses and prints them."""

import io
from datetime import date, timedelta
from unicodedata import normalize

import numpy as np
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from exine.runtime.exchange.importing import Hints, import_table
from exine.runtime.printouts.html import document
from exine.runtime.reports.bulletin import bulletin
from exine.runtime.taxa.files import read_taxa
from support.browser import IN_A_BROWSER, PHONE, fits_the_screen, serious_faults

pytestmark = IN_A_BROWSER
LISTED = read_taxa()
# The longest names are the hardest to fit.
THIRTY = sorted(
    (name for name in LISTED if not LISTED.is_spore(name) and not LISTED.descendants([name])),
    key=lambda name: -len(LISTED.common_name(name)),
)[:30]


def load_days(store, taxa, first=date(2026, 4, 6), days=14):
    """Means of every level, with a gap on the last day but one."""
    means = (10 ** np.random.default_rng(0).uniform(-1, 3.5, (days, len(taxa)))).round(2)
    rows = [[str(first + timedelta(days=n)), *map(str, row)] for n, row in enumerate(means)]
    del rows[-2]
    text = "\n".join(map(",".join, [["date", *taxa], *rows]))
    import_table(store, text.encode(), "roof", hints=Hints(basis="reviewed"))


def printed(page):
    """The text of each A4 page."""
    pdf = page.pdf(prefer_css_page_size=True)
    assert len(pdf) < 1_000_000, "It should fit in a mail."
    sheets = PdfReader(io.BytesIO(pdf)).pages
    assert {(round(it.mediabox.width), round(it.mediabox.height)) for it in sheets} == {(595, 842)}
    return [" ".join(normalize("NFKC", it.extract_text()).split()) for it in sheets]


@pytest.mark.parametrize("count", [11, 21, 30])
def test_a_bulletin_is_one_page(visit, site_store, count):
    load_days(site_store, ["total", *THIRTY[:count]])
    issuer, comment = "Clinic " + "of allergy " * 8, "Keep the windows shut at noon. " * 6
    page = visit("/reports/bulletin")
    page.get_by_label("Issued by").fill(issuer)
    page.get_by_label("Comment").fill(comment)
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".comment")).to_be_visible()
    (text,) = printed(page)
    names = [each for it in THIRTY[:count] for each in (it, LISTED.common_name(it))]
    wanted = [*names, issuer, comment.strip(), "19 Apr 2026", "15 / 90 / 1,500", "not measured"]
    assert [each for each in wanted if each not in text] == []
    page.goto("about:blank")
    page.set_content(document(bulletin(site_store, "roof", issuer=issuer, comment=comment)))
    assert len(printed(page)) == 1


def test_a_bulletin_of_one_measured_day_shows_its_last_column(visit, site_store):
    taxa = ["total", "Betula", *THIRTY]
    table = f"date,{','.join(taxa)}\n2026-04-06{',1234.5' * len(taxa)}\n"
    import_table(site_store, table.encode(), "roof", hints=Hints(basis="reviewed"))
    page = visit("/reports/bulletin", viewport={"width": 1000, "height": 800})

    def check():
        expect(page.locator(".levels tbody tr").first.locator(".no-value")).to_have_count(6)
        assert page.locator(".level-sheet").evaluate("it => it.scrollWidth - it.clientWidth") == 0
        assert len(printed(page)) == 1

    check()
    page.goto("about:blank")
    page.set_content(document(bulletin(site_store, "roof")))
    check()


def test_long_reports_print_whole_and_name_their_subject_on_each_page(visit, site_store):
    load_days(site_store, THIRTY)
    page = visit("/reports/levels")
    sheets = printed(page)
    assert len(sheets) == 2
    for text, week in zip(sheets, ("13 Apr 2026 to 19", "6 Apr 2026 to 12"), strict=True):
        wanted = [*THIRTY, f"roof, {week} Apr 2026", "US National Allergy Bureau", "1,500"]
        assert [each for each in wanted if each not in text] == []
    page.goto("/reports/calendar")
    sheets = printed(page)
    assert all("roof, 6 Apr 2026" in text for text in sheets)
    assert [it for it in [*THIRTY, "Dec"] if it not in " ".join(sheets)] == []


def test_a_bulletin_takes_chosen_taxa_and_remembers_its_issuer(visit, site_store):
    load_days(site_store, ["Betula", "Alnus", "Poaceae"])
    page = visit("/reports/bulletin?issuer=Klinik+Süd+<b>", **PHONE)
    page.goto("/reports/bulletin")
    page.get_by_text("Taxa: all").click()
    page.get_by_label("Birch").first.check()
    page.get_by_label("Common names").select_option("de")
    assert fits_the_screen(page)
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".levels tbody th")).to_have_text(["Birke Betula"])
    expect(page.locator(".lead")).to_contain_text("Issued by Klinik Süd <b> on")
    assert serious_faults(page) == []


def test_reports_open_on_values_and_tabs_keep_the_taxon_and_dates(visit, site_store):
    load_days(site_store, ["Betula", "Alnus"], date(2025, 4, 6))
    load_days(site_store, ["Betula", "Alnus"])
    page = visit("/reports", **PHONE)
    expect(page.get_by_label("Step")).to_have_value("day")
    assert page.locator("path.line").get_attribute("d")
    page.goto("/reports?taxon=Alnus&first=2025-04-07&last=2025-04-16")
    for tab in ("Levels", "Pollen bulletin", "Pollen calendar", "Daily rhythm", "Season", "Curves"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator("h1")).to_contain_text(tab)
        expect(page.locator(".lead")).to_contain_text("2025")
        assert fits_the_screen(page), tab
    kept = [page.locator(f"form [name={it}]").input_value() for it in ("taxon", "first", "last")]
    assert kept == ["Alnus", "2025-04-07", "2025-04-16"]
    page.get_by_role("link", name="Season", exact=True).click()
    page.get_by_label("Draw with").select_option("2026")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("figcaption .other")).to_have_text("2026")
    # The two years hold the same means on the same dates, and so one scale gives one line.
    own, other = (each.get_attribute("d") for each in page.locator("path.line").all())
    assert own == other != ""
