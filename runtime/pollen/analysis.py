"""Detects and classifies the candidates in one stack."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from exine.core.arrays import Box, Floats
from exine.core.boxes import suppress
from exine.core.labels import NOT_POLLEN
from exine.runtime.pollen.compound_grains import is_part, possible_wholes
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.interface import Detections, GrainModel
from exine.runtime.pollen.layers import SAME_GRAIN_IOU, separate_layers

Method = Literal["fused", "every-plane"]

EDGE_UM = 1.0


@dataclass(frozen=True)
class StackCandidate:
    """A candidate in one stack, in that stack's pixels."""

    box: Box
    label: str
    score: float
    embedding: Floats
    plane: int
    """The plane in which the candidate is sharpest."""
    at_edge: bool

    @property
    def is_pollen(self) -> bool:
        return self.label != NOT_POLLEN


@dataclass(frozen=True)
class StackAnalyser:
    """Runs a model on a stack: detects candidates, and classifies each in its sharpest plane.

    It keeps nothing between stacks. In a scan, only the analysis thread calls it.
    """

    model: GrainModel
    method: Method = "fused"
    nested_nms: bool = False
    """The paper's rule that a box inside another is the same grain. It loses grains on grains."""

    def analyse(self, stack: Stack) -> list[StackCandidate]:
        found, planes = self._detect(stack)
        candidates = self._classified(stack, found, planes)
        if len(candidates) < 2:
            return candidates
        return _without_parts(self._joined(stack, found, candidates), stack.um_per_px)

    def _joined(
        self, stack: Stack, found: Detections, candidates: list[StackCandidate]
    ) -> list[StackCandidate]:
        """The candidates, with the whole in place of each group that is one compound grain."""
        is_pollen = np.array([each.is_pollen for each in candidates])
        wholes, groups = possible_wholes(found, is_pollen, stack.um_per_px)
        if not groups:
            return candidates
        planes = [int(stack.profile(box).argmax()) for box in wholes.boxes]
        is_one = self.model.is_one_grain([stack.planes[i] for i in planes], wholes, stack.um_per_px)
        wholes = Detections(wholes.boxes[is_one], wholes.scores[is_one])
        joined = {row for group in compress(groups, is_one) for row in group.tolist()}
        others = [each for row, each in enumerate(candidates) if row not in joined]
        return others + self._classified(stack, wholes, list(compress(planes, is_one)))

    def _classified(
        self, stack: Stack, found: Detections, planes: list[int]
    ) -> list[StackCandidate]:
        boxes: list[Box] = [(x0, y0, x1, y1) for x0, y0, x1, y1 in found.boxes.tolist()]
        results = self.model.classify([stack.planes[i] for i in planes], found, stack.um_per_px)
        height_px, width_px = stack.planes[0].shape[:2]
        gaps_px = np.hstack([found.boxes[:, :2], (width_px, height_px) - found.boxes[:, 2:]])
        at_edge = (gaps_px.min(axis=1) * stack.um_per_px < EDGE_UM).tolist()
        return [
            StackCandidate(box, result.label, result.score, result.embedding, plane, is_cut)
            for box, result, plane, is_cut in zip(boxes, results, planes, at_edge, strict=True)
        ]

    def _detect(self, stack: Stack) -> tuple[Detections, list[int]]:
        """The candidates, and the sharpest plane of each."""
        if self.method == "fused":
            fused = self.model.detect(stack.fused(), stack.um_per_px)
            (boxes, scores), planes = separate_layers(self.model, stack, fused)
            if not self.nested_nms:
                return Detections(boxes, scores), planes
        else:
            found = [self.model.detect(plane, stack.um_per_px) for plane in stack.planes]
            boxes, scores = map(np.concatenate, zip(*found, strict=True))
            planes = [int(stack.profile(box).argmax()) for box in boxes]
        kept = suppress(boxes, scores, SAME_GRAIN_IOU, nested_is_full=self.nested_nms)
        return Detections(boxes[kept], scores[kept]), [planes[index] for index in kept]


def _without_parts(candidates: list[StackCandidate], um_per_px: float) -> list[StackCandidate]:
    rows = [(each.box, each.score, each.plane, each.is_pollen) for each in candidates]
    boxes, scores, planes, is_pollen = map(np.array, zip(*rows, strict=True))
    return list(compress(candidates, ~is_part(boxes * um_per_px, scores, planes, is_pollen)))
