"""Proposes where the deposit lies in an overview: it is a dirty rectangle of a known size."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from exine.core.arrays import Floats
from exine.runtime.pollen.legibility import DARK_LEVEL, Mask
from exine.runtime.scan_files.placement import Placement, is_logged_reversed
from exine.runtime.scan_files.source import Overview, Source, bounds
from exine.runtime.store.drums.slides import Slide

_CELL_MM = 0.05
_SPECK_MM = 0.1
_SPECK_DEPTHS = (0.015, 0.03, 0.06, 0.12, 0.24)
"""How much darker than the glass around it a speck may have to be. The clearest map is used."""
_SLANTS_DEG = np.arange(-6, 6.1, 0.5)
_SLANT_COST_PER_DEG = 0.002
_EDGE_CELLS, _SLACK_CELLS = 20, 3
_EDGE_RATIO, _LEAST_EDGE_CELLS = 2.5, 10


class Proposal(NamedTuple):
    placement: Placement
    """Its direction is the logged one, which no picture shows."""
    doubt: str | None = None
    """Why it is only a place to start from, and must not be used before a person has checked it."""


class _Rectangle(NamedTuple):
    score: float
    slant_deg: float
    corner: tuple[int, int]
    """In cells of the straightened map."""


def propose_placement(source: Source, slide: Slide) -> Proposal:
    if source.placement:
        return Proposal(source.placement)
    deposit, seen = slide.deposit, bounds(source)
    is_sideways = seen.width_mm + _SPECK_MM < deposit.width_mm < seen.height_mm + _SPECK_MM
    size_mm = np.array([deposit.width_mm, deposit.height_mm])[:: -1 if is_sideways else 1]
    spare_cells = (np.array(seen[2:]) - size_mm) / _CELL_MM
    is_all_deposit = (spare_cells < _SLACK_CELLS).all()
    along = int(is_sideways)
    corner_mm: Floats = np.zeros(2)
    slant_deg, doubt = 0.0, None
    if slide.piece and spare_cells[along] < -_SLACK_CELLS:
        doubt = "the picture is shorter than the deposit"
    elif not is_all_deposit:
        corner_mm, slant_deg, doubt = _find(source.overview(), size_mm, along)
    is_reversed, turn = is_logged_reversed(slide), math.radians(slant_deg)
    # From the top left corner to the one where time begins. Sideways, the width runs to the left.
    x_mm, y_mm = size_mm * ((1, is_reversed) if is_sideways else (is_reversed, 0))
    cos, sin = math.cos(turn), math.sin(turn)
    corner_mm = corner_mm + np.array([x_mm * cos - y_mm * sin, x_mm * sin + y_mm * cos])
    x_px, y_px = np.rint(corner_mm * 1000 / source.um_per_px).tolist()
    return Proposal(Placement((x_px, y_px), slant_deg + 90 * is_sideways, is_reversed), doubt)


def _find(overview: Overview, size_mm: Floats, along: int) -> tuple[Floats, float, str | None]:
    """The deposit's top left corner and slant, and any doubt."""
    dirt, is_seen = _dirt_map(overview)
    size = np.maximum(np.rint(size_mm / _CELL_MM), 1).astype(int)
    # Room for a deposit that is wider than the picture, and for turning.
    padding = np.maximum(size - dirt.shape[::-1], 0) + _EDGE_CELLS + max(dirt.shape) // 16
    dirt, is_seen = (np.pad(it, padding[::-1, None]) for it in (dirt, is_seen))
    weights = (dirt - _usual_density(dirt, is_seen) / 4 * is_seen).astype(np.float32)
    best = max(_fit(weights, size, slant) for slant in _SLANTS_DEG.tolist())
    finer = (best.slant_deg + np.arange(-0.4, 0.41, 0.1)).round(1)
    best = max(_fit(weights, size, slant) for slant in finer.tolist())
    straight = np.array([_straightened(it, best.slant_deg) for it in (dirt, is_seen)])
    doubt = _doubt(straight, np.array(best.corner), size, along)
    back = cv2.invertAffineTransform(_turning(dirt, best.slant_deg))
    corner = back @ (*np.subtract(best.corner, 0.5), 1) + 0.5 - padding
    return corner * _CELL_MM, best.slant_deg + 0.0, doubt


