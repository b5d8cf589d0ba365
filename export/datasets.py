"""Annotated pictures as fields to train or score on, and their split by slide."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from exine.core.arrays import Boxes, Picture
from exine.core.coco import AnnotatedPicture
from exine.core.errors import InputError
from exine.export.annotations import read_annotations
from exine.runtime.pollen.labelled_crops import is_rejection, label_of
from exine.runtime.pollen.preprocessing import check_scale
from exine.runtime.pollen.reading import read_picture

VALIDATION_SHARE = 0.15
_FIELD_NUMBER = re.compile(r"[-_ ]*(\d+|\(\d+\))$")
_ROBOFLOW_ENDING = re.compile(r"_[a-zA-Z]+\.rf\.\w+$")


@dataclass(frozen=True)
class AnnotatedField:
    name: str
    slide: str
    read: Callable[[], Picture]
    um_per_px: float
    boxes: Boxes
    """N x 4: the box of every pollen grain in the picture."""
    labels: tuple[str, ...]


def read_fields(folder: Path, um_per_px: float) -> list[AnnotatedField]:
    """Boxes labelled `debris` or `not-pollen` are left out, since background needs no box."""
    check_scale(um_per_px)
    annotated = read_annotations(folder)
    if not annotated:
        raise InputError(f"{folder} holds no annotated picture.")
    [(path, times)] = Counter(each.path for each in annotated).most_common(1)
    if times > 1:
        raise InputError(f"{path} is annotated {times} times. Keep one set of boxes for it.")
    fields = []
    for each in annotated:
        kept = [
            index
            for index, (label, box) in enumerate(zip(each.labels, each.boxes, strict=True))
            if not is_rejection(label) and (box[2:] > box[:2]).all()
        ]
        labels = tuple(label_of(each.labels[index]) for index in kept)
        name, read = each.path.stem, partial(_read_checked, each)
        slide = slide_of(name) or each.path.absolute().parent.name
        fields.append(AnnotatedField(name, slide, read, um_per_px, each.boxes[kept], labels))
    return fields


def _read_checked(annotated: AnnotatedPicture) -> Picture:
    """Refuses a picture that its boxes cannot have been drawn on."""
    path, boxes = annotated.path, annotated.boxes
    picture = read_picture(path)
    if len(boxes) and path.suffix.lower() in (".jfif", ".jpeg", ".jpg"):
        with Image.open(path) as image:
            if image.getexif().get(ExifTags.Base.Orientation, 1) > 1:
                raise InputError(
                    f"{path} has an EXIF rotation, which some labelling tools apply and some do "
                    "not. Save it without one, the way up in which its boxes were drawn."
                )
    height, width = picture.shape[:2]
    is_outside = ((boxes[:, 2:] < 0) | (boxes[:, :2] > (width, height))).any(axis=1)
    if is_outside.any():
        box = ", ".join(f"{edge:.0f}" for edge in boxes[is_outside][0])
        raise InputError(
            f"The box {box} lies outside {path}, which has {width} x {height} pixels. "
            "Was the picture resized, or are the boxes in other units?"
        )
    if len(boxes) and boxes.max() <= 2:
        raise InputError(f"The boxes of {path} are shares of its size, where pixels are wanted.")
    return picture


def slide_of(picture_name: str) -> str:
    """`W14-3_027` is a field of the slide `W14-3`. A bare number names no slide."""
    return _FIELD_NUMBER.sub("", _ROBOFLOW_ENDING.sub("", picture_name))


def split_by_slide(
    fields: Sequence[AnnotatedField], hold_out: Sequence[str] = ()
) -> tuple[list[AnnotatedField], list[AnnotatedField]]:
    """Training and validation fields. `hold_out` has patterns of slides' or pictures' names."""
    slides = sorted({each.slide for each in fields})
    count = min(max(round(VALIDATION_SHARE * len(slides)), 1), max(len(slides) - 1, 0))
    held = set() if hold_out else set(np.random.default_rng(0).permutation(slides)[:count].tolist())
    for pattern in hold_out:
        names = {
            name
            for each in fields
            for name in (each.name, each.slide)
            if fnmatchcase(name, pattern)
        }
        if not names:
            raise InputError(
                f"No slide or picture is named like {pattern!r}, so none can be held out."
            )
        held |= names
    training = [each for each in fields if not held & {each.name, each.slide}]
    return training, [each for each in fields if held & {each.name, each.slide}]
