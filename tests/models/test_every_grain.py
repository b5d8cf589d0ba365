"""Every kind of airborne grain counts once, wherever the pictures' edges fall."""

import numpy as np
import pytest

import exine
from exine.core.boxes import box_centres
from exine.core.geometry import Rect
from exine.core.optics import Optics
from exine.export.synthesis import deformation, drawn_conifers, drawn_pollen
from exine.export.synthesis.compound_taxa import POLYAD, SACCATE, compound_kind
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.compound_grains import is_part, possible_wholes
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.interface import Detections
from exine.runtime.pollen.labelled_crops import crops_in
from exine.runtime.pollen.model import load_model
from exine.runtime.pollen.reading import read_picture, read_stack
from exine.runtime.station.scan.deduplication import GrainDeduplicator
from exine.runtime.station.scan.field_analysis import locate_candidates
from exine.runtime.station.scan.plan import ScanSettings, plan_scan
from support.specimens import carpet, on_glass, slide_of


def round_grain(rng):
    return drawn_pollen.draw_grain(drawn_pollen.random_traits(rng), "", rng)


KINDS = {
    "air sacs": (drawn_conifers.draw_saccate, 60, 150),
    "tetrad": (lambda rng: deformation.tetrad(round_grain(rng), rng), 30, 50),
    "polyad": (lambda rng: deformation.polyad(round_grain(rng), rng), 40, 70),
    "burst": (drawn_conifers.draw_cupressaceae, 42, 55),
}


def counts_of(pictures, um_per_px):
    counter = exine.GrainCounter(um_per_px, device="cpu")
    return np.array([len(counter.count([picture])) for picture in pictures])


@pytest.mark.parametrize("kind", KINDS)
def test_a_drawn_grain_of_several_parts_counts_once(kind):
    (draw, *sizes_um), rng = KINDS[kind], np.random.default_rng(1)
    pictures = (
        slide_of([draw(rng)], [(100, 100)], [size_um], 200, 0.5, rng)
        for size_um in np.linspace(*sizes_um, 20)
    )
    # The model misses about one drawn Cupressaceae grain in six, as its card says.
    assert (counts_of(pictures, 0.5) == 1).mean() >= (0.75 if kind == "burst" else 0.85)


def test_a_part_gives_way_to_its_whole_but_a_grain_on_a_grain_does_not():
    def parts(whole_um, plane):
        boxes_um = np.array([[0, 0, 1, 1], [0.1, 0.1, 0.6, 0.6], [0.9, 0, 1.4, 0.5]]) * whole_um
        scores, planes = np.array([0.99, 0.9, 0.9]), np.array([5, plane, 5])
        return is_part(boxes_um, scores, planes, np.ones(3, bool)).tolist()

    assert parts(whole_um=70, plane=6) == [False, True, False]
    assert parts(whole_um=70, plane=15) == parts(whole_um=30, plane=6) == [False] * 3


def test_only_groups_with_the_form_of_a_compound_grain_are_tried():
    sacs = Detections(np.array([[0.0, 0, 45, 55], [40, 5, 85, 60]]), np.array([0.7, 0.5]))
    neither, one = np.array([False, False]), np.array([True, False])
    assert possible_wholes(sacs, neither, 1)[0].boxes.tolist() == [[0, 0, 85, 60]]
    assert possible_wholes(sacs, one, 1)[1] == possible_wholes(sacs, ~neither, 0.5)[1] == []


def test_a_clump_is_not_taken_for_a_tetrad():
    rng = np.random.default_rng(4)
    centres_um = [(40, 40), (61, 40), (50, 58)]
    pictures = (
        slide_of([round_grain(rng)] * 3, centres_um, [24] * 3, 100, 0.5, rng) for _ in range(20)
    )
    assert (counts_of(pictures, 0.5) == 3).mean() >= 0.85


