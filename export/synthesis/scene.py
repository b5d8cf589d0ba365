"""A picture under construction: objects add their absorbance, then a camera records it."""

from typing import Any

import cv2
import numpy as np

from exine.core.arrays import Boxes, Floats, Picture
from exine.export.synthesis.sprites import CLEAR_CODE, CODES_PER_ABSORBANCE, Sprite, blurred
from exine.runtime.pollen.preprocessing import resized

BOX_MARGIN = 1.06
"""People draw boxes a little loosely, and pasted grains should agree with annotated ones."""

OWN_COLOUR = np.eye(3, 4)
_GREY = np.full((3, 3), 1 / 3)


def fuchsin(rng: np.random.Generator) -> Floats:
    """An absorbance colour from orange-red to violet."""
    return np.array([rng.uniform(0.08, 0.55), 1.0, rng.uniform(0.2, 0.85)])


def amber(rng: np.random.Generator) -> Floats:
    """Pollen's own pigments, or what acetolysis and iodine leave."""
    return np.array([rng.uniform(0.03, 0.3), rng.uniform(0.2, 0.65), 1.4])


def chlorophyll(rng: np.random.Generator) -> Floats:
    return np.array([rng.uniform(0.45, 0.9), rng.uniform(0.15, 0.35), 1.0])


def dyeing(density: float, colour: Floats, rng: np.random.Generator) -> Floats:
    """A matrix that gives new absorbance from the old one and the body's mask."""
    density, depth = max(density, 0.05), 0.25 * 11 ** rng.beta(2, 2)
    own = min(rng.uniform(0.5, 1) * depth / density, 2.2)
    kept_grey = min(rng.uniform(0, 0.35) / density, 0.8)
    mix = (own * colour[:, None] + kept_grey) * _GREY
    return np.column_stack([mix, max(depth - own * density, 0) * colour])


def restaining(density: float, pink_chance: float, rng: np.random.Generator) -> Floats:
    """Dyes with fuchsin, or else varies the object's own colour."""
    if rng.random() < pink_chance:
        return dyeing(density, fuchsin(rng), rng)
    density = max(density, 0.05)
    saturation = rng.uniform(0.6, 1.2) if rng.random() < 0.8 else rng.uniform(0, 0.6)
    mix = (saturation * np.eye(3) + (1 - saturation) * _GREY) * rng.uniform(0.88, 1.12, (3, 1))
    gain = rng.uniform(0.7, 1.4) * (np.clip(density, 0.18, 1.6) / density) ** rng.uniform(0, 0.9)
    return np.column_stack([mix * gain, np.zeros(3)])


def _fringes(body: Floats, absorbance: Floats, blur_px: float, rng: np.random.Generator) -> Floats:
    """Out of focus, an object acts as a lens, and differently for each colour."""
    thickness = body + 0.3 * absorbance[..., 1]
    curvature = thickness - blurred(thickness, blur_px + 1)
    strengths = (rng.normal(0, 1.0) + rng.normal(0, 0.4, 3)).astype(np.float32)
    return np.asarray(curvature[..., None] * strengths)


