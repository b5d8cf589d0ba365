"""Plans the fields of a source, all that show any of the deposit, and refuses plain slips."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.counter import grains_at
from exine.runtime.pollen.scale_check import check_sizes
from exine.runtime.scan_files.placement import Placement, SlideFrame
from exine.runtime.scan_files.source import Source, bounds, sample_pictures
from exine.runtime.scan_files.stored import covered_share
from exine.runtime.station.scan.plan import ScanPlan, ScanSettings, plan_areas, plan_fields
from exine.runtime.store.drums.slides import Slide

_LEAST_SIDE_MM = 0.01
_FAR_BETTER = 4
_PICTURES_FOR_THE_SCALE = 5


def plan_source(source: Source, slide: Slide, placement: Placement) -> ScanPlan:
    """A plan whose fields are in the source's millimetres."""
    settings = ScanSettings(pattern=source.pattern, share=1)
    frame = SlideFrame.of(placement, slide, source.um_per_px)
    fields = _fields(settings, source, slide, frame)
    if not fields:
        raise InputError(
            f"A deposit that {placement} lies outside {source.path}, which is "
            f"{source.width_px} x {source.height_px} pixels.",
            command_hint="--corner-px is the corner at which the deposit's time begins.",
        )
    # The fields that are kept whole are searched for missed grains, so they must show deposit.
    on_slide = enumerate(frame.fields_on_slide(fields))
    inside = [index for index, field in on_slide if slide.deposit.holds(*field.centre_mm)]
    drawn = plan_fields(settings, [fields[index] for index in inside], slide.id).kept_fields
    kept = frozenset(inside[index] for index in drawn)
    return ScanPlan(settings=settings, fields=tuple(fields), kept_fields=kept)


def check_direction(source: Source, slide: Slide, placement: Placement) -> None:
    """Refuses a corner from which the logged direction leaves the picture, unlike the other."""

    def share(tried: Placement) -> float:
        frame = SlideFrame.of(tried, slide, source.um_per_px)
        return covered_share(frame.fields_on_slide([bounds(source)]), slide.deposit)

    other = replace(placement, is_reversed=not placement.is_reversed)
    if 0 < _FAR_BETTER * share(placement) < share(other):
        raise InputError(
            f"Nearly all of a deposit that {placement} lies outside {source.path}.",
            command_hint="--corner-px is the corner at which its time begins. Check it, and give "
            "--direction: forward to the right, or reversed.",
        )


def check_typed_scale(source: Source, analyser: StackAnalyser) -> None:
    """Refuses a scale that `exine count` would refuse for most of a few pictures."""
    samples = sample_pictures(source, _PICTURES_FOR_THE_SCALE) if source.has_typed_scale else []
    find, um_per_px, refusals = partial(grains_at, analyser), source.um_per_px, 0
    for picture in samples:
        try:
            check_sizes(find, picture, um_per_px, find(picture, um_per_px))
        except InputError as error:
            if (refusals := refusals + 1) > len(samples) / 2:
                raise InputError(
                    f"In most pictures of {source.path}, {error}", command_hint=error.command_hint
                ) from error


def _fields(settings: ScanSettings, source: Source, slide: Slide, frame: SlideFrame) -> list[Rect]:
    fields = source.fields
    if fields is None:
        outline_mm, (_, _, *size_mm) = frame.outline_mm(slide.deposit), bounds(source)
        low, high = (it.clip(0, size_mm) for it in (outline_mm.min(axis=0), outline_mm.max(axis=0)))
        if (high - low).min() < _LEAST_SIDE_MM:
            return []
        width_mm, height_mm = (px * source.um_per_px / 1000 for px in source.field_px)
        area = Rect(*low.tolist(), *high.tolist())
        fields = plan_areas(settings, [area], (width_mm, height_mm), slide.id).fields
    # A slanted field reaches a little further than the square one that is stored for it.
    slant = abs(math.sin(math.radians(math.remainder(frame.rotation_deg, 90))))
    reach = slide.deposit.grown(slant * max(source.field_px) * source.um_per_px / 2000)
    low, high = np.hsplit(np.array(frame.fields_on_slide(fields)), 2)
    meets = ((low < reach[2:]) & (high > reach[:2])).all(axis=1)
    return [field for field, is_needed in zip(fields, np.ravel(meets), strict=True) if is_needed]
