"""A free-running camera that shows what lay under the objective when each frame was exposed."""

import math
from collections import deque
from collections.abc import Callable
from itertools import cycle
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from exine.core.arrays import Floats, Picture
from exine.core.clock import Clock
from exine.core.optics import Optics
from exine.core.settings import Settings
from exine.firmware_bridge.virtual.particles import draw_particle

_NOISE_SHIFT_PX = 64
# The settings at which glass has the colour `lamp_rgb`.
_EXPOSURE_MS, _WHITE_BALANCE_K = 2.0, 5000.0


class Speck(Settings):
    """Dust on the sensor. Its place is in shares of the picture, its size as if on the slide."""

    across: float = Field(ge=0, le=1)
    down: float = Field(ge=0, le=1)
    size_um: float = Field(gt=1, le=200)
    looks_like: Literal["dust", "grain", "fibre"] = "dust"
    darkness: float = Field(0.4, ge=0, le=100)
    """1 is as dark as such a thing on the slide."""
    seed: int = Field(0, ge=0)


class CameraBuild(Settings):
    """What the camera really does, whatever the `[camera]` table believes."""

    width_px: int = Field(1280, ge=64, le=10_000)
    height_px: int = Field(1024, ge=64, le=10_000)
    um_per_px: float = Field(0.25, gt=0)
    rotation_deg: float = 0.0
    mirrored: bool = False
    frames_per_s: float = Field(60.0, gt=0)
    frame_delay_ms: float = Field(25.0, ge=0)
    readout_ms: float = Field(0.0, ge=0)
    """Of a rolling shutter: from the first row's exposure to the last row's."""
    timestamp_step_ms: float = Field(0.0, ge=0)
    """Frames are stamped only this often, as on USB. The frame delay is then the mean."""
    buffers: int = Field(4, ge=1)
    lamp_rgb: tuple[float, float, float] = (208, 206, 200)
    vignetting: float = Field(0.15, ge=0, le=1)
    """The share of the light that the corners lose."""
    noise_levels: float = Field(2.0, ge=0, le=20)
    dust: tuple[Speck, ...] = ()

    @property
    def optics(self) -> Optics:
        return Optics(
            self.width_px, self.height_px, self.um_per_px, self.rotation_deg, self.mirrored
        )


class VirtualCamera:
    def __init__(
        self, build: CameraBuild, expose: Callable[[Picture, float], None], clock: Clock
    ) -> None:
        """`expose` darkens an empty frame with what was in view at a given moment."""
        self._build, self._expose, self._clock = build, expose, clock
        self._period_s, self._delay_s = 1 / build.frames_per_s, build.frame_delay_ms / 1000
        self._buffered: deque[int] = deque()
        self._next_frame = self._last_delivered() + 1
        self.exposed_s = 0.0
        """When the frame last grabbed was exposed."""
        rng = np.random.default_rng(0)
        self._exposure_ms, self._white_balance_k = _EXPOSURE_MS, _WHITE_BALANCE_K
        self.set_dust(build.dust)
        shape = (build.height_px + _NOISE_SHIFT_PX, build.width_px + _NOISE_SHIFT_PX, 3)
        noise = rng.standard_normal(shape, dtype=np.float32) + 3
        # Each shift once: a sensor's noise never repeats, and a repeat means a frozen camera.
        self._noise_shifts = cycle(rng.permutation(_NOISE_SHIFT_PX**2).tolist())
        self._noise = cv2.convertScaleAbs(noise, alpha=build.noise_levels)

    def grab(self) -> float:
        # As in V4L2, full buffers keep the oldest frames and lose the new ones.
        delivered = range(self._next_frame, self._last_delivered() + 1)
        self._buffered.extend(delivered[: self._build.buffers - len(self._buffered)])
        self._next_frame += len(delivered)
        if not self._buffered:
            self._buffered.append(self._next_frame)
            self._next_frame += 1
        self.exposed_s = self._buffered.popleft() * self._period_s
        timestamp_s = self.exposed_s + self._delay_s
        if step_s := self._build.timestamp_step_ms / 1000:
            timestamp_s = round(timestamp_s / step_s) * step_s
        self._clock.sleep_until(timestamp_s)
        return timestamp_s

    def retrieve(self) -> Picture:
        frame = self._glass.copy()
        self._expose(frame, self.exposed_s)
        top, left = divmod(next(self._noise_shifts), _NOISE_SHIFT_PX)
        noise = self._noise[top : top + frame.shape[0], left : left + frame.shape[1]]
        return np.asarray(cv2.add(frame, noise, dst=frame))

    def set_exposure_ms(self, exposure_ms: float) -> float:
        # In V4L2's units.
        self._exposure_ms = max(round(exposure_ms, 1), 0.1)
        self._light()
        return self._exposure_ms

    def set_white_balance_k(self, temperature_k: float) -> float:
        self._white_balance_k = min(max(round(temperature_k), 2800), 6500)
        self._light()
        return self._white_balance_k

    def set_dust(self, dust: tuple[Speck, ...]) -> None:
        self._dust = dust
        self._light()

    def _light(self) -> None:
        warmth = math.sqrt(self._white_balance_k / _WHITE_BALANCE_K)
        gains = np.array([warmth, 1, 1 / warmth]) * self._exposure_ms / _EXPOSURE_MS
        self._glass = _lit_glass(self._build, gains, self._dust)

    def close(self) -> None:
        self._buffered.clear()

    def _last_delivered(self) -> int:
        return math.floor((self._clock.now_s() - self._delay_s) / self._period_s)


def _lit_glass(build: CameraBuild, gains: Floats, dust: tuple[Speck, ...]) -> Picture:
    x = np.linspace(-1, 1, build.width_px, dtype=np.float32)[None, :, None]
    y = np.linspace(-1, 1, build.height_px, dtype=np.float32)[:, None, None]
    light = (1 - build.vignetting * (x**2 + y**2) / 2) * np.float32(gains * build.lamp_rgb)
    for speck in dust:
        shadow = draw_particle(speck.looks_like, speck.size_um, build.um_per_px, speck.seed)
        corner = np.multiply(light.shape[1::-1], (speck.across, speck.down)) - len(shadow) / 2
        placing = np.column_stack([np.eye(2), corner.round()])
        light *= cv2.warpAffine(
            shadow**speck.darkness, placing, light.shape[1::-1], borderValue=(1, 1, 1)
        )
    # The noise is stored above zero, so it brings this black level with it.
    return np.asarray(np.clip(light - 3 * build.noise_levels, 0, 255), np.uint8)
