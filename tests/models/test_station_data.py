import pytest

from exine.core.boxes import iou
from exine.export.evaluation import pollen_in
from exine.export.station_data import reviewed_crops, reviewed_fields
from exine.runtime.pollen.model import load_model
from exine.runtime.station.config import VIRTUAL_STATION
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import list_slides
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.whole_fields import add_grain, get_whole_field
from exine.runtime.store.scans.scans import latest_scan, scan_candidates
from support.commands import InProcess


@pytest.fixture
def station(tmp_path):
    exine, config = InProcess(tmp_path / "data"), tmp_path / "station.toml"
    settings = "share = 0.01\nkept_field_share = 1"
    config.write_text(VIRTUAL_STATION.read_text().replace("share = 0.10", settings))
    exine("site add roof --timezone UTC")
    exine("drum add --site roof --name W1 --start 2026-04-06T12:00 --stop 2026-04-06T14:00")
    exine("drum cut W1 --first-slot 2")
    exine(f"scan --config {config}")
    with Store(tmp_path / "data") as store:
        yield exine, store


def test_a_scanned_slide_teaches_and_its_reviewed_fields_train(station, tmp_path):
    exine, store = station
    [slide] = list_slides(store)
    candidates = scan_candidates(store, latest_scan(store, slide.id).id)
    grains = [each.id for each in candidates if each.label != "not-pollen"]
    teach = f"model teach --out {tmp_path}/model"
    assert "Nobody has labelled" in exine.refusal(f"{teach} --reviewed")
    assert "SLIDE=TAXON" in exine.refusal(f"{teach} --reference Betula")
    assert reviewed_fields(store) == []
    [report] = exine.json(f"{teach} --reference {slide.name}=Betula")
    assert (report["label"], report["used"]) == ("Betula", len(grains))

    label_grains(store, grains, "Alnus")
    [report] = exine.json(f"{teach} --reviewed")
    assert (report["label"], report["used"]) == ("Alnus", len(grains))
    fields, model = reviewed_fields(store), load_model(device="cpu")
    assert sum(len(each.boxes) for each in fields) >= len(grains) > 0
    matched = []
    for each in fields:
        picture = each.read()
        whole = each.boxes[((each.boxes > 0) & (each.boxes < picture.shape[1::-1] * 2)).all(1)]
        matched += list(
            iou(whole, pollen_in(picture, each.um_per_px, model).boxes).max(1, initial=0)
        )
    assert min(matched) > 0.7

    assert reviewed_crops(store, without_slides={slide.name}) == []
    scan_id = latest_scan(store, slide.id).id
    x0_mm, y0_mm, *_ = get_whole_field(store, scan_id, 0).owned
    added = add_grain(store, scan_id, 0, x0_mm + 0.001, y0_mm + 0.001, "Zea")
    assert added not in [each.id for each in candidates]
    [report] = exine.json(f"{teach} --reviewed --reference {slide.name}=Alnus")
    assert (report["label"], report["used"]) == ("Alnus", len(grains))
