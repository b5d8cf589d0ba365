"""Finds what a detector proposes wrongly, since the pollen filter must put just that right."""

from dataclasses import replace

import numpy as np

from exine.core.arrays import Floats
from exine.core.boxes import box_sizes, iou
from exine.export.synthesis.compound_taxa import SACCATE
from exine.export.synthesis.drawn_conifers import draw_cupressaceae
from exine.export.synthesis.drawn_debris import NEVER_STAINED
from exine.export.synthesis.material import Material, Photo
from exine.export.synthesis.scene import Scene, restaining
from exine.export.synthesis.sprites import Sprite
from exine.runtime.pollen.detector import Detector
from exine.runtime.pollen.preprocessing import GREATEST_UM_PER_PX

UM_PER_PX = 0.8
PROPOSAL_SCORE = 0.05
MOST_PER_PHOTO = 60
SAC_PICTURE_PX = 256


def _is_proposed(sprite: Sprite, detector: Detector, rng: np.random.Generator) -> bool:
    size_um = sprite.random_size_um(rng)
    side_px = int(size_um * 1.3 / UM_PER_PX) + 16
    scene = Scene(np.zeros((side_px, side_px, 3), np.float32), UM_PER_PX, rng)
    stain = restaining(sprite.density, 0.3 * (sprite.label not in NEVER_STAINED), rng)
    scene.paste(sprite, np.full(2, side_px / 2), size_um, stain)
    return bool(
        len(detector.detect(scene.photograph(), UM_PER_PX, least_score=PROPOSAL_SCORE).scores)
    )


def _proposed_sacs(
    grain: Sprite, detector: Detector, rng: np.random.Generator
) -> list[tuple[Photo, Floats]]:
    size_um = grain.random_size_um(rng)
    um_per_px = 1.5 * size_um / SAC_PICTURE_PX
    scene = Scene(np.zeros((SAC_PICTURE_PX, SAC_PICTURE_PX, 3), np.float32), um_per_px, rng)
    stain = restaining(grain.density, 0.1, rng)
    whole = scene.paste(grain, np.full(2, SAC_PICTURE_PX / 2), size_um, stain)
    photo = Photo(scene.photograph(0.3), um_per_px, np.zeros((0, 4)), ())
    boxes = detector.detect(photo.picture, photo.um_per_px).boxes
    shares = iou(whole[None], boxes)[0]
    return [(photo, box) for box in boxes[(shares > 0.08) & (shares < 0.36)]]


def with_hard_cases(material: Material, detector: Detector, rng: np.random.Generator) -> Material:
    """The material, with most of the debris's weight on what the detector proposes.

    The detector may also propose a grain's parts apart. An air sac must then be rejected, and a
    shed wall must count in its grain's place.
    """
    debris = []
    for weight, group in material.debris:
        proposed = [sprite for sprite in group if _is_proposed(sprite, detector, rng)]
        debris.append((weight * 0.45, group))
        if len(proposed) >= 20:
            debris.append((weight * 0.55, proposed))
    false_detections = []
    for photo in material.pollen_free:
        for zoom in (1.0, 1.25):
            um_per_px = min(photo.um_per_px * zoom, GREATEST_UM_PER_PX)
            boxes, scores = detector.detect(photo.picture, um_per_px, least_score=0.01)
            boxes = boxes[np.argsort(-scores)[:MOST_PER_PHOTO]]
            false_detections += [(photo, box) for box in boxes[box_sizes(boxes).min(axis=1) > 12]]
    saccate = [grain for _, group in material.grains for grain in group if grain.label == SACCATE]
    air_sacs = [sac for grain in saccate * 3 for sac in _proposed_sacs(grain, detector, rng)]
    walls = [draw_cupressaceae(rng, outline_wall_only=True) for _ in range(1 + len(saccate) // 2)]
    return replace(
        material,
        grains=[*material.grains, (0.04, walls)],
        debris=debris,
        false_detections=false_detections,
        air_sacs=air_sacs,
    )
