"""Finds candidates in a picture of any size and scale, one tile at a time."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from exine.core.arrays import Picture
from exine.core.boxes import box_centres, box_sizes, suppress
from exine.core.errors import InputError
from exine.runtime.inference.bundle import Bundle
from exine.runtime.inference.device import Device
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.inference.network import Network
from exine.runtime.pollen.interface import Detections
from exine.runtime.pollen.layouts import LAYOUTS
from exine.runtime.pollen.paper import hough
from exine.runtime.pollen.paper.networks import FasterRcnn, RetinaNet
from exine.runtime.pollen.preprocessing import check_scale, resized
from exine.runtime.pollen.settings import DetectorSettings, HoughSettings

TILE_OVERLAP_UM = 200.0
"""More than the largest grain, so that the tile which owns a grain's centre sees it whole."""

SEAM_UM = 12.0
"""Both tiles report a centre this near their seam, as each may put it on the other's side."""


class TileSpan(NamedTuple):
    """A tile's extent along one axis, and the part of it that the tile reports."""

    start: int
    stop: int
    own_from: float
    own_to: float


def tile_spans(length: int, tile: int, overlap: int) -> list[TileSpan]:
    if length <= tile:
        return [TileSpan(0, length, -math.inf, math.inf)]
    overlap = min(overlap, tile // 2)
    count = math.ceil((length - overlap) / (tile - overlap))
    tile = math.ceil((length + (count - 1) * overlap) / count)
    starts = [round(index * (length - tile) / (count - 1)) for index in range(count)]
    seams = [(first + tile + second) / 2 for first, second in itertools.pairwise(starts)]
    owned = itertools.pairwise([-math.inf, *seams, math.inf])
    return [TileSpan(start, start + tile, *own) for start, own in zip(starts, owned, strict=True)]


class Detector:
    """Owns the detector network, and runs it on overlapping tiles, on the caller's thread."""

    def __init__(
        self, network: Network, inputs: Mapping[str, ShapeRange], settings: DetectorSettings
    ) -> None:
        self._network = network
        self._settings = settings
        self._layout = LAYOUTS[settings.output]
        self._input_name, shapes = next(iter(inputs.items()))
        self._least_px = shapes.least[self._layout.size_axes]
        self._greatest_px = shapes.greatest[self._layout.size_axes]

    def detect(
        self, picture: Picture, um_per_px: float, *, least_score: float | None = None
    ) -> Detections:
        check_scale(um_per_px)
        settings = self._settings
        if least_score is not None:
            settings = settings.model_copy(update={"least_score": least_score})
        zoom = um_per_px / settings.um_per_px
        rows, columns = (
            tile_spans(length, int(greatest / zoom), round(TILE_OVERLAP_UM / um_per_px))
            for length, greatest in zip(picture.shape, self._greatest_px, strict=False)
        )
        seam_px = SEAM_UM / um_per_px
        found = []
        for row, column in itertools.product(rows, columns):
            tile = picture[row.start : row.stop, column.start : column.stop]
            boxes, scores = self._detect_tile(tile, zoom, settings)
            boxes += (column.start, row.start) * 2
            x, y = box_centres(boxes).T
            inside_px = np.minimum.reduce(
                [x - column.own_from, column.own_to - x, y - row.own_from, row.own_to - y]
            )
            found.append(np.column_stack([boxes, scores, inside_px])[inside_px > -seam_px])
        table = np.concatenate(found)
        at_seam = table[table[:, 5] < 2 * seam_px]
        once = at_seam[suppress(at_seam[:, :4], at_seam[:, 4], settings.max_iou)]
        table = np.concatenate([table[table[:, 5] >= 2 * seam_px], once])
        return Detections(table[:, :4], table[:, 4])

    def _detect_tile(self, tile: Picture, zoom: float, settings: DetectorSettings) -> Detections:
        height, width = (max(1, round(length * zoom)) for length in tile.shape[:2])
        multiple = self._layout.size_multiple_px
        padded_height, padded_width = (
            int(np.clip(math.ceil(length / multiple) * multiple, least, greatest))
            for length, least, greatest in zip(
                (height, width), self._least_px, self._greatest_px, strict=True
            )
        )
        given = self._layout.prepare(resized(tile, width, height), padded_width, padded_height)
        outputs = self._network.run({self._input_name: given})
        boxes, scores = self._layout.decode(outputs, settings)
        limits = np.array(tile.shape[1::-1] * 2)
        boxes = np.clip(boxes / ((width, height) * 2), 0, 1) * limits
        seen = box_sizes(boxes).min(axis=1) >= 1
        boxes, scores = boxes[seen], scores[seen]
        kept = suppress(boxes, scores, settings.max_iou)
        return Detections(boxes[kept], scores[kept])


def detector_network(
    bundle: Bundle, settings: DetectorSettings, *, threads: int = 1, device: Device = "auto"
) -> Network:
    if settings.output == "hough":
        if device == "gpu":
            raise InputError(f"The Hough baseline in {bundle.folder} runs on the CPU only.")
        return hough.HoughCircles(settings.hough or HoughSettings())
    network = bundle.network("detector", threads=threads, device=device)
    if settings.output == "retinanet":
        return RetinaNet(network, bundle.arrays("anchors"))
    if settings.output == "faster-rcnn":
        box_head = bundle.network("box_head", threads=threads, device=device)
        return FasterRcnn(network, box_head, bundle.arrays("anchors"))
    return network


def open_detector(
    bundle: Bundle, settings: DetectorSettings, threads: int, device: Device
) -> Detector:
    network = detector_network(bundle, settings, threads=threads, device=device)
    inputs = hough.INPUTS if settings.output == "hough" else bundle.graph("detector").inputs
    return Detector(network, inputs, settings)
