"""Composes the tiles that the detector learns from."""

from typing import NamedTuple

import numpy as np

from exine.core.arrays import Boxes, Floats, Picture
from exine.core.boxes import box_centres, box_sizes
from exine.export.synthesis.composing import VIRTUAL_SHARE, Composer
from exine.export.synthesis.material import pick
from exine.export.synthesis.scene import OWN_COLOUR, Scene
from exine.export.synthesis.sprites import Sprite, blurred


class TrainingTile(NamedTuple):
    picture: Picture
    boxes: Boxes
    """The box of every grain, unclipped."""


class TileComposer(Composer):
    def tile(self, side_px: int, um_per_px: float) -> TrainingTile:
        rng, material = self.rng, self.material
        area = (side_px * um_per_px / 100) ** 2
        choice = rng.random()
        if choice < VIRTUAL_SHARE * 1.5:
            return self._virtual_tile(side_px, um_per_px, area)
        if choice < 0.32 and material.fields:
            scene, boxes = self._field_scene(side_px, um_per_px)
            if rng.random() < 0.65:
                return TrainingTile(scene.photograph(rng.random()), boxes)
            self._scatter_debris(scene, rng.poisson(area * 2))
            return TrainingTile(scene.photograph(), boxes)
        if choice > 1 - 0.06 / max(area, 1):
            return self._carpet_tile(side_px, um_per_px)
        is_clean = rng.random() < 0.15
        scene = self._background(side_px, um_per_px, is_plain=is_clean)
        pink = rng.choice([0.05, 0.4, 0.85])
        self._scatter_debris(scene, rng.poisson(area * rng.uniform(1, 7) * (not is_clean)))
        pasted: list[Floats] = []
        for _ in range(rng.poisson(1.1 * area**0.6)):
            sprite, size_um = self._grain_to_fit(side_px * um_per_px)
            stain, blur_um = self._grain_stain(sprite, pink), self._blur_um(size_um)
            for _ in range(rng.choice([1, 1, 1, 2, 3, 7] if size_um < 50 else [1, 1, 1, 1, 2])):
                own_um = size_um * rng.uniform(0.92, 1.08)
                if (place := self._free_place(scene, own_um, pasted)) is not None:
                    pasted.append(scene.paste(sprite, place, own_um, stain, blur_um))
                    self._attach_debris(scene, pasted[-1])
            if pasted and not is_clean:
                self._surround(scene, pasted[-1], stain)
        self._scatter_debris(scene, rng.poisson(area * rng.uniform(0, 6)), greatest_um=14)
        if rng.random() < 0.05 and not pasted:
            scene.add_field_stop()
        return TrainingTile(scene.photograph(), np.reshape(pasted, (-1, 4)))

    def _grain_to_fit(self, side_um: float) -> tuple[Sprite, float]:
        """A grain and its size. Large tiles are few and costly, so they favour large grains."""
        rng = self.rng
        wants_large = side_um > 150 and rng.random() < 0.45
        for _ in range(30):
            grain = pick(self.material.grains, rng)
            size_um = rng.uniform(*grain.sizes_um) if wants_large else grain.random_size_um(rng)
            if size_um < 0.85 * side_um and (grain.sizes_um[0] > 45 or not wants_large):
                break
        return grain, size_um

    def _carpet_tile(self, side_px: int, um_per_px: float) -> TrainingTile:
        """Grains in rows that touch or overlap, with little or no glass between them."""
        rng = self.rng
        scene = self._background(side_px, um_per_px, is_plain=True)
        size_um, pink = rng.uniform(18, 42), rng.choice([0.05, 0.5, 0.95])
        step_px = size_um / um_per_px * rng.uniform(0.74, 1.05)
        steps = np.arange(-side_px, side_px, step_px)
        x, y = np.meshgrid(steps, steps)
        if rng.random() < 0.5:
            x, y = x + step_px / 2 * (np.arange(len(steps)) % 2)[:, None], y * 0.87
        turn = rng.uniform(0, 6.3) * (rng.random() < 0.7)
        places = (x + 1j * y).ravel() * np.exp(1j * turn)
        centres = np.column_stack([places.real, places.imag]) + side_px / 2
        centres += rng.normal(0, step_px * rng.uniform(0, 0.09), centres.shape)
        is_seen = (np.abs(centres - side_px / 2) < side_px / 2 + step_px / 2).all(axis=1)
        centres = centres[is_seen & (rng.random(len(centres)) < rng.uniform(0.75, 1.2))]
        grains = [pick(self.material.grains, rng) for _ in range(rng.choice([2, 4, 30]))]
        grains = [grain for grain in grains if grain.sizes_um[0] < 25] or grains
        stains = [self._grain_stain(grain, pink) for grain in grains]
        boxes = []
        for centre in rng.permutation(centres):
            index, own_um = rng.integers(len(grains)), size_um * rng.uniform(0.9, 1.1)
            boxes.append(scene.paste(grains[index], centre, own_um, stains[index]))
        return TrainingTile(scene.photograph(), np.reshape(boxes, (-1, 4)))

    def _field_scene(self, side_px: int, um_per_px: float) -> tuple[Scene, Boxes]:
        rng, fields = self.rng, self.material.fields
        if rng.random() < 0.8 and (photo := self._photo_with_grains()):
            centre = box_centres(photo.boxes)[rng.integers(len(photo.boxes))]
            centre = centre + rng.uniform(-0.45, 0.45, 2) * side_px * um_per_px / photo.um_per_px
        else:
            photo = fields[rng.integers(len(fields))]
            centre = photo.lit_place_px(rng)
        absorbance, boxes = photo.window(centre, side_px, um_per_px / rng.uniform(0.85, 1.25), rng)
        if rng.random() < 0.3:
            absorbance = self._restained(absorbance)
        if rng.random() < 0.15:
            absorbance = blurred(absorbance, rng.uniform(0.4, 1.5) / um_per_px)
        return Scene(absorbance, um_per_px, rng), boxes

    def _virtual_tile(self, side_px: int, um_per_px: float, area: float) -> TrainingTile:
        rng, material = self.rng, self.material
        scene = self._background(side_px, um_per_px, is_plain=True)
        boxes: list[Floats] = []
        for is_grain in rng.random(rng.poisson(area * 4)) < 0.5:
            sprite = pick(
                [(1, material.virtual_grains if is_grain else material.virtual_debris)], rng
            )
            size_um = sprite.random_size_um(rng)
            if not is_grain:
                scene.paste(sprite, rng.random(2) * side_px, size_um, OWN_COLOUR, self._blur_um(40))
            elif (place := self._free_place(scene, size_um, boxes)) is not None:
                boxes.append(
                    scene.paste(sprite, place, size_um, OWN_COLOUR, self._blur_um(size_um))
                )
        return TrainingTile(scene.photograph(0.2), np.reshape(boxes, (-1, 4)))

    def _free_place(self, scene: Scene, size_um: float, boxes: list[Floats]) -> Floats | None:
        """A grain's centre: mostly against the last, as in a clump, and never deep in another."""
        rng, size_px = self.rng, size_um / scene.um_per_px
        if not boxes:
            margin_px = 0.3 * min(size_px, scene.side_px) * (rng.random() < 0.6)
            return rng.uniform(margin_px, scene.side_px - margin_px, 2)
        taken = np.array(boxes)
        centres, gaps = box_centres(taken), (box_sizes(taken).mean(axis=1) + size_px) / 2
        turns = rng.uniform(0, 6.3, 6)
        places = centres[-1] + gaps[-1] * rng.uniform(0.68, 1) * np.stack(
            [np.cos(turns), np.sin(turns)], 1
        )
        if rng.random() < 0.35:
            places = rng.random((6, 2)) * scene.side_px
        is_free = (np.linalg.norm(places[:, None] - centres, axis=2) > 0.66 * gaps).all(axis=1)
        return places[is_free.argmax()] if is_free.any() else None
