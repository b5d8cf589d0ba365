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
from support.site_store import BY, at, scan, sweeps

FIELDS = sweeps(count=1, width_mm=24)


def test_a_manual_count_follows_the_tape_and_overrules_a_scan(site_store):
    (slide,) = site_store.slides()
    scan(site_store, slide, [1.0], FIELDS)
    add_manual_count(site_store, slide.name, {"betula": [0, 12, *[0] * 10]}, area_mm2=86.4)
    (day,) = site_store.rows("day", "Betula")
    assert day.grains_per_m3 == pytest.approx(46.6667 * 12 / 86.4, rel=1e-5)
    assert (day.basis, day.flags, day.limits) == ("reviewed", ("manual",), "poisson")
    assert {row.status for row in site_store.rows("1h")} == {"too-coarse"}
    assert site_store.rows("day", "Alnus")[0].grains_per_m3 == 0
    correct_slide(site_store, slide.name, is_reversed=True, by=BY)
    assert site_store.found("2h") == {"2026-04-06 02:00+00:00": 12}
    later = {"start": at("2026-04-06 01:00"), "stop": at("2026-04-07 01:00")}
    correct_drum(site_store, slide.drum, **later, by=BY)
    assert site_store.found("2h") == {"2026-04-06 02:00+00:00": 6, "2026-04-06 04:00+00:00": 6}
    assert "other-edges" in site_store.rows("2h")[1].flags
    retract_manual_count(site_store, slide.name, by=BY)
    assert sum(site_store.found().values()) == 1


def test_a_timed_sample_can_be_counted_by_eye(site_store):
    times = at("2026-04-06 10:00"), at("2026-04-06 11:00")
    slide = add_sample(site_store, "roof", *times, air_m3=2, width_mm=10, height_mm=8)
    add_manual_count(site_store, slide.name, {"Betula": [30]}, area_mm2=40)
    assert [row.grains_per_m3 for row in site_store.rows()] == [30]
    with pytest.raises(InputError, match="manual count"):
        remove_slide(site_store, slide.name, by=BY)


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
def test_a_bad_manual_count_is_refused(site_store, counts, area_mm2, cause):
    with pytest.raises(InputError, match=cause):
        add_manual_count(site_store, site_store.slides()[0].name, counts, area_mm2=area_mm2)


def test_undo_steps_back_through_one_persons_labels(site_store):
    scan_ids = [
        scan(site_store, it, [1.0], FIELDS) for it in site_store.slides(stop="2026-04-08 00:00")
    ]

    def grains():
        return [grain for scan_id in scan_ids for grain in scan_candidates(site_store, scan_id)]

    first, second = (grain.id for grain in grains())
    label_grains(site_store, [first], "Alnus", by=BY)
    label_grains(site_store, [first, second], "Corylus", by=BY)
    assert undo_labels(site_store, by=BY) == ("Corylus", {first: "Alnus", second: None})
    label_grains(site_store, [first, second], "Pinus", by=BY)
    label_grains(site_store, [second], "Olea", by=Signature(who="another"))
    undo_labels(site_store, by=BY)
    assert [grain.label for grain in grains()] == ["Alnus", "Olea"]
    undo_labels(site_store, by=BY)
    assert [grain.label for grain in grains()] == ["Betula", "Olea"]
    with pytest.raises(InputError, match="no label left"):
        undo_labels(site_store, by=BY)
