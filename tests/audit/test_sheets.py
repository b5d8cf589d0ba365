import inspect
from datetime import date

import numpy as np
import pytest
from sqlalchemy import update

from exine.cli import audit as commands
from exine.core.errors import InputError
from exine.runtime.store.audit import audits
from exine.runtime.store.audit.audits import cancel_audit, draw_audit, get_audit
from exine.runtime.store.audit.more import ask_more
from exine.runtime.store.audit.sheets import answer_sheet, reopen_sheet
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.gallery import tiles_of
from exine.runtime.store.review.undo import undo_labels
from exine.runtime.store.tables import audit_sheets
from support.commands import InProcess
from support.dirty_drum import GRAINS_A_DAY, DirtyDrum
from support.naming import clustered, scan_embedded
from support.site_store import scan

SECOND_DAY = date(2026, 4, 7)


@pytest.fixture
def drum(site_store):
    drum = DirtyDrum(site_store)
    drum.audit = draw_audit(site_store, "W", size=40, sheets=6, seed=0)
    return drum


def widths(store):
    return [day.high - day.low for day in store.rows("day")]


def test_doubtful_candidates_come_singly_and_sure_ones_on_sheets_of_one_label(site_store, drum):
    first, labels, half_widths = drum.step, set(), []
    assert (len(first.grain_ids), first.sheet, first.minutes_left) == (40, None, 4)
    assert all(0.5 <= it.score < 0.9 for it in tiles_of(site_store, first.grain_ids))
    drum.answer_step()
    while (step := drum.step).sheet:
        drawn = [it for it in tiles_of(site_store, step.grain_ids) if it.id not in first.grain_ids]
        assert (len(drawn), {it.model_label for it in drawn}) == (58, {step.sheet.label})
        assert len(step.grain_ids) <= 60
        labels.add(step.sheet.label)
        half_widths.append(step.half_widths[0])
        drum.answer_step()
    assert labels == {"Betula", "not-pollen"}
    assert first.half_widths[0] > half_widths[0] > half_widths[-1] > step.half_widths[1]
    assert not get_audit(site_store, "W").is_in_force
    drum.answer_step()
    assert all(
        it.person_label == drum.truth[it.id] for it in tiles_of(site_store, drum.audit.drawn)
    )
    for day in site_store.rows("day"):
        assert day.basis == "audited"
        assert day.count == pytest.approx(GRAINS_A_DAY, rel=0.12)