def _dirt_map(overview: Overview) -> tuple[Floats, Floats]:
    """For each cell, whether it holds a speck, and whether it was scanned."""
    grey = cv2.cvtColor(overview.picture, cv2.COLOR_RGB2GRAY)
    side_px = round(_SPECK_MM * 1000 / overview.um_per_px) | 1
    square = np.ones((side_px, side_px), np.uint8)
    glass = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, square)
    is_lit = (glass >= DARK_LEVEL) & (grey > 0)
    depths = (glass - grey) / np.maximum(glass, 1).astype(np.float32) * is_lit
    zoom = overview.um_per_px / 1000 / _CELL_MM

    def by_cell(values: Mask) -> Floats:
        size = [max(1, round(px * zoom)) for px in grey.shape[::-1]]
        return np.asarray(cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_AREA))

    is_seen = (by_cell(is_lit) > 0.5).astype(np.float32)
    maps = [(by_cell(depths > depth) > 0.02) * is_seen for depth in _SPECK_DEPTHS]
    return max(maps, key=lambda dirt: _densities(dirt, is_seen).std()), is_seen


def _densities(dirt: Floats, is_seen: Floats) -> Floats:
    """The share of dirty cells in the square millimetre around each one that was scanned."""
    dirty, seen = (cv2.blur(it, (_EDGE_CELLS, _EDGE_CELLS))[is_seen > 0] for it in (dirt, is_seen))
    return np.asarray(dirty / seen if len(seen) else np.zeros(1))


def _usual_density(dirt: Floats, is_seen: Floats) -> float:
    return float(np.quantile(_densities(dirt, is_seen), 0.8))


def _turning(cells: Floats, slant_deg: float) -> Floats:
    middle = cells.shape[1] / 2, cells.shape[0] / 2
    return np.asarray(cv2.getRotationMatrix2D(middle, slant_deg, 1), float)


def _straightened(cells: Floats, slant_deg: float) -> Floats:
    return np.asarray(cv2.warpAffine(cells, _turning(cells, slant_deg), cells.shape[::-1]))


def _fit(weights: Floats, size: Floats, slant_deg: float) -> _Rectangle:
    """The rectangle with the most dirt and the least glass. Of equals, the one in their middle."""
    (width, height), sums = size.tolist(), cv2.integral(_straightened(weights, slant_deg))
    rows = sums[height:] - sums[:-height]
    scores = rows[:, width:] - rows[:, :-width]
    top = float(scores.max())
    y, x = np.median(np.argwhere(scores > top - 1e-3), axis=0).astype(int).tolist()
    return _Rectangle(top - abs(top) * _SLANT_COST_PER_DEG * abs(slant_deg), slant_deg, (x, y))


def _doubt(straight: Floats, corner: Floats, size: Floats, along: int) -> str | None:
    """Each end must have dirt inside, and outside either cleaner glass or nothing at all."""
    if along:
        straight, corner, size = straight.transpose(0, 2, 1), corner[::-1], size[::-1]
    (x, y), (length, width) = corner.tolist(), size.tolist()
    profile = np.pad(straight[:, y : y + width].sum(axis=1), ((0, 0), (_EDGE_CELLS,) * 2))
    for edge, inwards in ((x + _EDGE_CELLS, 1), (x + length + _EDGE_CELLS, -1)):
        sides = profile[:, edge - _EDGE_CELLS : edge], profile[:, edge : edge + _EDGE_CELLS]
        (dirt_out, seen_out), (dirt_in, seen_in) = (it.sum(axis=1) for it in sides[::inwards])
        is_cleaner = dirt_in * seen_out > _EDGE_RATIO * dirt_out * seen_in
        is_cut_there = seen_out < seen_in * _SLACK_CELLS / _EDGE_CELLS
        if dirt_in < _LEAST_EDGE_CELLS or not (is_cleaner or is_cut_there):
            return "the ends of the deposit cannot be made out"
    return None
