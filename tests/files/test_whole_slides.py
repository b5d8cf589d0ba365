import re
import threading
from datetime import timedelta

import cv2
import numpy as np
import pytest
import tifffile

from exine.core.errors import InputError, StoppedError
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide
from exine.runtime.scan_files.placement import GivenPlacement
from exine.runtime.scan_files.proposal import propose_placement
from exine.runtime.scan_files.slide_source import SlideSource
from exine.runtime.scan_files.stored import place_deposit, stored_file_scan
from exine.runtime.store.audit.audits import draw_audit
from exine.runtime.store.journal import UNEXPLAINED
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import pictures, progress, scans
from support.bench import START
from support.tape_files import (
    GLASS,
    GRAIN,
    DrawnTape,
    counts,
    hourly,
    log_slide,
    ome_scale,
    prepare,
    write_pyramid,
)

TAPE = DrawnTape()
SLANTED = TAPE.but(turn_deg=2, is_reversed=True, corner_mm=(0.8, -5))


def write(tmp_path, tape=TAPE, picture=None):
    picture = tape.picture() if picture is None else picture
    return write_pyramid(tmp_path / "tape.tif", picture, tape.um_per_px)


@pytest.mark.parametrize(("tape", "is_logged_reversed"), [(SLANTED, False), (SLANTED, True)])
def test_every_hour_of_a_pyramid_is_exact(store, tmp_path, tape, is_logged_reversed):
    slide = log_slide(store, is_reversed=is_logged_reversed)
    prepare(store, slide, write(tmp_path, tape), tape.given, threads=2).run()
    assert counts(store) == tape.truth()
    area_mm2 = 2 * tape.seen_mm / np.cos(np.radians(tape.turn_deg))
    assert [row["area_mm2"] for row in hourly(store)] == pytest.approx([area_mm2] * 3, rel=0.005)


def test_a_tape_that_runs_down_the_picture(store, slide, tmp_path):
    path = write(tmp_path, picture=cv2.rotate(TAPE.picture(), cv2.ROTATE_90_CLOCKWISE))
    x_px, y_px = TAPE.given.corner_px
    prepare(store, slide, path, ((TAPE.size_px[1] - y_px, x_px), 90)).run()
    assert counts(store) == TAPE.truth()


def test_grains_in_every_plane_of_an_ome_stack_are_found(store, slide, tmp_path):
    sharp = SLANTED.picture()
    planes, lanes = np.stack([blurred(sharp)] * 3), np.arange(sharp.shape[1]) // 700 % 3
    for z, plane in enumerate(planes):
        plane[:, lanes == z] = sharp[:, lanes == z]
    metadata = {"axes": "ZYXS", "PhysicalSizeZ": 5, **ome_scale(2)}
    path = tmp_path / "tape.ome.tif"
    tifffile.imwrite(path, planes, tile=(128, 128), compression="zstd", metadata=metadata)
    prepare(store, slide, path, SLANTED.given).run()
    assert counts(store) == SLANTED.truth()
    found = scans.scan_candidates(store, scans.latest_scan(store, slide.id).id)
    assert {each.z_um for each in found} == {0, 5, 10}


def test_a_stopped_scan_resumes_and_counts_no_grain_twice(store, slide, tmp_path):
    path, cancel = write(tmp_path, SLANTED), threading.Event()
    with pytest.raises(StoppedError):
        prepare(store, slide, path, SLANTED.given).run(
            lambda n, _: n == 20 and cancel.set(), cancel
        )
    first = scans.latest_scan(store, slide.id)
    resumed, shown = prepare(store, slide, path.rename(tmp_path / "moved.tif")), []
    resumed.run(lambda done, _: shown.append(done))
    assert (first.finished, scans.latest_scan(store, slide.id).id) == (False, first.id)
    assert shown[0] >= 20
    assert counts(store) == SLANTED.truth()


def test_a_correction_moves_the_figures_without_the_file(store, slide, tmp_path):
    path = write(tmp_path, SLANTED)
    prepare(store, slide, path, ((150, -2400),)).run()
    path.unlink()
    assert counts(store) != SLANTED.truth()
    scan_id = scans.latest_scan(store, slide.id).id
    grain = scans.scan_candidates(store, scan_id)[30]
    label_grains(store, [grain.id], "Betula")
    placement, _ = place_deposit(store, slide, SLANTED.given, by=UNEXPLAINED)
    assert stored_file_scan(store, slide).placement.corner_px == pytest.approx(placement.corner_px)
    was_read = SLANTED.to_px(SLANTED.grains_mm)[:, 0] < 150 + 3000
    assert counts(store) == SLANTED.truth(was_read)
    assert scans.scan_candidates(store, scan_id)[30].label == "Betula"
    place_deposit(store, slide, GivenPlacement(is_reversed=False), by=UNEXPLAINED)
    assert counts(store) == SLANTED.truth(was_read)[::-1]


