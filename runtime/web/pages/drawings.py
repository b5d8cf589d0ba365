"""Lays out the map of a slide and the marks on a whole field, for SVG."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from exine.core.arrays import Floats
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.core.optics import Optics
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.review.whole_fields import Mark, WholeField
from exine.runtime.store.scans.progress import SlideMap, slide_map
from exine.runtime.web.kit.chart import Tick

_MAX_DOTS = 3000


@dataclass(frozen=True)
class MapDrawing:
    """A slide's map. Its strings are SVG paths, in the slide's millimetres."""

    width_mm: float
    height_mm: float
    deposit: Rect
    ticks: list[Tick]
    waiting: str = ""
    read: str = ""
    unreadable: str = ""
    grains: str = ""
    read_mm2: float = 0
    grain_count: int = 0
    unreadable_count: int = 0
    crowded: str = ""
    crowded_count: int = 0


class Ring(NamedTuple):
    mark: Mark
    x_px: float
    y_px: float
    radius_px: float


def draw_map(store: Store, slide: Slide) -> MapDrawing:
    return drawn_map(slide, slide_map(store, slide, newest=False))


def drawn_map(slide: Slide, found: SlideMap | None) -> MapDrawing:
    size_mm = (PIECE_LENGTH_MM, DEPOSIT_WIDTH_MM) if slide.piece else slide.deposit[2:]
    empty = MapDrawing(*size_mm, slide.deposit, _hour_ticks(slide))
    if found is None:
        return empty
    (_, rects, is_read, is_unreadable), grains_mm = found
    crowded = found.area.crowded_fields
    shown_mm = grains_mm[:: len(grains_mm) // _MAX_DOTS + 1]
    return replace(
        empty,
        waiting=_strips(rects[~is_read & ~is_unreadable]),
        read=_strips(rects[is_read]),
        unreadable=_strips(rects[is_unreadable]),
        grains="".join(f"M{it.x_mm:.2f} {it.y_mm:.2f}h0" for it in shown_mm),
        read_mm2=found.area.read_mm2,
        grain_count=len(grains_mm),
        unreadable_count=int(is_unreadable.sum()),
        crowded=_strips(rects[crowded]),
        crowded_count=len(crowded),
    )


def field_outline(field: WholeField, optics: Optics) -> str:
    x0_mm, y0_mm, x1_mm, y1_mm = field.owned
    corners_mm = np.array([(x0_mm, y0_mm), (x1_mm, y0_mm), (x1_mm, y1_mm), (x0_mm, y1_mm)])
    corners_px = optics.to_picture_px(corners_mm, field.owned.centre_mm)
    return "M" + " ".join(f"{x_px:.1f},{y_px:.1f}" for x_px, y_px in corners_px) + "Z"


def field_rings(field: WholeField, optics: Optics) -> list[Ring]:
    rings = []
    for mark in field.marks + field.neighbours:
        at_px = optics.to_picture_px(np.array([mark.x_mm, mark.y_mm]), field.owned.centre_mm)
        x_px, y_px = at_px.round(1).tolist()
        rings.append(Ring(mark, x_px, y_px, round(mark.ring_radius_um / optics.um_per_px, 1)))
    return rings


def _strips(rects: Floats) -> str:
    """An SVG path of N x 4 rectangles. Fields that abut along the tape are drawn as one."""
    if not len(rects):
        return ""
    rects = rects[np.lexsort((rects[:, 0], rects[:, 1]))]
    goes_on = (rects[1:, 1] == rects[:-1, 1]) & np.isclose(rects[1:, 0], rects[:-1, 2])
    firsts, lasts = rects[np.append(True, ~goes_on)], rects[np.append(~goes_on, True)]
    return "".join(
        f"M{x0:.2f} {y0:.2f}H{x1:.2f}V{y1:.2f}H{x0:.2f}Z"
        for x0, y0, x1, y1 in np.hstack([firsts[:, :2], lasts[:, 2:]]).tolist()
    )


def _hour_ticks(slide: Slide) -> list[Tick]:
    if slide.piece is None:
        return []
    clock, (start_s, end_s) = slide.site.clock, slide.span
    return [
        Tick(round(100 * slide.piece.x_mm(at_s) / PIECE_LENGTH_MM, 2), f"{clock.local(at_s):%H:%M}")
        for at_s in clock.edges_s(clock.day_of(start_s), clock.day_of(end_s), 6).tolist()
        if start_s <= at_s <= end_s
    ]
