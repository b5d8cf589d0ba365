"""Draws the deposit's edges and hours over an overview, for a person to check."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.runtime.scan_files.placement import Placement, hour_lines, outline_px
from exine.runtime.scan_files.source import Overview, Source
from exine.runtime.store.drums.slides import Slide

_INK = (0, 90, 220)


def save_placement(path: Path, source: Source, placement: Placement, slide: Slide) -> None:
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"Name the drawing like overview.jpg or overview.png, not {path.name}.")
    if source.path.resolve() in (path.resolve(), *path.resolve().parents):
        raise InputError(f"Draw elsewhere than in {source.path}, which is to be read.")
    Image.fromarray(_drawn(source.overview(), placement, slide)).save(path)


def _drawn(overview: Overview, placement: Placement, slide: Slide) -> Picture:
    um_per_px, picture = overview.um_per_px / overview.reduction, overview.picture.copy()
    px_per_mm = 1000 / overview.um_per_px
    stroke_px = max(1, round(max(picture.shape) / 1200))
    outline = np.rint(outline_px(placement, slide, um_per_px) / overview.reduction).astype(np.int32)
    cv2.polylines(picture, [outline], True, _INK, 2 * stroke_px, cv2.LINE_AA)
    for hour, ends_px in hour_lines(placement, slide, um_per_px):
        ends = np.rint(ends_px / overview.reduction).astype(np.int32)
        cv2.polylines(picture, [ends], False, _INK, stroke_px, cv2.LINE_AA)
        middle = ends.clip(0, picture.shape[1::-1]).mean(axis=0).astype(int) + 2 * stroke_px
        font = cv2.FONT_HERSHEY_SIMPLEX, px_per_mm / 50
        cv2.putText(picture, f"{hour:02d}", middle.tolist(), *font, _INK, stroke_px, cv2.LINE_AA)
    return picture
