from exine.runtime.store.counts.manual import add_manual_count
from support.site_store import scan


def test_the_page_compares_the_machine_with_a_reader(web, site_store):
    slides = site_store.slides(stop="2026-04-09 00:00")
    for slide, grains in zip(slides, (2, 4, 9), strict=True):
        scan(site_store, slide, [1.0] * grains)
    assert "No slide of roof was counted by eye" in web.text("/reports/compare")
    for slide, grains in zip(slides, (4, 8, 18), strict=True):
        options = {"area_mm2": 86.4, "reader": "<i>Åsa", "is_check": True}
        add_manual_count(site_store, slide.name, {"Betula": [grains]}, **options)
    assert "Betula 3 3 0.50 0.50" in web.text("/reports/compare")
    page = web.page("/reports/compare", a="reader:<i>Åsa", b="reader:machine", taxon="Betula")
    assert "Betula, in grains/m³" in page
    assert page.count("h0") == 6
    assert "<i>" not in page
    assert "No interval has a value from both" in web.text("/reports/compare", step="1h")