def test_a_correction_moves_an_audits_estimate_too(command, store, slide, tmp_path):
    tape = TAPE.but(seen_mm=0.5)
    prepare(store, slide, write(tmp_path, tape), tape.given).run()
    audit = draw_audit(store, "W1", size=20, whole_fields=0, seed=0)
    label_grains(store, audit.unanswered, "unidentified")
    before = hourly(store)
    assert {row["basis"] for row in before} <= {"audited", "reviewed"}
    command("slide place W1-0 --direction reversed")
    values = [[row["grains_per_m3"] for row in rows] for rows in (before[::-1], hourly(store))]
    assert values[0] == pytest.approx(values[1], rel=0.01)
    assert values[0][0] > 1.5 * values[0][-1]


NARROW = TAPE.but(seen_mm=0.45)


@pytest.mark.parametrize("was_placed_reversed", [False, True])
def test_a_corrected_direction_keeps_the_edges(
    command, store, slide, tmp_path, was_placed_reversed
):
    given = NARROW.but(is_reversed=was_placed_reversed).given
    prepare(store, slide, write(tmp_path, NARROW), given).run()
    command("slide correct W1-0 --direction reversed --why mounted")
    assert counts(store) == NARROW.truth()[::-1] != NARROW.truth()
    command("slide correct W1-0 --direction forward --why mistaken")
    assert counts(store) == NARROW.truth()
    assert "edges-unchecked" not in str(hourly(store))


def test_a_corrected_start_moves_the_hours_and_a_mark_asks_for_the_edges(
    command, store, slide, tmp_path
):
    prepare(store, slide, write(tmp_path, NARROW), NARROW.given).run()
    before = hourly(store)
    start, stop = (f"{START + timedelta(hours=it):%Y-%m-%dT%H:%M}" for it in (1, 4))
    command(f"drum correct W1 --start {start} --stop {stop} --accept-odd --why clock")
    assert counts(store) == NARROW.truth()
    assert hourly(store)[0]["start"] == before[1]["start"]
    assert "edges-unchecked" not in str(hourly(store))
    done = command.run("drum correct W1 --start-mark-mm 2 --why mark")
    assert "now begins at 1350," in done.stderr
    assert counts(store)[:2] == NARROW.truth()[1:]
    assert hourly(store)[2]["grains_per_m3"] is None
    assert "edges-unchecked" in str(hourly(store)[0])


def test_labels_pass_to_a_scan_that_is_repeated_with_other_edges(store, slide, tmp_path):
    path = write(tmp_path, NARROW)
    prepare(store, slide, path, ((150, -2400),)).run()
    label_grains(store, [scans.scan_candidates(store, 1)[20].id], "Betula")
    prepare(store, slide, path, NARROW.given, again=True).run()
    assert [it.label for it in scans.scan_candidates(store, 2)].count("Betula") == 1


def test_marks_lie_on_the_grains_of_a_kept_field(store, slide, tmp_path):
    prepare(store, slide, write(tmp_path, SLANTED), SLANTED.given).run()
    [(scan_id, number), *_] = progress.kept_fields(store, slide)
    optics, _ = progress.field_file(store, scan_id, number)
    x0, y0, x1, y1 = progress.slide_map(store, slide, newest=True).area.rects[number]
    own = [it for it in scans.scan_candidates(store, scan_id) if it.owner_field == number]
    places_mm = np.array([(it.x_mm, it.y_mm) for it in own])
    x, y = optics.to_picture_px(places_mm, ((x0 + x1) / 2, (y0 + y1) / 2)).astype(int).T
    seen = pictures.read_field_picture(store, scan_id, number)[y, x]
    assert np.abs(seen.astype(int) - GRAIN).max() < 30


def test_tape_beyond_the_picture_is_missing(store, slide, tmp_path):
    prepare(store, slide, write(tmp_path, picture=TAPE.picture()[:, :1500]), TAPE.given).run()
    rows = hourly(store)
    assert [row["grains_per_m3"] is None for row in rows] == [False, True, True]


def blurred(part):
    return cv2.GaussianBlur(part, (0, 0), 3)


def far_out_of_focus(part):
    return cv2.GaussianBlur(part[::4, ::4], (0, 0), 8).repeat(4, 0).repeat(4, 1)


