from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exine.core.errors import ClockChangeError, InputError
from exine.runtime.counts.clock import SiteClock

at = datetime.fromisoformat
MADRID = SiteClock(ZoneInfo("Europe/Madrid"))
ZONES = ["Europe/Madrid", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Santiago", "UTC"]
CHANGES = [date(2026, *day) for day in [(3, 29), (10, 25), (4, 5), (10, 4), (9, 6)]]


def test_a_local_time_must_have_happened_once():
    with pytest.raises(InputError, match="did not exist"):
        MADRID.seconds(at("2026-03-29 02:30"))
    with pytest.raises(ClockChangeError, match="happened twice") as refusal:
        MADRID.seconds(at("2026-10-25 02:30"))
    choices = refusal.value.before, refusal.value.after
    assert [f"{choice:%H:%M%z}" for choice in choices] == ["02:30+0200", "02:30+0100"]
    first, second = (MADRID.seconds(at(f"2026-10-25 02:30+0{offset}:00")) for offset in (2, 1))
    assert second - first == 3600


@pytest.mark.parametrize(
    ("day", "step_h", "lengths_h"),
    [
        (date(2026, 3, 29), 2, [2, 1] + [2] * 10),
        (date(2026, 3, 29), 3, [2] + [3] * 7),
        (date(2026, 10, 25), 2, [2, 3] + [2] * 10),
        (date(2026, 10, 25), 3, [4] + [3] * 7),
    ],
)
def test_intervals_keep_to_the_wall_clock(day, step_h, lengths_h):
    assert (np.diff(MADRID.edges_s(day, day, step_h)) / 3600).tolist() == lengths_h


@given(st.sampled_from(ZONES), st.sampled_from(CHANGES), st.sampled_from([0, 2, 6, 23]))
def test_hours_make_up_every_step_and_every_step_makes_up_days(zone, day, day_start_hour):
    clock = SiteClock(ZoneInfo(zone), day_start_hour)
    first, last = day - timedelta(days=2), day + timedelta(days=1)
    hours, days = (clock.edges_s(first, last, step_h) for step_h in (1, 24))
    assert np.diff(hours).max() == 3600
    for step_h in (2, 3):
        assert set(days) <= set(clock.edges_s(first, last, step_h)) <= set(hours)
    for hour in hours[:-1]:
        offset = int(days.searchsorted(hour, "right")) - 1
        assert clock.day_of(hour) == first + timedelta(days=offset)
