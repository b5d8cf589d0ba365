import json
from datetime import timedelta

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from exine.core.errors import InputError
from exine.runtime.scan_files.opening import open_source
from exine.runtime.store.drums import samples
from exine.runtime.store.scans import scans
from support.bench import START
from support.tape_files import (
    DUST,
    GLASS,
    GRAIN,
    DrawnTape,
    counts,
    cut_fields,
    hourly,
    log_slide,
    ome_scale,
    prepare,
)

TAPE = DrawnTape(turn_deg=2, is_reversed=True, corner_mm=(0.8, -5))


def as_ome(folder, fields):
    with tifffile.TiffWriter(folder / "fields.ome.tif", ome=True) as tiff:
        for picture, x_um, y_um in fields:
            place = {"PositionX": [x_um / 1000], "PositionXUnit": ["mm"], "PositionY": [y_um]}
            tiff.write(picture, metadata={**ome_scale(2), "Plane": place})
    return folder / "fields.ome.tif"


def as_micro_manager(folder, fields):
    """A file for each position, with a tag of JSON on each frame. The stage's y runs upwards."""
    for index, (picture, x_um, y_um) in enumerate(fields):
        notes = {
            "XPositionUm": x_um,
            "YPositionUm": -y_um,
            "PixelSizeUm": 2,
            "PositionIndex": index,
        }
        tag = 51123, "s", 0, json.dumps(notes), True
        tifffile.imwrite(
            folder / f"a_MMStack_Pos{index}.ome.tif", picture, ome=False, extratags=[tag]
        )
    return folder / "a_MMStack_Pos3.ome.tif"


def as_table(folder, fields):
    """From a European spreadsheet. The camera is turned against the stage."""
    rows = ["Slide W1-0;;", "File name;X (\N{MICRO SIGN}m);Y [mm]"]
    for index, (picture, x_um, y_um) in enumerate(fields):
        tifffile.imwrite(folder / f"{index}.tif", picture, metadata={**ome_scale(2)}, ome=True)
        rows.append(f"{index}.tif;{y_um};{-x_um / 1000}".replace(".", ",").replace(",tif", ".tif"))
    (folder / "Positions.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    return folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures").mkdir()
    return tmp_path / "pictures"


@pytest.mark.parametrize("write", [as_ome, as_micro_manager, as_table])
def test_every_hour_of_positioned_fields_is_exact(store, slide, folder, write):
    prepare(store, slide, write(folder, cut_fields(TAPE.picture(), 2)), TAPE.given).run()
    assert counts(store) == TAPE.truth()
    assert [row["area_mm2"] for row in hourly(store)] == pytest.approx([2.34] * 3, rel=0.01)


def test_no_two_fields_share_a_point_however_the_stage_wavers(slide, folder):
    picture, rng = np.full((100, 120, 3), GLASS, np.uint8), np.random.default_rng(0)
    places_um = np.mgrid[0:900:150, 0:600:120].reshape(2, -1).T + rng.uniform(-25, 25, (30, 2))
    path = as_ome(folder, [(picture, *place) for place in places_um.tolist()])
    rects = np.array(open_source(path, slide).fields)
    low, high = (f(rects[:, None], rects[None]) for f in (np.maximum, np.minimum))
    assert ((high[..., 2:] > low[..., :2]).all(axis=2) == np.eye(30, dtype=bool)).all()


def test_fields_whose_description_is_cut_are_not_taken_for_planes(slide, folder):
    path = as_ome(folder, [(np.full((80, 80, 3), GLASS, np.uint8), x, 0) for x in (0, 200)])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        open_source(path, slide, 2)


def photograph(path, grains, is_dusty=False):
    """A round field of view, 400 um across."""
    picture = np.zeros((220, 280, 3), np.uint8)
    cv2.circle(picture, (140, 110), 100, GLASS, -1)
    for number in range(4):
        cv2.circle(picture, (90 + 30 * number, 130), 3, DUST, -1)
    x, y = np.random.default_rng(list(path.name.encode())).integers((70, 60), (120, 105)).tolist()
    for number in range(grains):
        cv2.circle(picture, (x + 30 * number, y), 7, GRAIN, -1)
    if is_dusty:
        cv2.circle(picture, (140, 170), 7, GRAIN, -1)
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(picture).save(path)


