"""Composes the crops that the pollen filter learns from."""

from typing import NamedTuple

import numpy as np

from exine.core.arrays import Floats, Picture
from exine.core.boxes import enclosing_box, iou
from exine.export.synthesis.composing import VIRTUAL_SHARE, Composer
from exine.export.synthesis.material import Material, Photo, pick
from exine.export.synthesis.scene import OWN_COLOUR, Scene, chlorophyll, dyeing, fuchsin
from exine.export.synthesis.sprites import Sprite
from exine.runtime.pollen.preprocessing import CROP_PX, CROP_SPAN, cut_crop

SHARP_UM = 0.8
"""Blurred beyond this, a grain no longer shows its taxon."""


class TrainingCrop(NamedTuple):
    picture: Picture
    size_um: float
    is_pollen: bool
    label: str


class CropComposer(Composer):
    def __init__(
        self, material: Material, rng: np.random.Generator, crop_px: int = CROP_PX
    ) -> None:
        super().__init__(material, rng)
        self.crop_px = crop_px

    def crop(self) -> TrainingCrop:
        rng, material = self.rng, self.material
        is_pollen, choice = rng.random() < 0.5, rng.random()
        if choice < VIRTUAL_SHARE:
            group = material.virtual_grains if is_pollen else material.virtual_debris
            return self._pasted_crop(pick([(1, group)], rng), is_pollen, is_virtual=True)
        if choice < 0.13 and not is_pollen:
            return self._clutter_crop()
        if choice < 0.22 and not is_pollen and material.false_detections:
            return self._photo_crop(
                *material.false_detections[rng.integers(len(material.false_detections))],
                "",
                is_pollen=False,
            )
        if choice < 0.14 and is_pollen and (photo := self._photo_with_grains()):
            index = int(rng.integers(len(photo.boxes)))
            return self._photo_crop(photo, photo.boxes[index], photo.labels[index], is_pollen=True)
        if choice > 0.92 and not is_pollen:
            return self._clump_crop()
        if choice > 0.88 and not is_pollen and material.air_sacs:
            photo, box = material.air_sacs[rng.integers(len(material.air_sacs))]
            return self._photo_crop(photo, box, "", is_pollen=False)
        sprite = pick(material.grains if is_pollen else material.debris, rng)
        return self._pasted_crop(sprite, is_pollen)

    def _photo_crop(
        self, photo: Photo, box: Floats, label: str, *, is_pollen: bool
    ) -> TrainingCrop:
        sizes_um = (box[2:] - box[:2]) * photo.um_per_px
        side_px, um_per_px = self._crop_scale(sizes_um.max())
        absorbance, _ = photo.window(
            (box[:2] + box[2:]) / 2, side_px, um_per_px, self.rng, turn=False
        )
        if self.rng.random() < 0.5:
            absorbance = self._restained(absorbance)
        halves = sizes_um / um_per_px / 2
        box = side_px / 2 + np.concatenate([-halves, halves])
        return self._cut(
            Scene(absorbance, um_per_px, self.rng), box, is_pollen, label, self.rng.random()
        )

    def _pasted_crop(
        self, sprite: Sprite, is_pollen: bool, *, is_virtual: bool = False
    ) -> TrainingCrop:
        rng = self.rng
        size_um, was_pollen = sprite.random_size_um(rng), is_pollen
        side_px, um_per_px = self._crop_scale(size_um)
        is_plain = is_virtual or rng.random() < 0.25
        scene = self._background(side_px, um_per_px, is_plain=is_plain)
        centre = np.full(2, side_px / 2)
        stain: Floats = OWN_COLOUR
        blur_um = self._blur_um(size_um)
        if not is_virtual:
            stain, blur_um, is_pollen = self._appearance(sprite, size_um, is_pollen)
        is_packed = not is_virtual and rng.random() < (0.1 if is_pollen else 0.03)
        count = rng.integers(4, 8) if is_packed else rng.choice([0, 0, 0, 1, 1, 2, 4])
        turns = (np.arange(count) / max(count, 1) + rng.random()) * 2 * np.pi
        turns += rng.normal(0, 0.15 if is_packed else 1, count)
        neighbours = [self._neighbour(sprite, size_um, stain, is_packed) for _ in turns]
        own_order = rng.integers(count + 1) if is_packed or rng.random() < 0.3 else count
        for order in range(count + 1):
            if order == own_order:
                box = scene.paste(sprite, centre, size_um, stain, blur_um)
            if order < count:
                other, other_um, other_stain = neighbours[order]
                # A neighbour that lies on top leaves the object's middle free.
                away_um = (size_um + other_um) / 2 * rng.uniform(0.72, 0.95 if is_packed else 1.1)
                away_um = max(away_um, other_um / 2 + 0.2 * size_um)
                direction = np.array([np.cos(turns[order]), np.sin(turns[order])])
                place = centre + away_um / um_per_px * direction
                scene.paste(other, place, other_um, other_stain, self._blur_um(other_um))
        if not is_plain:
            self._scatter_debris(scene, rng.choice([0, 0, 1, 2, 5]), greatest_um=0.45 * size_um)
            self._attach_debris(scene, box)
            self._surround(scene, box, stain)
        is_blurred = blur_um > SHARP_UM
        label = sprite.label if is_pollen == was_pollen and not is_blurred else ""
        return self._cut(scene, box, is_pollen, label, 0.2 if is_virtual else 1)

    def _neighbour(
        self, sprite: Sprite, size_um: float, stain: Floats, is_packed: bool
    ) -> tuple[Sprite, float, Floats]:
        """What lies beside an object, with its size and stain: often its like, or dyed alike."""
        rng, material = self.rng, self.material
        likeness, like_size_um = rng.random(), size_um * rng.uniform(0.85, 1.15)
        if likeness < 0.3:
            return sprite, like_size_um, stain
        is_grain = is_packed or rng.random() < 0.4
        other = pick(material.grains if is_grain else material.debris, rng)
        other_um = like_size_um if is_packed else other.random_size_um(rng)
        if likeness < (0.8 if is_packed else 0.55) and stain[:, 3].any():
            return other, other_um, self._same_dye(other, stain)
        return other, other_um, self._debris_stain(other, 0.35)

    def _clump_crop(self) -> TrainingCrop:
        """A box around several grains, which must not count as one compound grain."""
        rng = self.rng
        if rng.random() < 0.3 and (photo := self._photo_with_grains()):
            overlaps = iou(photo.boxes[rng.integers(len(photo.boxes)), None], photo.boxes)[0]
            nearest = np.argsort(-overlaps)[: rng.integers(2, 6)]
            if len(members := photo.boxes[nearest[overlaps[nearest] > 0]]) > 1:
                return self._photo_crop(photo, enclosing_box(members), "", is_pollen=False)
        count, grain_um = rng.choice([2, 2, 3, 3, 3, 4, 4, 5, 7]), 16 * 2.6 ** rng.random()
        turns = rng.uniform(0, 6.3) + np.cumsum(rng.uniform(0.9, 1.3 if count > 3 else 1.8, count))
        places_um = np.column_stack([np.cos(turns), np.sin(turns)]) * grain_um
        places_um *= rng.uniform(0.72, 1, (count, 1))
        places_um[0] = 0
        places_um -= (places_um.min(axis=0) + places_um.max(axis=0)) / 2
        side_px, um_per_px = self._crop_scale(np.ptp(places_um, axis=0).max() + grain_um)
        scene = self._background(side_px, um_per_px, is_plain=rng.random() < 0.5)
        boxes: list[Floats] = []
        for centre in side_px / 2 + places_um / um_per_px:
            if not boxes or rng.random() < 0.2:
                grain = pick(self.material.grains, rng)
                stain = self._grain_stain(grain, 0.6)
            boxes.append(scene.paste(grain, centre, grain_um * rng.uniform(0.92, 1.08), stain))
        return self._cut(scene, enclosing_box(np.array(boxes)), False, "", 1, may_trim=False)

    def _appearance(
        self, sprite: Sprite, size_um: float, is_pollen: bool
    ) -> tuple[Floats, float, bool]:
        """Stain and blur, and whether a person would then count it."""
        rng, choice = self.rng, self.rng.random()
        slight_um = self._blur_um(size_um) * 0.4
        if choice < 0.04 and is_pollen:
            return dyeing(sprite.density, chlorophyll(rng), rng), slight_um, False
        if 0.04 <= choice < 0.13:
            # Out of focus, only its stain and its outline show that something is a grain.
            blur_um = rng.uniform(0.5, 0.6 + size_um / (45 if sprite.roundness < 0.7 else 20))
            if is_pollen:
                return dyeing(sprite.density, fuchsin(rng), rng), blur_um, True
            return self._debris_stain(sprite, 0.35 * (sprite.roundness < 0.6)), blur_um, False
        if is_pollen:
            return self._grain_stain(sprite, 0.33), slight_um, True
        return self._debris_stain(sprite, 0.27), slight_um, False

    def _clutter_crop(self) -> TrainingCrop:
        """A crop of no one object: a gap in the dirt, or a part of something large."""
        size_um = 14 * 3.5 ** self.rng.random()
        side_px, um_per_px = self._crop_scale(size_um)
        scene = self._background(side_px, um_per_px)
        scene.add_dirt() if self.rng.random() < 0.6 else scene.add_curve()
        self._scatter_debris(scene, self.rng.poisson(3))
        halves = size_um / um_per_px / 2 * self.rng.uniform(0.8, 1, 2)
        return self._cut(scene, side_px / 2 + np.concatenate([-halves, halves]), False, "", 1)

    def _crop_scale(self, size_um: float) -> tuple[int, float]:
        """A scene's side and scale: no finer than the network sees, and as coarse as cameras."""
        camera_um_per_px = 0.17 * 4.2 ** self.rng.beta(1.3, 1.6)
        um_per_px = max(camera_um_per_px, size_um * CROP_SPAN / self.crop_px)
        return int(1.65 * size_um / um_per_px) + 2, um_per_px

    def _cut(
        self,
        scene: Scene,
        box: Floats,
        is_pollen: bool,
        label: str,
        harshness: float,
        *,
        may_trim: bool = True,
    ) -> TrainingCrop:
        """Photographs and crops a scene: with a detector's errors, and at times cut short."""
        rng = self.rng
        picture = scene.photograph(harshness)
        sizes = np.tile(box[2:] - box[:2], 2)
        box = box + sizes * (
            rng.normal(0, 0.025, 4) + rng.normal(0, 0.025) * np.array([-1, -1, 1, 1])
        )
        limits, choice = np.array([0, 0, scene.side_px, scene.side_px], float), rng.random()
        if may_trim and choice < 0.25:
            limits = box + sizes * rng.uniform(-0.02, 0.15, 4) * np.array([-1, -1, 1, 1])
        elif may_trim and choice < 0.35:
            edge = rng.integers(4)
            limits[edge] = box[edge] + sizes[edge] * rng.uniform(0, 0.55) * (1 if edge < 2 else -1)
            label = ""
        x0, y0 = np.clip(limits[:2], 0, scene.side_px - 2).astype(int)
        x1, y1 = np.clip(np.ceil(limits[2:]), (x0 + 2, y0 + 2), scene.side_px).astype(int)
        box = np.clip(box, (x0, y0) * 2, (x1, y1) * 2) - (x0, y0) * 2
        size_um = max(float(max(box[2:] - box[:2])), 1) * scene.um_per_px
        return TrainingCrop(
            cut_crop(picture[y0:y1, x0:x1], box, self.crop_px), size_um, is_pollen, label
        )
