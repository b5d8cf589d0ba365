"""What tiles and crops are both made of: backgrounds, loose debris, stain and blur."""

import numpy as np

from exine.core.arrays import Floats
from exine.export.synthesis.compound_taxa import SACCATE
from exine.export.synthesis.deformation import CRUMPLED
from exine.export.synthesis.drawn_conifers import CUPRESSACEAE
from exine.export.synthesis.drawn_debris import NEVER_STAINED, SELDOM_STAINED
from exine.export.synthesis.material import Material, Photo, pick
from exine.export.synthesis.scene import OWN_COLOUR, Scene, amber, dyeing, restaining
from exine.export.synthesis.sprites import Sprite

VIRTUAL_SHARE = 0.06
"""The share of crops that show the virtual microscope's particles. Tiles get 1.5 times that."""


AMBER_SHARE = 0.1
"""The share of objects that are dyed as on fossil slides, or in pollen's own yellow."""


class Composer:
    """The base of the tile and crop composers. Each batch makes one, with its own seed."""

    def __init__(self, material: Material, rng: np.random.Generator) -> None:
        self.material = material
        self.rng = rng

    def _attach_debris(self, scene: Scene, box: Floats) -> None:
        """Specks and droplets of oil cling to a rim."""
        rng = self.rng
        for turn in rng.uniform(0, 6.3, rng.choice([0, 0, 0, 0, 0, 1, 2, 4])):
            offset = (
                (box[2:] - box[:2])
                * rng.uniform(0.42, 0.55)
                * np.array([np.cos(turn), np.sin(turn)])
            )
            sprite = pick(self.material.debris, rng)
            scene.paste(sprite, (box[:2] + box[2:]) / 2 + offset, rng.uniform(2, 7), OWN_COLOUR)

    def _surround(self, scene: Scene, box: Floats, stain: Floats) -> None:
        """At times a bubble lies beside an object, or debris that took the same stain."""
        rng, size_px = self.rng, max(box[2:] - box[:2])
        if rng.random() < 0.09:
            scene.add_bubble_beside(box)
        if not stain[:, 3].any() or rng.random() > (0.5 if stain[2, 3] > stain[1, 3] else 0.15):
            return
        for turn in rng.uniform(0, 6.3, rng.integers(1, 5)):
            piece, ratio = pick(self.material.debris, rng), rng.uniform(0.5, 1.8)
            if piece.roundness < 0.7:
                away_px = size_px * (1 + ratio) / 2 * rng.uniform(0.65, 1)
                place = (box[:2] + box[2:]) / 2 + away_px * np.array([np.cos(turn), np.sin(turn)])
                colour = self._same_dye(piece, stain) * rng.uniform(0.3, 1)
                size_um = ratio * size_px * scene.um_per_px
                scene.paste(piece, place, size_um, colour, rng.uniform(0, 1.6) ** 2, hiding=0.2)

    def _same_dye(self, sprite: Sprite, stain: Floats) -> Floats:
        return dyeing(sprite.density, stain[:, 3] / stain[:, 3].max(), self.rng)

    def _grain_stain(self, grain: Sprite, pink_chance: float) -> Floats:
        rng = self.rng
        if grain.label in (SACCATE, CUPRESSACEAE):  # Dye would colour air and clear parts too.
            return restaining(grain.density, 0.3 * pink_chance, rng)
        if rng.random() < AMBER_SHARE:
            return dyeing(grain.density, amber(rng), rng)
        # Unstained, a small and irregular grain looks like the debris that far outnumbers it.
        is_irregular = grain.roundness < 0.7 and grain.sizes_um[0] < 25
        if is_irregular or grain.label == CRUMPLED:
            pink_chance = 0.92
        return restaining(grain.density, pink_chance, rng)

    def _photo_with_grains(self) -> Photo | None:
        fields = self.material.fields
        odds = np.sqrt([len(photo.boxes) for photo in fields])
        return fields[self.rng.choice(len(fields), p=odds / odds.sum())] if odds.any() else None

    def _background(self, side_px: int, um_per_px: float, *, is_plain: bool = False) -> Scene:
        rng, photos = self.rng, self.material.pollen_free
        scene = Scene(np.zeros((side_px, side_px, 3), np.float32), um_per_px, rng)
        if not is_plain and photos and rng.random() < 0.28:
            photo = photos[rng.integers(len(photos))]
            zoom = rng.uniform(0.5, 1.15)
            absorbance, _ = photo.window(photo.lit_place_px(rng), side_px, um_per_px / zoom, rng)
            scene.absorbance += self._restained(absorbance) * rng.uniform(0.15, 1)
        if not is_plain and rng.random() < 0.25:
            scene.add_curve()
        if not is_plain and rng.random() < 0.25:
            scene.add_dirt()
        scene.add_haze()
        return scene

    def _scatter_debris(self, scene: Scene, count: int, greatest_um: float = 200) -> None:
        for _ in range(count):
            sprite = pick(self.material.debris, self.rng)
            size_um = sprite.random_size_um(self.rng)
            if size_um > greatest_um:
                size_um = greatest_um * self.rng.uniform(0.15, 1)
            place = self.rng.random(2) * scene.side_px
            scene.paste(sprite, place, size_um, self._debris_stain(sprite, 0.25), self._blur_um(40))

    def _debris_stain(self, sprite: Sprite, pink_chance: float) -> Floats:
        share = 0.25 if sprite.label in SELDOM_STAINED else float(sprite.label not in NEVER_STAINED)
        if self.rng.random() < AMBER_SHARE * share:
            return dyeing(sprite.density, amber(self.rng), self.rng)
        stain = restaining(sprite.density, pink_chance * share, self.rng)
        # A flake is thin. A compact, angular thing in deep magenta is mostly a collapsed grain.
        if sprite.label == "flake" and sprite.roundness > 0.5 and stain[:, 3].any():
            return stain * self.rng.uniform(0.3, 0.7)
        return stain

    def _restained(self, absorbance: Floats) -> Floats:
        matrix = restaining(0.8, 0.4, self.rng)[:, :3]
        return absorbance @ matrix.T.astype(np.float32)

    def _blur_um(self, size_um: float) -> float:
        return self.rng.uniform(0.3, 0.6 + size_um / 22) if self.rng.random() < 0.22 else 0.0
