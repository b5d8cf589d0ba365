"""`exine report compare`. The expected statistics come from scipy, on pairs that are made here."""

from collections import defaultdict
from datetime import date, datetime, timedelta
from statistics import fmean

import numpy as np
import pytest
from scipy import linalg, stats

from exine.runtime.counts.agreement import agreement
from exine.runtime.store.counts.manual import add_manual_count
from exine.runtime.store.review.decisions import label_grains
from support.commands import InProcess
from support.network import grain_ids
from support.site_store import scan


@pytest.fixture
def exine(site_store):
    return InProcess(site_store.data_dir)


@pytest.fixture
def import_days(exine, tmp_path):
    def import_days(site, betula, options="--timezone UTC", first=date(2025, 4, 1)):
        lines = (f"{first + timedelta(n)},{value}" for n, value in enumerate(betula))
        (tmp_path / "days.csv").write_text("\n".join(["date,Betula", *lines]))
        exine(f"import {tmp_path}/days.csv --site {site} {options}")

    return import_days


def main_axis_slope(a, b):
    """With equal errors, Deming's line is the first singular vector."""
    direction = linalg.svd(np.column_stack([b - b.mean(), a - a.mean()]), full_matrices=False)[2][0]
    return direction[1] / direction[0]


def by_scipy(a, b):
    size, slope, difference = len(a), main_axis_slope(a, b), stats.describe(a - b)
    left_out = np.array([main_axis_slope(np.delete(a, n), np.delete(b, n)) for n in range(size)])
    error = stats.sem(size * slope - (size - 1) * left_out)
    low, high = stats.t.interval(0.95, size - 2, slope, error)
    spread = 1.96 * difference.variance**0.5
    return {
        "pairs": size,
        "ratio": a.sum() / b.sum(),
        "r2": stats.pearsonr(a, b).statistic ** 2,
        "rank_correlation": stats.spearmanr(a, b).statistic,
        "slope": slope,
        "slope_low": low,
        "slope_high": high,
        "intercept": a.mean() - slope * b.mean(),
        "bias": difference.mean,
        "agreement_low": difference.mean - spread,
        "agreement_high": difference.mean + spread,
        "median_difference_percent": np.median(
            [200 * abs(x - y) / (x + y) for x, y in zip(a, b, strict=True) if x + y]
        ),
    }


