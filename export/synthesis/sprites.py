"""One object, cut out or drawn, as absorbance. Every kind is pasted by the same code."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture
from exine.runtime.pollen.preprocessing import WHITE

CLEAR_CODE = 40
CODES_PER_ABSORBANCE = 50.0
_ABSORBANCE_OF_VALUE = -np.log(np.maximum(np.arange(256, dtype=np.float32), 3) / WHITE)


@dataclass(frozen=True)
class Sprite:
    codes: NDArray[np.uint8]
    """Square; absorbance in red, green and blue, then the body's mask. Bytes save memory."""
    outline_px: Floats
    """The body's convex hull, around the sprite's centre."""
    density: float
    """The body's mean absorbance."""
    sizes_um: tuple[float, float]
    """The least and greatest length at which it may be pasted."""
    label: str
    """The class that the embedding learns for it; empty for none."""

    @property
    def length_px(self) -> float:
        return 2 * float(np.hypot(*self.outline_px.T).max())

    @property
    def roundness(self) -> float:
        """The share of its enclosing circle that the outline fills."""
        return float(cv2.contourArea(self.outline_px) / (np.pi * self.length_px**2 / 4 + 1e-9))

    def random_size_um(self, rng: np.random.Generator) -> float:
        least, greatest = self.sizes_um
        return float(least * (greatest / least) ** rng.beta(1.5, 2.7))


def absorbance_of(whitened: Picture) -> Floats:
    return np.asarray(cv2.LUT(whitened, _ABSORBANCE_OF_VALUE), np.float32)


def blurred(values: Any, sigma_px: float) -> Any:
    return cv2.GaussianBlur(np.asarray(values, np.float32), (0, 0), max(sigma_px, 0.2))


def _encoded(absorbance: Floats, body: Floats) -> NDArray[np.uint8]:
    codes = np.dstack([absorbance * CODES_PER_ABSORBANCE + CLEAR_CODE + 0.5, body * 255])
    return np.asarray(codes.clip(0, 255), np.uint8)


def make_sprite(
    absorbance: Floats, body: Floats, sizes_um: tuple[float, float], label: str = ""
) -> Sprite:
    inside = body >= body.max() / 2
    hull = cv2.convexHull(cv2.findNonZero(inside.astype(np.uint8))).reshape(-1, 2)
    outline_px = (hull - (len(body) - 1) / 2).astype(np.float32)
    density = float(absorbance[inside].mean())
    return Sprite(_encoded(absorbance, body), outline_px, density, sizes_um, label)


def decoded(sprite: Sprite) -> tuple[Floats, Floats]:
    codes = sprite.codes.astype(np.float32)
    return (codes[..., :3] - CLEAR_CODE) / CODES_PER_ABSORBANCE, codes[..., 3] / 255


def faded(
    sprite: Sprite, rng: np.random.Generator, contrasts: tuple[float, float] = (0.08, 0.35)
) -> Sprite:
    """The same object barely visible, as when it matches the mountant's refractive index."""
    absorbance, body = decoded(sprite)
    grey = absorbance.mean(axis=2)
    relief = grey - rng.uniform(0.4, 1) * blurred(grey, rng.uniform(2, 6))
    relief *= rng.uniform(*contrasts) / (np.percentile(np.abs(relief), 98) + 0.02)
    tint = np.array([rng.uniform(0.7, 1), 1, rng.uniform(0.9, 1.6)], np.float32)
    return replace(sprite, codes=_encoded(relief[..., None] * tint, body), density=0.18, label="")


def torn_scrap(grain: Sprite, rng: np.random.Generator) -> Sprite | None:
    """Debris from a grain's own pixels, torn and twisted: only its form says that it is not one."""
    absorbance, body = decoded(grain)
    side = len(body)

    def noise(cells: int) -> Any:
        coarse = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)

    x, y = np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2)
    torn = np.clip(3 * (noise(int(rng.integers(5, 14))) + rng.uniform(0.5, 2.5)), 0, 1)
    torn *= np.clip((0.47 * side - np.hypot(x - side / 2, y - side / 2)) / 4, 0, 1)
    x, y = (at + 6 * noise(5) + rng.uniform(1.5, 4) * noise(12) for at in (x, y))
    moved = cv2.remap(np.dstack([absorbance, body]), x, y, cv2.INTER_LINEAR) * torn[..., None]
    area_px = float(moved[..., 3].sum())
    if area_px < 600:
        return None
    scrap = make_sprite(moved[..., :3], moved[..., 3], (12.0, 70.0))
    return scrap if area_px < 0.48 * np.pi * scrap.length_px**2 / 4 else None


def textured_shard(grain: Sprite, shard: Sprite) -> Sprite | None:
    """An angular piece of debris with a grain's texture in it. Texture alone makes no grain."""
    if shard.roundness > 0.5:
        return None
    absorbance, body = decoded(shard)
    margin = len(grain.codes) // 4
    core = decoded(grain)[0][margin:-margin, margin:-margin]
    spare = (len(body) - len(core) + 1) // 2
    texture = np.pad(core, ((spare, spare), (spare, spare), (0, 0)), "reflect")
    absorbance += body[..., None] * (texture[: len(body), : len(body)] - shard.density / 2)
    return make_sprite(absorbance, body, (max(shard.sizes_um[0], 14), max(shard.sizes_um[1], 20)))


def unstained(sprite: Sprite, rng: np.random.Generator) -> Sprite:
    """The same object as a narrow condenser shows it without stain: pale, with dark slopes."""
    body = sprite.codes[..., 3] / np.float32(255)
    grey = (sprite.codes[..., :3] @ np.array([0.55, 0.25, 0.2], np.float32)) - CLEAR_CODE
    grey = blurred(grey / CODES_PER_ABSORBANCE, rng.uniform(0.6, 1.3))
    core = blurred(body, 4) > 0.9
    if core.sum() < 20:
        return sprite
    # Measured from the body's own level, so that its edge does not swamp its texture.
    reach_px = rng.uniform(2.5, 6)
    level = blurred(grey * body, reach_px) / (blurred(body, reach_px) + 1e-3)
    relief = (grey - level) * body
    relief *= min(rng.uniform(0.1, 0.36) / (relief[core].std() + 1e-3), 7)
    relief = np.where(relief < 0, np.tanh(relief * 2) / 2.5, np.tanh(relief / 1.3) * 1.3)
    slope = np.hypot(*np.gradient(blurred(grey + 0.25 * body, rng.uniform(0.8, 1.8))))
    slope /= np.percentile(slope, 97) + 1e-4
    rim = rng.uniform(0.4, 1.7) * np.minimum(slope, 1.2) ** 2
    shade = relief + rim - rng.uniform(0, 0.5) * blurred(rim, 3)
    tint = np.array([rng.uniform(0.45, 1), 1, rng.uniform(0.8, 1.4)], np.float32)
    absorbance = shade[..., None] * tint**0.4 + (rng.uniform(0.03, 0.6) * body)[..., None] * tint
    density = float(absorbance[body > 0.5].mean())
    return replace(sprite, codes=_encoded(absorbance, body), density=density)
