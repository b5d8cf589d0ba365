"""Reads the boxes in a folder of COCO, YOLO or Pascal VOC files, however a tool has nested them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from exine.core.coco import AnnotatedPicture, read_coco
from exine.core.errors import ExineError, InputError
from exine.core.text import decoded
from exine.export.extra import needs_extra
from exine.export.picture_index import PictureIndex, distance
from exine.runtime.pollen.labelled_crops import folders_under

_OWN_COCO = "annotations.json"
_CLASS_LISTS = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names")
_YOLO_ROW = re.compile(r"\s*\d+\s+\d*\.\d")


def read_annotations(folder: Path) -> list[AnnotatedPicture]:
    files = [
        path
        for inner in folders_under(folder)
        for path in sorted(inner.glob("[!.]*"))
        if not path.is_dir()
    ]
    pictures = PictureIndex(files)
    if (folder / _OWN_COCO).is_file():
        return _coco(folder / _OWN_COCO, pictures)
    if found := _read_each(files, ".xml", lambda path: _voc(path, pictures)):
        if bare := pictures.beside(found):
            raise InputError(
                f"{bare[0]} has no .xml file, so its grains are unknown ({len(bare)} such "
                "pictures). Annotate it, with no box if it holds no pollen, or move it away."
            )
        return found
    if found := _read_each(files, ".json", lambda path: _coco(path, pictures)):
        return found
    beside = [path for name in _CLASS_LISTS if (path := folder / ".." / name).is_file()]
    lists = [path for name in _CLASS_LISTS for path in files if path.name == name] or beside
    if found := _read_each(files, ".txt", lambda path: _yolo(path, pictures, lists)):
        # In this format, a picture without objects needs no file.
        empty = np.zeros((0, 4), np.float32)
        return found + [AnnotatedPicture(path, empty, ()) for path in pictures.beside(found)]
    raise InputError(
        f"{folder} holds no annotations that can be read. It needs pictures with COCO .json "
        "files, Pascal VOC .xml files or YOLO .txt files."
    )


def _read_each(
    files: Sequence[Path], suffix: str, read: Callable[[Path], list[AnnotatedPicture]]
) -> list[AnnotatedPicture]:
    """`read` gives nothing for a file that is of another kind."""
    found = []
    for path in files:
        if path.suffix.lower() == suffix:
            with _reading(path):
                found += read(path)
    return found


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with needs_extra("train"):
            yield
    except ExineError:
        raise
    except KeyError as error:
        raise InputError(f"Cannot read {path}: the key or class {error} is not defined.") from error
    except Exception as error:  # The parsers share no narrower base class.
        raise InputError(f"Cannot read {path}: {error}") from error


def _voc(path: Path, pictures: PictureIndex) -> list[AnnotatedPicture]:
    if "<annotation" not in decoded(path.read_bytes()):
        return []
    from defusedxml.ElementTree import fromstring
    from supervision.dataset.formats.pascal_voc import detections_from_xml_obj

    root = fromstring(decoded(path.read_bytes()))
    if root.tag != "annotation":
        return []
    # The size is used only for masks.
    found, names = detections_from_xml_obj(root, [], resolution_wh=(1, 1))
    return [_annotated(pictures.of(path), found, dict(enumerate(names)))]


def _coco(path: Path, pictures: PictureIndex) -> list[AnnotatedPicture]:
    if path.name != _OWN_COCO and '"file_name"' not in decoded(path.read_bytes()):
        return []
    listed = read_coco(path.parent, path.name)
    return [replace(each, path=pictures.listed_as(each.path)) for each in listed]


def _yolo(path: Path, pictures: PictureIndex, lists: Sequence[Path]) -> list[AnnotatedPicture]:
    text = decoded(path.read_bytes())
    if not (pictures.named_like(path) or _YOLO_ROW.match(text)):
        return []
    from supervision.dataset.formats.yolo import yolo_annotations_to_detections

    if not lists:
        raise ValueError(f"YOLO labels need their class names, in {' or '.join(_CLASS_LISTS)}.")
    names = _class_names(min(lists, key=lambda each: distance(path.parent, each.parent)))
    picture = pictures.of(path)
    with _reading(picture), Image.open(picture) as image:
        size = image.size
    rows = [row for row in text.splitlines() if row.strip()]
    return [_annotated(picture, yolo_annotations_to_detections(rows, size, False), names)]


def _class_names(path: Path) -> dict[int, str]:
    import yaml

    with _reading(path):
        text = decoded(path.read_bytes())
        names = (
            (yaml.safe_load(text) or {})["names"] if path.suffix == ".yaml" else text.splitlines()
        )
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): name for number, name in numbered}


def _annotated(path: Path, found: Any, names: Mapping[int, str]) -> AnnotatedPicture:
    labels = tuple(str(names[number]) for number in found.class_id.tolist())
    return AnnotatedPicture(path, np.asarray(found.xyxy, np.float32), labels)
