import re
import shutil

import pytest

from exine.runtime.exchange.exporting import export_table
from exine.runtime.store.audit.audits import get_audit
from exine.runtime.store.drums import mounting
from exine.runtime.store.scans import scans
from support.pages import links, scan_drawn
from support.site_store import BY, scan


@pytest.fixture
def grains(site_store):
    [slide] = site_store.slides(name="W")
    return scan_drawn(site_store, slide, ["Betula"] * 30)


def test_the_doubtful_come_first_and_paging_skips_none_while_one_labels(web, site_store, grains):
    scores = {it.id: it.score for it in scans.scan_candidates(site_store, 1)}
    seen, path = [], "/review?size=7"
    while path:
        ids, onward = web.tiles(path), [it for it in links(web.page(path)) if "after=" in it]
        web.label(ids[::2], "Betula")
        seen, path = seen + ids, onward and onward[0]
    assert seen == sorted(grains, key=scores.get)


def test_labels_change_the_figures_and_are_undone_in_turn(web, site_store, grains):
    web.submit("/name", name="Ana")
    assert web.label(grains[:10], "Betula") == {
        "labels": dict.fromkeys(map(str, grains[:10]), "Betula")
    }
    web.label(grains[5:12], "debris")
    assert "All pollen 23 Betula 5 unidentified 18 Not pollen 7" in web.text("/review")
    assert sorted(web.tiles(label="not-pollen", show="all")) == grains[5:12]
    assert site_store.rows("day")[0].count == 23
    assert re.search(r"Not pollen Ana, \d+ \w+ \d{4}.* Betula Ana", web.text(f"/grain/{grains[5]}"))
    assert web.submit("/grains/undo")["labels"][str(grains[5])] == "Betula"
    web.submit("/grains/undo")
    assert len(web.tiles()) == 30
    assert "no label left" in web.refusal("/grains/undo")


@pytest.mark.parametrize("is_reversed", [False, True])
def test_each_figure_leads_to_as_many_grains_as_it_counts(web, site_store, is_reversed):
    slides = site_store.slides("2026-04-06 11:20", "2026-04-08 03:00", name="W", start_mark_mm=3)
    for slide in slides:
        mounting.load_slide(site_store, slide.name, None, is_reversed=is_reversed, by=BY)
        scan(site_store, slide, [(x / 2 + 0.01, "Olea" if x % 5 else "Betula") for x in range(96)])
    scan(site_store, slides[0], [3.0] * 9, stop_after=3)
    for step, taxon in [("3h", "Betula"), ("day", "total")]:
        counts = [row.count for row in site_store.rows(step, taxon) if row.count is not None]
        page = web.page("/reports", step=step, taxon=taxon)
        assert [len(web.tiles(it)) for it in links(page) if "start=" in it] == counts


def test_a_purged_picture_is_said_to_be_gone(web, site_store, grains):
    assert web.get(f"/grain/{grains[0]}/planes").content.startswith(b"\xff\xd8")
    shutil.rmtree(site_store.data_dir / "pictures")
    assert web.get(f"/grain/{grains[0]}/planes").status_code == 404
    assert len(web.tiles()) == 30
    assert "picture is not kept" in web.text("/field", scan=1, number=0)
    assert "picture is gone" in web.refusal("/field/check?scan=1&number=0")


def test_a_missed_grain_is_added_where_it_was_clicked(web, site_store, grains):
    assert "inside the frame" in web.refusal(
        "/field/add?scan=1&number=0", x_px=9, y_px=99, label="B"
    )
    added = web.submit("/field/add?scan=1&number=0", x_px=170, y_px=60, label="Pinus")["grain"]
    grain = scans.scan_candidates(site_store, 1)[-1]
    assert (grain.id, grain.x_mm, grain.y_mm) == (added, pytest.approx(1.5), pytest.approx(2.6))
    assert 'cx="170.0" cy="60.0"' in web.page("/field", scan=1, number=0)
    assert web.tiles(label="Pinus", show="all") == [added]
    assert "a person added it" in web.text(f"/grain/{added}")


def test_an_audit_is_blind_and_opens_the_bulletin(web, site_store, grains):
    assert "neither audited nor reviewed" in web.text("/reports/bulletin")
    web.submit("/audit/draw?drum=W", candidates=20, fields=1)
    asked = web.tiles("/audit", drum="W")
    assert asked == get_audit(site_store, "W").drawn
    assert "data-model" not in web.page("/audit", drum="W")
    forecast = "without missed grains, roughly: .*±.* few whole fields checked, the upper limit"
    assert re.search(forecast, web.text("/audit", drum="W"))
    assert "unidentified" not in web.text(f"/grain/{asked[0]}", blind=True)
    web.label(asked[:10], "Betula")
    assert "begun" in web.text("/drums")
    web.label(web.tiles("/audit", drum="W"), "not-pollen")
    assert "Look for missed grains" in web.text("/audit", drum="W")
    web.submit("/field/check?scan=1&number=0")
    assert re.search("is in force.* 1 of 1 .* audited", web.text("/audit", drum="W"))
    assert "in force" in web.text("/drums")
    assert "neither audited nor reviewed" not in web.text("/reports/bulletin")
    assert "corrected by an audit" in web.text("/reports/levels")


@pytest.mark.parametrize("layout", ["tidy", "xlsx", "aerobiology-daily", "aerobiology-subdaily"])
def test_a_download_is_what_the_command_exports(web, site_store, grains, layout):
    response = web.get("/export", params={"layout": layout, "step": "", "first": "", "last": ""})
    table = export_table(site_store, "roof", layout)
    assert response.headers["content-disposition"] == f'attachment; filename="{table.file_name}"'
    assert response.content[:2] == b"PK" if layout == "xlsx" else response.content == table.content
