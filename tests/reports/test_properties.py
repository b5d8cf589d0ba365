"""Random drums against a plain calculation, grain by grain."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exine.runtime.store.drums.drums import add_drum
from exine.runtime.store.drums.mounting import add_slide
from support.site_store import SiteStore, at, scan, sweeps


@settings(max_examples=30)
@given(
    zone=st.sampled_from(["Europe/Madrid", "Asia/Kathmandu", "America/St_Johns"]),
    day_start_hour=st.sampled_from([0, 6]),
    week=st.sampled_from(["2026-03-27", "2026-10-23"]),
    start_min=st.integers(0, 1439),
    length_min=st.integers(1, 72 * 60),
    start_mark_mm=st.floats(0, 6),
    seed=st.integers(0, 2**16),
)
def test_every_grain_and_square_millimetre_counts_once_at_every_step(
    tmp_path_factory, zone, day_start_hour, week, start_min, length_min, start_mark_mm, seed
):
    random = np.random.default_rng(seed)
    start = at(f"{week} 00:00+00:00") + timedelta(minutes=start_min)
    stop = start + timedelta(minutes=length_min)
    times = []
    with SiteStore(tmp_path_factory.mktemp("data"), zone, day_start_hour) as site_store:
        drum = add_drum(site_store, "roof", start, stop, start_mark_mm=start_mark_mm)
        for piece in range(drum.tape.piece_count):
            is_reversed, places_mm = bool(random.integers(2)), random.uniform(0, 48, 20)
            slide = add_slide(site_store, drum.name, piece, is_reversed=is_reversed)
            scan(site_store, slide, places_mm.tolist(), sweeps(1, 1.5, random.uniform(5, 20)))
            along_mm = 48 * piece + (48 - places_mm if is_reversed else places_mm) - start_mark_mm
            times += [start + timedelta(hours=mm / 2) for mm in along_mm]
        exposed = [time for time in times if start <= time < stop]
        for step in ("1h", "2h", "3h", "day"):
            rows = site_store.rows(step)
            expected = Counter(
                row.start for row in rows for t in exposed if row.start <= t < row.end
            )
            assert {row.start: row.count for row in rows if row.count} == expected
            assert expected.total() == len(exposed)
            assert sum(row.area_mm2 for row in rows) == pytest.approx(
                length_min / 30 * 1.5, abs=1e-4
            )
            for row in rows:
                if row.status == "counted":
                    assert row.grains_per_m3 == pytest.approx(row.count / row.air_m3, rel=1e-4)
                    assert row.low <= row.grains_per_m3 < row.high
            day = rows[-1].start.date()
            within = site_store.rows(step, first_day=day, last_day=day)
            assert all(row in within for row in rows if row.start in {it.start for it in within})
