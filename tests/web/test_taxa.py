import pytest
from playwright.sync_api import expect

from support.browser import IN_A_BROWSER, PHONE, fits_the_screen
from support.pages import scan_drawn
from support.site_store import scan


def test_a_stored_slip_is_joined_and_the_file_keeps_its_comments(web, site_store):
    scan(site_store, site_store.slides()[0], [(5, "Qercus"), (6, "Quercus")], taxa=["Qercus"])
    own = site_store.data_dir / "taxa.toml"
    own.write_text("# Ours.\n[taxa.Thymbra]\ngroup = 'weed'  # On Crete.\n")
    assert "Qercus Quercus?" in web.text("/taxa")
    web.submit("/taxa/add", name="Qercus", kind="synonym", other="oak")
    assert site_store.rows("day", "Quercus")[0].count == 2

    change = "/taxa/change?name=Thymbra"
    web.submit(change, group="weed", parent="Labiatae", de="Thymbra", codes="net=THYM")
    assert site_store.taxa.ancestors(site_store.taxa.resolve("thym")) == ("Lamiaceae",)
    saved = own.read_text()
    assert "# Ours." in saved
    assert "# On Crete." in saved
    assert "both be pollen" in web.refusal(change, group="spore", parent="Lamiaceae")
    assert "both Poaceae and" in web.refusal(change, group="weed", synonyms="Gramineae")
    assert own.read_text() == saved
    web.submit("/taxa/remove?name=Quercus")
    assert site_store.rows("day", "Quercus")[0].count == 1


def test_a_sheet_takes_spores_and_their_pages_have_their_unit(web, site_store):
    site_store.slides(name="W")
    web.submit("/taxa/looked-for?site=roof", taxa="Birch,\nAlternaria")
    assert "Alternaria, Betula" in web.text("/slide/count?name=W-0")
    rows = {"row_0": 1, "taxon_0": "alternaria", "n_0_0": 30, "stretches": 1, "hours": 24}
    web.submit("/slide/count?name=W-0", area_mm2=86.4, spore_area_mm2="21,6", **rows)
    assert site_store.rows("day", "Alternaria")[0].area_mm2 == 21.6
    for path in ("/reports?taxon=Alternaria&step=day", "/reports/season?taxon=total-spores"):
        assert "spores/m³" in web.text(path)
        assert "grains/m³" not in web.text(path).casefold()


@pytest.mark.parametrize("_", [pytest.param(None, marks=IN_A_BROWSER)])
def test_a_refused_name_gets_no_key_and_is_added_in_one_step(visit, site_store, _):
    scan_drawn(site_store, site_store.slides()[0], ["Betula"] * 3)
    review = visit("/review", **PHONE)

    def type_label(name):
        review.get_by_label("Another taxon").fill(name)
        review.keyboard.press("Enter")

    type_label("Thymbra")
    with review.context.expect_page() as opened:
        review.get_by_role("link", name="Add it to the list").click()
    expect(review.locator("[data-label=Thymbra]")).to_have_count(0)
    taxa = opened.value
    taxa.get_by_label("It is").select_option("weed")
    assert fits_the_screen(taxa)
    taxa.get_by_role("button", name="Add", exact=True).click()
    expect(taxa.get_by_role("link", name="Thymbra")).to_be_visible()
    type_label("thy")
    expect(review.locator("[data-person=Thymbra]")).to_have_count(1)
    expect(review.locator(".taxon")).to_have_text(["1Thymbra"])
