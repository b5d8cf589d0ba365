"""The steps between the graphs, against torchvision's own operators."""

import numpy as np
import pytest

from exine.runtime.pollen.paper import shapes
from exine.runtime.pollen.paper.regions import aligned_regions, decode_boxes

torch = pytest.importorskip("torch")
ops = pytest.importorskip("torchvision.ops")
pytestmark = pytest.mark.train

LIMITS = (shapes.WIDTH_PX, shapes.HEIGHT_PX) * 2


def random_boxes(rng, count=400):
    """From under a pixel to the whole picture, and many on its edge."""
    centres = rng.random((count, 2)) * LIMITS[:2]
    halves = np.exp(rng.uniform(-2, 6.5, (count, 1)) + rng.normal(0, 0.4, (count, 2)))
    return np.clip(np.hstack([centres - halves, centres + halves]), 0, LIMITS).astype(np.float32)


def test_regions_are_those_of_torchvisions_roi_align():
    rng = np.random.default_rng(0)
    pyramid = {
        name: rng.standard_normal((1, LIMITS[1] // stride, LIMITS[0] // stride, 3), np.float32)
        for name, stride in shapes.PYRAMID_STRIDES_PX.items()
    }
    boxes = np.vstack([random_boxes(rng), np.float32([[639.9, 511.9, 640, 512]])])
    maps = {name: torch.tensor(each).permute(0, 3, 1, 2) for name, each in pyramid.items()}
    pool = ops.MultiScaleRoIAlign(list(maps), shapes.REGION_CELLS, shapes.SAMPLES_PER_CELL)
    wanted = pool(maps, [torch.tensor(boxes)], [LIMITS[1::-1]]).permute(0, 2, 3, 1)
    np.testing.assert_allclose(aligned_regions(pyramid, boxes), wanted, atol=2e-4)


def test_boxes_move_as_in_torchvision():
    from torchvision.models.detection._utils import BoxCoder

    rng = np.random.default_rng(1)
    boxes, deltas = random_boxes(rng), 3 * rng.standard_normal((400, 4), np.float32)
    wanted = BoxCoder((1, 1, 1, 1)).decode_single(torch.tensor(deltas), torch.tensor(boxes))
    np.testing.assert_allclose(decode_boxes(boxes, deltas), wanted, rtol=1e-4, atol=1e-2)
