"""Reads and writes Aperio ImageScope's XML. A layer's name is the class of its regions."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

import shapely
from defusedxml import DefusedXmlException, ElementTree
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from exine.runtime.glomeruli.checksum_mark import GENERATOR
from exine.runtime.glomeruli.outlines import COLOUR, Outline, checked_points, enclosed

_FREEHAND, _RECTANGLE, _ELLIPSE = "0", "1", "2"
"""The other types of region are arrows, rulers and counters."""


def parse_imagescope(content: bytes) -> Iterator[tuple[str, BaseGeometry]]:
    """Each region's class and area, less what the negative pen drew in it."""
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which ImageScope never does") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not XML: {error}") from error
    if root.tag != "Annotations":
        raise ValueError(f"it begins with <{root.tag}>, and ImageScope's XML with <Annotations>")
    for number, layer in enumerate(root.iterfind("Annotation"), 1):
        name = layer.get("Name", "").strip() or f"Layer {layer.get('Id', number)}"
        regions = [(it.get("NegativeROA") == "1", _area(it)) for it in layer.iter("Region")]
        holes = shapely.STRtree([area for is_hole, area in regions if is_hole])
        for area in (area for is_hole, area in regions if not is_hole):
            # A negative region that surrounds this one is a hole in another, with an island in it.
            own = [hole for hole in holes.geometries[holes.query(area)] if not hole.covers(area)]
            yield name, area.difference(shapely.union_all(own)) if own else area


def _area(region: Element) -> BaseGeometry:
    kind, vertices = region.get("Type", _FREEHAND), list(region.iter("Vertex"))
    if kind not in (_FREEHAND, _RECTANGLE, _ELLIPSE) or not vertices:
        return shapely.Polygon()
    try:
        # ImageScope writes the decimal comma where Windows is set to it.
        points = checked_points(
            [[vertex.get(axis, "").replace(",", ".") for axis in "XY"] for vertex in vertices]
        )
    except ValueError as error:
        raise ValueError(f"region {region.get('Id')} is malformed: {error}") from error
    low, high = points.min(axis=0), points.max(axis=0)
    if kind == _ELLIPSE and (high > low).all():
        return affinity.scale(shapely.Point((low + high) / 2).buffer(0.5), *(high - low))
    if kind == _RECTANGLE and len(points) == 2:
        return shapely.MultiPoint(points).envelope
    return enclosed(points)


def as_imagescope(outlines: Sequence[Outline], um_per_px: float) -> str:
    root = Element("Annotations", MicronsPerPixel=f"{um_per_px:.6f}", Generator=GENERATOR)
    red, green, blue = COLOUR
    style = {"Type": "4", "LineColor": str(red + (green << 8) + (blue << 16)), "Visible": "1"}
    style |= dict.fromkeys(("ReadOnly", "NameReadOnly", "LineColorReadOnly", "Incremental"), "0")
    for number, label in enumerate(dict.fromkeys(each.label for each in outlines), 1):
        layer = SubElement(root, "Annotation", {"Id": str(number), "Name": label, **style})
        SubElement(layer, "Attributes")
        regions = SubElement(layer, "Regions")
        for polygon in (each.polygon for each in outlines if each.label == label):
            _add_region(regions, polygon.exterior, um_per_px, is_hole=False)
            for ring in polygon.interiors:
                _add_region(regions, ring, um_per_px, is_hole=True)
    indent(root, "\t")
    return tostring(root, encoding="unicode") + "\n"


def _add_region(
    regions: Element, ring: shapely.LinearRing, um_per_px: float, *, is_hole: bool
) -> None:
    number, area_px2 = str(len(regions) + 1), shapely.Polygon(ring).area
    region = SubElement(
        regions,
        "Region",
        Id=number,
        Type=_FREEHAND,
        Length=f"{ring.length:.1f}",
        Area=f"{area_px2:.1f}",
        LengthMicrons=f"{ring.length * um_per_px:.1f}",
        AreaMicrons=f"{area_px2 * um_per_px**2:.1f}",
        Text=number,
        NegativeROA=str(int(is_hole)),
        ImageFocus="0",
        InputRegionId="0",
        Analyze="1",
        DisplayId=number,
    )
    SubElement(region, "Attributes")
    vertices = SubElement(region, "Vertices")
    for x, y in ring.coords:
        SubElement(vertices, "Vertex", X=f"{x:.12g}", Y=f"{y:.12g}", Z="0")
