"""The order of a calibration's measurements, each of which builds on those before it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from exine.calibration import backlash, light, record, timing
from exine.calibration.charts import EvidenceChart
from exine.calibration.clarity import measure_clarity
from exine.calibration.flat_field import FlatField
from exine.calibration.holder import measure_slot
from exine.calibration.landmarks import small_grey
from exine.calibration.micrometer import measure_division_px
from exine.calibration.rig import MeasurementError
from exine.calibration.scale import measure_optics
from exine.calibration.target import find_target
from exine.core.errors import InputError
from exine.core.motion import Xyz
from exine.runtime.station import calibrated
from exine.runtime.station.instrument import Instrument

Say = Callable[[str], None]

_NO_BACKLASH = {"backlash_x_um": 0, "backlash_y_um": 0}


@dataclass(frozen=True)
class Request:
    slot: int | None = 1
    """Holds a slide with particles. None keeps what the present calibration found."""
    holder_slots: tuple[int, ...] = ()
    """Each holds a whole day's tape."""
    micrometer_mm: Xyz | None = None
    division_um: float = 10.0

    def __post_init__(self) -> None:
        if not 1 <= self.division_um <= 100:
            raise InputError(f"A division is 1 to 100 um, not {self.division_um:g}.")
        if self.slot is None and not (self.holder_slots or self.micrometer_mm):
            raise InputError("--keep needs something to add: --holder or --micrometer.")


def calibrate(
    instrument: Instrument, data_dir: Path, request: Request, say: Say = lambda text: None
) -> tuple[record.SavedCalibration, list[str]]:
    """Measures and saves a calibration. A refused slot or micrometer only adds to the list."""
    config, charts = instrument.config, list[EvidenceChart]()
    history_dir = calibrated.calibration_dir(data_dir, config)
    history_dir.mkdir(parents=True, exist_ok=True)
    guesses_mm = {number: config.slot(number).origin_mm for number in request.holder_slots}
    earlier = _still_valid(instrument, history_dir)
    place_mm = None if request.slot is None else config.slot(request.slot).middle_mm
    if not (place_mm or earlier):
        raise InputError("This instrument has no calibration to keep. Leave out --keep.")
    for needed_mm in filter(None, (place_mm, request.micrometer_mm)):
        instrument.positioner.check_reach(needed_mm, "Calibration")
    instrument.stack_taker(config.scan)
    with instrument.in_motion():
        if place_mm:
            found, flat = _measure_instrument(instrument, place_mm, charts, say)
        else:
            assert earlier
            found, flat = earlier.calibration, earlier.flat_field()
        rig, reach_um = calibrated.applied(found, instrument).rig(flat), config.scan.focus_search_um
        slots, micrometer_um = _carried_over(earlier, found)
        refusals = []
        for number, guess_mm in guesses_mm.items():
            say(f"Finding the deposit's edges in slot {number}.")
            try:
                origin_mm = measure_slot(rig, number, guess_mm, reach_um)
                slots[number] = record.MeasuredSlot(guess_mm=guess_mm, origin_mm=origin_mm)
            except MeasurementError as error:
                refusals.append(str(error))
        if request.micrometer_mm:
            say("Reading the micrometer.")
            try:
                division_px = measure_division_px(rig, flat, request.micrometer_mm, reach_um)
                micrometer_um = round(request.division_um / division_px, 6)
            except MeasurementError as error:
                refusals.append(str(error))
    found = found.model_copy(update={"slots": slots, "micrometer_um_per_px": micrometer_um})
    try:
        calibrated.check_micrometer(found)
    except InputError as error:
        refusals.append(str(error))
    return record.save(history_dir, found, flat, charts + rig.charts), refusals


def _still_valid(instrument: Instrument, history_dir: Path) -> record.SavedCalibration | None:
    with suppress(InputError):
        if earlier := record.read_latest(history_dir):
            calibrated.check_same_setup(earlier.calibration, instrument)
            return earlier
    return None


def _carried_over(
    earlier: record.SavedCalibration | None, found: record.Calibration
) -> tuple[dict[int, record.MeasuredSlot], float | None]:
    """The micrometer judged the stage, so its verdict outlives a new measure of the pixels."""
    if earlier is None:
        return {}, None
    then = earlier.calibration
    true_um = then.micrometer_um_per_px
    return dict(then.slots), true_um and round(true_um * found.um_per_px / then.um_per_px, 6)


def _measure_instrument(
    instrument: Instrument, place_mm: Xyz, charts: list[EvidenceChart], say: Say
) -> tuple[record.Calibration, FlatField]:
    config = instrument.config
    instrument.positioner.settings = config.stage.model_copy(update=_NO_BACKLASH)
    rig = instrument.rig()
    say("Setting the exposure and white balance.")
    rig.move(light.defocused(rig, place_mm))
    exposure_ms = light.set_exposure(rig, instrument.set_exposure_ms, config.camera.exposure_ms)
    white_balance_k = light.set_white_balance(rig, instrument.set_white_balance_k)
    if exposure_ms and white_balance_k:
        exposure_ms = light.set_exposure(rig, instrument.set_exposure_ms, exposure_ms)
    light.check_light(rig)
    say("Measuring the flat field and the dust.")
    flat = light.measure_flat_field(rig, place_mm)
    rig.blank = small_grey(flat.flat)
    say("Looking for something to measure by.")
    target = find_target(rig, place_mm, config.scan.focus_search_um)
    say("Measuring the scale and the rotation.")
    optics, target = measure_optics(rig, target)
    light.check_blind_patches(flat, optics.um_per_px)
    say("Measuring the backlash.")
    x_um, y_um = (backlash.lateral_backlash_um(rig, target, optics, axis) for axis in range(2))
    z_um, curve = backlash.z_backlash_um(rig, target)
    say("Measuring the frame delay, the shutter and the settling times.")
    delay_ms, readout_ms = timing.measure_frame_timing_ms(rig, target, optics) or (None, None)
    guessed_ms = config.camera.frame_delay_ms if config.camera.is_free_running else 0
    used_ms = guessed_ms if delay_ms is None else delay_ms
    found = record.Calibration(
        measured_at=datetime.now(timezone.utc).replace(microsecond=0),
        setup=calibrated.setup_of(instrument),
        um_per_px=optics.um_per_px,
        rotation_deg=optics.rotation_deg,
        mirrored=optics.mirrored,
        frame_delay_ms=delay_ms,
        readout_ms=readout_ms,
        exposure_ms=exposure_ms and round(exposure_ms, 3),
        white_balance_k=white_balance_k,
        backlash_x_um=x_um,
        backlash_y_um=y_um,
        backlash_z_um=z_um,
        settle_xy_ms=timing.lateral_settling_ms(rig, target, optics, used_ms),
        settle_z_ms=timing.z_settling_ms(rig, target, curve, used_ms),
        clarity=measure_clarity(rig, flat, target, optics.um_per_px),
        dust_specks=len(flat.specks_px()),
        flat_sha256=record.fingerprint(flat.flat),
    )
    charts += rig.charts
    return found, flat
