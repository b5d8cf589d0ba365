import pytest

from exine.core.errors import InputError
from exine.runtime.store.counts.manual import add_manual_count, retract_manual_count
from exine.runtime.store.drums.drums import correct_drum
from exine.runtime.store.drums.mounting import correct_slide, remove_slide
from exine.runtime.store.drums.samples import add_sample
from exine.runtime.store.journal import Signature
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.undo import undo_labels
from exine.runtime.store.scans.scans import scan_candidates
from support.ledger import BY, at, scan, sweeps

FIELDS = sweeps(count=1, width_mm=24)


def test_a_manual_count_follows_the_tape_and_overrules_a_scan(ledger):
    (slide,) = ledger.slides()
    scan(ledger, slide, [1.0], FIELDS)
    add_manual_count(ledger, slide.name, {"betula": [0, 12, *[0] * 10]}, area_mm2=86.4)
    (day,) = ledger.rows("day", "Betula")
    assert day.grains_per_m3 == pytest.approx(46.6667 * 12 / 86.4, rel=1e-5)
    assert (day.basis, day.flags, day.limits) == ("reviewed", ("manual",), "poisson")
    assert {row.status for row in ledger.rows("1h")} == {"too-coarse"}
    assert ledger.rows("day", "Alnus")[0].grains_per_m3 == 0
    correct_slide(ledger, slide.name, is_reversed=True, by=BY)
    assert ledger.found("2h") == {"2026-04-06 02:00+00:00": 12}
    later = {"start": at("2026-04-06 01:00"), "stop": at("2026-04-07 01:00")}
    correct_drum(ledger, slide.drum, **later, by=BY)
    assert ledger.found("2h") == {"2026-04-06 02:00+00:00": 6, "2026-04-06 04:00+00:00": 6}
    assert "other-edges" in ledger.rows("2h")[1].flags
    retract_manual_count(ledger, slide.name, by=BY)
    assert sum(ledger.found().values()) == 1


def test_a_timed_sample_can_be_counted_by_eye(ledger):
    times = at("2026-04-06 10:00"), at("2026-04-06 11:00")
    slide = add_sample(ledger, "roof", *times, air_m3=2, width_mm=10, height_mm=8)
    add_manual_count(ledger, slide.name, {"Betula": [30]}, area_mm2=40)
    assert [row.grains_per_m3 for row in ledger.rows()] == [30]
    with pytest.raises(InputError, match="manual count"):
        remove_slide(ledger, slide.name, by=BY)


@pytest.mark.parametrize(
    ("counts", "area_mm2", "cause"),
    [
        ({"Betula": [1, 2]}, 80, "24 or 12 or 8 or 1"),
        ({"Betula": [-1]}, 80, "whole"),
        ({"Betula": [1], "betula": [2]}, 80, "once"),
        ({"Betula": [1]}, 700, "672"),
        ({}, 80, "Give a count"),
    ],
)
def test_a_bad_manual_count_is_refused(ledger, counts, area_mm2, cause):
    with pytest.raises(InputError, match=cause):
        add_manual_count(ledger, ledger.slides()[0].name, counts, area_mm2=area_mm2)


def test_undo_steps_back_through_one_persons_labels(ledger):
    scan_ids = [scan(ledger, it, [1.0], FIELDS) for it in ledger.slides(stop="2026-04-08 00:00")]

    def grains():
        return [grain for scan_id in scan_ids for grain in scan_candidates(ledger, scan_id)]

    first, second = (grain.id for grain in grains())
    label_grains(ledger, [first], "Alnus", by=BY)
    label_grains(ledger, [first, second], "Corylus", by=BY)
    assert undo_labels(ledger, by=BY) == ("Corylus", {first: "Alnus", second: None})
    label_grains(ledger, [first, second], "Pinus", by=BY)
    label_grains(ledger, [second], "Olea", by=Signature(who="another"))
    undo_labels(ledger, by=BY)
    assert [grain.label for grain in grains()] == ["Alnus", "Olea"]
    undo_labels(ledger, by=BY)
    assert [grain.label for grain in grains()] == ["Betula", "Olea"]
    with pytest.raises(InputError, match="no label left"):
        undo_labels(ledger, by=BY)