def large_grains(rng, rows):
    """A slide at 0.8 um/px, and the centres of its grains with air sacs, of 90 to 150 um."""
    centres_um = (np.mgrid[:rows, :rows].reshape(2, -1).T + 1) * 230.0
    centres_um += rng.uniform(-35, 35, centres_um.shape)
    sprites = [drawn_conifers.draw_saccate(rng) for _ in centres_um]
    sizes_um = rng.uniform(90, 150, len(sprites))
    return slide_of(sprites, centres_um, sizes_um, 230 * (rows + 1), 0.8, rng), centres_um


def assert_each_once(found_um, centres_um):
    apart_um = np.linalg.norm(centres_um[:, None] - found_um, axis=2)
    counts = np.bincount(apart_um.argmin(axis=0), minlength=len(centres_um))
    assert counts.max() == 1
    assert counts.mean() >= 0.95


def test_large_grains_count_once_across_the_detectors_tiles():
    picture, centres_um = large_grains(np.random.default_rng(2), rows=7)
    grains = exine.GrainCounter(0.8, device="cpu").count([picture])
    assert_each_once(box_centres(np.array([grain.box for grain in grains])) * 0.8, centres_um)


def scanned_um(picture, analyser):
    """The pollen that a scan at the default overlap records in a picture at 0.8 um/px."""
    optics, settings = Optics(400, 320, 0.8), ScanSettings(pattern="whole")
    side_mm = len(picture) * 0.0008
    fields = plan_scan(settings, Rect(0.1, 0.1, side_mm - 0.1, side_mm - 0.1), optics.window_mm, 1)
    deduplicator, recorded = GrainDeduplicator(fields.fields, settings.overlap_um), []
    for index, area in enumerate(fields.fields):
        x, y = np.rint(np.divide(area.centre_mm, 0.0008)).astype(int)
        stack = Stack(0.8)
        stack.add(picture[y - 160 : y + 160, x - 200 : x + 200])
        found = analyser.analyse(stack)
        stack.add(stack.planes[0])
        seen = locate_candidates(found, stack, np.arange(2.0), optics, area.centre_mm)
        recorded += deduplicator.claim(index, seen)
    return np.array([(it.x_mm, it.y_mm) for it in recorded if it.label != "not-pollen"]) * 1000


def test_large_grains_count_once_across_the_fields_of_a_scan():
    picture, centres_um = large_grains(np.random.default_rng(3), rows=7)
    assert_each_once(scanned_um(picture, StackAnalyser(load_model(device="cpu"))), centres_um)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Pinus_sp_10", SACCATE), ("Acacia dealbata", POLYAD), ("carpinus_edf", None), ("", None)],
)
def test_a_name_tells_a_compound_grain(name, kind):
    assert compound_kind(name) == kind


@pytest.mark.parametrize(("folder", "least"), [("simple", 0.97), ("compound", 0.9)])
def test_real_single_grains(real_data, folder, least):
    pictures = map(read_picture, crops_in([real_data / "pollen/single-grains" / folder]))
    assert (counts_of(pictures, 0.25) == 1).mean() >= least


def test_real_european_grains_on_plain_glass(real_data):
    crops = map(read_picture, crops_in([real_data / "pollen/grains-europe"]))
    counts = counts_of(map(on_glass, crops), 0.24)
    assert counts.max() == 1
    assert counts.sum() >= 81


def test_a_carpet_of_real_grains(real_data):
    paths = crops_in([real_data / "pollen/grains-europe"])
    crops = [read_picture(path) for path in paths if not compound_kind(path.stem)]
    counter, rng = exine.GrainCounter(0.24, device="cpu"), np.random.default_rng(0)
    assert 0.9 * 64 <= len(counter.count([carpet(crops, 0.15, rng)[0]])) <= 65
    assert counter.count_field([carpet(crops, 0.4, rng)[0]]).is_crowded


def test_real_acetolysed_birch_grains(real_data):
    counter = exine.GrainCounter(0.25, device="cpu")
    stacks = map(read_stack, (real_data / "pollen/stacks/birch-grains").glob("*.tif"))
    assert sum(bool(counter.count(planes)) for planes in stacks) >= 24
