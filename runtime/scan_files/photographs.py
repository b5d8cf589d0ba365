"""Photographs from a manual microscope, placed only as finely as their folders or order say."""

import math
import re
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.counts.clock import HOUR_S
from exine.runtime.counts.tape import SECONDS_PER_MM, Span
from exine.runtime.pollen.reading import picture_files, read_stack
from exine.runtime.scan_files.picture_set import PictureSet, PlacedPicture
from exine.runtime.scan_files.placement import hour_edges_s
from exine.runtime.scan_files.source import FilePattern
from exine.runtime.store.drums.slides import Slide

_HOUR = r"(\d{1,2})(?:[:.h]?00)?\s*h?"
_HOURS = re.compile(rf"(?:(\d{{4}}-\d\d-\d\d)[ t_])?{_HOUR}(?:\s*[-_\N{{EN DASH}}]\s*{_HOUR})?")
_UNSURE_UM = 60.0
"""Left between photographs' fields, so that none records a grain for its supposed neighbour."""


def by_hours(path: Path, folders: Sequence[Path], slide: Slide, um_per_px: float) -> PictureSet:
    """Each folder's photographs, laid out in the middle of the hour or two hours that it names."""
    stretches = sorted((_span(folder, slide), folder) for folder in folders)
    for ((_, span), folder), ((_, later), other) in pairwise(stretches):
        if span.meets(later):
            raise InputError(f"The folders {folder.name} and {other.name} name the same hour.")
    if len(steps_h := {step_h for (step_h, _), _ in stretches}) > 1:
        raise InputError(f"Some folders of {path} name one hour, and some two. Use one kind.")
    areas = {}
    for (_, span), folder in stretches:
        x0_mm, x1_mm = ((it - slide.span.start_s) / SECONDS_PER_MM for it in span)
        areas[folder] = Rect(x0_mm, 0, x1_mm, slide.deposit.height_mm)
    pattern: FilePattern = "bands" if steps_h == {2} else "random"
    return _laid_out(path, areas, um_per_px, pattern)


def anywhere(folder: Path, slide: Slide, um_per_px: float) -> PictureSet:
    """The photographs of a timed sample, on which no place is a time."""
    return _laid_out(folder, {folder: slide.deposit}, um_per_px, "random")


def in_a_sweep(folder: Path, slide: Slide, um_per_px: float, step_mm: float) -> PictureSet:
    """Photographs in the order of their names, the first half a step from the deposit's start."""
    files, deposit = picture_files(folder), slide.deposit
    if not 0 < (len(files) - 0.5) * step_mm < deposit.width_mm:
        raise InputError(
            f"{len(files)} photographs {step_mm:g} mm apart do not fit the "
            f"{deposit.width_mm:g} mm of slide {slide.name}."
        )
    pictures = [
        _photograph(path, (number + 0.5) * step_mm, deposit.height_mm / 2)
        for number, path in enumerate(files)
    ]
    pattern: FilePattern = "random" if (len(files) + 0.5) * step_mm > deposit.width_mm else "whole"
    if step_mm > HOUR_S / SECONDS_PER_MM:
        pattern = "bands"
    return PictureSet(
        folder, pictures, um_per_px, start_um=(0, 0), rim_um=0, gap_um=_UNSURE_UM, pattern=pattern
    )


def _photograph(path: Path, x_mm: float, y_mm: float) -> PlacedPicture:
    return PlacedPicture(path, partial(read_stack, path), (1000 * x_mm, 1000 * y_mm))


def _laid_out(
    root: Path, areas: dict[Path, Rect], um_per_px: float, pattern: FilePattern
) -> PictureSet:
    """Each folder's photographs in columns, side by side in the middle of its area."""
    files = {folder: picture_files(folder) for folder in areas}
    first = read_stack(next(it for found in files.values() for it in found))[0]
    height_mm, width_mm = ((px * um_per_px + _UNSURE_UM) / 1000 for px in first.shape[:2])
    pictures = []
    for folder, area in areas.items():
        rows = min(len(files[folder]), math.floor(area.height_mm / height_mm))
        columns = math.ceil(len(files[folder]) / max(rows, 1))
        if files[folder] and (not rows or columns * width_mm > area.width_mm):
            raise InputError(
                f"The {len(files[folder])} photographs in "
                f"{folder} do not fit its {area.width_mm:.2f} x {area.height_mm:g} mm of deposit. "
                "Check their scale."
            )
        middle_x_mm, middle_y_mm = area.centre_mm
        for number, path in enumerate(files[folder]):
            x_mm = middle_x_mm + (number // rows - (columns - 1) / 2) * width_mm
            y_mm = middle_y_mm + (number % rows - (rows - 1) / 2) * height_mm
            pictures.append(_photograph(path, x_mm, y_mm))
    return PictureSet(root, pictures, um_per_px, start_um=(0, 0), rim_um=0, pattern=pattern)


def _span(folder: Path, slide: Slide) -> tuple[int, Span]:
    """The hours that a folder names, and their part of the slide."""
    named = _HOURS.fullmatch(folder.name.strip().lower())
    if not named or int(named[2]) > 23:
        raise InputError(
            f"{folder} names no hour. Name each folder by the site's clock, like 08 or 08-10."
        )
    day, hour, clock = named[1], int(named[2]), slide.site.clock
    step_h = (int(named[3]) - hour) % 24 if named[3] else 1
    if step_h not in (1, 2):
        raise InputError(f"{folder} names {step_h} hours. A folder may hold one or two.")
    if step_h == 2 and (hour - clock.day_start_hour) % 2:
        raise InputError(
            f"{folder} is none of the site's intervals of two hours, which begin at "
            f"{clock.day_start_hour:02d}:00."
        )
    start_s, end_s = slide.span
    spans = [
        Span(max(early_s, start_s), min(late_s, end_s))
        for early_s, late_s in pairwise(hour_edges_s(slide, step_h).tolist())
        if slide.span.meets(Span(early_s, late_s))
        and (start := clock.local(early_s)).hour == hour
        and day in (None, start.date().isoformat())
    ]
    if not spans:
        raise InputError(
            f"Slide {slide.name} lasts from {clock.text(start_s)} to {clock.text(end_s)}, so it "
            f"has no hour {folder.name}."
        )
    if len(spans) > 1 and not day:
        raise InputError(
            f"Slide {slide.name} has the hour {folder.name} twice. Put the day before it, like "
            f"{clock.local(spans[0].start_s).date()} {folder.name}."
        )
    return step_h, spans[0]
