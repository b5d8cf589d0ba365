"""Puts a calibration's measurements in the place of the configuration's guesses."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from exine.calibration.record import Calibration, OpticalSetup, SavedCalibration, read_latest
from exine.core.errors import InputError
from exine.core.settings import validated
from exine.runtime.station.config import StationConfig
from exine.runtime.station.instrument import Instrument

MOST_SCALE_ERROR = 0.01


class Calibrated(NamedTuple):
    instrument: Instrument
    """Its configuration holds the measured values."""
    saved: SavedCalibration | None


def calibration_dir(data_dir: Path, config: StationConfig) -> Path:
    """The folder of calibrations. A virtual station's is apart, to spare a real one's."""
    return data_dir / ("calibration-virtual" if config.virtual else "calibration")


def setup_of(instrument: Instrument) -> OpticalSetup:
    config = instrument.config
    return OpticalSetup(
        camera=config.camera.identity,
        gain=config.camera.gain,
        trigger=config.camera.trigger,
        objective=config.objective,
        lamp_brightness=config.gpio.lamp_brightness,
        stage=config.stage.driver,
        steps_per_mm=instrument.positioner.stage.traits.steps_per_mm,
    )


def calibrated(instrument: Instrument, data_dir: Path) -> Calibrated:
    """Applies the calibration, as every scan must. Raises unless it can be trusted."""
    config = instrument.config
    saved = read_latest(calibration_dir(data_dir, config))
    if saved is None:
        if not (config.virtual or config.allow_uncalibrated):
            raise InputError(
                f"This station has no calibration in {data_dir}, and a wrong scale would give "
                "wrong counts. Run `exine calibrate`."
            )
        return Calibrated(instrument, None)
    check_same_setup(saved.calibration, instrument)
    check_micrometer(saved.calibration)
    return Calibrated(applied(saved.calibration, instrument), saved)


def check_same_setup(calibration: Calibration, instrument: Instrument) -> None:
    then, now = (setup.model_dump() for setup in (calibration.setup, setup_of(instrument)))
    changes = [
        f"{key} was {then[key]!r}, and is {now[key]!r}" for key in now if then[key] != now[key]
    ]
    if changes:
        raise InputError(
            f"The calibration of {calibration.measured_at:%Y-%m-%d} is for another instrument: "
            f"{'; '.join(changes)}. Change back, or run `exine calibrate`."
        )


def check_micrometer(calibration: Calibration) -> None:
    true_um = calibration.micrometer_um_per_px
    if true_um and abs((factor := calibration.um_per_px / true_um) - 1) > MOST_SCALE_ERROR:
        raise InputError(
            f"By the micrometer, the stage moves {1 / factor:.3f} mm when it is told to move 1, "
            f"so every area would be wrong. Multiply the steps per mm of x and y by {factor:.4f}, "
            "or check the size of the micrometer's division. Then run `exine calibrate` with the "
            "micrometer again.",
            command_hint="--division-um gives that size.",
        )


def applied(calibration: Calibration, instrument: Instrument) -> Instrument:
    """Sets the camera and the positioner, which the returned instrument shares."""
    values = instrument.config.model_dump()
    measured = calibration.model_dump(exclude_none=True)
    for table in (values["camera"], values["stage"]):
        # Only some drivers' tables take a white balance; any camera is told it below.
        table |= {
            key: measured[key] for key in table.keys() & measured.keys() - {"white_balance_k"}
        }
    for number, slot in enumerate(instrument.config.slots, 1):
        if (found := calibration.slots.get(number)) and found.guess_mm == slot.origin_mm:
            values["slots"][number - 1].update(zip(slot.model_dump(), found.origin_mm, strict=True))
    config = validated(StationConfig, values, "The calibration")
    if calibration.exposure_ms:
        instrument.set_exposure_ms(calibration.exposure_ms)
    if calibration.white_balance_k:
        instrument.set_white_balance_k(calibration.white_balance_k)
    instrument.positioner.settings = config.stage
    return replace(instrument, config=config)
