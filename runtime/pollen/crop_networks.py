"""The two networks that run on a candidate's crop: the pollen filter and the embedder."""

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

# The weights of size and colour in the embedder's features, beside its unit vector.
SIZE_WEIGHT = 0.6
COLOUR_WEIGHT = 0.15


class CropFeatures(NamedTuple):
    log_odds: Floats
    """N: the log odds that each candidate is pollen."""
    features: Floats
    """N x D: vectors whose distances say how unlike two objects are."""


def _upright(crop: Picture) -> Picture:
    return crop


def _mirrored(crop: Picture) -> Picture:
    return cv2.flip(cv2.transpose(crop), -1)


def _flipped(crop: Picture) -> Picture:
    return cv2.flip(crop, 0)


def _turned(crop: Picture) -> Picture:
    return cv2.rotate(crop, cv2.ROTATE_90_COUNTERCLOCKWISE)


def _oblique(crop: Picture) -> Picture:
    middle = (len(crop) - 1) / 2
    turn = cv2.getRotationMatrix2D((middle, middle), 45, 1)
    size = crop.shape[1::-1]
    return cv2.warpAffine(crop, turn, size, flags=cv2.INTER_CUBIC, borderValue=(WHITE,) * 3)


class _CropNetwork:
    """A grain lies any way round, so the outputs for several views of its crop are averaged."""

    VIEWS: ClassVar[tuple[Callable[[Picture], Picture], ...]]

    def __init__(self, network: Network, graph: Graph) -> None:
        self._network = network
        self.greatest_batch, self.side_px = graph.inputs["crops"].greatest[:2]

    def views_of(
        self, pictures: Sequence[Picture], boxes: Boxes, um_per_px: float
    ) -> "CandidateViews":
        """`pictures[i]` shows box i."""
        return CandidateViews(self, pictures, boxes, um_per_px)

    def run(self, views: list[Picture], sizes_um: Floats) -> Floats:
        """N x (1 + D): for each view, the log odds of pollen and then the embedding."""
        outputs = self._network.run({"crops": np.stack(views), "sizes_um": sizes_um})
        return np.column_stack([outputs["log_odds"], outputs["embedding"]])

    def features(self, vectors: Floats, crops: list[Picture], sizes_um: Floats) -> Floats:
        return vectors


class PollenFilter(_CropNetwork):
    """Tells pollen from debris, for every candidate."""

    VIEWS = (_upright, _mirrored, _flipped, _turned)


class Embedder(_CropNetwork):
    """Keeps the stain and fine texture that tell taxa apart, which the filter learns to ignore."""

    VIEWS = (_upright, _mirrored, _oblique)

    def features(self, vectors: Floats, crops: list[Picture], sizes_um: Floats) -> Floats:
        colours = np.array([_core_absorbance(crop) for crop in crops], np.float32)
        return np.hstack([vectors, SIZE_WEIGHT * np.log(sizes_um), COLOUR_WEIGHT * colours])


class CandidateViews:
    """Runs a network on views of candidates' crops, and caches the output for each view."""

    def __init__(
        self, network: _CropNetwork, pictures: Sequence[Picture], boxes: Boxes, um_per_px: float
    ) -> None:
        self._network = network
        sizes_px = np.maximum(box_sizes(boxes).max(axis=1, keepdims=True), 1)
        self._sizes_um = np.asarray(sizes_px * um_per_px, np.float32)
        self.crop = lru_cache(network.greatest_batch)(
            lambda index: cut_crop(pictures[index], boxes[index], network.side_px)
        )
        self._outputs: list[list[Floats]] = [[] for _ in boxes]

    def run(self, rows: Sequence[int], most_views: int | None = None) -> CropFeatures:
        """The results for one or more candidates, averaged over their first views or all."""
        views = self._network.VIEWS[:most_views]
        count, parts = max(self._network.greatest_batch // len(views), 1), []
        for start in range(0, len(rows), count):
            part = list(rows[start : start + count])
            if missing := [(i, view) for i in part for view in views[len(self._outputs[i]) :]]:
                owners = [index for index, _ in missing]
                inputs = [view(self.crop(index)) for index, view in missing]
                outputs = self._network.run(inputs, self._sizes_um[owners])
                for index, output in zip(owners, outputs, strict=True):
                    self._outputs[index].append(output)
            means = np.mean([self._outputs[index][: len(views)] for index in part], axis=1)
            vectors = means[:, 1:] / (np.linalg.norm(means[:, 1:], axis=1, keepdims=True) + 1e-9)
            crops = [self.crop(index) for index in part]
            features = self._network.features(vectors, crops, self._sizes_um[part])
            parts.append((means[:, 0], features))
        return CropFeatures(*map(np.concatenate, zip(*parts, strict=True)))


def _core_absorbance(crop: Picture) -> Floats:
    margin = round(len(crop) * (1 - 0.55 / CROP_SPAN) / 2)
    colour = np.array(cv2.mean(crop[margin:-margin, margin:-margin])[:3])
    return np.asarray(-np.log((colour + 10) / (WHITE + 10)))
