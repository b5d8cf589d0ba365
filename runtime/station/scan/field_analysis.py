"""What one stack says about its field. Runs on the analysis thread."""

from dataclasses import dataclass

import numpy as np

from exine.calibration.flat_field import FlatField
from exine.calibration.landmarks import small_grey
from exine.calibration.layers import FocusEvidence, focus_evidence
from exine.core.arrays import Floats, Picture
from exine.core.errors import DeviceError
from exine.core.findings import Candidate
from exine.core.optics import Optics
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.station.scan.bookmarks import Bookmark
from exine.runtime.station.scan.candidates import locate_candidates
from exine.runtime.station.scan.correction import CameraStack, DustWatch

_DARK_LEVEL = 30
_SATURATED_LEVEL = 254
_UNREADABLE_SHARE = 0.5
_SPOTS_OF_A_BOOKMARK = 2
_FROZEN_PLANES = 4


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
    fused: Picture | None = None
    bookmark: Bookmark | None = None
    """Only of a field that could be known again."""


class FieldAnalyser:
    def __init__(
        self, analyser: StackAnalyser, optics: Optics, flat: FlatField | None = None
    ) -> None:
        self._optics, self._analyser, self._flat = optics, analyser, flat
        self._dust = DustWatch()

    def new_stack(self) -> CameraStack:
        return CameraStack(self._optics.um_per_px, self._flat)

    def read(
        self,
        stack: CameraStack,
        z_um: Floats,
        centre_mm: tuple[float, float],
        *,
        keep_picture: bool,
    ) -> FieldAnalysis:
        fused = stack.fused() if keep_picture else None
        # Every other plane, since a lamp or a camera may fail for only a part of the stack.
        if obstruction := next(filter(None, map(_obstruction, stack.raw_samples[::2])), None):
            return FieldAnalysis(obstruction, fused=fused)
        if _is_frozen(stack):
            raise DeviceError("The camera keeps sending the same picture. Reconnect it.")
        sightings = self._dust.on_the_slide(self._analyser.analyse(stack), stack, z_um, centre_mm)
        planes = [each.plane for each in sightings if each.is_pollen]
        sharpness = stack.sharpness
        focus, bookmark = focus_evidence(sharpness, z_um), None
        if sum(layer.spots for layer in focus.layers) >= _SPOTS_OF_A_BOOKMARK:
            best = int(sharpness.sum(axis=(1, 2)).argmax())
            bookmark = Bookmark(small_grey(stack.planes[best]), *centre_mm, float(z_um[best]))
        return FieldAnalysis(
            focus=focus,
            pollen_z_um=tuple(float(z_um[plane]) for plane in planes if 0 < plane < len(z_um) - 1),
            pollen_below=0 in planes,
            pollen_above=len(z_um) - 1 in planes,
            candidates=locate_candidates(sightings, stack, z_um, self._optics, centre_mm),
            fused=fused,
            bookmark=bookmark,
        )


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
    if (colours.max(axis=0) < _DARK_LEVEL).mean() > _UNREADABLE_SHARE:
        return "dark"
    if (colours.min(axis=0) >= _SATURATED_LEVEL).mean() > _UNREADABLE_SHARE:
        return "overexposed"
    return None
