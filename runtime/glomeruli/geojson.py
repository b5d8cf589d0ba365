"""Reads and writes QuPath's GeoJSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import shapely
from shapely.geometry import mapping
from shapely.geometry.base import BaseGeometry

from exine.runtime.glomeruli.checksum_mark import GENERATOR
from exine.runtime.glomeruli.outlines import COLOUR, UNCLASSIFIED, Outline, checked_points, enclosed

_NOT_OUTLINES = ("cell", "root", "tile", "tmaCore")
"""Kinds of object that QuPath exports beside annotations and detections."""


def parse_geojson(content: bytes) -> Iterator[tuple[str, BaseGeometry]]:
    """Each object's class and area. QuPath exports a collection, a list or one feature."""
    document = json.loads(content)
    if isinstance(document, dict):
        document = document["features"] if "geometry" not in document else [document]
    if not isinstance(document, list):
        raise ValueError("it holds no list of features")
    for number, feature in enumerate(document, 1):
        try:
            yield from _objects(feature)
        except KeyError as error:
            raise ValueError(f"feature {number} lacks {error}") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"feature {number} is malformed: {error}") from error


def _objects(feature: dict[str, Any]) -> Iterator[tuple[str, BaseGeometry]]:
    properties = feature.get("properties") or {}
    if properties.get("objectType") not in _NOT_OUTLINES:
        yield _class_name(properties), _area(feature["geometry"])
    for child in properties.get("childObjects", ()):
        yield from _objects(child)


def _class_name(properties: dict[str, Any]) -> str:
    given = properties.get("classification")
    if isinstance(given, dict):
        given = given.get("name") or ": ".join(given.get("names", ()))
    # Some people type "artery 2" as an object's name, and give it no class.
    name = str(properties.get("name") or "").strip(" #-_0123456789")
    return str(given or "").strip() or name or UNCLASSIFIED


def _area(geometry: dict[str, Any]) -> BaseGeometry:
    match geometry["type"]:
        case "Polygon":
            return _with_holes(geometry["coordinates"])
        case "MultiPolygon":
            return shapely.GeometryCollection(list(map(_with_holes, geometry["coordinates"])))
        case "GeometryCollection":
            return shapely.GeometryCollection(list(map(_area, geometry["geometries"])))
        case "Point" | "MultiPoint" | "LineString" | "MultiLineString":
            return shapely.Polygon()
    raise ValueError(f"GeoJSON has no geometry {geometry['type']!r}")


def _with_holes(rings: list[Any]) -> BaseGeometry:
    shell, *holes = (enclosed(checked_points(ring)) for ring in rings)
    return shell.difference(shapely.union_all(holes)) if holes else shell


def as_geojson(outlines: Sequence[Outline], um_per_px: float) -> str:
    features = [
        {
            "type": "Feature",
            "geometry": mapping(each.polygon),
            "properties": {
                "objectType": "annotation",
                "name": str(number),
                "classification": {"name": each.label, "color": COLOUR},
                "measurements": {
                    "Area µm^2": round(each.area_um2(um_per_px), 1),
                    "Diameter µm": round(each.diameter_um(um_per_px), 1),
                    **({} if each.score is None else {"Score": round(each.score, 3)}),
                },
            },
        }
        for number, each in enumerate(outlines, 1)
    ]
    collection = {"type": "FeatureCollection", "generator": GENERATOR, "features": features}
    return json.dumps(collection) + "\n"