def assert_agrees_with_scipy(figures, a, b):
    expected = by_scipy(a, b)
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def means_of(path, step_h):
    """A day needs 18 hours, and 3 h need two."""
    hours = defaultdict(list)
    for line in path.read_text().splitlines()[1:]:
        time, cell = line.replace("'", "").split(",")
        moment = datetime.fromisoformat(time)
        if cell.strip().lower() not in ("", "nan", "na"):
            hours[moment.date(), moment.hour // step_h].append(float(cell))
    least = 18 if step_h == 24 else 2
    return {key: round(fmean(it), 9) for key, it in hours.items() if len(it) >= least}


def test_payernes_instruments(exine, real_data):
    paths = {
        it: real_data / f"counts/payerne-{it}-hourly.csv" for it in ("trap1", "trap2", "poleno")
    }
    for site, path in paths.items():
        exine(f"import {path} --site {site} --timezone UTC")
    for other in ("trap2", "poleno"):
        for step, step_h in (("day", 24), ("3h", 3)):
            a, b = means_of(paths["trap1"], step_h), means_of(paths[other], step_h)
            pairs = np.array([(a[key], b[key]) for key in a if key in b])
            line = f"report compare --site trap1 --with {other} --step {step} --taxon total"
            assert_agrees_with_scipy(exine.json(line)["taxa"][0], *pairs.T)


def test_counts_with_many_ties_agree_with_scipy():
    random = np.random.default_rng(0)
    air = random.gamma(0.5, 6, 60)
    a, b = random.poisson([1.4 * air, air]).astype(float)
    assert_agrees_with_scipy(vars(agreement(a, b)), a, b)


@pytest.mark.parametrize(("other_variance", "share"), [(0, 1), (2, 0.5), (6, 0.25)])
def test_counting_explains_its_share(other_variance, share):
    random = np.random.default_rng(1)
    air = random.uniform(100, 300, 4000)
    a, b = random.poisson([air + random.normal(0, np.sqrt(other_variance * air)), air]) / 2
    assert agreement(a, b, (a + b) / 2).explained_by_counting == pytest.approx(share, rel=0.06)


@pytest.mark.parametrize(
    ("a", "b", "defined"),
    [
        ([], [], set()),
        ([0, 0, 0], [0, 0, 0], {"bias", "agreement_low", "agreement_high"}),
        ([2, 4], [0, 0], {"bias", "median_difference_percent"}),
    ],
)
def test_what_the_pairs_do_not_define_is_missing(a, b, defined):
    figures = vars(agreement(np.array(a, float), np.array(b, float)))
    assert {name for name, it in figures.items() if isinstance(it, float)} == defined


def test_only_days_that_both_sites_have_are_paired(exine, import_days, tmp_path):
    import_days("x", [900, 10, "", 20, 100, 0])
    import_days("y", [20, 700, 40, 50, 0, 800], first=date(2025, 4, 2))
    line = "report compare --site x --with Y --taxon betula"
    (betula,) = exine.json(line)["taxa"]
    assert (betula["pairs"], betula["pairs_above_zero"], betula["ratio"]) == (4, 3, 130 / 110)
    assert betula["levels"] == {"days": 3, "same": pytest.approx(1 / 3), "within_one": 1}
    assert betula["explained_by_counting"] is None
    (betula,) = exine.json(f"{line} --air-m3-per-h 0.05 --with-air-m3-per-h 0.05")["taxa"]
    assert betula["explained_by_counting"] == pytest.approx(240 / 1.2 / (10**2 + 20**2 + 50**2))
    assert "no conformity" in exine(f"{line} --html {tmp_path}/out.html")
    assert (tmp_path / "out.html").read_text().count("<figure") == 3


def test_the_seasons_shift(exine, import_days):
    season = [0] * 9 + [5, 20, 90, 30, 5] + [0] * 9
    import_days("x", [0, 0, *season])
    import_days("y", season)
    (betula,) = exine.json("report compare --site x --with y")["taxa"]
    assert betula["season_shifts"] == [{"year": 2025, "days": 23, "start": 2, "peak": 2, "end": 2}]


def test_sites_whose_days_differ_pair_only_by_the_hour(exine, tmp_path):
    lines = (f"2025-04-0{1 + n // 24}T{n % 24:02}:00Z,{n}" for n in range(72))
    (tmp_path / "hours.csv").write_text("\n".join(["time,Betula", *lines]))
    for site, zone in (("x", "UTC"), ("y", "America/Denver")):
        exine(f"import {tmp_path}/hours.csv --site {site} --timezone {zone}")
    assert "begin at different moments" in exine.refusal("report compare --site x --with y")
    for sides in ("x --with y", "y --with x"):
        (betula,) = exine.json(f"report compare --site {sides} --step 1h")["taxa"]
        assert (betula["pairs"], betula["bias"]) == (72, 0)


def test_the_machine_against_a_reader_and_a_reader_against_another(site_store, exine):
    slides = site_store.slides(stop="2026-04-10 00:00", name="W")
    for slide, grains in zip(slides, (2, 4, 6, 50), strict=True):
        scan(site_store, slide, [1.0] * grains)
        for reader, times in (("Anna", 2), ("Ben", 3)) if grains < 50 else ():
            options = {"reader": reader, "is_check": reader == "Ben" or grains > 2}
            add_manual_count(
                site_store, slide.name, {"Betula": [times * grains]}, area_mm2=86.4, **options
            )

    def ratio(options):
        (betula,) = exine.json(f"report compare --site roof --taxon Betula {options}")["taxa"]
        assert betula["pairs"] == 3
        return pytest.approx(betula["ratio"])

    assert ratio("--with-reader anna") == 1 / 2
    assert ratio("--with-reader Anna --step slide") == 1 / 2
    assert ratio("--reader Ben --with-reader Anna") == 3 / 2
    assert ratio("--reader Anna") == 2 / 3
    assert ratio("") == 12 / (4 + 12 + 18)
    exine("manual add W-0 Betula=16 --area-mm2 86.4 --check --reader Ben")
    assert ratio("--reader Ben --with-reader Anna") == (16 + 12 + 18) / 24
    exine("manual add W-1 Alternaria=9 --area-mm2 86.4 --reader Anna")
    assert ratio("--with-reader Anna") == 1 / 2


def test_single_check_counts_pair_by_the_slide(site_store, exine):
    slides = site_store.slides("2026-04-06 12:00", "2026-04-10 16:00")
    for slide, grains in zip(slides[::2], (10, 30, 4), strict=True):
        scan(site_store, slide, [1.0] * grains)
        area_mm2 = 0.9 * slide.deposit.width_mm
        add_manual_count(
            site_store, slide.name, {"Betula": [grains // 2]}, area_mm2=area_mm2, is_check=True
        )
    report = exine.json("report compare --site roof --taxon Betula")
    (betula,) = report["taxa"]
    assert (report["step"], betula["pairs"], betula["slope"]) == ("slide", 3, pytest.approx(1))
    assert "by the step slide" in exine("report compare --site roof --step day")
    assert report["methods"].count("by the model") == 1
    assert exine.json("report compare --site roof --taxon Betula") == report  # From the cache.
    [family] = exine.json("report compare --site roof --taxon Betulaceae")["taxa"]
    assert family | {"taxon": "Betula", "levels": betula["levels"]} == betula

    def ratio():
        return exine.json("report compare --site roof --taxon Betula")["taxa"][0]["ratio"]

    assert ratio() == pytest.approx(1)
    label_grains(site_store, grain_ids(site_store, slides[2]), "not-pollen")
    after_review = ratio()
    exine(f"manual add {slides[2].name} Betula=0 --area-mm2 43.2 --check")
    assert (after_review < 0.8, ratio()) == (True, pytest.approx(1))


def test_a_comparison_that_cannot_be_made_says_why(exine, import_days):
    import_days("x", [1, 2])
    import_days("y", [1, 2], first=date(2020, 1, 1))
    for options, cause in [
        ("--site x", "No slide of x was counted by eye"),
        ("--site x --with z", "no site named 'z'"),
        ("--site x --with y", "no day in common: x has 2025-04-01 to 2025-04-02"),
        ("--site x --with x --taxon Olea", "Neither side has 'Olea'"),
        ("--site x --with x --air-m3-per-h 0", "above zero"),
    ]:
        assert cause in exine.refusal(f"report compare {options}")
