"""Reads one field of a source, and finds its candidates and how much of it can be read."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress

import cv2
import numpy as np

from exine.core.arrays import Floats, Picture
from exine.core.findings import FieldResult
from exine.core.geometry import Rect
from exine.core.optics import Optics
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.crowding import is_crowded
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.legibility import Mask, legibility
from exine.runtime.pollen.preprocessing import background_colour
from exine.runtime.pollen.slide_files.damage import DamagedFileError
from exine.runtime.scan_files.placement import SlideFrame
from exine.runtime.scan_files.source import Source, heights_um
from exine.runtime.station.scan.field_analysis import locate_candidates
from exine.runtime.station.scan.from_files.camera_dust import CameraDust
from exine.runtime.station.scan.plan import ScanPlan

_LEAST_READ_SHARE = 0.02
_BEYOND_THE_PICTURE = (128, 128, 128)


@dataclass
class FieldReader:
    """It keeps nothing between fields, and nor does a model, so its threads share one."""

    source: Source
    plan: ScanPlan
    frame: SlideFrame
    deposit: Rect
    analyser: StackAnalyser

    def __post_init__(self) -> None:
        self._dust = CameraDust(self.source)

    def read_all(self, indices: Sequence[int], threads: int) -> Generator[FieldResult, None, None]:
        """In order, and only a few fields ahead of the caller."""
        coming: deque[Future[FieldResult]] = deque()
        with ThreadPoolExecutor(threads, "analysis") as workers:
            for index in indices:
                coming.append(workers.submit(self.read, index))
                if len(coming) > 2 * threads:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()

    def read(self, index: int) -> FieldResult:
        """The result is in the source's millimetres."""
        field, um_per_px = self.plan.fields[index], self.source.um_per_px
        try:
            picture = self.source.read(field)
        except DamagedFileError:
            return FieldResult(index, 0, None, "damaged")
        stack = Stack(um_per_px)
        for plane in picture.planes:
            stack.add(_filled(plane, picture.is_scanned))
        fused, z_um = stack.fused(), heights_um(self.source, len(stack.planes))
        height_px, width_px = fused.shape[:2]
        corner_mm = np.array(picture.corner_mm)
        size_mm = np.array([width_px, height_px]) * um_per_px / 1000
        seen = Rect(*picture.corner_mm, *(corner_mm + size_mm).tolist())
        legible = legibility(fused, um_per_px, picture.is_scanned)
        owned = self._owned_cells(field, seen, legible.faults.shape)
        share, middle_um = legible.share(owned), float(z_um.mean())
        if share < _LEAST_READ_SHARE:
            return FieldResult(index, middle_um, None, legible.reason(owned))
        sightings = self._dust.on_the_slide(self.analyser.analyse(stack), stack)
        optics = Optics(width_px, height_px, um_per_px)
        found = locate_candidates(sightings, stack, z_um, optics, seen.centre_mm)
        places_mm = np.array([(each.x_mm, each.y_mm) for each in found]).reshape(-1, 2)
        readable = compress(found, legible.is_readable((places_mm - corner_mm) / size_mm))
        return FieldResult(
            index,
            middle_um,
            middle_um if legible.shows_detail or sightings else None,
            candidates=tuple(readable),
            fused=self._centred(fused, seen, field) if index in self.plan.kept_fields else None,
            is_crowded=is_crowded(sightings),
            read_share=share,
            # What is dark in a whole slide was left out, and in a camera's picture is its stop.
            lit_share=1 if self.source.fields is None else legible.lit_share(owned),
        )

    def _owned_cells(self, field: Rect, seen: Rect, shape: tuple[int, ...]) -> Mask:
        """The cells of a map of the picture that lie in the field and, if any, on the deposit."""
        rows, columns = shape
        x_mm = seen.x0_mm + (np.arange(columns) + 0.5) * seen.width_mm / columns
        y_mm = seen.y0_mm + (np.arange(rows) + 0.5) * seen.height_mm / rows
        places_mm = np.stack(np.meshgrid(x_mm, y_mm), axis=-1)
        owned = _inside(places_mm, field)
        outline_mm = self.frame.to_slide_mm(places_mm[[0, 0, -1, -1], [0, -1, 0, -1]])
        if _inside(outline_mm, self.deposit).all():
            return owned
        on_deposit = owned & _inside(self.frame.to_slide_mm(places_mm), self.deposit)
        return on_deposit if on_deposit.any() else owned

    def _centred(self, fused: Picture, seen: Rect, field: Rect) -> Picture:
        """The picture as a camera would have taken it, with the field in its middle."""
        size_px = self.source.field_px
        centre_px = np.subtract(field.centre_mm, seen[:2]) * 1000 / self.source.um_per_px
        shift = np.column_stack([np.eye(2), np.rint(np.divide(size_px, 2) - centre_px)])
        return np.asarray(cv2.warpAffine(fused, shift, size_px, borderValue=_BEYOND_THE_PICTURE))


def _inside(places_mm: Floats, area: Rect) -> Mask:
    x_mm, y_mm = places_mm[..., 0], places_mm[..., 1]
    return (x_mm >= area.x0_mm) & (x_mm < area.x1_mm) & (y_mm >= area.y0_mm) & (y_mm < area.y1_mm)


def _filled(plane: Picture, is_scanned: Mask | None) -> Picture:
    """Shows glass where nothing was scanned, since a model would find things along that edge."""
    if is_scanned is not None and is_scanned[::16, ::16].any():
        plane[~is_scanned] = background_colour(plane[::16, ::16][is_scanned[::16, ::16]])
    return plane
