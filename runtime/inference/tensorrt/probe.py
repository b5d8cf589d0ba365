"""A built-in picture, on which an engine must agree with ONNX Runtime before it is used."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from exine.core.arrays import Picture
from exine.runtime.inference.network import Tensors

GREATEST_ERROR = 0.05
"""The allowed share of an output's peak. Half precision passes easily; a wrong layer fails."""

_LEAST_PEAK = 0.1
_PITCH_PX = 96


def _picture(height: int, width: int, rng: np.random.Generator) -> Picture:
    """Stained, speckled discs with dark walls, so that a detector has something to answer."""
    picture = np.full((height, width, 3), 200, np.uint8)
    for y in range(min(_PITCH_PX, height) // 2, height, _PITCH_PX):
        for x in range(min(_PITCH_PX, width) // 2, width, _PITCH_PX):
            radius, stain = int(rng.integers(12, 36)), rng.normal((175, 95, 150), 20)
            cv2.circle(picture, (x, y), radius, stain.tolist(), cv2.FILLED)
            cv2.circle(picture, (x, y), radius, (stain * 0.6).tolist(), 2)
    speckled = picture + rng.normal(0, 1, (height, width, 1)) * (2 + 12 * (picture[..., 1:2] < 190))
    return cv2.GaussianBlur(speckled.clip(0, 255).astype(np.uint8), (0, 0), 0.7)


def probe_input(shape: tuple[int, ...], dtype: DTypeLike, seed: int = 0) -> NDArray[Any]:
    """Pictures where the shape is that of pictures, and otherwise numbers around one."""
    rng = np.random.default_rng(seed)
    if len(shape) != 4 or 3 not in (shape[1], shape[3]):
        return rng.uniform(0.1, 2, shape).astype(dtype)
    channels_last = shape[3] == 3
    height, width = shape[1:3] if channels_last else shape[2:]
    pictures = np.stack([_picture(height, width, rng) for _ in range(shape[0])])
    pictures = pictures if channels_last else pictures.transpose(0, 3, 1, 2)
    return (pictures if np.dtype(dtype) == np.uint8 else pictures / 255).astype(dtype)


def disagreement(found: Tensors, wanted: Tensors) -> float:
    """The greatest error as a share of its output's peak; infinite for a NaN or a wrong shape."""
    errors = [0.0]
    for name, reference in wanted.items():
        if name not in found or found[name].shape != reference.shape:
            return np.inf
        error = np.abs(np.subtract(found[name], reference, dtype=np.float32)).max()
        errors.append(error / max(np.abs(reference).max(), _LEAST_PEAK))
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))
