"""What a person's labels make known, and what they vouch for."""

import pytest

from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans.scans import scan_candidates
from support.site_store import scan


def scan_unnamed(store, slide, places_mm):
    scan_id = scan(store, slide, [(x_mm, "unidentified") for x_mm in places_mm], taxa=())
    return [each.id for each in sorted(scan_candidates(store, scan_id), key=lambda it: it.x_mm)]


def test_an_hour_whose_grains_are_all_named_has_its_taxa(site_store):
    grains = scan_unnamed(site_store, site_store.slides()[0], [0.5, 1.5, 2.5, 3.5, 9])
    label_grains(site_store, grains[:3], "Betula")
    first, second, empty = site_store.rows("1h", "Betula")[:3]
    assert (first.status, first.count, first.basis) == ("counted", 2, "reviewed")
    assert second.status == empty.status == "taxon-unknown"
    label_grains(site_store, grains[3:4], "unidentified")
    assert site_store.rows("1h", "Betula")[1].status == "taxon-unknown"


def test_a_day_is_not_averaged_over_only_its_named_hours(site_store):
    grains = scan_unnamed(site_store, site_store.slides()[0], range(1, 48, 2))
    label_grains(site_store, grains[:-1], "Betula")
    assert site_store.rows("day", "Betula")[0].status == "taxon-unknown"


@pytest.mark.parametrize("step", ["1h", "day"])
def test_a_slide_of_rejects_is_a_reviewed_zero_for_every_taxon(site_store, step):
    grains = scan_unnamed(site_store, site_store.slides()[0], [1, 9])
    label_grains(site_store, grains, "Betula")
    label_grains(site_store, grains, "not-pollen")
    rows = site_store.rows(step, "Betula")
    assert {(it.status, it.grains_per_m3, it.basis) for it in rows} == {("counted", 0, "reviewed")}


def test_one_confirmed_grain_does_not_vouch_for_a_days_empty_hours(site_store):
    first, second = site_store.slides("2026-04-06 12:00", "2026-04-08 12:00")
    scan_unnamed(site_store, first, [])
    grains = scan_unnamed(site_store, second, [1, 40])
    label_grains(site_store, grains[:1], "Betula")
    assert site_store.rows("day")[1].basis == "automatic"
    assert [row.basis for row in site_store.rows("1h") if row.count] == ["reviewed", "automatic"]
