"""The parts of the virtual microscope put together. Its defaults are the reference instrument."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from exine.core.arrays import Picture
from exine.core.clock import Clock, FastForwardClock, RealClock
from exine.core.geometry import Rect
from exine.core.motion import Dynamics, Xyz
from exine.core.settings import Settings
from exine.firmware_bridge.virtual.camera import CameraBuild, Speck, VirtualCamera
from exine.firmware_bridge.virtual.controller import VirtualController
from exine.firmware_bridge.virtual.drawn_slide import DrawnSlide, RuledSlide, SlideRecipe
from exine.firmware_bridge.virtual.faults import Faults, VirtualFault
from exine.firmware_bridge.virtual.grbl.dialects import DIALECTS, per_axis
from exine.firmware_bridge.virtual.grbl.firmware import GrblFirmware
from exine.firmware_bridge.virtual.marlin import MarlinBuild, MarlinFirmware
from exine.firmware_bridge.virtual.mechanics import Mechanics
from exine.firmware_bridge.virtual.pty_port import PtyPort
from exine.firmware_bridge.virtual.slide import VirtualSlide


class StageBuild(Settings):
    """What the stage really does, whatever the `[stage]` table believes."""

    travel_mm: Xyz = Xyz(70, 110, 8)
    steps_per_mm: Xyz = Xyz(800, 800, 4000)
    speed_mm_s: Xyz = Xyz(10, 10, 10)
    acceleration_mm_s2: Xyz = Xyz(100, 100, 100)
    backlash_um: Xyz = Xyz(3, 3, 1)
    settle_xy_ms: float = Field(60.0, ge=0)
    settle_z_ms: float = Field(20.0, ge=0)
    homing_error_um: float = Field(0.0, ge=0, le=500)
    grbl_settings: dict[int, float] = Field(default_factory=dict)
    """Numbered settings that differ from those of a controller that was set up well."""

    def mechanics(self) -> Mechanics:
        start_mm = Xyz(*(-travel / 4 for travel in self.travel_mm))
        backlash_mm = Xyz(*(play / 1000 for play in self.backlash_um))
        settle_s = Xyz(self.settle_xy_ms / 1000, self.settle_xy_ms / 1000, self.settle_z_ms / 1000)
        mechanics = Mechanics(start_mm, self.travel_mm, backlash_mm, settle_s)
        mechanics.switch_scatter_mm = self.homing_error_um / 1000
        return mechanics

    def controller(self, driver: str, mechanics: Mechanics, clock: Clock) -> VirtualController:
        if driver == "marlin":
            dynamics = Dynamics(self.speed_mm_s, self.acceleration_mm_s2)
            build = MarlinBuild(self.steps_per_mm, dynamics, homes_upwards=True)
            return MarlinFirmware(mechanics, build, clock)
        return GrblFirmware(mechanics, self._numbered_settings(), clock, DIALECTS[driver])

    def _numbered_settings(self) -> dict[int, float]:
        return {
            **{1: 255, 20: 1, 21: 1, 22: 1},
            **per_axis(100, self.steps_per_mm),
            **per_axis(110, Xyz(*(60 * speed for speed in self.speed_mm_s))),
            **per_axis(120, self.acceleration_mm_s2),
            **per_axis(130, self.travel_mm),
            **self.grbl_settings,
        }


class VirtualSettings(Settings):
    """The `[virtual]` table."""

    fast_forward: bool = True
    stage: StageBuild = StageBuild()
    camera: CameraBuild = CameraBuild()
    slide: SlideRecipe = SlideRecipe()
    """Each further slot holds the same recipe with the next seed."""
    micrometer_slot: int | None = None
    holder_offset_mm: Xyz = Xyz(0, 0, 0)
    """How far the slots really are from where the configuration puts them."""
    faults: tuple[VirtualFault, ...] = ()


def with_hidden_faults(sound: VirtualSettings, seed: int) -> VirtualSettings:
    """An instrument that differs from its configuration in every way that calibration finds."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(rng.uniform(low, high))

    glow = between(0.4, 1.8)
    camera: dict[str, Any] = {
        "um_per_px": sound.camera.um_per_px * between(0.75, 1.3),
        "rotation_deg": 90 * int(rng.integers(-1, 3)) + between(-5, 5),
        "mirrored": bool(rng.integers(2)),
        "frame_delay_ms": between(5, 150),
        "lamp_rgb": tuple(glow * between(170, 230) for _ in "rgb"),
        "vignetting": between(0.05, 0.4),
        "noise_levels": between(1, 4),
        "dust": tuple(
            Speck(across=between(0, 1), down=between(0, 1), size_um=between(3, 20), seed=number)
            for number in range(rng.integers(2, 9))
        ),
    }
    stage = {
        "backlash_um": Xyz(between(0, 25), between(0, 25), between(0, 10)),
        "settle_xy_ms": between(30, 200),
        "settle_z_ms": between(10, 80),
        "homing_error_um": between(0, 30),
    }
    longest_readout_ms = min(1000 / sound.camera.frames_per_s, camera["frame_delay_ms"])
    camera |= {"readout_ms": between(0, longest_readout_ms), "timestamp_step_ms": 4}
    return sound.model_copy(
        update={
            "camera": sound.camera.model_copy(update=camera),
            "stage": sound.stage.model_copy(update=stage),
            "slide": sound.slide.model_copy(update={"seed": seed}),
        }
    )


