"""The solver's schedule, and what types A and B are shown."""

import cv2
import numpy as np
import pytest

from exine.export.paper.recipe import PaperDetectorRecipe
from exine.export.paper.windows import Field, training_window
from support.paper import drawn_field


@pytest.mark.parametrize(
    ("step", "rate"),
    [
        (0, 0.0025 / 3),
        (500, 0.0025),
        (19_999, 0.0025),
        (20_000, 0.00025),
        (39_999, 0.00025),
        (40_000, 0.000025),
    ],
)
def test_the_default_schedule_is_the_papers(step, rate):
    assert PaperDetectorRecipe().rate_at(step) == pytest.approx(rate)


def windows(fields, count=60, **settings):
    recipe = PaperDetectorRecipe(**{"window_px": (224, 160), **settings})
    return [training_window(fields, recipe, np.random.default_rng(seed)) for seed in range(count)]


def crop(picture, box):
    x0, y0, x1, y1 = np.rint(box).astype(int)
    return picture[y0:y1, x0:x1, 1]


def test_boxes_follow_their_grains_through_cuts_and_flips():
    for picture, boxes in windows([drawn_field(0)], type="A"):
        assert picture.shape == (160, 224, 3)
        assert all((crop(picture, box) < 135).mean() > 0.65 for box in boxes)


def test_type_b_sees_the_same_pictures_without_the_blurred_grains_boxes():
    kept, dropped = [], []
    for a, b in zip(*(windows([drawn_field(0)], type=each) for each in "AB"), strict=True):
        assert np.array_equal(a.picture, b.picture)
        for box in a.boxes.tolist():
            steepest = np.abs(cv2.Sobel(crop(a.picture, box), cv2.CV_32F, 1, 0)).max()
            (kept if box in b.boxes.tolist() else dropped).append(steepest)
    assert 0.05 < len(dropped) / len(kept) < 0.5
    assert np.median(dropped) < 0.5 * np.median(kept)


def test_a_picture_smaller_than_the_window_or_without_grains_is_used():
    small = drawn_field(0, columns=1, rows=1)
    found = windows([small, Field(small.picture, np.zeros((0, 4), np.float32))], type="A")
    assert {len(each.boxes) for each in found} == {0, 1}
