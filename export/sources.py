"""Reads the pictures that a recipe names, and makes training material of them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.export.datasets import AnnotatedField, read_fields, split_by_slide
from exine.export.recipe import Recipe
from exine.export.synthesis.cutouts import cut_grain
from exine.export.synthesis.material import PHOTO_UM_PER_PX, Material, Photo, gather_material
from exine.export.synthesis.sprites import Sprite
from exine.runtime.pollen.labelled_crops import LabelledCrop, crops_in, label_of
from exine.runtime.pollen.reading import read_picture

MOST_CROPS_PER_SET = 20_000
"""More than a run can learn from on a CPU, and about 2 GB as sprites."""

USUAL_CROP_UM = 35.0
"""Sets of grains seldom keep their scale, and each grain is pasted at many sizes anyway."""

DEBRIS_SIZES_UM = (10.0, 60.0)


@dataclass(frozen=True)
class Sources:
    training: list[AnnotatedField]
    validation: list[AnnotatedField]
    crop_sets: list[list[LabelledCrop]]
    pollen_free: list[Callable[[], Picture]]


def find_sources(recipe: Recipe, closing: ExitStack) -> Sources:
    """Reads no picture yet."""
    fields: list[AnnotatedField] = []
    for folder in recipe.fields:
        if recipe.um_per_px is None:
            raise InputError("Give the annotated fields' scale with --um-per-px.")
        fields += read_fields(folder, recipe.um_per_px)
    crop_sets = [_crop_set(folder) for folder in recipe.grains]
    if recipe.station:
        from exine.export.station_data import reviewed_crops, reviewed_fields
        from exine.runtime.store.database import Store

        store = closing.enter_context(Store(recipe.station, create=False))
        fields += reviewed_fields(store)
    training, validation = split_by_slide(fields, recipe.hold_out)
    if recipe.station:
        crop_sets.append(reviewed_crops(store, {field.slide for field in validation}))
    has_grains = any(lesson.label != NOT_POLLEN for lessons in crop_sets for lesson in lessons)
    if not (has_grains or any(len(field.boxes) for field in training)):
        raise InputError(
            "There is no real grain to train on. Give --fields, --grains or --station."
        )
    rng = np.random.default_rng(recipe.seed)
    crop_sets = [
        [lessons[index] for index in np.sort(rng.permutation(len(lessons))[:MOST_CROPS_PER_SET])]
        for lessons in crop_sets
    ]
    pollen_free = [partial(read_picture, path) for path in crops_in(recipe.no_pollen)]
    return Sources(training, validation, crop_sets, list(pollen_free))


def _crop_set(folder: Path) -> list[LabelledCrop]:
    """Crops in a sub-folder have its name as their label. Loose ones are pollen of any taxon."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    lessons = []
    for path in crops_in([folder]):
        inner = path.relative_to(folder).parts[:-1]
        label = label_of(inner[0]) if inner else UNIDENTIFIED
        lessons.append(LabelledCrop(label, partial(_unscaled_crop, path)))
    return lessons


def _unscaled_crop(path: Path) -> tuple[Picture, float]:
    crop = read_picture(path)
    return crop, float(np.clip(USUAL_CROP_UM / max(crop.shape[:2]), 0.05, 2))


def _sprites(
    lessons: Sequence[LabelledCrop], sizes_um: tuple[float, float] | None = None
) -> list[Sprite]:
    sprites = []
    for lesson in lessons:
        crop, _ = lesson.read()
        label = "" if lesson.label in (UNIDENTIFIED, NOT_POLLEN) else lesson.label
        sprites.append(
            cut_grain(crop, np.array([0, 0, *crop.shape[1::-1]], float), label, sizes_um)
        )
    return [sprite for sprite in sprites if sprite]


def prepare_material(sources: Sources, recipe: Recipe) -> Material:
    fields = [
        Photo(each.read(), each.um_per_px, each.boxes, each.labels) for each in sources.training
    ]
    pollen_free = [
        Photo(read(), PHOTO_UM_PER_PX, np.zeros((0, 4)), ()) for read in sources.pollen_free
    ]
    grain_sets = [
        _sprites([each for each in lessons if each.label != NOT_POLLEN])
        for lessons in sources.crop_sets
    ]
    debris = [each for lessons in sources.crop_sets for each in lessons if each.label == NOT_POLLEN]
    return gather_material(
        fields,
        pollen_free,
        [sprites for sprites in grain_sets if sprites],
        _sprites(debris, DEBRIS_SIZES_UM),
        recipe.drawn_debris,
        np.random.default_rng(recipe.seed),
    )
