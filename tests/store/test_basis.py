import pytest

from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import scans
from support.site_store import scan


@pytest.mark.parametrize(("label", "grains"), [("Betula", 2), ("not-pollen", 0)])
def test_the_empty_hours_of_a_wholly_reviewed_slide_are_reviewed(site_store, label, grains):
    scan_id = scan(site_store, site_store.slides()[0], [5.0, 25.0])
    first, second = (each.id for each in scans.scan_candidates(site_store, scan_id))
    label_grains(site_store, [first], label)
    assert site_store.rows()[0].basis == "automatic"
    label_grains(site_store, [second], label)
    assert {row.basis for row in site_store.rows()} == {"reviewed"}
    assert [(row.count, row.basis) for row in site_store.rows("day")] == [(grains, "reviewed")]


def test_an_empty_slide_that_nobody_has_seen_is_automatic(site_store):
    scan(site_store, site_store.slides()[0], [(5.0, "not-pollen")])
    assert {row.basis for row in site_store.rows()} == {"automatic"}