@pytest.mark.parametrize(
    "spoil", [blurred, far_out_of_focus, lambda _: 0, lambda _: 128, lambda _: GLASS]
)
def test_an_hour_that_was_skipped_or_blurred_is_missing(store, slide, tmp_path, spoil):
    picture = TAPE.picture()
    picture[:, 1270:2430] = spoil(picture[:, 1270:2430])
    prepare(store, slide, write(tmp_path, picture=picture), TAPE.given).run()
    first, spoilt, last = hourly(store)
    assert spoilt["grains_per_m3"] is None
    assert spoilt["coverage"] < 0.2
    assert first["grains_per_m3"] > 0 < last["grains_per_m3"]


def test_an_hour_with_dust_and_no_pollen_is_a_zero(store, slide, tmp_path):
    picture = TAPE.picture()
    hour = picture[:, 1330:2370]
    hour[(hour == GRAIN).all(axis=2)] = GLASS
    prepare(store, slide, write(tmp_path, picture=picture), TAPE.given).run()
    assert hourly(store)[1]["grains_per_m3"] == 0


def test_a_file_that_shows_nothing_gives_no_zeros(store, slide, tmp_path):
    path = write(tmp_path, picture=np.full_like(NARROW.picture(), GLASS))
    with pytest.raises(InputError, match="most are blank"):
        prepare(store, slide, path, NARROW.given).run()
    assert {row["grains_per_m3"] for row in hourly(store)} == {None}


@pytest.mark.parametrize("description", [None, "Aperio Image Library\n|MPP = 2"])
def test_a_damaged_tile_is_missing_and_the_rest_is_read(store, slide, tmp_path, description):
    path = tmp_path / "tape.tif"
    layout = {"tile": (128, 128), "compression": "jpeg", "metadata": None}
    tifffile.imwrite(path, TAPE.picture(), description=description, **layout)
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[14])
        file.write(bytes(200))
    scan = prepare(store, slide, path, TAPE.given, um_per_px=2, threads=2)
    scan.run()
    assert re.search(r"finished with [12] damaged$", scan.describe())
    assert counts(store)[::2] == TAPE.truth()[::2]
    assert 0.6 < hourly(store)[1]["area_mm2"] / hourly(store)[0]["area_mm2"] < 0.95


@pytest.mark.parametrize("fill", [None, 214])
def test_small_skipped_tiles_leave_the_examined_area(store, slide, tmp_path, fill):
    """A fill of the glass's own colour is told from glass by the camera's noise."""
    picture, is_skipped = TAPE.picture(), np.random.default_rng(1).random((10, 58)) < 0.3
    picture = cv2.add(picture, np.random.default_rng(0).integers(0, 6, picture.shape, np.uint8))
    empty = fill and np.full((64, 64, 3), fill, np.uint8)
    tiles = (
        empty if skipped else picture[64 * row :, 64 * column :][:64, :64]
        for (row, column), skipped in np.ndenumerate(is_skipped)
    )
    layout = {"shape": picture.shape, "dtype": np.uint8, "tile": (64, 64), "compression": "zstd"}
    tifffile.imwrite(tmp_path / "tape.tif", tiles, **layout)
    prepare(store, slide, tmp_path / "tape.tif", TAPE.given, um_per_px=2).run()
    is_held = ~np.kron(is_skipped, np.ones((64, 64), bool))[:600]
    rim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
    is_held = cv2.erode(is_held.view(np.uint8), rim) > 0
    areas_mm2 = [is_held[:, x : x + 1000].sum() * 4e-6 for x in (350, 1350, 2350)]
    assert [row["area_mm2"] for row in hourly(store)] == pytest.approx(areas_mm2, rel=0.03)
    x, y = TAPE.to_px(TAPE.grains_mm).astype(int).T
    assert counts(store) == pytest.approx(TAPE.truth(is_held[y, x]), abs=2)


def write_without_empty_tiles(path, columns, fill=None):
    """As a tissue finder would, in some columns of tiles."""
    picture, tiles = TAPE.picture(), []
    for row, column in np.ndindex(19, 116):
        tile = picture[32 * row :, 32 * column :][:32, :32]
        is_skipped = column in columns and tile.min() > 200
        tiles.append((fill and np.full_like(tile, fill)) if is_skipped else tile)
    tifffile.imwrite(path, iter(tiles), shape=picture.shape, dtype=np.uint8, tile=(32, 32))
    return path


@pytest.mark.parametrize("fill", [None, 240])
def test_an_hour_that_a_tissue_finder_picked_over_is_missing(store, slide, tmp_path, fill):
    path = write_without_empty_tiles(tmp_path / "tape.tif", range(42, 73), fill)
    scan = prepare(store, slide, path, TAPE.given, um_per_px=2)
    scan.run()
    assert [row["grains_per_m3"] is None for row in hourly(store)] == [False, True, False]
    assert "picked over by the scanner's tissue finder" in scan.describe()


