import random
import shutil
import time

import pytest

from exine.core.errors import InputError, StoppedError
from exine.runtime.pollen.model import SHIPPED, PollenModel, model_in_use, use_model
from exine.runtime.store import outbox
from exine.runtime.store.database import Store
from exine.runtime.store.review import teachings
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import scans
from exine.runtime.web.teaching import applying, refit, trial
from support.commands import InProcess
from support.pages import scan_drawn, serving
from support.site_store import BY, SiteStore

KINDS = ["Betula", "Poaceae", "not-pollen"]
REVIEWED, UNSEEN = KINDS * 20, KINDS * 4


def quietly(*_):
    pass


def labels(store, scan_id):
    return [each.label for each in scans.scan_candidates(store, scan_id)]


def named_rightly(store):
    return sum(label == kind for label, kind in zip(labels(store, 2), UNSEEN, strict=True))


@pytest.fixture(scope="module")
def taught_folder(tmp_path_factory):
    """The first slide is reviewed, and the second is not."""
    with SiteStore(tmp_path_factory.mktemp("taught")) as store:
        first, second = store.slides(stop="2026-04-08 00:00", name="W")
        grains = scan_drawn(store, first, REVIEWED)
        scan_drawn(store, second, UNSEEN)
        for kind in KINDS:
            label_grains(store, grains[KINDS.index(kind) :: 3], kind)
        refit.refit(store, BY, quietly)
    return store.data_dir


@pytest.fixture
def store(taught_folder, tmp_path):
    with Store(shutil.copytree(taught_folder, tmp_path / "data")) as copy:
        yield copy


def finished(web):
    while web.get("/teach/status").json()["is_busy"]:
        time.sleep(0.05)
    return web.text("/teach")


def test_the_comparison_is_on_reviews_that_were_not_learnt(store):
    [teaching] = teachings.list_teachings(store)
    result, held_out = teaching.comparison, sum(map(trial.is_held_out, range(1, 61)))
    assert sum(result["tested"].values()) == held_out
    examples = PollenModel(store.data_dir / "taught-model").bundle.arrays("examples")
    assert len(examples["labels"]) == sum(result["learnt"].values()) == 60 - held_out
    assert sum(result["new"]["right"].values()) > sum(result["old"]["right"].values())
    assert (model_in_use(store.data_dir), labels(store, 2)) == (None, ["unidentified"] * 12)


def test_applying_names_stored_grains_overrules_nobody_and_can_be_taken_back(store):
    label_grains(store, [61], "Olea")
    before = [scans.scan_candidates(store, scan_id) for scan_id in (1, 2)]
    with serving(store.data_dir) as web:
        assert "Apply it: the draft is better" in web.text("/teach")
        assert "taxon-unknown" in web.text("/reports", taxon="Poaceae", step="day")
        with store.writing() as connection:
            connection.exec_driver_sql("DELETE FROM changed_spans")
        web.submit("/teach/apply", teaching=1, since="2026-01-01")
        assert "Slides named anew: 2." in finished(web)
        assert (labels(store, 1), labels(store, 2)[0]) == (REVIEWED, "Olea")
        assert named_rightly(store) >= 9
        assert "taxon-unknown" not in web.text("/reports", taxon="Poaceae", step="day")
        assert PollenModel(model_in_use(store.data_dir)).taxa == ("Betula", "Poaceae")
        with store.reading() as connection:
            assert len(outbox.waiting_days(connection)) == 2

        web.submit("/teach/back", teaching=1)
        assert "taken back by" in finished(web)
        assert [scans.scan_candidates(store, scan_id) for scan_id in (1, 2)] == before
        assert "taxon-unknown" in web.text("/reports", taxon="Poaceae", step="day")
        assert model_in_use(store.data_dir) is None


def test_a_stopped_application_is_taken_up_again_and_leaves_a_slide_without_pictures(store):
    def stop_at_the_second(doing, *_):
        if "slide 2" in doing:
            raise StoppedError

    with pytest.raises(StoppedError):
        applying.apply(store, 1, 0, BY, stop_at_the_second)
    assert named_rightly(store) >= 9
    next((store.data_dir / "pictures/1").glob("*.crops")).unlink()
    with serving(store.data_dir) as web:
        assert "was interrupted. Slides left: 1." in web.text("/teach")
        web.submit("/teach/resume")
        page = finished(web)
    assert "pictures are gone: 1" in page
    assert "interrupted" not in page
    assert {each.model_label for each in scans.scan_candidates(store, 1)} == {"unidentified"}


