"""Box decoding and RoiAlign on the host, as torchvision does them.

Their sizes depend on the data, which an engine with fixed buffers cannot follow.
"""

import math
from collections.abc import Mapping

import numpy as np

from exine.core.arrays import Boxes, Floats
from exine.core.boxes import box_centres, box_sizes
from exine.runtime.pollen.paper.shapes import PYRAMID_STRIDES_PX, REGION_CELLS, SAMPLES_PER_CELL

_GREATEST_LOG_GROWTH = math.log(1000 / 16)
_IMAGENET_SIDE_PX = 224
_SAMPLES = REGION_CELLS * SAMPLES_PER_CELL


def decode_boxes(boxes: Boxes, deltas: Floats) -> Boxes:
    """A delta holds the centre's shift as a share of the size, and the log of the growth."""
    sizes = box_sizes(boxes)
    centres = box_centres(boxes) + deltas[:, :2] * sizes
    halves = sizes * np.exp(np.minimum(deltas[:, 2:], _GREATEST_LOG_GROWTH)) / 2
    return np.hstack([centres - halves, centres + halves])


def _cell_weights(start: float, stop: float, length: int) -> tuple[slice, Floats]:
    """Along one axis: the map's cells that a region reads, and their weight in each of its own."""
    places = start + (np.arange(_SAMPLES) + 0.5) * max(stop - start, 1) / _SAMPLES
    on_map = places <= length
    places = np.minimum(places, length - 1)
    first, last = int(places[0]), math.ceil(places[-1])
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(first, last + 1)), 0)
    by_cell = (weights * on_map[:, None]).reshape(REGION_CELLS, SAMPLES_PER_CELL, -1).mean(axis=1)
    return slice(first, last + 1), by_cell.astype(np.float32)


def aligned_regions(pyramid: Mapping[str, Floats], boxes: Boxes) -> Floats:
    """N x 7 x 7 x channels, from maps of 1 x height x width x channels. Boxes lie in the picture.

    Bilinear sampling is separable, so each region is two matrix products.
    """
    names = list(PYRAMID_STRIDES_PX)
    octaves = np.log2(np.sqrt(box_sizes(boxes).prod(axis=1)) / _IMAGENET_SIDE_PX)
    levels = np.clip(np.floor(names.index("p4") + octaves + 1e-6), 0, len(names) - 1).astype(int)
    channels = pyramid[names[0]].shape[-1]
    regions = np.empty((len(boxes), REGION_CELLS, REGION_CELLS, channels), np.float32)
    for region, box, level in zip(regions, boxes, levels, strict=True):
        features = pyramid[names[level]][0]
        x0, y0, x1, y1 = (box / PYRAMID_STRIDES_PX[names[level]]).tolist()
        rows, down = _cell_weights(y0, y1, features.shape[0])
        columns, across = _cell_weights(x0, x1, features.shape[1])
        strips = down @ features[rows, columns].reshape(down.shape[1], -1)
        np.matmul(across, strips.reshape(REGION_CELLS, -1, channels), out=region)
    return regions
