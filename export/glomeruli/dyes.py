"""Takes a PAS picture apart into layers of tissue, and dyes layers as other stains would.

The layers are nuclei, matrix (basement membranes, mesangium and scars) and cytoplasm. They are
held as a picture of three channels, in which LAYER_UNIT is a usual amount.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture

LAYER_UNIT = 100

_LOOKS = {
    "H&E": (0.6, [[1.15, 1.65, 0.80], [0.10, 0.45, 0.20], [0.13, 0.72, 0.34]]),
    "PAS": (0.25, [[0.95, 1.05, 0.45], [0.22, 0.85, 0.33], [0.11, 0.27, 0.14]]),
    "silver": (0.07, [[0.70, 1.00, 0.60], [1.10, 1.20, 1.15], [0.12, 0.36, 0.24]]),
    "trichrome": (0.08, [[0.90, 1.35, 1.05], [0.75, 0.45, 0.18], [0.25, 0.85, 0.65]]),
}
"""Each stain's share of the crops, and each layer's optical density in red, green and blue."""
_ODD_LOOKS = (
    [[0.90, 0.80, 0.35], [0.10, 0.09, 0.05], [0.25, 0.50, 0.80]],
    [[0.90, 0.80, 0.35], [0.30, 0.55, 0.90], [0.12, 0.11, 0.06]],
    [[1.40, 1.10, 0.35], [0.45, 0.30, 0.10], [0.60, 0.38, 0.12]],
    [[0.60, 0.60, 0.90], [0.10, 1.00, 0.90], [0.05, 0.15, 0.80]],
    [[1.20, 0.60, 1.00], [0.60, 0.20, 0.50], [0.60, 0.15, 0.50]],
)
"""Stains that no model is shipped for: two brown immunostains, a blue, Sirius red, and a green."""
_PAS_UNMIXING = np.linalg.pinv(np.array([[0.62, 0.72, 0.36], [0.20, 0.96, 0.20]])).T
_PAS_DENSITY = np.log(210 / np.arange(1, 257, dtype=np.float32)).clip(0)


def dyed(layers: Picture, rng: np.random.Generator) -> Picture:
    shares, looks = zip(*_LOOKS.values(), strict=True)
    return _in_look(layers, np.array(looks[rng.choice(len(looks), p=shares)]), rng)


def oddly_dyed(layers: Picture, rng: np.random.Generator) -> Picture:
    return _in_look(layers, np.array(_ODD_LOOKS[rng.integers(len(_ODD_LOOKS))]), rng)


def _in_look(layers: Picture, look: Floats, rng: np.random.Generator) -> Picture:
    densities = look * np.exp(rng.normal(0, 0.28, (3, 1)) + rng.normal(0, 0.15, (3, 3)))
    densities *= np.exp(rng.normal(0, 0.25)) / LAYER_UNIT
    light = cv2.exp(cv2.transform(layers.astype(np.float32), -densities.T))
    return cv2.convertScaleAbs(light, alpha=rng.uniform(225, 250))


def pas_layers(picture: Picture, masks: Sequence[Picture], rng: np.random.Generator) -> Picture:
    """The layers of a thick PAS section, as they might be in a thinner one."""
    stains = cv2.transform(cv2.LUT(picture, _PAS_DENSITY), _PAS_UNMIXING)
    stains += rng.uniform(0, 2) * (stains - _blurred(stains, rng.uniform(1, 2.5)))
    haematoxylin, schiff = cv2.split(stains.clip(0))
    nuclei = (haematoxylin - rng.uniform(0.7, 1.3) * _blurred(haematoxylin, 4) - 0.03).clip(0)
    # In PAS a glomerulus is darker than its surroundings, and in H&E it is often paler.
    schiff *= (0.8 / (cv2.blur(schiff, (31, 31)) + 0.1)) ** rng.uniform(0, 0.7)
    if masks:
        inside = _blurred(np.bitwise_or.reduce(masks).astype(np.float32) / 255, 2)
        schiff *= 1 + inside * rng.uniform(-0.45, 0.05)
    matrix = (schiff - rng.uniform(0.3, 0.8)).clip(0) * rng.uniform(0.8, 1.6)
    empty, full = rng.uniform(0.1, 0.4), rng.uniform(0.5, 1.0)
    cytoplasm = ((schiff - empty) / (full - empty)).clip(0, 1) - rng.uniform(0, 0.7) * matrix
    layers = cv2.merge([(nuclei * rng.uniform(2, 4.5)).clip(0, 1.3), matrix, cytoplasm.clip(0)])
    return np.asarray(cv2.convertScaleAbs(layers, alpha=LAYER_UNIT))


def _blurred(values: NDArray[Any], sigma_px: float) -> NDArray[Any]:
    return cv2.GaussianBlur(values, (0, 0), sigma_px)
