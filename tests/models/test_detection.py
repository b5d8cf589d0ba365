import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exine.core.boxes import iou
from exine.core.errors import InputError
from exine.export.datasets import read_fields
from exine.export.evaluation import evaluate, pollen_in
from exine.runtime.pollen.detector import tile_spans
from exine.runtime.pollen.model import SHIPPED, load_model
from exine.runtime.pollen.preprocessing import CROP_PX, cut_crop
from support.drawn_crops import field

MIXED = [
    ("grain", 40, 40, 22),
    ("grain", 61, 42, 20),
    ("grain", 140, 100, 55),
    ("bubble", 50, 115, 30),
    ("spore", 120, 30, 24),
    ("dust", 170, 30, 7),
]


@pytest.fixture(scope="module")
def model():
    return load_model(device="cpu")


def assert_finds(model, picture, boxes, um_per_px):
    found = pollen_in(picture, um_per_px, model).boxes
    assert len(found) == len(boxes)
    assert (iou(boxes, found).max(axis=1) > 0.6).all()


@pytest.mark.parametrize("um_per_px", [0.1, 0.25, 0.45, 1.0])
def test_finds_grains_and_no_debris_at_any_scale(model, um_per_px):
    assert_finds(model, *field(MIXED, um_per_px=um_per_px), um_per_px)


@pytest.mark.parametrize("lamp", [(240, 200, 120), (70, 80, 110), (250, 250, 250)])
def test_the_lamp_does_not_matter(model, lamp):
    assert_finds(model, *field(MIXED, lamp=lamp), 0.5)


def test_a_cut_grain_gets_a_clipped_box(model):
    picture, boxes = field([("grain", 3, 80, 30), ("grain", 100, 157, 26)])
    assert_finds(model, picture, boxes.clip(0, (400, 320) * 2), 0.5)


def test_each_of_a_thousand_grains_is_found_once_across_tiles(model):
    cell, box = field([("grain", 16, 16, 22)], size_um=(32, 32), um_per_px=0.8)
    places = np.array(list(itertools.product(range(0, 1280, 40), repeat=2)))
    candidates = model.detect(np.tile(cell, (32, 32, 1)), 0.8)
    found = candidates.boxes[candidates.scores > 0.4]
    assert len(found) == 1024
    assert (iou(box + np.tile(places, 2), found).max(axis=1) > 0.6).all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (84, 84), (333, 77)])
@pytest.mark.parametrize("value", [0, 200, 255])
def test_an_empty_picture_holds_nothing(model, shape, value):
    assert not len(pollen_in(np.full((*shape, 3), value, np.uint8), 0.25, model).boxes)


@pytest.mark.parametrize("um_per_px", [0, -1, 250, float("nan")])
def test_an_impossible_scale_is_refused(model, um_per_px):
    with pytest.raises(InputError, match="um per pixel"):
        model.detect(np.zeros((8, 8, 3), np.uint8), um_per_px)


def test_untaught_it_claims_no_taxon(model):
    assert model.taxa == ()
    assert set(pollen_in(field(MIXED)[0], 0.5, model).labels) == {"unidentified"}


def test_the_shipped_model_is_under_25_mb():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 25e6


@given(st.integers(1, 20_000), st.integers(32, 4000), st.integers(0, 3000))
def test_tiles_cover_a_length_and_see_beyond_their_own_part(length, tile, overlap):
    spans = tile_spans(length, tile, overlap)
    assert (spans[0].start, spans[-1].stop) == (0, length)
    assert all(span.stop - span.start <= tile for span in spans)
    for first, second in itertools.pairwise(spans):
        assert first.own_to == second.own_from
        assert (
            min(first.stop - first.own_to, second.own_from - second.start)
            >= min(overlap, tile // 2) / 2 - 1
        )


@given(st.integers(1, 400), st.integers(1, 400), st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_any_box_in_any_picture_gives_a_crop(width, height, shares):
    box = np.sort(np.reshape(shares, (2, 2)), axis=0).ravel() * ((width, height) * 2)
    crop = cut_crop(np.full((height, width, 3), (90, 120, 60), np.uint8), box)
    assert crop.shape == (CROP_PX, CROP_PX, 3)
    assert (crop == 200).all()


def test_real_fields(model, real_data):
    scores = evaluate(model, read_fields(real_data / "pollen/fields/test", 0.21)).all_grains
    assert scores.found + scores.missed == 278
    assert scores.f1 >= 0.99