def test_a_round_field_counts_for_its_lit_area_in_its_folders_hour(store, slide, folder):
    for name, grains in {"00/a.png": 1, "00/b.png": 3, "02h/a.png": 0}.items():
        photograph(folder / name, grains)
    prepare(store, slide, folder, um_per_px=2).run()
    first, unseen, last = hourly(store)
    assert (first["count"], unseen["grains_per_m3"], last["grains_per_m3"]) == (4, None, 0)
    assert last["area_mm2"] == pytest.approx(np.pi * 0.2**2, rel=0.02)


def test_folders_of_two_hours_give_no_hourly_value(store, folder):
    slide = log_slide(store, 4, is_reversed=True)
    for name, grains in {"00-02/a.png": 1, "02-04/a.png": 3}.items():
        photograph(folder / name, grains)
    prepare(store, slide, folder, um_per_px=2).run()
    assert {row["status"] for row in hourly(store)} == {"too-coarse"}
    assert [row["count"] for row in hourly(store, "2h")] == [1, 3]


def test_a_sweep_is_placed_by_its_step_and_never_by_a_guess(store, slide, folder):
    for number in range(12):
        photograph(folder / f"IMG_{number}.png", number // 4 + 1)
    with pytest.raises(InputError, match="Nothing says where") as refusal:
        open_source(folder, slide, 2)
    assert "0.5 mm apart" in refusal.value.command_hint
    prepare(store, slide, folder, um_per_px=2, step_mm=0.5).run()
    assert counts(store) == [4, 8, 12]


def test_dust_on_the_camera_is_no_grain(store, slide, folder):
    for number in range(9):
        photograph(folder / f"0{number % 3}/{number}.png", number % 3, is_dusty=True)
    prepare(store, slide, folder, um_per_px=2).run()
    assert counts(store) == [0, 3, 6]


def test_a_timed_samples_photographs_need_no_place(store, slide, folder):
    start = START + timedelta(hours=5)
    sample = samples.add_sample(
        store, "roof", start, start + timedelta(hours=1), air_m3=1, width_mm=5, height_mm=5
    )
    for number in range(3):
        photograph(folder / f"{number}.png", 2)
    prepare(store, sample, folder, um_per_px=2).run()
    assert hourly(store)[-1]["grains_per_m3"] == pytest.approx(2 * 25 / 0.1257, rel=0.02)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["morning/a.png"], "names no hour"),
        (["07/a.png"], "has no hour 07"),
        (["01-03/a.png"], "none of the site's intervals"),
        (["00/a.png", "0/a.png"], "the same hour"),
        (["00/a.png", "b.png"], "both in folders and beside"),
    ],
)
def test_folders_that_say_no_time_are_refused(slide, folder, names, cause):
    for name in names:
        photograph(folder / name, 0)
    with pytest.raises(InputError, match=cause):
        open_source(folder, slide, 2)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,x,y\n0.png,0,0", "name no unit"),
        ("file,x_um,y_um\n0.png,0,0\n9.png,600,0", "Line 3 names '9.png'"),
        ("file,x_um,y_um\n0.png,0,\n", "Line 2 has '' for a position"),
        ("file,x_mm,y_mm\n0.png,0,0\n1.png,6000,0", "Check their unit"),
        ("file,x_um,y_um\n" + "".join(f"{n}.png,{n / 2},0\n" for n in range(6)), "on top of each"),
        ("file,x_um,y_um\n0.png,0,0\ncut.png,600,0", "Cannot read .*cut.png"),
    ],
)
def test_a_faulty_table_is_named_and_stores_nothing(store, slide, folder, table, cause):
    for number in range(6):
        photograph(folder / f"{number}.png", 0)
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:400])
    (folder / "positions.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        prepare(store, slide, folder, ((0, 0),), um_per_px=2).run()
    assert scans.latest_scan(store, slide.id) is None


def test_photographs_at_half_their_scale_give_no_zeros(command, store, slide, tmp_path, real_data):
    hour = tmp_path / "photos" / f"{slide.site.clock.local(slide.span.start_s).hour:02d}"
    hour.mkdir(parents=True)
    for name in ("castanea-03.jpg", "castanea-04.jpg"):
        (hour / name).symlink_to(real_data / "pollen/fields/train" / name)
    scan = f"scan W1-0 --from {hour.parent} --threads 1 --um-per-px"
    assert "do not fit a scale of 0.105 um/px" in command.refusal(f"{scan} 0.105")
    assert "finished" in command(f"{scan} 0.21")
    assert "finished" in command(f"{scan} 0.105 --insist --again")
