"""Finds a stack's candidates, focus evidence and obstructions, on the analysis thread."""

from dataclasses import dataclass

import cv2
import numpy as np

from exine.calibration.flat_field import FlatField
from exine.calibration.layers import FocusEvidence, focus_evidence
from exine.core.arrays import Boxes, Floats, Picture
from exine.core.boxes import box_centres, box_sizes
from exine.core.errors import DeviceError
from exine.core.findings import Candidate
from exine.core.optics import Optics
from exine.runtime.pollen.analysis import EDGE_UM, StackAnalyser, StackCandidate
from exine.runtime.pollen.crowding import is_crowded
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.legibility import DARK_LEVEL, SATURATED_LEVEL
from exine.runtime.station.scan.correction import CameraStack, DustWatch
from exine.runtime.station.scan.views import StackView, view_of

_UNREADABLE_SHARE = 0.5
_FROZEN_PLANES = 4
_CROP_SIDES_PER_BOX = 1.5
_LARGEST_CROP_PX = 256
_CROP_PLANES_EACH_WAY = 3
_CROP_SPACING_UM = 4.0
_NO_OWNER_YET = -1


@dataclass(frozen=True)
class FieldAnalysis:
    obstruction: str | None = None
    """Positive evidence that the field cannot be read, whatever it holds."""
    focus: FocusEvidence = FocusEvidence((), beyond_stack=False)  # noqa: RUF009 (it is frozen)
    pollen_z_um: tuple[float, ...] = ()
    """The heights of the grains that are sharpest within the stack."""
    pollen_below: bool = False
    pollen_above: bool = False
    candidates: tuple[Candidate, ...] = ()
    """All that are in the picture, its margin included."""
    is_crowded: bool = False
    fused: Picture | None = None
    view: StackView | None = None
    """None only with an obstruction."""


class FieldAnalyser:
    def __init__(
        self, analyser: StackAnalyser, optics: Optics, flat: FlatField | None = None
    ) -> None:
        self._optics, self._analyser, self._flat = optics, analyser, flat
        self._dust = DustWatch()

    def new_stack(self) -> CameraStack:
        return CameraStack(self._optics.um_per_px, self._flat)

    def analyse(
        self,
        stack: CameraStack,
        z_um: Floats,
        centre_mm: tuple[float, float],
        *,
        keep_picture: bool,
    ) -> FieldAnalysis:
        fused = stack.fused() if keep_picture else None
        if obstruction := _check_frames(stack):
            return FieldAnalysis(obstruction, fused=fused)
        sightings = self._dust.on_the_slide(self._analyser.analyse(stack), stack, z_um, centre_mm)
        planes = [each.plane for each in sightings if each.is_pollen]
        return FieldAnalysis(
            focus=focus_evidence(stack.sharpness, z_um),
            pollen_z_um=tuple(float(z_um[plane]) for plane in planes if 0 < plane < len(z_um) - 1),
            pollen_below=0 in planes,
            pollen_above=len(z_um) - 1 in planes,
            candidates=locate_candidates(sightings, stack, z_um, self._optics, centre_mm),
            is_crowded=is_crowded(sightings),
            fused=fused,
            view=view_of(stack, z_um, self._optics, centre_mm),
        )

    def view(
        self, stack: CameraStack, z_um: Floats, centre_mm: tuple[float, float]
    ) -> FieldAnalysis:
        """Only the stack's view or its obstruction, without the model."""
        if obstruction := _check_frames(stack):
            return FieldAnalysis(obstruction)
        return FieldAnalysis(view=view_of(stack, z_um, self._optics, centre_mm))


def _check_frames(stack: CameraStack) -> str | None:
    """Returns the stack's obstruction, if any. Raises if the camera is frozen."""
    # Every other plane, since a lamp or a camera may fail for only a part of the stack.
    if obstruction := next(filter(None, map(_obstruction, stack.raw_samples[::2])), None):
        return obstruction
    if _is_frozen(stack):
        raise DeviceError("The camera keeps sending the same picture. Reconnect it.")
    return None