def test_a_file_that_was_picked_over_throughout_is_refused(store, slide, tmp_path):
    path = write_without_empty_tiles(tmp_path / "tape.tif", range(1, 116))
    with pytest.raises(InputError, match="with its tissue finder off"):
        prepare(store, slide, path, TAPE.given, um_per_px=2).run()
    assert {row["grains_per_m3"] for row in hourly(store)} == {None}


def test_a_fill_is_told_from_glass_that_compression_has_flattened(store, slide, tmp_path):
    is_mottle = np.random.default_rng(0).random((150, 925)) < 0.02
    picture = TAPE.picture() + np.kron(is_mottle, np.ones((4, 4), np.uint8))[..., None]
    picture[:, 1600:1800] = GLASS
    path = write_pyramid(tmp_path / "tape.tif", picture, 2, compression="zstd")
    prepare(store, slide, path, TAPE.given).run()
    # The fill is 0.4 mm long, and a rim of 15 um goes on either side.
    areas_mm2 = [2.4, 1.2 * (2 - 0.43), 2.4]
    assert [row["area_mm2"] for row in hourly(store)] == pytest.approx(areas_mm2, rel=0.015)


@pytest.mark.parametrize(("turn_deg", "quarters"), [(2, 0), (-1.3, 1)])
def test_the_deposits_edges_are_proposed(store, tmp_path, turn_deg, quarters):
    tape = DrawnTape(12, 17, 8, (0.7, 1.5), turn_deg)
    path = write(tmp_path, tape, np.ascontiguousarray(np.rot90(tape.picture(), -quarters)))
    slide = log_slide(store, 12)
    placement, doubt = propose_placement(SlideSource(WholeSlide(path)), slide)
    x_px, y_px = tape.given.corner_px
    corner_px = (tape.size_px[1] - y_px, x_px) if quarters else (x_px, y_px)
    assert doubt is None
    assert placement.corner_px == pytest.approx(corner_px, abs=100 / 8)
    assert placement.turn_deg == pytest.approx(turn_deg + 90 * quarters, abs=0.25)


@pytest.mark.parametrize("columns", [slice(0, 2000), slice(None)])
def test_a_place_that_cannot_be_seen_is_not_guessed(store, slide, tmp_path, columns):
    picture = TAPE.picture()
    picture[:, 2600:] = picture[0, 0]
    with pytest.raises(InputError, match="Say where the deposit lies"):
        prepare(store, slide, write(tmp_path, picture=picture[:, columns])).run()
    assert scans.latest_scan(store, slide.id) is None


def test_the_command_proposes_draws_and_corrects(command, store, slide, tmp_path):
    path = write(tmp_path, TAPE.but(seen_mm=0.5))
    said = command(f"scan W1-0 --from {path} --threads 1 --draw {tmp_path}/hours.jpg")
    assert "proposed deposit begins at 350," in said
    assert "exine slide place W1-0" in said
    assert cv2.imread(f"{tmp_path}/hours.jpg") is not None
    assert not stored_file_scan(store, slide).conditions.is_confirmed
    assert "runs to the right" in command("slide place W1-0")
    assert stored_file_scan(store, slide).conditions.is_confirmed
    assert "begins at 400,0" in command(f"scan W1-0 --from {path} --threads 1 --corner-px 400,0")
    assert scans.latest_scan(store, slide.id).id == 1


def test_bad_input_is_named_and_stores_nothing(command, store, slide, tmp_path):
    path = write(tmp_path)
    (tmp_path / "cut.tif").write_bytes(path.read_bytes()[:-9000])
    tifffile.imwrite(tmp_path / "bare.tif", TAPE.picture()[:200, :200], tile=(64, 64))
    for options, cause in {
        f"{tmp_path}/cut.tif": "truncated",
        f"{tmp_path}/bare.tif": "no usable scale. Give it with --um-per-px",
        f"{tmp_path}/none.tif": "no file or folder",
        f"{path} --um-per-px 0.5": "states 2 um/px, but 0.5 was given. Leave out",
        f"{path} --corner-px 9000,0": "lies outside",
        f"{path} --corner-px 3650,0": "--direction",
        f"{path} --corner-px 12": "X,Y",
        f"{path} --turn-deg 40": "within 10 degrees",
    }.items():
        assert cause in command.refusal(f"scan W1-0 --threads 1 --from {options}")
    assert f"SLIDE --from {path}" in command.refusal(f"scan W1-0 {path}")
    assert scans.latest_scan(store, slide.id) is None
    assert not (store.data_dir / "pictures").exists()


def test_a_drum_is_logged_with_its_slides_or_not_at_all(command, slide):
    drum = "drum add --site roof --name W2 --start 2026-05-04T12:00 --cut"
    assert "W2" in command.refusal(drum)
    command(f"{drum} --stop 2026-05-11T12:00")
    assert len(command.json("slide list --drum W2")) == 7
