"""How well calibration finds hidden faults, and what a calibrated scan then counts. All simulated.

Usage: python benchmarks/calibration.py [faults] [scan]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from exine.calibration.rig import MeasurementError
from exine.firmware_bridge.virtual.microscope import with_hidden_faults
from exine.runtime.pollen.model import load_model
from exine.runtime.station.config import StationConfig
from exine.runtime.station.demo.station import demo_config, run_demo
from exine.runtime.station.instrument import open_instrument
from exine.runtime.station.setup.calibrating import Request, calibrate

SEEDS = range(200, 220)
TARGETS = {
    "Scale (%)": 0.5,
    "Rotation (degrees)": 0.1,
    "Mirroring (wrong)": 0,
    "Backlash of x (um)": 1,
    "Backlash of y (um)": 1,
    "Backlash of z (um)": 1,
    "Frame delay (frames)": 0.25,
    "Readout (ms)": None,
    "Scale by the micrometer (%)": None,
    "Slot's corner (mm)": None,
}


def errors(seed):
    values = demo_config(seed).model_dump()
    for camera in (values["camera"], values["virtual"]["camera"]):
        camera |= {"width_px": 320, "height_px": 256, "um_per_px": 1.0}
    offset_mm = (*np.random.default_rng(seed).uniform(-1, 1, 2), 0)
    values["virtual"] |= {"micrometer_slot": 2, "holder_offset_mm": offset_mm}
    config = StationConfig.model_validate(values)
    truth = with_hidden_faults(config.virtual, seed)
    config = config.model_copy(update={"virtual": truth})
    request = Request(holder_slots=(1,), micrometer_mm=config.slot(2).middle_mm)
    with TemporaryDirectory() as folder, open_instrument(config) as instrument:
        try:
            (found, _), refusals = calibrate(instrument, Path(folder), request)
        except MeasurementError as error:
            print(f"Seed {seed}: {error}", file=sys.stderr)
            return [np.nan] * len(TARGETS)
    for refusal in refusals:
        print(f"Seed {seed}: {refusal}", file=sys.stderr)
    camera, slot = truth.camera, found.slots.get(1)
    backlash_um = found.backlash_x_um, found.backlash_y_um, found.backlash_z_um
    return [
        100 * (found.um_per_px / camera.um_per_px - 1),
        (found.rotation_deg - camera.rotation_deg + 180) % 360 - 180,
        found.mirrored != camera.mirrored,
        *np.subtract(backlash_um, truth.stage.backlash_um),
        (found.frame_delay_ms - camera.frame_delay_ms) / 1000 * camera.frames_per_s,
        found.readout_ms - camera.readout_ms,
        100 * ((found.micrometer_um_per_px or np.nan) / camera.um_per_px - 1),
        np.hypot(*(np.subtract(slot.origin_mm, slot.guess_mm) - offset_mm)[:2]) if slot else np.nan,
    ]


def faults():
    print(f"| Error over {len(SEEDS)} seeds | Median | Worst | Target | Refused |")
    print("|---|---|---|---|---|")
    table = np.abs([errors(seed) for seed in SEEDS]).T
    for (name, target), row in zip(TARGETS.items(), table, strict=True):
        figures = f"{np.nanmedian(row):.3f} | {np.nanmax(row):.3f}"
        print(
            f"| {name} | {figures} | {'' if target is None else target} | {np.isnan(row).sum()} |"
        )


def scan():
    values = demo_config(seed=11).model_dump()
    virtual, model = values["virtual"], load_model()
    dust = {"across": 0.4, "down": 0.6, "size_um": 25, "looks_like": "grain", "darkness": 0.6}
    virtual["camera"] |= {"rotation_deg": 3, "frame_delay_ms": 80, "dust": [dust]}
    virtual["stage"]["backlash_um"] = 15, 15, 15
    virtual["slide"]["tape"]["rise_along_um"] = 100
    config = StationConfig.model_validate(values)
    print("| Scan | Planted | Counted | Error | Sum of hourly errors | CPU time |")
    print("|---|---|---|---|---|---|")
    for name in ("Calibrated", "By the configuration alone"):
        with TemporaryDirectory() as folder:
            if name == "Calibrated":
                with open_instrument(config) as instrument:
                    calibrate(instrument, Path(folder), Request())
            began_s = time.process_time()
            hours = run_demo(Path(folder), config, model).hours
        planted, counted = np.array([(hour.planted, hour.counted) for hour in hours]).T
        print(
            f"| {name} | {planted.sum()} | {counted.sum()} | "
            f"{counted.sum() / planted.sum() - 1:+.1%} | {np.abs(counted - planted).sum()} | "
            f"{time.process_time() - began_s:.0f} s |"
        )


if __name__ == "__main__":
    for part in (faults, scan):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
