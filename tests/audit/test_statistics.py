import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exine.runtime.counts.audit_design import design
from support.audit_weeks import Case, Dirty, audited_week, dirty_scores, dirty_week, scores_of


def test_the_limits_hold_where_the_score_tells_nothing():
    scores = scores_of(Case(), 60)
    assert scores["within"] >= 0.85
    assert min(scores["holds_air"], scores["days"], scores["hours"]) >= 0.9
    assert scores["half_width"] < 0.13


def test_hours_without_pollen_lose_their_false_grains():
    assert scores_of(Case(season="bursts"), 20)["left"] < 0.03


def test_weeding_after_the_draw_gives_no_bias():
    assert abs(scores_of(Case(after=0.6), 40)["bias"]) < 0.025


def test_weeding_out_every_false_grain_leaves_the_total_of_the_draw():
    for seed in range(8):
        weeks = (audited_week(Case(after=share), seed) for share in (0, 1))
        plain, weeded = (week["week", "total"][0] for week in weeks)
        assert weeded == pytest.approx(plain, rel=1e-3)


def test_among_real_debris_no_taxon_precedes_its_onset_and_the_limits_hold():
    scores = dirty_scores(Dirty(), 12)
    assert scores["before_onset"] == 0
    assert min(scores["days"], scores["taxa"], scores["onset"]) >= 0.93
    assert scores["half_width"] < 0.15


def test_grains_that_look_unlike_make_the_taxa_truer_and_bring_none_forward():
    random = np.random.default_rng(0)
    looks = tuple(random.normal(3 * it, 1, (50, 7)) for it in np.eye(7))
    plain, grouped = dirty_scores(Dirty(), 6), dirty_scores(Dirty(looks=looks), 6)
    assert grouped["taxon_error"] < 0.8 * plain["taxon_error"]
    assert (grouped["before_onset"], grouped["taxa"] >= 0.93) == (0, True)


@pytest.mark.parametrize("named_right", [None, 0.9])
def test_the_taxa_add_up_to_the_total(named_right):
    for seed in range(3):
        mean, low, high, _ = dirty_week(
            Dirty(named_right, overlooks=0.1, asks_more=seed > 0), seed
        )[0]
        assert mean[1:].sum(axis=0) == pytest.approx(mean[0])
        assert ((low >= 0) & (low <= mean) & (mean < high)).all()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 400), max_size=25), st.integers(20, 500))
def test_every_stratum_is_asked_about_twice_or_wholly(sizes, size):
    random = np.random.default_rng(0)
    labels = np.repeat(np.array(["not-pollen", *map(str, range(24))][: len(sizes)], str), sizes)
    crowds = random.integers(1, 9, len(labels)).astype(float)
    hours = random.integers(0, 168, len(labels))
    strata, drawn, _ = design(labels, random.random(len(labels)), crowds, hours, size, random)
    assert min(size, len(labels)) <= len(set(drawn)) == len(drawn) <= max(size, 2 * len(sizes))
    members = np.bincount(strata)
    assert (np.bincount(strata[drawn], minlength=len(members)) >= members.clip(1, 2)).all()
