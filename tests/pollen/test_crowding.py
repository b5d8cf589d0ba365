"""A field that is too crowded to separate says so, all the way to the server."""

import numpy as np
import pytest

import exine
from exine.core.geometry import Rect
from exine.runtime.pollen.analysis import StackCandidate
from exine.runtime.pollen.crowding import is_crowded
from exine.runtime.pollen.interface import Detections
from exine.runtime.reports.counts import count_intervals
from exine.runtime.reports.curves import load_curves
from exine.runtime.reports.methods import provenance
from exine.runtime.station.scan.plan import plan_scan
from exine.runtime.store.drums.drums import add_drum
from exine.runtime.store.drums.mounting import add_slide
from support.bench import open_bench, small_config
from support.commands import InProcess
from support.drawn_crops import field, save
from support.network import Hub, sync
from support.pages import serving
from support.site_store import at, scan


def grid(rows, step, size=30):
    corners = np.mgrid[:rows, :rows].reshape(2, -1).T * step
    return np.hstack([corners, corners + size]).astype(float)


def drawn_carpet(rows, step_um):
    grains = [("grain", x + 30, y + 30, 26) for x, y in grid(rows, step_um)[:, :2]]
    return field(grains, size_um=(rows * step_um + 40,) * 2)[0]


@pytest.mark.parametrize(
    ("boxes", "label", "expected"),
    [
        (grid(0, 30), "Betula", False),
        (grid(9, 30), "Betula", False),
        (grid(2, 22), "Betula", False),
        (grid(3, 20), "Betula", True),
        (grid(3, 20), "not-pollen", False),
        (grid(6, 20), "not-pollen", True),
    ],
    ids=["empty", "touching", "clump", "heap", "lump of dirt", "unrecognised carpet"],
)
def test_what_is_crowded(boxes, label, expected):
    candidates = [StackCandidate(tuple(box), label, 0.5, np.zeros(0), 0, False) for box in boxes]
    assert is_crowded(candidates) == expected


def test_count_says_which_field_is_a_lower_bound(tmp_path):
    thick, loose = drawn_carpet(8, 17), drawn_carpet(4, 32)
    assert exine.GrainCounter(0.5).count_field([thick]).is_crowded
    line = f"count {save(tmp_path / 'a.png', thick)} {save(tmp_path / 'b.png', loose)}"
    run = InProcess(tmp_path / "data")
    fields = run.json(f"{line} --um-per-px 0.5")["fields"]
    assert [each["crowded"] for each in fields] == [True, False]
    *_, first, second, total, note = run(f"{line} --um-per-px 0.5").splitlines()
    assert ["at least" in it for it in (first, second, total)] == [True, False, True]
    assert "too thickly to separate" in note


def test_a_crowded_picture_without_a_grain_has_no_number(real_data, tmp_path):
    said = InProcess(tmp_path / "data")(f"count {real_data}/kidney/formats/aperio-skin.svs")
    assert "unknown" in said
    assert "at least" not in said


def test_a_scan_stores_and_reports_a_crowded_field(tmp_path):
    # The focus follows a crowded layer, and otherwise the made-up grains, which lie at any height.
    config = small_config(slide={"dust_per_mm2": 600})
    plan = plan_scan(config.scan, Rect(0.5, 3, 1.1, 3.15), config.camera.optics.window_mm, 1)
    with open_bench(tmp_path, config) as bench:
        bench.model.detect = lambda picture, _: Detections(grid(6, 20) + 60, np.ones(36))
        bench.run(plan=plan)
        assert all(row.is_crowded for row in bench.fields)
        assert f"{len(plan.fields)} too crowded" in bench.scan.describe()
        first, second = count_intervals(bench.store, "roof", "1h")[:2]
        assert ("lower-bound" in first.flags, "lower-bound" in second.flags) == (True, False)


@pytest.mark.parametrize(
    ("is_reversed", "hours"), [(False, [4, 5, 6, 7]), (True, [16, 17, 18, 19])]
)
def test_only_the_crowded_hours_are_flagged_everywhere(site_store, tmp_path, is_reversed, hours):
    drum = add_drum(site_store, "roof", at("2026-04-06 00:00"), at("2026-04-07 00:00"))
    slide = add_slide(site_store, drum.name, 0, is_reversed=is_reversed)
    # The third field reaches from 9.6 to 14.4 mm, and an hour is 2 mm.
    scan(site_store, slide, [10.0, 30.0], crowded=[2])
    flagged = [row.start.hour for row in site_store.rows() if "lower-bound" in row.flags]
    assert flagged == hours
    [day] = site_store.rows("day", "Betula")
    assert (day.count, "lower-bound" in day.flags) == (2, True)
    assert "lower bounds" in provenance(load_curves(site_store, "roof", "day"))
    with serving(site_store.data_dir) as web:
        assert "1 too crowded" in web.text(f"/slide?name={slide.name}")
        assert "automatic lower bound" in web.text("/reports")
    with Hub(tmp_path / "server") as hub:
        hub.connect(site_store)
        sync(site_store)
        assert "lower-bound" in hub.counts(taxon="total")[0]["flags"]
        hub.assert_equals(site_store)
