"""Everything that training pictures are composed from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from exine.core.arrays import Boxes, Floats, Picture
from exine.core.boxes import box_sizes, iou
from exine.export.synthesis import cutouts, deformation, drawn_conifers, drawn_debris, drawn_pollen
from exine.export.synthesis.compound_taxa import COMPOUND_SIZES_UM, POLYAD, SACCATE, TETRAD
from exine.export.synthesis.sprites import (
    Sprite,
    absorbance_of,
    faded,
    textured_shard,
    torn_scrap,
    unstained,
)
from exine.runtime.pollen.preprocessing import WHITE, resized, whitened

PHOTO_UM_PER_PX = 0.3
GRAINS_PER_DRAWN_TAXON = 20
PALE_DENSITY = 0.16
"""A grain with less absorbance than this took no stain."""
GIANT_SIZES_UM = (70.0, 170.0)
"""Of round grains such as maize and larch."""

Groups = list[tuple[float, list[Sprite]]]
"""Groups of sprites, each with the weight by which it is picked."""


class Photo:
    """A whitened photograph, with the box of every grain in it."""

    def __init__(
        self, picture: Picture, um_per_px: float, boxes: Boxes, labels: Sequence[str]
    ) -> None:
        zoom = min(um_per_px / PHOTO_UM_PER_PX, 1)
        height, width = (max(round(length * zoom), 4) for length in picture.shape[:2])
        self.picture = whitened(resized(picture, width, height))
        self.halved = resized(self.picture, width // 2, height // 2)
        self.um_per_px = um_per_px / zoom
        self.boxes = boxes * zoom
        self.labels = labels

    def window(
        self,
        centre_px: Floats,
        side_px: int,
        um_per_px: float,
        rng: np.random.Generator,
        *,
        turn: bool = True,
    ) -> tuple[Floats, Boxes]:
        """Absorbance and boxes around a point. Only right-angle turns keep boxes true."""
        zoom = self.um_per_px / um_per_px
        linear = np.diag(rng.choice([-zoom, zoom], 2) * rng.uniform(0.95, 1.05, 2))
        if turn:
            linear = linear[rng.permutation(2)]
        shift = side_px / 2 - linear @ centre_px
        corners = self.boxes.reshape(-1, 2, 2) @ linear.T + shift
        source, factor = (self.halved, 2) if zoom < 0.6 else (self.picture, 1)
        move = np.column_stack([linear * factor, shift + linear.sum(axis=1) * factor / 2 - 0.5])
        seen = cv2.warpAffine(source, move, (side_px, side_px), borderValue=(WHITE,) * 3)
        return absorbance_of(seen), np.hstack([corners.min(axis=1), corners.max(axis=1)])

    def lit_place_px(self, rng: np.random.Generator) -> Floats:
        places = rng.random((8, 2)) * self.picture.shape[1::-1]
        columns, rows = places.astype(int).T
        return np.asarray(places[np.argmax(self.picture[rows, columns].max(axis=1) > WHITE / 3)])

    def lone_grains(self) -> list[Sprite]:
        is_lone = (iou(self.boxes, self.boxes) > 0).sum(axis=1) == 1
        sizes_um = box_sizes(self.boxes).max(axis=1, initial=0) * self.um_per_px
        cut = [
            cutouts.cut_grain(self.picture, box, label, (0.8 * size_um, 1.5 * size_um))
            for box, label, size_um, lone in zip(
                self.boxes, self.labels, sizes_um, is_lone, strict=True
            )
            if lone
        ]
        return [sprite for sprite in cut if sprite]


@dataclass
class Material:
    """The photographs and sprites of one run. It is made once, and composers only read it."""

    fields: list[Photo]
    pollen_free: list[Photo]
    grains: Groups = field(default_factory=list)
    debris: Groups = field(default_factory=list)
    virtual_grains: list[Sprite] = field(default_factory=list)
    virtual_debris: list[Sprite] = field(default_factory=list)
    false_detections: list[tuple[Photo, Floats]] = field(default_factory=list)
    """Boxes in the pollen-free photographs that a detector took for grains."""
    air_sacs: list[tuple[Photo, Floats]] = field(default_factory=list)
    """Boxes on one air sac that a detector took for a whole grain."""

    @property
    def labels(self) -> list[str]:
        found = {sprite.label for _, group in self.grains + self.debris for sprite in group}
        return sorted(found.union(*(photo.labels for photo in self.fields)) - {""})


def pick(groups: Sequence[tuple[float, list[Sprite]]], rng: np.random.Generator) -> Sprite:
    left = rng.random() * sum(weight for weight, _ in groups)
    for weight, group in groups:
        left -= weight
        if left <= 0:
            return group[rng.integers(len(group))]
    return groups[0][1][0]


def _with_unstained(
    sprites: Iterable[Sprite], share: float, rng: np.random.Generator
) -> list[Sprite]:
    own = list(sprites)
    return own + [unstained(sprite, rng) for sprite in own if rng.random() < share]


def _plain_grains(
    fields: list[Photo],
    grain_sets: Sequence[list[Sprite]],
    drawn_count: int,
    rng: np.random.Generator,
) -> Groups:
    """Whole grains of one cell: from each set of crops, from the fields, and drawn."""
    grain_sets = [[s for s in each if s.label not in COMPOUND_SIZES_UM] for each in grain_sets]
    # A small set from another laboratory is worth more than its share of the crops.
    weights = np.array([len(sprites) ** 0.2 for sprites in grain_sets])
    grains = []
    for weight, sprites in zip(weights, grain_sets, strict=True):
        repeated = sprites * (1 + 500 // max(len(sprites), 1))
        # Unstained, a blurred or angular grain could not be told from a mineral.
        clear = [s for s in repeated if _is_sharp_and_round(s)]
        share = 0.58 * weight / max(weights.sum(), 1)
        grains.append((share, repeated + [unstained(s, rng) for s in clear]))
    grains.append((0.06, [sprite for photo in fields for sprite in photo.lone_grains()]))
    taxa = [
        drawn_pollen.random_traits(rng)
        for _ in range(1 + drawn_count // 2 // GRAINS_PER_DRAWN_TAXON)
    ]
    drawn = [
        drawn_pollen.draw_grain(traits, f"drawn taxon {index}", rng)
        for index, traits in enumerate(taxa)
        for _ in range(GRAINS_PER_DRAWN_TAXON)
    ]
    grains.append((0.4, _with_unstained(drawn, 0.1, rng)))
    return [(weight, group) for weight, group in grains if group]


def _is_sharp_and_round(grain: Sprite) -> bool:
    return grain.sizes_um != cutouts.BLURRED_GRAIN_SIZES_UM and grain.roundness > 0.72


def _unusual_grains(
    plain: Groups, real: list[Sprite], drawn_count: int, rng: np.random.Generator
) -> Groups:
    """Crumpled, pale, giant and compound grains, which sets of reference crops seldom hold."""
    rounded = [(weight, list(filter(_is_sharp_and_round, group))) for weight, group in plain]
    rounded = [(weight, group) for weight, group in rounded if group] or plain

    def made(change: Callable[[Sprite, np.random.Generator], Sprite], share: float) -> list[Sprite]:
        return [change(pick(rounded, rng), rng) for _ in range(1 + int(share * drawn_count))]

    def drawn(draw: Callable[[np.random.Generator], Sprite], share: float) -> list[Sprite]:
        return [draw(rng) for _ in range(1 + int(share * drawn_count))]

    def varied(grains: list[Sprite], share: float) -> list[Sprite]:
        if not grains:
            return []
        chosen = rng.integers(len(grains), size=int(share * drawn_count))
        return grains + [deformation.warped(grains[index], rng) for index in chosen]

    saccate = [grain for grain in real if grain.label == SACCATE]
    tetrads, polyads = ([grain for grain in real if grain.label == it] for it in (TETRAD, POLYAD))
    pale = [grain for grain in real if grain.density < PALE_DENSITY and not grain.label]
    return [
        (0.3, made(deformation.crumpled, 0.4)),
        (0.025, made(deformation.bleached, 0.06)),
        (0.035, varied(pale, 0.02)),
        (0.025, made(lambda grain, _: replace(grain, sizes_um=GIANT_SIZES_UM), 0.1)),
        (0.06, made(deformation.tetrad, 0.08)),
        (0.035, made(deformation.polyad, 0.04)),
        (0.012, _with_unstained(varied(tetrads, 0.01), 0.3, rng)),
        (0.02, _with_unstained(varied(polyads, 0.02), 0.3, rng)),
        (0.05, _with_unstained(varied(saccate, 0.03), 0.3, rng)),
        (0.08, drawn(drawn_conifers.draw_saccate, 0.08)),
        (0.04, drawn(drawn_conifers.draw_cupressaceae, 0.06)),
    ]


def _debris(
    pollen_free: list[Photo],
    real: list[Sprite],
    debris_crops: list[Sprite],
    drawn_count: int,
    rng: np.random.Generator,
) -> Groups:
    """Drawn and real debris, and scraps that have a real grain's texture without its form."""
    odds = np.array([kind.weight for kind in drawn_debris.KINDS.values()])
    kinds = rng.choice(list(drawn_debris.KINDS), drawn_count, p=odds / odds.sum()).tolist()
    pieces = [drawn_debris.draw_debris(kind, rng) for kind in kinds]
    # With a dark rim and relief, a round piece would be a fair picture of an unstained grain.
    uneven = [piece for piece in pieces if piece.roundness < 0.75 and rng.random() < 0.15]
    debris = [(0.85, pieces + [unstained(piece, rng) for piece in uneven])]
    debris.append((0.15, debris_crops))
    objects = [cutouts.cut_objects(photo.picture)[:150] for photo in pollen_free]
    for discs in (True, False):
        alike = [
            s for found in objects for s in found if (s.sizes_um == cutouts.DISC_SIZES_UM) == discs
        ]
        debris.append((0.03 if discs else 0.11, _with_unstained(alike, 0.3, rng)))
    scrap_count = drawn_count // 8 if pollen_free else 0
    photos = rng.integers(max(len(pollen_free), 1), size=scrap_count)
    scraps = (cutouts.cut_scrap(pollen_free[index].picture, rng) for index in photos)
    debris.append((0.1, _with_unstained(scraps, 0.2, rng)))

    torn = (
        (torn_scrap(real[i], rng) for i in rng.integers(len(real), size=drawn_count // 3))
        if real
        else ()
    )
    debris.append((0.13, _with_unstained(filter(None, torn), 0.4, rng)))
    filled = (
        textured_shard(
            real[index], drawn_debris.draw_debris(str(rng.choice(["mineral", "flake"])), rng)
        )
        for index in rng.integers(max(len(real), 1), size=drawn_count // 5 if real else 0)
    )
    debris.append((0.06, _with_unstained(filter(None, filled), 0.4, rng)))
    debris = [(weight, group) for weight, group in debris if group]
    debris.append((0.12, [faded(pick(debris, rng), rng) for _ in range(drawn_count // 6)]))
    return [(weight, group) for weight, group in debris if group]


def gather_material(
    fields: list[Photo],
    pollen_free: list[Photo],
    grain_sets: Sequence[list[Sprite]],
    debris_crops: list[Sprite],
    drawn_count: int,
    rng: np.random.Generator,
) -> Material:
    """Cuts out and draws all sprites: `drawn_count` pieces of debris, and the rest to match."""
    real = [sprite for sprites in grain_sets for sprite in sprites]
    grains = _plain_grains(fields, grain_sets, drawn_count, rng)
    grains += _unusual_grains(grains, real, drawn_count, rng)
    simple = [sprite for sprite in real if sprite.label not in COMPOUND_SIZES_UM]
    virtual_count = 1 + drawn_count // 100
    return Material(
        fields,
        pollen_free,
        [(weight, group) for weight, group in grains if group],
        _debris(pollen_free, simple, debris_crops, drawn_count, rng),
        [cutouts.virtual_particle("grain", rng) for _ in range(4 * virtual_count)],
        [
            cutouts.virtual_particle(kind, rng)
            for kind in ("bubble", "spore", "fibre", "dust") * virtual_count
        ],
    )
