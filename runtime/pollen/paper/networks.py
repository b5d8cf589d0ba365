"""The paper's two networks, each joined to its steps on the host.

Both give `boxes` and `scores`, before the last non-maximum suppression.
"""

from dataclasses import dataclass

import numpy as np

from exine.core.arrays import Boxes, Floats
from exine.core.boxes import box_sizes, suppress
from exine.runtime.inference.network import Network, Tensors
from exine.runtime.pollen.paper import shapes
from exine.runtime.pollen.paper.regions import aligned_regions, decode_boxes

_LIMITS_PX = (shapes.WIDTH_PX, shapes.HEIGHT_PX) * 2
_LEAST_SIDE_PX = 1e-3


def _scores(outputs: Tensors) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -outputs["log_odds"])))


@dataclass(frozen=True)
class RetinaNet:
    detector: Network
    anchors: Tensors

    def run(self, inputs: Tensors) -> Tensors:
        outputs = self.detector.run(inputs)
        boxes = decode_boxes(self.anchors["boxes"], outputs["deltas"])
        return {"boxes": boxes, "scores": _scores(outputs)}


@dataclass(frozen=True)
class FasterRcnn:
    detector: Network
    box_head: Network
    anchors: Tensors

    def run(self, inputs: Tensors) -> Tensors:
        outputs = self.detector.run(inputs)
        boxes = self._proposals(outputs)
        scores = np.empty(len(boxes), np.float32)
        for start in range(0, len(boxes), shapes.REGION_BATCH):
            batch = slice(start, start + shapes.REGION_BATCH)
            refined = self.box_head.run({"regions": aligned_regions(outputs, boxes[batch])})
            boxes[batch] = decode_boxes(boxes[batch], refined["deltas"])
            scores[batch] = _scores(refined)
        return {"boxes": boxes, "scores": scores}

    def _proposals(self, outputs: Tensors) -> Boxes:
        scores, levels = _scores(outputs), self.anchors["levels"]
        boxes = np.clip(decode_boxes(self.anchors["boxes"], outputs["deltas"]), 0, _LIMITS_PX)
        is_likely = scores >= shapes.LEAST_PROPOSAL_SCORE
        by_level = []
        for level in range(len(shapes.PYRAMID_STRIDES_PX)):
            best = np.flatnonzero(is_likely & (levels == level))
            best = best[np.argsort(-scores[best], kind="stable")[: shapes.PROPOSALS]]
            best = best[box_sizes(boxes[best]).min(axis=1) >= _LEAST_SIDE_PX]
            by_level.append(best[suppress(boxes[best], scores[best], shapes.PROPOSAL_MAX_IOU)])
        kept = np.concatenate(by_level)
        return np.asarray(boxes[kept[np.argsort(-scores[kept], kind="stable")[: shapes.PROPOSALS]]])
