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
from exine.export.synthesis.compound_taxa import COMPOUND_SIZES_UM, SACCATE, compound_kind
from exine.export.synthesis.cutouts import cut_grain, cut_lobed_grain
from exine.export.synthesis.material import PHOTO_UM_PER_PX, Material, Photo, gather_material
from exine.export.synthesis.sprites import Sprite
from exine.runtime.pollen.labelled_crops import LabelledCrop, crops_in, label_of
from exine.runtime.pollen.reading import read_picture

MOST_CROPS_PER_SET = 20_000
"""More crops than a run can learn from on a CPU, and about 2 GB as sprites."""

USUAL_CROP_UM = 35.0
"""Sets of grains seldom keep their scale, and each grain is pasted at many sizes anyway."""

DEBRIS_SIZES_UM = (10.0, 60.0)


@dataclass(frozen=True)
class Sources:
    """The pictures of one run, each still unread. Only `validation` is never trained on."""

    training: list[AnnotatedField]
    validation: list[AnnotatedField]
    crop_sets: list[list[LabelledCrop]]
    pollen_free: list[Callable[[], Picture]]


def find_sources(recipe: Recipe, closing: ExitStack) -> Sources:
    """Lists a recipe's fields, crops and pollen-free pictures, without reading any picture."""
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
    has_grains = any(labelled.label != NOT_POLLEN for crops in crop_sets for labelled in crops)
    if not (has_grains or any(len(field.boxes) for field in training)):
        raise InputError(
            "There is no real grain to train on. Give --fields, --grains or --station."
        )
    rng = np.random.default_rng(recipe.seed)
    crop_sets = [
        [crops[index] for index in np.sort(rng.permutation(len(crops))[:MOST_CROPS_PER_SET])]
        for crops in crop_sets
    ]
    pollen_free = [partial(read_picture, path) for path in crops_in(recipe.no_pollen)]
    return Sources(training, validation, crop_sets, list(pollen_free))


def _crop_set(folder: Path) -> list[LabelledCrop]:
    """The crops in a folder, labelled by their sub-folders.

    A loose crop is pollen of any taxon, though its name may show that it is a compound grain.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    crops = []
    for path in crops_in([folder]):
        inner = path.relative_to(folder).parts[:-1]
        label = label_of(inner[0]) if inner else compound_kind(path.stem) or UNIDENTIFIED
        crops.append(LabelledCrop(label, partial(_unscaled_crop, path)))
    return crops


def _unscaled_crop(path: Path) -> tuple[Picture, float]:
    crop = read_picture(path)
    return crop, float(np.clip(USUAL_CROP_UM / max(crop.shape[:2]), 0.05, 2))


def _sprites(
    crops: Sequence[LabelledCrop], sizes_um: tuple[float, float] | None = None
) -> list[Sprite]:
    sprites = []
    for labelled in crops:
        crop, _ = labelled.read()
        label = "" if labelled.label in (UNIDENTIFIED, NOT_POLLEN) else labelled.label
        kind, whole = compound_kind(label), np.array([0, 0, *crop.shape[1::-1]], float)
        if kind == SACCATE:
            sprites.append(cut_lobed_grain(crop, kind, COMPOUND_SIZES_UM[kind]))
        elif kind:
            sprites.append(cut_grain(crop, whole, kind, COMPOUND_SIZES_UM[kind]))
        else:
            sprites.append(cut_grain(crop, whole, label, sizes_um))
    return [sprite for sprite in sprites if sprite]


def prepare_material(sources: Sources, recipe: Recipe) -> Material:
    fields = [
        Photo(each.read(), each.um_per_px, each.boxes, each.labels) for each in sources.training
    ]
    pollen_free = [
        Photo(read(), PHOTO_UM_PER_PX, np.zeros((0, 4)), ()) for read in sources.pollen_free
    ]
    grain_sets = [
        _sprites([each for each in crops if each.label != NOT_POLLEN])
        for crops in sources.crop_sets
    ]
    debris = [each for crops in sources.crop_sets for each in crops if each.label == NOT_POLLEN]
    return gather_material(
        fields,
        pollen_free,
        [sprites for sprites in grain_sets if sprites],
        _sprites(debris, DEBRIS_SIZES_UM),
        recipe.drawn_debris,
        np.random.default_rng(recipe.seed),
    )