def test_a_day_of_birch_and_one_of_grass_stay_apart_on_sheets(site_store, drum):
    second_day = list(drum.truth)[len(drum.truth) // 2 :]
    drum.truth |= {it: "Poaceae" for it in second_day if drum.truth[it] != "not-pollen"}
    drum.answer_all()
    birch, grass = ([it.count for it in site_store.rows("day", of)] for of in ("Betula", "Poaceae"))
    assert (birch[1], grass[0]) == (0, 0)
    assert grass[1] == pytest.approx(GRAINS_A_DAY, rel=0.12)


def test_check_tiles_that_are_overlooked_raise_the_estimate_and_widen_it(site_store, drum):
    drum.answer_all()

    def figures(shown, found):
        with site_store.writing() as connection:
            connection.execute(update(audit_sheets).values(checks_shown=shown, checks_found=found))
        return sum(day.count for day in site_store.rows("day")), sum(widths(site_store))

    (keen, keen_width), (hurried, hurried_width) = figures(4, 4), figures(4, 2)
    # About 100 grains among the rejects and 10 pieces of debris among the grains, times 25 / 13.
    assert hurried - keen == pytest.approx(90 * 12 / 13, rel=0.3)
    assert hurried_width > 1.3 * keen_width


def test_the_limits_hold_for_a_reviewer_who_taps_nothing(site_store, drum):
    drum.answer_all(taps=lambda exceptions: [])
    for day in site_store.rows("day"):
        assert day.low < GRAINS_A_DAY / day.air_m3 < day.high


def test_a_sheet_can_be_sent_twice_and_taken_back_and_keeps_other_labels(site_store, drum):
    drum.answer_step()
    step = drum.step
    where, named = (site_store, "W", step.audit_id, 0), step.sheet.grains[0]
    label_grains(site_store, [named], "Pinus")
    for _ in range(2):
        answer_sheet(*where, step.grain_ids, [])
    assert tiles_of(site_store, [named])[0].person_label == "Pinus"
    with pytest.raises(InputError, match="answered otherwise"):
        answer_sheet(*where, step.grain_ids, step.grain_ids)
    undo_labels(site_store)
    assert set(drum.step.grain_ids) == set(step.grain_ids) - {named}
    drum.answer_step(taps=lambda _: step.grain_ids)
    assert drum.step.sheet.number == 1
    reopen_sheet(*where)
    assert drum.step.sheet.number == 0


def test_more_questions_narrow_their_day_and_the_audit_holds_meanwhile(site_store, drum):
    with pytest.raises(InputError, match="open questions"):
        ask_more(site_store, "W", SECOND_DAY)
    drum.answer_all()
    before = widths(site_store)
    with pytest.raises(InputError, match="nothing left"):
        ask_more(site_store, "W", date(2026, 5, 1))
    ask_more(site_store, "W", SECOND_DAY, seed=0)
    assert widths(site_store) == before
    assert set(get_audit(site_store, "W").drawn) > set(drum.audit.drawn)
    drum.answer_all()
    assert widths(site_store)[1] < 0.9 * before[1]
    assert site_store.rows("day")[1].count == pytest.approx(GRAINS_A_DAY, abs=2)


def test_cancelling_keeps_the_labels_and_the_earlier_audit(site_store, drum):
    run, (first, *_) = InProcess(site_store.data_dir), drum.step.grain_ids
    drum.answer_step()
    step = drum.step
    run("audit cancel W")
    assert get_audit(site_store, "W") is None
    assert tiles_of(site_store, [first])[0].person_label == drum.truth[first]
    again = run.json("audit draw W --size 20 --sheets 1")
    with pytest.raises(InputError, match="cancelled or replaced"):
        answer_sheet(site_store, "W", step.audit_id, 0, step.grain_ids, [])
    drum.answer_all()
    with pytest.raises(InputError, match="is finished"):
        cancel_audit(site_store, "W")
    assert "Sheets to look over" in run("audit more W --day 2026-04-07")
    cancel_audit(site_store, "W")
    assert get_audit(site_store, "W").id == again["id"]


def test_the_command_draws_what_the_page_does_and_can_answer_it_alone(site_store):
    drum, run = DirtyDrum(site_store), InProcess(site_store.data_dir)
    assert run.json("audit draw W --sheets 0")["sheets"] == 0
    run("audit cancel W")
    audit = run.json("audit draw W")
    assert (audit["sheets"], len(audit["drawn"])) == (24, 1400)
    for label in set(drum.truth.values()):
        ids = (str(it) for it in audit["unanswered"] if drum.truth[it] == label)
        run(f"audit answer {' '.join(ids)} --as {label}")
    assert "Audit of W: in force" in run("audit show W")
    assert [day.count for day in site_store.rows("day")] == [GRAINS_A_DAY] * 2
    defaults = inspect.signature(commands.draw).parameters
    usual = [defaults[name].default for name in ("size", "sheets", "fields")]
    assert usual == [audits.CANDIDATES, audits.SHEETS, audits.WHOLE_FIELDS]


def test_a_rescanned_slide_leaves_the_sheets(site_store, drum):
    drum.answer_step()
    drum.answer_step()
    scan(site_store, drum.slides[1], [5.0])
    drum.answer_all()
    first, second = site_store.rows("day")
    assert (first.basis, second.basis) == ("audited", "automatic")
    assert first.low < GRAINS_A_DAY / first.air_m3 < first.high


def test_unidentified_grains_are_drawn_by_likeness(site_store):
    labels = np.random.default_rng(0).choice(["Betula", "Poaceae"], 400).tolist()
    ids = scan_embedded(site_store, site_store.slides(name="W")[0], clustered(labels))
    drawn = draw_audit(site_store, "W", size=70, whole_fields=0, seed=0).drawn
    for label in set(labels):
        label_grains(site_store, [it for it in drawn if labels[ids.index(it)] == label], label)
    # 70 answers alone would be off by 22 grains on average.
    assert site_store.rows("day", "Betula")[0].count == pytest.approx(labels.count("Betula"), abs=4)
