from playwright.sync_api import expect

from exine.runtime.reports.curves import site_days
from support.browser import IN_A_BROWSER, PHONE, fits_the_screen, serious_faults

pytestmark = IN_A_BROWSER


def test_a_table_is_previewed_settled_and_then_imported(visit, site_store, tmp_path):
    table = tmp_path / "old.csv"
    rows = "01/04/2026,5,6,7,-2.5\n02/04/2026,-999,1,2,3\n"
    table.write_text(f"date,Birch,Grass,Thymbra,<b>t_min</b>\n{rows}" + "\n" * 400_000)
    page = visit("/import", **PHONE)
    button = page.get_by_role("button", name="Import")
    page.get_by_label("The file").set_input_files(table)
    expect(page.locator("#progress")).to_contain_text("'01/04/2026' is ambiguous")
    expect(button).to_be_disabled()
    page.get_by_label("Dates").select_option("dmy")
    expect(page.locator("#preview")).to_contain_text("'<b>t_min</b>'")
    page.locator("[data-heading=Thymbra]").select_option("weed")
    expect(page.get_by_role("cell", name="Thymbra")).to_be_visible()
    assert fits_the_screen(page)
    assert not serious_faults(page)
    assert "Thymbra" not in site_store.taxa
    assert site_days(site_store, "roof")[1] is None
    button.click()
    expect(page.get_by_text("Imported 5 values.")).to_be_visible()
    assert [it.grains_per_m3 for it in site_store.rows("day", "Betula")] == [5, None]
    assert [it.grains_per_m3 for it in site_store.rows("day", "Thymbra")] == [7, 2]
