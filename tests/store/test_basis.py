import pytest

from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import scans
from support.ledger import scan


@pytest.mark.parametrize(("label", "grains"), [("Betula", 2), ("not-pollen", 0)])
def test_the_empty_hours_of_a_wholly_reviewed_slide_are_reviewed(ledger, label, grains):
    scan_id = scan(ledger, ledger.slides()[0], [5.0, 25.0])
    first, second = (each.id for each in scans.scan_candidates(ledger, scan_id))
    label_grains(ledger, [first], label)
    assert ledger.rows()[0].basis == "automatic"
    label_grains(ledger, [second], label)
    assert {row.basis for row in ledger.rows()} == {"reviewed"}
    assert [(row.count, row.basis) for row in ledger.rows("day")] == [(grains, "reviewed")]


def test_an_empty_slide_that_nobody_has_seen_is_automatic(ledger):
    scan(ledger, ledger.slides()[0], [(5.0, "not-pollen")])
    assert {row.basis for row in ledger.rows()} == {"automatic"}
