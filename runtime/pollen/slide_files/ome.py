"""What a TIFF's OME-XML says of each image: its scale, its planes' spacing and its place."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import TiffFile

_MICRONS = ("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "\\u00B5m", "micron", "microns")
UM_PER_UNIT = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(_MICRONS, 1.0)
# The schema's unit for a position that names none. Stages count in micrometres.
_STAGE_UNIT = "reference frame"


class OmeImage(NamedTuple):
    um_per_px: tuple[float, ...]
    """Along x and y, or empty."""
    plane_spacing_um: float | None
    position_um: tuple[float, float] | None
    pixels: int
    """Of one plane."""


def ome_images(tiff: TiffFile) -> list[OmeImage]:
    """In the order of the file's series. A file without OME-XML has none."""
    if not tiff.ome_metadata:
        return []
    root = ElementTree.fromstring(tiff.ome_metadata)
    found = []
    for image in root.iterfind("{*}Image"):
        pixels = image.find("{*}Pixels")
        x, y, z = (_um(pixels, f"PhysicalSize{axis}") for axis in "XYZ")
        scale = tuple(size for size in (x, y) if size)
        plane, label = image.find("{*}Pixels/{*}Plane"), image.find("{*}StageLabel")
        position = _position_um(plane, "Position") or _position_um(label, "")
        area = 0 if pixels is None else int(pixels.get("SizeX", 0)) * int(pixels.get("SizeY", 0))
        found.append(OmeImage(scale, abs(z) if z else None, position, area))
    return found


def main_image(tiff: TiffFile) -> OmeImage:
    """The largest, beside which there may be a label and an overview with scales of their own."""
    return max(ome_images(tiff), key=lambda it: it.pixels, default=OmeImage((), None, None, 0))


def _position_um(element: Element | None, prefix: str) -> tuple[float, float] | None:
    x, y = (_um(element, f"{prefix}{axis}") for axis in "XY")
    return None if x is None or y is None else (x, y)


def _um(element: Element | None, name: str) -> float | None:
    if element is None or name not in element.attrib:
        return None
    unit = element.get(f"{name}Unit", "um").replace(_STAGE_UNIT, "um")
    return float(element.attrib[name]) * UM_PER_UNIT[unit] if unit in UM_PER_UNIT else None
