"""The devices' tables of the configuration. Pins have their numbers on the 40-pin header."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field, model_validator

from exine.core.motion import Xyz
from exine.core.optics import Optics
from exine.core.settings import Settings

SERIAL_DRIVERS = ("grbl", "grblhal", "fluidnc", "marlin")
Pin = Annotated[int, Field(ge=1, le=40)]
# Python makes each pulse. At this pace a motor survives the pauses that Linux puts between them.
MAX_STEPS_PER_S = 4000


class GpioSettings(Settings):
    lamp_pin: Pin | None = None
    lamp_brightness: float = Field(1.0, gt=0, le=1)
    lamp_pwm_hz: int | None = Field(None, ge=50, le=100_000)
    """Without it, the lamp is only switched."""
    lamp_warm_up_s: float = Field(0.5, ge=0, le=600)
    trigger_pin: Pin | None = None
    door_pin: Pin | None = None
    status_pin: Pin | None = None

    @model_validator(mode="after")
    def _dims_only_by_pwm(self) -> "GpioSettings":
        if self.lamp_brightness < 1 and not self.lamp_pwm_hz:
            raise ValueError("a lamp_brightness below 1 needs lamp_pwm_hz")
        return self

    @property
    def outputs(self) -> list[int]:
        return list(filter(None, (self.lamp_pin, self.trigger_pin, self.status_pin)))

    @property
    def inputs(self) -> list[int]:
        return [self.door_pin] if self.door_pin else []


class Drive(Settings):
    step_pin: Pin
    direction_pin: Pin
    switch_pin: Pin
    steps_per_mm: float = Field(gt=0)
    speed_mm_s: float = Field(gt=0)
    acceleration_mm_s2: float = Field(20.0, gt=0)
    reversed: bool = False

    @model_validator(mode="after")
    def _is_slow_enough(self) -> "Drive":
        if self.speed_mm_s * self.steps_per_mm > MAX_STEPS_PER_S:
            raise ValueError(
                f"header pins give at most {MAX_STEPS_PER_S} steps a second, so speed_mm_s can be "
                f"{MAX_STEPS_PER_S / self.steps_per_mm:g} at most"
            )
        return self


class StepDirSettings(Settings):
    x: Drive
    y: Drive
    z: Drive
    enable_pin: Pin
    enable_active_low: bool = True
    pull_off_mm: float = Field(1.0, gt=0, le=5)

    @property
    def drives(self) -> tuple[Drive, Drive, Drive]:
        return self.x, self.y, self.z

    @property
    def outputs(self) -> list[int]:
        """All but the enable pin, which may be off when it is high."""
        return [pin for drive in self.drives for pin in (drive.step_pin, drive.direction_pin)]

    @property
    def inputs(self) -> list[int]:
        return [drive.switch_pin for drive in self.drives]


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the lower end first")
    return ends


Travel = Annotated[tuple[float, float], AfterValidator(_rising)]
Backlash = Annotated[float, Field(ge=0, le=200)]


class StageSettings(Settings):
    driver: Literal["grbl", "grblhal", "fluidnc", "marlin", "step-dir", "micromanager"] = "grbl"
    port: str = ""
    baud: int | None = Field(None, gt=0, le=4_000_000)
    step_dir: StepDirSettings | None = None
    x_travel_mm: Travel
    y_travel_mm: Travel
    z_travel_mm: Travel
    """The lower end is the hard limit that keeps the objective off the slide."""
    long_move_mm: float = Field(5.0, gt=0)
    retract_mm: float = Field(0.5, gt=0)
    settle_xy_ms: float = Field(60.0, ge=0, le=5000)
    settle_z_ms: float = Field(20.0, ge=0, le=5000)
    backlash_x_um: Backlash = 0.0
    backlash_y_um: Backlash = 0.0
    backlash_z_um: Backlash = 0.0

    @model_validator(mode="after")
    def _fits_its_driver(self) -> "StageSettings":
        if (self.driver == "step-dir") != (self.step_dir is not None):
            raise ValueError('driver = "step-dir" and a [stage.step_dir] table go together')
        if self.port and self.driver not in SERIAL_DRIVERS:
            raise ValueError(f"the {self.driver} driver has no port")
        return self

    @property
    def travel_mm(self) -> tuple[Xyz, Xyz]:
        low, high = zip(self.x_travel_mm, self.y_travel_mm, self.z_travel_mm, strict=True)
        return Xyz(*low), Xyz(*high)


GENICAM_PREFIX = "genicam://"
DEFAULT_EXPOSURE_MS = 2.0
_DEVICE_NAMES = {
    "v4l2": (".+", "/dev/v4l/by-id/..."),
    "genicam": (f"{GENICAM_PREFIX}.+", f"{GENICAM_PREFIX}Maker-Model-Serial"),
    "argus": ("csi://[0-9]+", "csi://0"),
    "csi": ("(csi://|/dev/).*", "csi://0"),
}
_ONLY_FOR = {
    "pixel_format": ("v4l2", "genicam"),
    "trigger": ("v4l2", "genicam"),
    "trigger_line": ("genicam",),
    "white_balance_k": ("v4l2", "genicam"),
    "gain": ("v4l2", "genicam", "argus"),
}


class CameraMode(NamedTuple):
    pixel_format: str
    width_px: int
    height_px: int
    frames_per_s: float


class CameraSettings(Settings):
    driver: Literal["v4l2", "genicam", "argus", "csi", "micromanager", "virtual"]
    device: str = ""
    pixel_format: str = Field("", pattern="^[A-Za-z0-9]{0,20}$")
    trigger: Literal["none", "gpio", "stage"] = "none"
    trigger_line: str = ""
    """The camera's input that the trigger is wired to. By default, its first."""
    white_balance_k: int | None = Field(None, ge=1000, le=20_000)
    gain: int | None = Field(None, ge=0, le=1_000_000)
    width_px: int = Field(ge=64, le=10_000)
    height_px: int = Field(ge=64, le=10_000)
    um_per_px: float = Field(ge=0.02, le=3)
    rotation_deg: float = Field(0.0, ge=-360, le=360)
    mirrored: bool = False
    frames_per_s: float = Field(ge=1, le=1000)
    exposure_ms: float = Field(DEFAULT_EXPOSURE_MS, gt=0, le=1000)
    frame_delay_ms: float = Field(ge=-1000, le=1000)
    """From the middle of a frame's exposure to its timestamp."""
    readout_ms: float | None = Field(None, ge=0, le=1000)
    """From the first row's exposure to the last row's. It is 0 with a global shutter."""

    @model_validator(mode="after")
    def _fits_its_driver(self) -> "CameraSettings":
        if self.driver in _DEVICE_NAMES:
            pattern, example = _DEVICE_NAMES[self.driver]
            if not re.fullmatch(pattern, self.device):
                raise ValueError(f'name the device, such as "{example}"')
        for key, drivers in _ONLY_FOR.items():
            is_set = getattr(self, key) != CameraSettings.model_fields[key].default
            if is_set and self.driver not in drivers:
                raise ValueError(f"only {' or '.join(drivers)} can be given a {key}")
        if self.driver == "v4l2" and len(self.pixel_format) > 4:
            raise ValueError('a V4L2 pixel_format has up to four characters, such as "MJPG"')
        return self

    @property
    def is_free_running(self) -> bool:
        """Otherwise each `grab` exposes a frame, and the frame delay plays no part."""
        return self.trigger == "none" and self.driver != "micromanager"

    @property
    def exposure_of_all_rows_ms(self) -> float:
        """Until a real camera's readout is known, it is taken to fill the time between frames."""
        unknown_ms = 0 if self.driver == "virtual" else 1000 / self.frames_per_s
        return self.exposure_ms + (unknown_ms if self.readout_ms is None else self.readout_ms)

    @property
    def identity(self) -> str:
        """The camera and its mode. The drivers refuse a camera that is not in this mode."""
        mode = f"{self.width_px}x{self.height_px} {self.frames_per_s:g}/s"
        return " ".join(filter(None, (self.driver, self.device, self.pixel_format, mode)))

    @property
    def optics(self) -> Optics:
        return Optics(
            self.width_px, self.height_px, self.um_per_px, self.rotation_deg, self.mirrored
        )


class MicroManagerSettings(Settings):
    config_file: Path
    adapter_dir: Path
    z_is_absolute: bool = False
    """Whether the focus drive's reading survives a loss of power."""
    xy_step_um: float = Field(0.1, gt=0)
    z_step_um: float = Field(0.1, gt=0)
    xy_speed_mm_s: float = Field(5.0, gt=0)
    z_speed_mm_s: float = Field(0.5, gt=0)
