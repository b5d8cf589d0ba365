import pytest

from exine.core.errors import InputError
from exine.runtime.network.sync.client import Client
from exine.runtime.station.config import VIRTUAL_STATION
from exine.runtime.store import outbox
from exine.runtime.store.drums.samples import add_reference_slide, correct_sample
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.teachings import unreviewed_rejects
from exine.runtime.store.sites import REFERENCE_SITE, add_site, correct_site
from support.commands import InProcess
from support.network import grain_ids, scan, sync
from support.pages import links, scan_drawn, serving
from support.site_store import BY, at


def add_reference(store, name="R1"):
    return add_reference_slide(store, name, width_mm=48, height_mm=14)


def test_its_grains_reach_no_report_and_no_server(site_store, hub, slides, monkeypatch):
    before = site_store.found()
    slide = add_reference(site_store)
    correct_sample(
        site_store, "R1", start=at("2026-04-07 10:00"), end=at("2026-04-07 11:00"), by=BY
    )
    scan(site_store, slide, [5] * 50)
    label_grains(site_store, grain_ids(site_store, slide), "Zea")
    assert site_store.found() == before

    sent, call = [], Client.call

    def recorded(client, path, message, answer):
        sent.append(str(message))
        return call(client, path, message, answer)

    monkeypatch.setattr(Client, "call", recorded)
    hub.connect(site_store)
    sync(site_store)
    assert "Betula" in "".join(sent)
    assert "Zea" not in "".join(sent)
    assert REFERENCE_SITE not in "".join(sent)
    with site_store.reading() as connection:
        assert outbox.waiting_days(connection) == {}


def test_their_site_cannot_become_a_real_one(site_store):
    add_reference(site_store)
    add_reference(site_store, "R2")
    with pytest.raises(InputError, match="only teach"):
        correct_site(site_store, REFERENCE_SITE, new_name="garden", by=BY)
    with pytest.raises(InputError, match="only teach"):
        correct_site(site_store, "roof", new_name=REFERENCE_SITE.upper(), by=BY)
    with pytest.raises(InputError, match="only teach"):
        add_site(site_store, REFERENCE_SITE, "UTC")
    exine = InProcess(site_store.data_dir)
    assert "only teach" in exine.refusal(
        f"drum add --site '{REFERENCE_SITE}' --start 2026-04-06T12:00"
    )
    assert "only teach" in exine.refusal(f"report counts --site '{REFERENCE_SITE}'")
    assert "timed sample" in exine.refusal("slide correct R1 --piece 0 --why test")
    assert [each["name"] for each in exine.json("site list")] == ["roof"]


def test_the_documented_steps_teach_its_taxon(site_store, tmp_path):
    exine = InProcess(site_store.data_dir)
    exine("slide add-reference R1 --slot 2 --width-mm 2 --height-mm 4")
    exine(f"scan R1 --config {VIRTUAL_STATION}")
    labels = [each["label"] for each in exine.json("grain list --slide R1")]
    [report] = exine.json(f"model teach --reference R1=Betula --out {tmp_path}/model")
    assert (report["label"], report["used"]) == ("Betula", len(labels) - labels.count("not-pollen"))
    assert unreviewed_rejects(site_store) == []


def test_the_pages_review_each_by_itself_and_report_none(site_store):
    first, second = add_reference(site_store), add_reference(site_store, "R2")
    grains = scan_drawn(site_store, first, ["Betula"] * 3)
    scan_drawn(site_store, second, ["Poaceae"] * 2)
    with serving(site_store.data_dir) as web:
        review = next(it for it in links(web.page("/slide", name="R1")) if "start=" in it)
        assert sorted(web.tiles(review)) == sorted(grains)
        assert REFERENCE_SITE not in web.text("/") + web.text("/sites")
        assert "only teach" in web.get("/reports", params={"site": REFERENCE_SITE}).text
