"""Looks at each candidate's crop: is it pollen, and what is it like?"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from exine.core.arrays import Boxes, Floats, Picture
from exine.core.boxes import box_sizes
from exine.runtime.inference.manifest import Graph
from exine.runtime.inference.network import Network
from exine.runtime.pollen.preprocessing import CROP_SPAN, WHITE, cut_crop

# How much each clue counts in a description, beside the texture's unit vector.
SIZE_WEIGHT = 0.6
COLOUR_WEIGHT = 0.15


class CropFeatures(NamedTuple):
    log_odds: Floats
    """Of pollen."""
    features: Floats
    """Vectors whose distances say how unlike two objects are."""


def _upright(crop: Picture) -> Picture:
    return crop


def _mirrored(crop: Picture) -> Picture:
    return cv2.flip(cv2.transpose(crop), -1)


def _oblique(crop: Picture) -> Picture:
    middle = (len(crop) - 1) / 2
    turn = cv2.getRotationMatrix2D((middle, middle), 45, 1)
    size = crop.shape[1::-1]
    return cv2.warpAffine(crop, turn, size, flags=cv2.INTER_CUBIC, borderValue=(WHITE,) * 3)


class _CropNetwork:
    """A grain lies any way round, so the answers for several views of its crop are averaged."""

    VIEWS: ClassVar[tuple[Callable[[Picture], Picture], ...]]

    def __init__(self, network: Network, graph: Graph) -> None:
        self._network = network
        self.greatest_batch, self.side_px = graph.inputs["crops"].greatest[:2]

    def inspect(self, pictures: Sequence[Picture], boxes: Boxes, um_per_px: float) -> "Inspection":
        """`pictures[i]` shows box i."""
        return Inspection(self, pictures, boxes, um_per_px)

    def answers(self, views: list[Picture], sizes_um: Floats) -> Floats:
        """For each view, its log odds and then its embedding."""
        outputs = self._network.run({"crops": np.stack(views), "sizes_um": sizes_um})
        return np.column_stack([outputs["log_odds"], outputs["embedding"]])

    def features(self, vectors: Floats, crops: list[Picture], sizes_um: Floats) -> Floats:
        return vectors


class PollenFilter(_CropNetwork):
    VIEWS = (_upright, _mirrored)


class Embedder(_CropNetwork):
    """The judge learns to overlook stain and fine texture. Telling taxa apart needs both."""

    VIEWS = (_upright, _mirrored, _oblique)

    def features(self, vectors: Floats, crops: list[Picture], sizes_um: Floats) -> Floats:
        colours = np.array([_core_absorbance(crop) for crop in crops], np.float32)
        return np.hstack([vectors, SIZE_WEIGHT * np.log(sizes_um), COLOUR_WEIGHT * colours])


class Inspection:
    """Some candidates before a network, which is shown no view twice."""

    def __init__(
        self, network: _CropNetwork, pictures: Sequence[Picture], boxes: Boxes, um_per_px: float
    ) -> None:
        self._network = network
        sizes_px = np.maximum(box_sizes(boxes).max(axis=1, keepdims=True), 1)
        self._sizes_um = np.asarray(sizes_px * um_per_px, np.float32)
        self._crop = lru_cache(network.greatest_batch)(
            lambda index: cut_crop(pictures[index], boxes[index], network.side_px)
        )
        self._answers: list[list[Floats]] = [[] for _ in boxes]

    def look(self, asked: Sequence[int], *, glance: bool = False) -> CropFeatures:
        """At one candidate or more. A glance takes the first view only."""
        views = self._network.VIEWS[: 1 if glance else None]
        count, parts = max(self._network.greatest_batch // len(views), 1), []
        for start in range(0, len(asked), count):
            part = list(asked[start : start + count])
            if unseen := [(i, view) for i in part for view in views[len(self._answers[i]) :]]:
                owners = [index for index, _ in unseen]
                shown = [view(self._crop(index)) for index, view in unseen]
                answers = self._network.answers(shown, self._sizes_um[owners])
                for index, answer in zip(owners, answers, strict=True):
                    self._answers[index].append(answer)
            means = np.mean([self._answers[index][: len(views)] for index in part], axis=1)
            vectors = means[:, 1:] / (np.linalg.norm(means[:, 1:], axis=1, keepdims=True) + 1e-9)
            crops = [self._crop(index) for index in part]
            parts.append(
                (means[:, 0], self._network.features(vectors, crops, self._sizes_um[part]))
            )
        return CropFeatures(*map(np.concatenate, zip(*parts, strict=True)))


def _core_absorbance(crop: Picture) -> Floats:
    margin = round(len(crop) * (1 - 0.55 / CROP_SPAN) / 2)
    colour = np.array(cv2.mean(crop[margin:-margin, margin:-margin])[:3])
    return np.asarray(-np.log((colour + 10) / (WHITE + 10)))