class VirtualMicroscope:
    def __init__(
        self, settings: VirtualSettings, slot_origins_mm: Sequence[Xyz], driver: str = "grbl"
    ) -> None:
        """`driver` chooses the controller. Its faults are caused through the methods of `port`."""
        self.clock: Clock = FastForwardClock() if settings.fast_forward else RealClock()
        self.slot_origins_mm = [
            Xyz(*np.add(origin_mm, settings.holder_offset_mm).tolist())
            for origin_mm in slot_origins_mm
        ]
        self.slides: list[VirtualSlide | None] = [
            RuledSlide()
            if slot + 1 == settings.micrometer_slot
            else DrawnSlide(settings.slide.model_copy(update={"seed": settings.slide.seed + slot}))
            for slot in range(len(slot_origins_mm))
        ]
        self.mechanics = settings.stage.mechanics()
        self.faults = self.mechanics.faults = Faults(settings.faults, self.clock.now_s())
        self.firmware = settings.stage.controller(driver, self.mechanics, self.clock)
        self.camera = VirtualCamera(settings.camera, self._expose, self.clock)
        self.port = PtyPort(self.firmware, self.clock)
        self._optics = optics = settings.camera.optics
        self._readout_s = settings.camera.readout_ms / 1000
        half_px = np.array([optics.width_px, optics.height_px]) / 2
        self._reach_mm: list[float] = (np.abs(optics.px_to_mm) @ half_px).tolist()

    def close(self) -> None:
        self.port.close()

    def _expose(self, frame: Picture, at_s: float) -> None:
        true_mm, (reach_x_mm, reach_y_mm) = self.mechanics.true_mm(at_s), self._reach_mm
        for slide, origin_mm in zip(self.slides, self.slot_origins_mm, strict=True):
            x_mm, y_mm, z_mm = (at - zero for at, zero in zip(true_mm, origin_mm, strict=True))
            view = Rect(x_mm - reach_x_mm, y_mm - reach_y_mm, x_mm + reach_x_mm, y_mm + reach_y_mm)
            for sprite in slide.sprites_near(view) if slide else ():
                seen_mm = np.array([x_mm, y_mm, z_mm])
                if self._readout_s:
                    # A rolling shutter shows each thing as it lay when its own row was exposed.
                    row_px = self._optics.to_picture_px(sprite.centre_mm, (x_mm, y_mm))[1]
                    after_s = self._readout_s * (min(max(row_px / len(frame), 0), 1) - 0.5)
                    seen_mm += np.subtract(self.mechanics.true_mm(at_s + after_s), true_mm)
                sprite.darken(frame, self._optics, (seen_mm[0], seen_mm[1]), seen_mm[2] * 1000)
        self.faults.fog(frame, self._optics.um_per_px, at_s)
