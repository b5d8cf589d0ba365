"""Decides a picture's scale, from what its file states and what the user gives."""

import logging
import math
import re
from pathlib import Path

import openslide
from tifffile import RESUNIT, TiffFile

from exine.core.errors import InputError, OddValueError
from exine.runtime.pollen.formats.tiff import is_tiff
from exine.runtime.pollen.reading import SUFFIXES
from exine.runtime.pollen.slide_files.ome import UM_PER_UNIT, main_image

FINEST_UM_PER_PX, COARSEST_UM_PER_PX = 0.05, 10.0
"""A picture that states a coarser scale states a printer's, such as 72 or 300 dpi."""
_SAME_SCALE = 0.02


def scale_of(path: Path, given: float | None = None, *, insist: bool = False) -> float:
    """A file's micrometres per pixel: its own, where it states a believable one, or else `given`.

    A given scale that contradicts the file raises OddValueError, unless the user insists on it.
    One that agrees is taken for the file's own, rounded: 1 % is a quarter of an hour of tape.
    """
    if given is not None and not 0 < given < math.inf:
        raise InputError(f"A scale must be above zero, not {given:g} um/px.")
    stated = _stated_scale(path)
    if not (stated and all(FINEST_UM_PER_PX <= it <= COARSEST_UM_PER_PX for it in stated)):
        if given is None:
            raise InputError(
                f"{path} states no usable scale.", command_hint="Give it with --um-per-px."
            )
        return given
    own = (stated[0] + stated[-1]) / 2
    agrees = all(math.isclose(it, given or stated[0], rel_tol=_SAME_SCALE) for it in stated)
    if given is not None and insist:
        if not agrees:
            logging.getLogger(__name__).warning(
                "%s states %g um/px, but is read at %g, as asked.", path, own, given
            )
        return given
    if agrees:
        return own
    if given is None:
        raise InputError(
            f"{path} states pixels of {stated[0]:g} x {stated[-1]:g} um, which are not square.",
            command_hint="If that is wrong, give the scale with --um-per-px.",
        )
    sizes = " x ".join(dict.fromkeys(f"{it:.4g}" for it in stated))
    raise OddValueError(
        f"{path} states {sizes} um/px, but {given:g} was given.",
        command_hint="Leave out --um-per-px or, if the file is wrong, add --insist.",
    )


def _stated_scale(path: Path) -> tuple[float, ...]:
    """Along x and y, or one for both, or none. A file's damage is left for its reader to name."""
    try:
        if is_tiff(path):
            with TiffFile(path) as tiff:
                return _of_description(tiff) or _of_scanner(path) or _of_tags(tiff)
        return () if path.suffix.lower() in SUFFIXES else _of_scanner(path)
    except Exception:  # A damaged file fails in many ways.
        return ()


def _of_description(tiff: TiffFile) -> tuple[float, ...]:
    page = tiff.pages.first
    if um_per_px := page.tags.valueof("MicroManagerMetadata", {}).get("PixelSizeUm"):
        return (float(um_per_px),)
    if scale := main_image(tiff).um_per_px:
        return scale
    if (unit := (tiff.imagej_metadata or {}).get("unit")) in UM_PER_UNIT:
        return tuple(UM_PER_UNIT[unit] / each for each in page.get_resolution() if each)
    stated = re.search(r"\|\s*MPP = ([\d.]+)", page.description)
    return (float(stated[1]),) if stated else ()


def _of_scanner(path: Path) -> tuple[float, ...]:
    try:
        with openslide.OpenSlide(path) as slide:
            stated = [slide.properties.get(f"openslide.mpp-{axis}") for axis in "xy"]
    except openslide.OpenSlideError:
        return ()
    return tuple(float(each) for each in stated if each)


def _of_tags(tiff: TiffFile) -> tuple[float, ...]:
    page = tiff.pages.first
    if page.resolutionunit == RESUNIT.NONE:
        return ()
    return tuple(1 / each for each in page.get_resolution(RESUNIT.MICROMETER) if each)
