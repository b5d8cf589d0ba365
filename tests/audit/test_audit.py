from datetime import date

import numpy as np
import pytest
from sqlalchemy import delete, select, update

from exine.core.errors import InputError
from exine.core.findings import FieldResult
from exine.runtime.store import tables
from exine.runtime.store.audit.audits import draw_audit, get_audit
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.undo import undo_labels
from exine.runtime.store.review.whole_fields import add_grain, check_field, get_whole_field
from exine.runtime.store.scans import scans
from support.commands import InProcess
from support.site_store import BY, begin, candidate, scan, sweeps

DRUM = "roof-2026-04-06"
FIELDS = sweeps(count=1, height_mm=1.8, width_mm=12)


class Week:
    """Two slides with 20 false grains an hour, and 100 true ones an hour from 08:00 to 14:00."""

    def __init__(self, site_store):
        self.site_store, self.truth = site_store, {}
        self.slides = site_store.slides(stop="2026-04-08 00:00")
        random = np.random.default_rng(1)
        for slide in self.slides:
            kinds = dict.fromkeys(random.uniform(0, 48, 480), "not-pollen")
            kinds |= dict.fromkeys(random.uniform(16, 28, 450), "Betula")
            kinds |= dict.fromkeys(random.uniform(16, 28, 150), "Alnus")
            scan_id = scan(site_store, slide, list(kinds), FIELDS)
            self.truth |= {
                it.id: kinds[it.x_mm] for it in scans.scan_candidates(site_store, scan_id)
            }

    def answer(self, ids):
        for label in {self.truth[each] for each in ids}:
            label_grains(
                self.site_store, [each for each in ids if self.truth[each] == label], label
            )

    def audit(self, seed=0):
        audit = draw_audit(self.site_store, DRUM, seed=seed)
        self.answer(audit.drawn)
        return audit

    def counted(self, taxon="total"):
        return sum(row.count for row in self.site_store.rows("day", taxon))

    def of_kind(self, label):
        return [each for each, kind in self.truth.items() if kind == label]


@pytest.fixture
def week(site_store):
    return Week(site_store)


def bases(site_store):
    return [row.basis for row in site_store.rows("day")]


def test_an_audit_corrects_each_taxon_and_empties_the_hours_without_pollen(site_store, week):
    audit = draw_audit(site_store, DRUM, seed=0)
    assert (audit.candidates, len(set(audit.drawn))) == (2160, 300)
    week.answer(audit.drawn[1:])
    assert bases(site_store) == ["automatic"] * 2
    assert draw_audit(site_store, DRUM, seed=1).unanswered == audit.drawn[:1]
    week.answer(audit.drawn[:1])
    assert bases(site_store) == ["audited"] * 2
    for taxon, grains in {"total": 600, "Betula": 450, "Alnus": 150}.items():
        assert week.counted(taxon) == pytest.approx(2 * grains, abs=100)  # 3 standard errors.
        for day in site_store.rows("day", taxon):
            assert day.low < grains / day.air_m3 < day.high
            assert day.high - day.low > 4 * day.count**0.5 / day.air_m3
            assert "misses-unchecked" in day.flags
    hours = site_store.rows()
    assert {row.grains_per_m3 for row in hours if not 8 <= row.start.hour < 14} == {0}
    assert {row.basis for row in hours} == {"audited"}
    second = {"first_day": date(2026, 4, 7), "last_day": date(2026, 4, 7)}
    assert site_store.rows(**second) == hours[24:]


def test_grains_that_were_chosen_after_the_draw_are_not_corrected_twice(site_store, week):
    audit = week.audit()
    before = week.counted()
    week.answer([each for each in week.of_kind("not-pollen") if each not in audit.drawn][::2])
    assert week.counted() == pytest.approx(before, abs=1)
    week.answer(list(week.truth))
    assert (week.counted(), week.counted("Alnus"), bases(site_store)) == (
        1200,
        300,
        ["reviewed"] * 2,
    )


def test_grains_that_were_chosen_before_the_draw_stay_out_of_it(site_store, week):
    week.answer(week.of_kind("Alnus"))
    assert week.audit().candidates == 2160 - 300
    assert week.counted("Alnus") == 300
    assert week.counted() == pytest.approx(1200, rel=0.06)


def test_a_new_model_changes_no_audited_figure(site_store, week):
    week.audit()
    before = [row.grains_per_m3 for row in site_store.rows("1h", "Betula")]
    with site_store.writing() as connection:
        odd = update(tables.candidates).where(tables.candidates.c.id % 2 == 1)
        connection.execute(odd.values(model_label="not-pollen", score=0.1))
    assert [row.grains_per_m3 for row in site_store.rows("1h", "Betula")] == before


def test_a_rescanned_slide_leaves_the_audit_which_holds_for_the_rest(site_store, week):
    audit = draw_audit(site_store, DRUM, seed=0)
    scan(site_store, week.slides[1], [5.0], FIELDS)
    left = get_audit(site_store, DRUM)
    assert left.slides_left_out == [week.slides[1].name]
    assert set(left.drawn) < set(audit.drawn)
    week.answer(left.unanswered)
    first, second = site_store.rows("day")
    assert (first.basis, second.basis, second.count) == ("audited", "automatic", 1)
    assert first.low < 600 / first.air_m3 < first.high


