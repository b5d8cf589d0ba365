"""The station's one TOML file."""

from pathlib import Path

from pydantic import Field, field_validator, model_validator

from exine.core.errors import InputError, NoConfigurationError
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.core.motion import Xyz
from exine.core.settings import Settings, read_settings
from exine.firmware_bridge.settings import (
    SERIAL_DRIVERS,
    CameraSettings,
    GpioSettings,
    MicroManagerSettings,
    StageSettings,
)
from exine.firmware_bridge.virtual.microscope import VirtualSettings
from exine.runtime.inference.device import Device
from exine.runtime.pollen.analysis import Method
from exine.runtime.station.scan.plan import ScanSettings

CONFIG_VERSION = 1
VIRTUAL_STATION = Path(__file__).with_name("virtual-station.toml")
# More than calibration looks past a deposit, and less than the 6 mm to the edge of its slide.
_GLASS_MARGIN_MM = 3.0


class Slot(Settings):
    """The stage position that centres the camera on the deposit's corner of least x and y."""

    x_mm: float
    y_mm: float
    z_mm: float
    """About where the tape is in focus."""

    @property
    def origin_mm(self) -> Xyz:
        return Xyz(self.x_mm, self.y_mm, self.z_mm)

    @property
    def middle_mm(self) -> Xyz:
        return Xyz(self.x_mm + PIECE_LENGTH_MM / 2, self.y_mm + DEPOSIT_WIDTH_MM / 2, self.z_mm)

    @property
    def glass(self) -> Rect:
        """The deposit and its margin, in stage coordinates."""
        far_mm = self.x_mm + PIECE_LENGTH_MM, self.y_mm + DEPOSIT_WIDTH_MM
        return Rect(self.x_mm, self.y_mm, *far_mm).grown(_GLASS_MARGIN_MM)


class AnalysisSettings(Settings):
    method: Method = "fused"
    nested_nms: bool = False
    threads: int = Field(1, ge=1, le=64)
    device: Device = "auto"


class StationConfig(Settings):
    version: int = CONFIG_VERSION
    objective: str = Field("", max_length=200)
    """Any name. A calibration is refused once it changes."""
    allow_uncalibrated: bool = False
    stage: StageSettings
    camera: CameraSettings
    gpio: GpioSettings = GpioSettings()
    micromanager: MicroManagerSettings | None = None
    slots: tuple[Slot, ...] = Field(min_length=1, max_length=200)
    scan: ScanSettings = ScanSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    virtual: VirtualSettings | None = None

    @field_validator("version")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version != CONFIG_VERSION:
            raise ValueError(f"this exine reads version {CONFIG_VERSION}. Upgrade it")
        return version

    @model_validator(mode="after")
    def _is_all_real_or_all_virtual(self) -> "StationConfig":
        is_virtual, is_serial = self.camera.driver == "virtual", self.stage.driver in SERIAL_DRIVERS
        if is_virtual != (self.virtual is not None) or (is_virtual and self.stage.port):
            raise ValueError(
                'a virtual station has camera.driver = "virtual", a [virtual] table and no '
                "stage.port; a real one has neither of the first two"
            )
        if is_virtual and not is_serial:
            raise ValueError(f"a virtual stage's driver is one of {', '.join(SERIAL_DRIVERS)}")
        if is_serial and not (is_virtual or self.stage.port):
            raise ValueError('give stage.port, such as "/dev/serial/by-id/..."')
        return self

    @model_validator(mode="after")
    def _is_wired_up(self) -> "StationConfig":
        if ("micromanager" in (self.stage.driver, self.camera.driver)) != bool(self.micromanager):
            raise ValueError('driver = "micromanager" and a [micromanager] table go together')
        if (self.camera.trigger == "gpio") != bool(self.gpio.trigger_pin):
            raise ValueError('camera.trigger = "gpio" and gpio.trigger_pin go together')
        if self.camera.trigger == "stage" and self.stage.driver not in SERIAL_DRIVERS:
            raise ValueError(f"the {self.stage.driver} stage has no trigger pin")
        pins = self.gpio.outputs + self.gpio.inputs
        if drives := self.stage.step_dir:
            pins += [drives.enable_pin, *drives.outputs, *drives.inputs]
        if shared := [pin for pin in pins if pins.count(pin) > 1]:
            raise ValueError(f"header pin {shared[0]} is given twice")
        return self

    @property
    def real_stage(self) -> str | None:
        """What tells this stage from another on the same computer. None if it is virtual."""
        return None if self.virtual else self.stage.port or self.stage.driver

    def slot(self, number: int) -> Slot:
        if not 1 <= number <= len(self.slots):
            raise InputError(f"There is no slot {number}: the holder has {len(self.slots)}.")
        return self.slots[number - 1]


def read_config(path: Path) -> StationConfig:
    if not path.exists():
        raise NoConfigurationError(
            f"There is no configuration at {path}. Run `exine init`.",
            command_hint="If it is elsewhere, give --config.",
        )
    return read_settings(StationConfig, path)
