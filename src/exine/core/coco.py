"""Reads the boxes in a COCO file."""

import json
import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, NonNegativeFloat

from exine.core.arrays import Boxes
from exine.core.errors import InputError
from exine.core.settings import validated
from exine.core.text import decoded


@dataclass(frozen=True)
class AnnotatedPicture:
    path: Path
    boxes: Boxes
    labels: tuple[str, ...]


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, NonNegativeFloat, NonNegativeFloat]
    segmentation: object = None


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(folder: Path, name: str = "annotations.json") -> list[AnnotatedPicture]:
    source = folder / name
    try:
        values = json.loads(decoded(source.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{source} cannot be read as COCO annotations: {error}") from None
    coco = validated(_Coco, values, source)
    names = {category.id: category.name for category in coco.categories}
    by_image: dict[int | str, list[_Annotation]] = defaultdict(list)
    for annotation in coco.annotations:
        if all(annotation.bbox[2:]):
            by_image[annotation.image_id].append(annotation)
        elif annotation.segmentation:
            raise InputError(f"{source} has an outline without a box. Export it with its boxes.")
    if clicks := len(coco.annotations) - sum(map(len, by_image.values())):
        logging.getLogger(__name__).warning(
            "%s: %d boxes without area are left out.", source, clicks
        )
    unlisted = by_image.keys() - {image.id for image in coco.images}
    unlisted |= {annotation.category_id for annotation in coco.annotations} - names.keys()
    if unlisted:
        raise InputError(f"{source} uses an image or category that it does not list: {unlisted}.")
    pictures = []
    for image in coco.images:
        boxes = np.array([each.bbox for each in by_image[image.id]], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = tuple(names[each.category_id] for each in by_image[image.id])
        pictures.append(AnnotatedPicture(folder / image.file_name, boxes, labels))
    return pictures