def _is_frozen(stack: CameraStack) -> bool:
    samples, planes = stack.raw_samples, stack.planes
    apart = min(_FROZEN_PLANES, len(planes)) - 1
    return any(
        np.array_equal(samples[first], samples[first + apart])
        and np.array_equal(planes[first], planes[first + apart])
        for first in range(len(planes) - apart)
    )


def _obstruction(sample: Picture) -> str | None:
    colours = np.ascontiguousarray(sample.transpose(2, 0, 1))  # Far quicker to reduce.
    # Fuchsin passes red, so even a heap of grains is not dark in every colour.
    if (colours.max(axis=0) < DARK_LEVEL).mean() > _UNREADABLE_SHARE:
        return "dark"
    if (colours.min(axis=0) >= SATURATED_LEVEL).mean() > _UNREADABLE_SHARE:
        return "overexposed"
    return None


def locate_candidates(
    sightings: list[StackCandidate],
    stack: Stack,
    z_um: Floats,
    optics: Optics,
    centre_mm: tuple[float, float],
) -> tuple[Candidate, ...]:
    boxes = _whole_boxes(np.array([each.box for each in sightings], float).reshape(-1, 4), optics)
    centres_px = box_centres(boxes)
    places = zip(centres_px, optics.to_slide_mm(centres_px, centre_mm), strict=True)
    spacing_um = float(np.median(np.diff(z_um))) if len(z_um) > 1 else _CROP_SPACING_UM
    stride = max(1, round(_CROP_SPACING_UM / spacing_um))
    steps = range(-_CROP_PLANES_EACH_WAY * stride, _CROP_PLANES_EACH_WAY * stride + 1, stride)
    candidates = []
    for each, size_px, (centre_px, at_mm) in zip(sightings, box_sizes(boxes), places, strict=True):
        planes = [each.plane + step for step in steps if 0 <= each.plane + step < len(z_um)]
        side_px = max(8, round(_CROP_SIDES_PER_BOX * size_px.max()))
        candidate = Candidate(
            owner_field=_NO_OWNER_YET,
            x_mm=float(at_mm[0]),
            y_mm=float(at_mm[1]),
            z_um=float(z_um[each.plane]),
            width_um=float(size_px[0] * optics.um_per_px),
            height_um=float(size_px[1] * optics.um_per_px),
            label=each.label,
            score=each.score,
            embedding=each.embedding,
            crops=tuple(_crop(stack.planes[plane], centre_px, side_px) for plane in planes),
            sharpest_crop=planes.index(each.plane),
            crop_um_per_px=optics.um_per_px * max(1, side_px / _LARGEST_CROP_PX),
            crop_spacing_um=stride * spacing_um,
        )
        candidates.append(candidate)
    return tuple(candidates)


def _whole_boxes(boxes: Boxes, optics: Optics) -> Boxes:
    """The boxes, with those that the picture's edge cut made square again.

    A cut box has its centre too far in, which would draw large grains into the examined area.
    """
    sides_px = box_sizes(boxes).max(axis=1, keepdims=True)
    edge_px = EDGE_UM / optics.um_per_px
    low, high = boxes[:, :2], boxes[:, 2:]
    cut_low, cut_high = low < edge_px, (optics.width_px, optics.height_px) - high < edge_px
    return np.hstack(
        [np.where(cut_low, high - sides_px, low), np.where(cut_high, low + sides_px, high)]
    )


def _crop(plane: Picture, centre_px: Floats, side_px: int) -> Picture:
    # On whole pixels, since interpolation would soften the ornament that reviewers look for.
    middle = [round(at - side_px / 2) + (side_px - 1) / 2 for at in centre_px]
    crop: Picture = cv2.getRectSubPix(plane, (side_px, side_px), middle)
    if side_px <= _LARGEST_CROP_PX:
        return crop
    return cv2.resize(crop, (_LARGEST_CROP_PX, _LARGEST_CROP_PX), interpolation=cv2.INTER_AREA)