def test_a_second_teaching_forgets_a_corrected_review_and_goes_back_to_the_first(store):
    applying.apply(store, 1, 4e9, BY, quietly)
    assert "has learnt all" in refit.refit(store, BY, quietly)
    label_grains(store, range(1, 61, 3), "Corylus")
    refit.refit(store, BY, quietly)
    applying.apply(store, 2, 4e9, BY, quietly)
    assert PollenModel(model_in_use(store.data_dir)).taxa == ("Corylus", "Poaceae")
    with pytest.raises(InputError, match="applied last"):
        applying.take_back(store, 1, BY, quietly)
    applying.take_back(store, 2, BY, quietly)
    assert PollenModel(model_in_use(store.data_dir)).taxa == ("Betula", "Poaceae")


def test_a_draft_is_refused_once_another_model_is_installed(store):
    use_model(SHIPPED, store.data_dir)
    with pytest.raises(InputError, match="Teach again"):
        applying.apply(store, 1, 0, BY, quietly)


def test_too_few_reviews_are_explained(web):
    web.submit("/teach/refit")
    assert "0 reviewed grains with pictures are too few" in finished(web)


def test_labels_given_at_random_are_applied_only_against_advice(store, tmp_path):
    rng = random.Random(0)
    for grain_id, kind in enumerate(REVIEWED, 1):
        if kind != "not-pollen":
            label_grains(store, [grain_id], rng.choice(["Alnus", "Olea", "Pinus"]))
    refit.refit(store, BY, quietly)
    with serving(store.data_dir) as web:
        assert "Do not apply it: the draft is worse" in web.text("/teach")
        web.submit("/teach/apply", teaching=2, since="2030-01-01")
        assert "was not applied" in finished(web)
        assert model_in_use(store.data_dir) is None
        web.submit("/teach/apply", teaching=2, since="2030-01-01", despite_verdict="true")
        assert "is in use" in finished(web)

    exine = InProcess(store.data_dir)
    exine("model use shipped")
    exine(f"model teach --reviewed --out {tmp_path}/random")
    assert "the draft is worse" in exine.refusal(f"model use {tmp_path}/random")
    over_the_installed = f"model teach --reviewed --out {model_in_use(store.data_dir)}"
    assert "stays as it is" in exine.refusal(over_the_installed)
    assert PollenModel(model_in_use(store.data_dir)).taxa == ()
    exine(f"model use {tmp_path}/random --despite-verdict")
    assert "Olea" in PollenModel(model_in_use(store.data_dir)).taxa


def test_a_good_model_by_command_is_installed_and_never_tested_on_what_it_learnt(store, tmp_path):
    exine = InProcess(store.data_dir)
    exine(f"model teach --reviewed --out {tmp_path}/good")
    assert "Apply it: the draft is better" in PollenModel(tmp_path / "good").bundle.card
    exine(f"model use {tmp_path}/good")
    label_grains(store, [61], "Betula")
    refit.refit(store, BY, quietly)
    assert not teachings.list_teachings(store)[0].comparison["tested"]


def test_sixty_wrong_rejections_that_cut_pollen_are_not_recommended(site_store):
    first, second = site_store.slides(stop="2026-04-08 00:00", name="W")
    grains = scan_drawn(site_store, first, ["Poaceae"] * 60 + ["Betula"] * 20)
    scan_drawn(site_store, second, ["Betula"] * 22 + ["Poaceae"] * 8)
    label_grains(site_store, grains[:60], "not-pollen")
    label_grains(site_store, grains[60:], "unidentified")
    refit.refit(site_store, BY, quietly)
    verdict = applying.verdict_of(teachings.list_teachings(site_store)[0])
    [drum] = verdict.drums
    assert (verdict.outcome, drum.name, drum.now) == ("check totals", "W", 50)
    with pytest.raises(InputError, match="not recommended"):
        applying.apply(site_store, 1, 0, BY, quietly)
    applying.apply(site_store, 1, 0, BY, quietly, despite_verdict=True)
    counted = [label for scan_id in (1, 2) for label in labels(site_store, scan_id)]
    assert len(counted) - counted.count("not-pollen") == pytest.approx(drum.new)