class Scene:
    def __init__(self, absorbance: Floats, um_per_px: float, rng: np.random.Generator) -> None:
        self.absorbance = absorbance
        self.um_per_px = um_per_px
        self.rng = rng
        self.side_px = len(absorbance)

    def paste(
        self,
        sprite: Sprite,
        centre_px: Floats,
        size_um: float,
        stain: Floats,
        blur_um: float = 0,
        *,
        hiding: float = 1,
    ) -> Boxes:
        """Turns, mirrors and squeezes the sprite at random. Returns its box, unclipped.

        It hides a random share, up to `hiding`, of what lies under it.
        """
        rng = self.rng
        zoom = size_um / self.um_per_px / sprite.length_px
        codes, turn = sprite.codes, rng.uniform(0, 2 * np.pi)
        cos, sin = np.cos(turn), np.sin(turn)
        squeeze = rng.uniform(0.92, 1.04) * (1 if rng.random() < 0.5 else -1)
        linear = zoom * np.array([[cos, -sin * squeeze], [sin, cos * squeeze]])
        outline = sprite.outline_px @ linear.T
        least, most = outline.min(axis=0), outline.max(axis=0)
        half, middle = (most - least + zoom) / 2, (most + least) / 2
        box = np.concatenate([centre_px - half * BOX_MARGIN, centre_px + half * BOX_MARGIN])

        blur_px = blur_um / self.um_per_px
        reach = half + 9 * zoom + 2.5 * blur_px + 1
        low = np.maximum(centre_px - reach, 0).astype(int)
        high = np.minimum(centre_px + reach + 1, self.side_px).astype(int)
        if (high <= low).any():
            return box
        if zoom < 0.7:
            side_px = max(round(len(codes) * zoom * 1.3), 3)
            linear *= len(codes) / side_px
            codes = resized(codes, side_px, side_px)
        shift = centre_px - 0.5 - middle - low - linear.sum(axis=1) * (len(codes) - 1) / 2
        clear = (CLEAR_CODE, CLEAR_CODE, CLEAR_CODE, 0)
        move, size = np.column_stack([linear, shift]), (high - low).tolist()
        patch = cv2.warpAffine(codes, move, size, borderValue=clear).astype(np.float32)
        if blur_px > 0.3:
            patch = blurred(patch, blur_px)
        decode = np.column_stack([stain[:, :3] / CODES_PER_ABSORBANCE, stain[:, 3] / 255])
        added: Any = cv2.transform(
            patch, np.column_stack([decode, -CLEAR_CODE * decode[:, :3].sum(1)])
        )
        under = self.absorbance[low[1] : high[1], low[0] : high[0]]
        if blur_px > 0.3 and rng.random() < 0.6:
            added += _fringes(patch[..., 3] / 255, added, blur_px, rng)
        # A thick object blurs away part of what lies under it.
        under *= 1 - patch[..., 3:] * np.float32(rng.uniform(0, hiding) / 255)
        under += added
        return box

    def add_curve(self) -> None:
        """A fibre, a hypha, a scratch or the mountant's edge."""
        rng, side = self.rng, self.side_px
        step = np.linspace(0, 1, 24)[:, None]
        start, pull, end = rng.uniform(-0.4, 1.4, (3, 2)) * side
        points = (1 - step) ** 2 * start + 2 * step * (1 - step) * pull + step**2 * end
        width_px = max(1, round(0.8 * 20 ** rng.random() / self.um_per_px))
        mask = np.zeros((side, side), np.uint8)
        cv2.polylines(
            mask, [(points * 16).astype(np.int32)], False, (255,), width_px, cv2.LINE_AA, 4
        )
        body = blurred(mask, rng.uniform(0.3, 1.2) / self.um_per_px) / 255
        colour = fuchsin(rng) if rng.random() < 0.4 else np.array([rng.uniform(0.5, 1), 0.9, 1.1])
        shade = np.dstack([body, 4 * body * (1 - body)])
        weights = np.column_stack(
            [colour * rng.uniform(0, 1.2) ** 2, np.full(3, rng.uniform(0, 1.2))]
        )
        self.absorbance += cv2.transform(shade, weights)

    def add_bubble_beside(self, box: Floats) -> None:
        """A bubble of any size whose dark rim touches, crosses or nearly encloses a box."""
        rng, size_px = self.rng, float(max(box[2:] - box[:2]))
        radius_px, turn = 10 * 25 ** rng.random() / self.um_per_px, rng.uniform(0, 6.3)
        away_px = radius_px + size_px * rng.uniform(0.2, 0.65)
        ring_px = min(radius_px * rng.uniform(0.08, 0.6), rng.uniform(3, 30) / self.um_per_px)
        if radius_px > 2 * size_px and rng.random() < 0.2:
            away_px = radius_px - ring_px - size_px * rng.uniform(0.3, 0.7)
        x, y = (box[:2] + box[2:]) / 2 + away_px * np.array([np.cos(turn), np.sin(turn)])
        steps = np.arange(self.side_px, dtype=np.float32)
        depth_px = radius_px - np.hypot(steps[None] - float(x), steps[:, None] - float(y))
        body = np.clip(depth_px * self.um_per_px / rng.uniform(0.5, 3) + 0.5, 0, 1)
        ring = np.clip((1 - depth_px / ring_px) * rng.uniform(1, 4), 0, 1)
        shade = body * (ring * rng.uniform(0.8, 3.5) + rng.uniform(0, 0.35))
        self.absorbance += shade[..., None]

    def add_dirt(self) -> None:
        """Drifts of fine soot and clay."""
        rng, shape = self.rng, (self.side_px, self.side_px)

        def mottle(feature_um: float) -> Floats:
            cells = 2 + min(int(self.side_px * self.um_per_px / feature_um), self.side_px)
            coarse = rng.standard_normal((cells, cells), np.float32)
            return np.asarray(cv2.resize(coarse, shape, interpolation=cv2.INTER_CUBIC))

        drift = mottle(rng.uniform(10, 50)) * rng.uniform(0.2, 1.3) + 0.5 * mottle(4)
        dirt = np.clip(drift + mottle(rng.uniform(1, 2.5)) - rng.uniform(0.8, 2.6), 0, 2.5)
        dirt = (dirt - rng.uniform(0, 0.5) * blurred(dirt, 1 / self.um_per_px)) * rng.uniform(
            0.2, 1.4
        )
        self.absorbance += dirt[..., None] * np.array(
            [rng.uniform(0.6, 1), 1, rng.uniform(0.7, 1.4)], np.float32
        )

    def add_haze(self) -> None:
        """Uneven light and tinted mountant."""
        rng = self.rng
        cells = 2 + int(self.side_px * self.um_per_px / rng.uniform(25, 120))
        colour = fuchsin(rng) if rng.random() < 0.3 else np.ones(3)
        coarse = rng.normal(0, rng.uniform(0, 0.35) ** 2, (cells, cells, 1)) * colour
        self.absorbance += cv2.resize(
            coarse.astype(np.float32), (self.side_px,) * 2, interpolation=cv2.INTER_CUBIC
        )

    def add_field_stop(self) -> None:
        rng = self.rng
        steps = np.arange(self.side_px, dtype=np.float32) - self.side_px / 2
        turn, radius = rng.uniform(0, 6.3), rng.uniform(150, 400) / self.um_per_px
        away = radius - rng.uniform(0.15, 0.5) * self.side_px
        beyond = np.hypot(steps[None] + away * np.cos(turn), steps[:, None] + away * np.sin(turn))
        dark = np.clip((beyond - radius) * self.um_per_px / rng.uniform(2, 30), 0, 1)
        self.absorbance += (4 * dark[..., None]).astype(np.float32)

    def photograph(self, harshness: float = 1.0) -> Picture:
        """The scene through a random lamp, lens and camera. At `harshness` 0 they are faithful."""
        rng, um_per_px = self.rng, self.um_per_px
        gamma = np.exp(harshness * rng.normal(0.08, 0.24))
        saturation = np.exp(harshness * rng.normal(0, 0.22))
        mix = (
            saturation * np.eye(3) + (1 - saturation) / 3 + harshness * rng.normal(0, 0.035, (3, 3))
        )
        lamp = rng.uniform(130, 235) * np.exp(-harshness * np.abs(rng.normal(0, (0.12, 0.1, 0.25))))
        light = cv2.exp(
            cv2.transform(self.absorbance, np.column_stack([-gamma * mix, np.log(lamp)]))
        )
        blur_px = 0.12 * 4.5 ** rng.random() / um_per_px
        if blur_px > 0.35:
            light = blurred(light, blur_px)
        if rng.random() < 0.4 * harshness:
            amount = rng.uniform(0.3, 1.6)
            soft = blurred(light, max(rng.uniform(0.5, 1.3) / um_per_px, 0.6))
            light = cv2.addWeighted(light, 1 + amount, soft, -amount, 0)
        if um_per_px < 0.6 and rng.random() < 0.25 * harshness:
            light[..., 0] = (light[..., 0] + np.roll(light[..., 0], 1, rng.integers(2))) / 2
        if rng.random() < 0.2 * harshness:  # An achromat cannot focus all three colours.
            channel = rng.integers(3)
            light[..., channel] = blurred(light[..., channel], rng.uniform(0.3, 1) / um_per_px)
        flare = rng.uniform(-0.05, 0.12) * harshness
        noise = np.asarray(rng.integers(0, 256, light.shape, dtype=np.uint8))
        spread = rng.uniform(0, 2.4) ** 2 / 74 * min(0.35 / um_per_px, 1)
        offset = flare * lamp.mean() - 127.5 * spread
        picture = cv2.addWeighted(light, 1 - flare, noise, spread, offset, dtype=cv2.CV_8U)
        if rng.random() < 0.5 * harshness:
            quality = int(rng.uniform(45 if um_per_px < 0.6 else 80, 96))
            packed = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
            return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
        return picture
