"""Worked concentrations, through the store and the report."""

import json

import pytest
from scipy.stats import chi2

from exine.core.geometry import Rect
from support.site_store import bands, scan, sweeps

RANDOM = [Rect(0.096 * i, i % 12, 0.096 * (i + 1), i % 12 + 1.65669925) for i in range(500)]
# Name: step, pattern, fields, the unreadable among them, grains, flow, area.
CASES = {
    "T1": ("day", "sweeps", sweeps(), (), 100, 10, 86.4),
    "T2": ("1h", "sweeps", sweeps(), (), 10, 10, 3.6),
    "T3": ("2h", "sweeps", sweeps(), (), 10, 10, 7.2),
    "T4": ("day", "bands", bands(), (), 100, 10, 75.6),
    "T5": ("2h", "bands", bands(), (), 10, 10, 6.3),
    "T6": ("day", "random", RANDOM, (), 100, 10, 79.521564),
    "T7": ("day", "whole", [Rect(0, 0, 48, 14)], (), 1440, 10, 672),
    "T8": ("day", "sweeps", sweeps(), (), 100, 13.5, 86.4),
    "T9": ("day", "sweeps", sweeps(), range(30, 40), 75, 10, 64.8),
    "T10": ("day", "sweeps", sweeps(), (), 0, 10, 86.4),
    "T11": ("1h", "sweeps", sweeps(), (), 0, 10, 3.6),
    "T12": ("day", "sweeps", sweeps(3), (), 100, 10, 64.8),
}


def first_row(site_store, name):
    step, pattern, fields, unreadable, count, flow_l_min, _ = CASES[name]
    (slide,) = site_store.slides(flows_l_min=[flow_l_min], accept_odd=True)
    scan(site_store, slide, [1.9] * count, fields, pattern=pattern, unreadable=unreadable)
    return site_store.rows(step)[0]


@pytest.mark.parametrize("name", CASES)
def test_against_the_formula(site_store, name):
    count, flow_l_min, area_mm2 = CASES[name][-3:]
    air_m3 = flow_l_min / 1000 * 60 * 24 * area_mm2 / (48 * 14)
    low = chi2.ppf(0.025, 2 * count) / 2 if count else 0
    high = chi2.ppf(0.975, 2 * count + 2) / 2
    row = first_row(site_store, name)
    assert (row.status, row.count, row.limits) == ("counted", count, "poisson")
    assert (row.area_mm2, row.air_m3) == pytest.approx((area_mm2, air_m3))
    assert (row.grains_per_m3, row.low, row.high) == pytest.approx(
        (count / air_m3, low / air_m3, high / air_m3)
    )


@pytest.mark.parametrize("name", CASES)
def test_against_the_worked_table(site_store, real_data, name):
    cases = json.loads((real_data / "counts/concentration-cases.json").read_text())["cases"]
    (case,) = (case for case in cases if case["name"].split()[0] == name)
    row = first_row(site_store, name)
    assert row.count == case["count"]
    assert (row.area_mm2, row.air_m3) == pytest.approx((case["area_mm2"], case["volume_m3"]))
    assert row.grains_per_m3 == pytest.approx(case["conc"], abs=1e-4)
    assert [row.low, row.high] == pytest.approx(case["ci95"], abs=1e-3)
