"""The order of the checks. One that fails leaves out only those that need it."""

import threading
from contextlib import ExitStack, closing
from pathlib import Path

from exine.calibration.flat_field import FlatField
from exine.calibration.landmarks import small_grey
from exine.calibration.target import find_target
from exine.core.clock import Clock, RealClock
from exine.core.errors import DeviceError, InputError
from exine.firmware_bridge.devices import Devices
from exine.firmware_bridge.interfaces import Camera, WaitGuard
from exine.firmware_bridge.stacks import Plane, StackRequest, StackTaker
from exine.firmware_bridge.stages.checks import check_homing
from exine.runtime.inference.device import uses_gpu
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.station.calibrated import calibrated
from exine.runtime.station.config import StationConfig
from exine.runtime.station.instrument import Instrument, open_instrument
from exine.runtime.station.scan.aim import Aim
from exine.runtime.station.scan.plan import plan_scan
from exine.runtime.station.setup.checks import computer, pictures
from exine.runtime.station.setup.checks.report import CheckReport
from exine.runtime.station.setup.checks.report_file import stack_as_text

_OPENED = "port", "camera", "calibration", "stage"
_MOVING = "homing", "frames", "light", "focus", "scale", "pace"


def check_station(
    config: StationConfig,
    data_dir: Path,
    report: CheckReport,
    slot: int | None,
    cancel: threading.Event | None = None,
) -> None:
    """Runs every check. `slot` holds a slide with particles; without one, nothing moves."""
    if slot is not None:
        config.slot(slot)
    report.gather("configuration", lambda: config.model_dump(mode="json"))
    computer.check_disk(data_dir, report)
    computer.check_clock(report)
    model = computer.check_engine(config, data_dir, report)
    if report.save and model and uses_gpu(config.analysis.device):
        # Only now, as it imports ONNX Runtime, which had to be tried first.
        from exine.runtime.station.setup.checks.gpu import check_gpu

        check_gpu(data_dir, report)
    else:
        report.gather("gpu", lambda: "No model runs on a GPU here: see the check of the engine.")
    computer.check_access(config, report)
    with ExitStack() as opened:
        try:
            instrument = opened.enter_context(open_instrument(config, cancel))
        except (DeviceError, InputError) as error:
            _find_unopened(config, report, str(error))
        else:
            report.add("port", f"The {config.stage.driver} stage answers.")
            _note_camera(instrument.camera, config, instrument.clock, report)
            instrument, flat = _check_calibration(instrument, data_dir, report)
            _check_stage(instrument, report)
            if slot is None:
                report.leave_out(_MOVING, "It would move the stage.")
            elif "stage" not in report.failed:
                with report.trying("homing"), instrument.in_motion():
                    report.add("homing", "The stage found its switches.")
                    _check_pictures(instrument, slot, model, flat, report)
    report.leave_out(_OPENED + _MOVING, "Mend what failed first.")


def _note_camera(camera: Camera, config: StationConfig, clock: Clock, report: CheckReport) -> None:
    report.add("camera", f"{config.camera.identity} is open.")
    report.gather("frame_timing", lambda: pictures.frame_timing(camera, config.camera, clock))


def _find_unopened(config: StationConfig, report: CheckReport, reason: str) -> None:
    """Opens each device by itself, so that one fault does not hide another."""
    if not config.virtual:
        with closing(Devices(config.micromanager)) as devices:
            with report.trying("port"):
                devices.stage(config.stage, RealClock(), WaitGuard())
                report.add("port", f"The {config.stage.driver} stage answers.")
            with report.trying("camera"):
                _note_camera(devices.camera(config.camera), config, RealClock(), report)
    if not {"port", "camera"} & {*report.failed}:
        report.add("devices", reason, "failed")


def _check_calibration(
    instrument: Instrument, data_dir: Path, report: CheckReport
) -> tuple[Instrument, FlatField | None]:
    with report.trying("calibration"):
        instrument, saved = calibrated(instrument, data_dir)
        if not saved:
            detail = "There is none, so scans go by the configuration. Run `exine calibrate`."
            report.add("calibration", detail, "warning")
            return instrument, None
        report.gather("calibration", lambda: saved.calibration.model_dump(mode="json"))
        flat, day = saved.flat_field(), f"{saved.calibration.measured_at:%Y-%m-%d}"
        if saved.calibration.micrometer_um_per_px:
            report.add("calibration", f"That of {day} holds.")
        else:
            command = "exine calibrate --keep --micrometer SLOT"
            detail = f"That of {day} holds. Check the stage's millimetres with `{command}`."
            report.add("calibration", detail, "warning")
        return instrument, flat
    return instrument, None


def _check_stage(instrument: Instrument, report: CheckReport) -> None:
    config = instrument.config
    with report.trying("stage"):
        check_homing("The stage", instrument.positioner.stage.homing_obstacle())
        taker = instrument.stack_taker(config.scan)
        plan = plan_scan(config.scan, pictures.WHOLE_DEPOSIT, config.camera.optics.window_mm, 0)
        for number, slot in enumerate(config.slots, 1):
            aim = Aim(instrument.positioner, taker, config.scan, slot.origin_mm)
            aim.check_reach(plan.fields, f"Slot {number}")
        report.add(
            "stage", "Its z steps are fine enough, its motors hold, and it reaches each slot."
        )


def _check_pictures(
    instrument: Instrument,
    slot: int,
    model: GrainModel | None,
    flat: FlatField | None,
    report: CheckReport,
) -> None:
    config, rig, target = instrument.config, instrument.rig(), None
    place_mm = config.slot(slot).middle_mm
    with report.trying("frames"):
        report.add("frames", pictures.fresh_frames(rig))
    with report.trying("light"):
        present, specks = pictures.even_light(rig, place_mm, flat)
        rig.blank = small_grey(present.flat)
        if specks:
            remedy = "Clean the sensor, or run `exine calibrate`."
            detail = f"Shadows of dust that are not corrected: {specks}. {remedy}"
            report.add("light", detail, "warning")
        else:
            report.add("light", "Steady, bright enough and not overexposed.")
    if rig.blank is not None:
        with report.trying("focus"):
            target = find_target(rig, place_mm, config.scan.focus_search_um)
            place_mm = target.position_mm
            report.add("focus", f"Slot {slot} is in focus at z = {place_mm.z:.3f} mm.")
    request = StackRequest(place_mm, config.scan.planes, config.scan.plane_spacing_um)
    report.gather("sample_stack", lambda: stack_as_text(_take(rig.taker, request)))
    if not target:
        return
    with report.trying("scale"):
        report.add("scale", pictures.true_scale(rig, target))
    with report.trying("pace"):
        if model:
            taking_s, analysing_s, fields = pictures.pace_s(
                rig, config, target.position_mm, model, flat
            )
            # A scan analyses one field while it takes the next.
            report.field_s = max(taking_s, analysing_s)
            report.slide_s = fields * report.field_s
            report.add(
                "pace",
                f"{report.field_s:.2f} s a field ({taking_s:.2f} s to take, {analysing_s:.2f} s to "
                f"analyse), so {report.slide_s / 60:.0f} min a slide of {fields} fields, "
                "without focus searches.",
            )


def _take(taker: StackTaker, request: StackRequest) -> list[Plane]:
    taker.approach(request)
    return list(taker.take(request, None))