def test_an_answer_queues_every_slide_of_its_audit_and_can_be_undone(site_store, week):
    audit = week.audit()
    with site_store.writing() as connection:
        connection.execute(delete(tables.changed_spans))
    label_grains(site_store, audit.drawn[:1], None, by=BY)
    with site_store.reading() as connection:
        queued = connection.execute(select(*tables.changed_spans.c["start_s", "end_s"])).all()
    assert set(queued) == {slide.span for slide in week.slides}
    assert bases(site_store) == ["automatic"] * 2
    undo_labels(site_store, by=BY)
    assert bases(site_store) == ["audited"] * 2


def scan_with_pictures(site_store, slide):
    """Ten fields. The first five have ten grains each, and the first two are kept whole."""
    fields = sweeps(count=1, height_mm=1.8)
    scan_id = begin(site_store, slide, fields)
    for index, rect in enumerate(fields):
        found = tuple(candidate(index, rect.x0_mm + 0.1 + 0.4 * n, 2) for n in range(10))
        picture = np.zeros((8, 8, 3), np.uint8) if index < 2 else None
        result = FieldResult(index, 0, None, None, found if index < 5 else (), picture)
        scans.record_field(site_store, scan_id, result)
    scans.finish_scan(site_store, scan_id)
    return scan_id


def test_missed_grains_are_estimated_once_every_drawn_field_is_checked(site_store):
    scan_id = scan_with_pictures(site_store, site_store.slides()[0])
    audit = draw_audit(site_store, DRUM, seed=0)
    label_grains(site_store, audit.drawn, "Betula")
    assert add_grain(site_store, scan_id, 0, 0.105, 2, "Betula") in audit.drawn
    added = add_grain(site_store, scan_id, 0, 1, 1.5, "Betula")
    check_field(site_store, scan_id, 0)
    (partly,) = site_store.rows("day")
    check_field(site_store, scan_id, 1)
    (day,) = site_store.rows("day")
    assert (partly.count, partly.basis, day.count, day.basis) == (51, "reviewed", 55, "audited")
    assert day.high / day.grains_per_m3 > partly.high / partly.grains_per_m3
    assert "misses-unchecked" not in day.flags
    assert {row.grains_per_m3 for row in site_store.rows()[12:]} == {0}
    field = get_whole_field(site_store, scan_id, 0)
    assert (field.is_checked, [mark.id for mark in field.marks if mark.is_added]) == (True, [added])
    undo_labels(site_store)
    assert site_store.rows("day")[0].count == 50
    with pytest.raises(InputError, match="outside the area"):
        add_grain(site_store, scan_id, 0, 5, 1.5, "Betula")
    with pytest.raises(InputError, match="no whole field"):
        check_field(site_store, scan_id, 2)


def test_missed_grains_are_estimated_where_every_candidate_was_reviewed_before(site_store):
    scan_id = scan_with_pictures(site_store, site_store.slides()[0])
    label_grains(site_store, [it.id for it in scans.scan_candidates(site_store, scan_id)], "Betula")
    assert not draw_audit(site_store, DRUM, seed=0).drawn
    add_grain(site_store, scan_id, 0, 1, 1.5, "Alnus")
    for number in (0, 1):
        check_field(site_store, scan_id, number)
    assert [site_store.rows("day", it)[0].count for it in ("Betula", "Alnus")] == [50, 5]


def test_whole_fields_by_commands(site_store, tmp_path):
    scan_id, run = (
        scan_with_pictures(site_store, site_store.slides()[0]),
        InProcess(site_store.data_dir),
    )
    assert f"To check: {scan_id}:0 {scan_id}:1" in run(f"audit draw {DRUM}")
    run(f"audit add-grain {scan_id} 0 --x-mm 1 --y-mm 1.5 --as Alnus")
    run(f"audit check-field {scan_id} 0")
    field = run.json(f"audit field {scan_id} 0")
    assert [mark["label"] for mark in field["marks"] if mark["is_added"]] == ["Alnus"]
    run(f"audit pictures {DRUM} --out {tmp_path / 'left'}")
    assert [path.name for path in (tmp_path / "left").iterdir()] == [f"field-{scan_id}-1.jpg"]
    run(f"audit check-field {scan_id} 0 --undo")
    assert len(run.json(f"audit show {DRUM}")["unchecked"]) == 2


def test_a_drum_without_scans_or_candidates_has_nothing_to_audit(site_store):
    (slide,) = site_store.slides()
    with pytest.raises(InputError, match="no finished scan"):
        draw_audit(site_store, DRUM)
    scan(site_store, slide, [], FIELDS)
    with pytest.raises(InputError, match="left to audit"):
        draw_audit(site_store, DRUM)
    assert get_audit(site_store, DRUM) is None
