"""An OME stack may be spread over several TIFF files. Any of them stands for all."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from defusedxml import ElementTree
from tifffile import TiffFile

_SUFFIXES = (".tif", ".tiff", ".btf")
_MAX_XML_BYTES = 50_000_000


class OmeSet(NamedTuple):
    xml: str
    files: list[Path]


def ome_set(path: Path) -> OmeSet | None:
    """The stack of which a file is one of several parts, if it is."""
    if path.suffix.lower() not in _SUFFIXES:
        return None
    try:
        xml = _own_xml(path)
        if (pointer := ElementTree.fromstring(xml).find("{*}BinaryOnly")) is not None:
            xml = _own_xml(path.with_name(pointer.attrib["MetadataFile"]))
        for image in ElementTree.fromstring(xml).iterfind("{*}Image"):
            names = [
                it.attrib["FileName"] for it in image.iterfind("{*}Pixels/{*}TiffData/{*}UUID")
            ]
            if path.name in names and len(set(names)) > 1:
                return OmeSet(xml, [path.with_name(name) for name in dict.fromkeys(names)])
    except Exception:  # It is no OME file, or has damage that its decoder will name.
        return None
    return None


def one_of_each_set(paths: Iterable[Path]) -> list[Path]:
    """The paths, with the first file of each set in place of all its files."""
    kept, seen = [], set[Path]()
    for path in paths:
        if path not in seen:
            files = found.files if (found := ome_set(path)) else []
            kept.append(next(filter(Path.exists, files), path))
            seen.update(files)
    return kept


def _own_xml(path: Path) -> str:
    if path.suffix.lower() in _SUFFIXES:
        with TiffFile(path) as tiff:
            return tiff.ome_metadata or ""
    with path.open(encoding="utf-8-sig") as companion:
        return companion.read(_MAX_XML_BYTES)
