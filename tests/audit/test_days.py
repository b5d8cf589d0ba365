"""An audit gives a taxon a value on a day only from the evidence of that day."""

from collections import Counter

import numpy as np
import pytest
from sqlalchemy import delete, select, update

from exine.runtime.store import tables
from exine.runtime.store.audit.audits import draw_audit
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import scans
from support.site_store import scan, sweeps

DRUM = "roof-2026-04-06"
FIELDS = sweeps(count=1, height_mm=1.8, width_mm=12)


def audit_days(store, days, model_label=lambda truth: "unidentified", taxa=(), **options):
    """Each day lists its candidates' true labels. Returns each day's answers, counted."""
    random, truth, day_of = np.random.default_rng(0), {}, {}
    slides = store.slides(stop=f"2026-04-{6 + len(days):02} 00:00")
    for day, (slide, labels) in enumerate(zip(slides, days, strict=True)):
        kinds = dict(zip(random.uniform(0, 48, len(labels)).tolist(), labels, strict=True))
        grains = [(x_mm, model_label(label)) for x_mm, label in kinds.items()]
        for each in scans.scan_candidates(store, scan(store, slide, grains, FIELDS, taxa=taxa)):
            truth[each.id], day_of[each.id] = kinds[each.x_mm], day
    drawn = draw_audit(store, DRUM, seed=0, **options).drawn
    for label in {truth[each] for each in drawn}:
        label_grains(store, [each for each in drawn if truth[each] == label], label)
    return [Counter(truth[it] for it in drawn if day_of[it] == day) for day in range(len(days))]


def counts(store, taxon):
    return [row.count for row in store.rows("day", taxon)]


@pytest.mark.parametrize("called", ["unidentified", "Betula"])
def test_a_day_of_birch_has_no_grass_from_the_next(site_store, called):
    audit_days(site_store, [["Betula"] * 500, ["Poaceae"] * 400], lambda truth: called)
    assert (counts(site_store, "Betula"), counts(site_store, "Poaceae")) == ([500, 0], [0, 400])
    first = site_store.rows("day", "Poaceae")[0]
    assert (first.grains_per_m3, first.low, first.basis) == (0, 0, "audited")
    assert 0 < first.high * first.air_m3 < 25


def test_grass_that_begins_in_mid_week_is_zero_before(site_store):
    before = ["Betula"] * 150 + ["Alnus"] * 50 + ["not-pollen"] * 50
    answers = audit_days(site_store, [before] * 3 + [before + ["Poaceae"] * 200] * 4)
    assert [day.total() for day in answers] == pytest.approx([29] * 3 + [53] * 4, abs=6)
    grass = site_store.rows("day", "Poaceae")
    assert [(day.grains_per_m3, day.low) for day in grass[:3]] == [(0, 0)] * 3
    assert all(day.low < 200 / day.air_m3 < day.high for day in grass[3:])
    for step in ("day", "1h"):
        total, *taxa = (
            [row.grains_per_m3 for row in site_store.rows(step, taxon)]
            for taxon in ("total", "Betula", "Alnus", "Poaceae")
        )
        assert np.sum(taxa, axis=0) == pytest.approx(total)


@pytest.mark.parametrize("taxa", [(), ("Betula",)])
def test_a_day_without_answers_has_unidentified_pollen_and_no_zero(site_store, taxa):
    birch = ["Betula"] * 900
    answers = audit_days(site_store, [birch, ["Betula"] * 3, birch], taxa=taxa, size=20)
    assert not answers[1]
    assert counts(site_store, "total") == [900, 3, 900]
    assert site_store.rows("day", "unidentified")[1].count == 3
    statuses = [day.status for day in site_store.rows("day", "Betula")]
    assert statuses == ["counted", "taxon-unknown", "counted"]


def test_a_taught_model_speaks_for_a_day_without_answers(site_store):
    days = [["Betula"] * 900, ["Betula"] * 3, ["Betula"] * 900]
    assert not audit_days(site_store, days, lambda truth: truth, ("Betula",), size=20)[1]
    with site_store.writing() as connection:
        connection.execute(update(tables.candidates).values(model_label="Alnus"))
    quiet = site_store.rows("day", "Betula")[1]
    assert (quiet.status, quiet.count, quiet.low) == ("counted", 3, 0)


def test_a_day_of_debris_that_looks_like_pollen_is_corrected_by_its_own_answers(site_store):
    audit_days(site_store, [["not-pollen"] * 500, ["Betula"] * 500])
    assert counts(site_store, "total") == pytest.approx([0, 500], abs=25)
    assert not site_store.rows("day", "Betula")[0].count


def test_turning_a_slide_round_queues_every_slide_of_its_audit(site_store):
    audit_days(site_store, [["Betula"] * 50] * 2, size=20)
    with site_store.writing() as connection:
        connection.execute(delete(tables.changed_spans))
        first = update(tables.slides).where(tables.slides.c.piece == 0)
        connection.execute(first.values(is_reversed=True))
        assert len(connection.execute(select(tables.changed_spans)).all()) == 2


def test_a_drum_whose_answers_are_all_debris_has_no_pollen(site_store):
    audit_days(site_store, [["not-pollen"] * 50] * 2, taxa=("Betula",), size=20)
    assert counts(site_store, "total") == counts(site_store, "Betula") == [0, 0]
    assert all(0 < day.high < np.inf for day in site_store.rows("day", "Betula"))
