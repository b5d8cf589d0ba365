"""One slide's scan: begun or resumed, checked before anything moves, and stored field by field."""

from exine.calibration.light import present_flat_field
from exine.calibration.record import Calibration
from exine.core.errors import InputError
from exine.core.optics import Optics
from exine.core.settings import Settings
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.scan_files.stored import is_from_files
from exine.runtime.station.calibrated import calibrated
from exine.runtime.station.config import AnalysisSettings, Slot
from exine.runtime.station.instrument import Instrument
from exine.runtime.station.scan.aim import Aim
from exine.runtime.station.scan.field_analysis import FieldAnalyser
from exine.runtime.station.scan.plan import ScanPlan, plan_scan
from exine.runtime.station.scan.recorder import OnProgress
from exine.runtime.station.scan.scan_run import ScanRun
from exine.runtime.station.scan.unseen_tape import TAPE_NOT_SEEN
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.scans import scans


class ScanConditions(Settings):
    """Stored with a scan. It resumes only with the same optics and analysis."""

    optics: Optics
    analysis: AnalysisSettings
    slot: Slot
    is_simulated: bool
    objective: str
    calibration: Calibration | None


class SlideScan:
    """Begins or resumes the scan of one slide, and puts the parts of a scan together.

    It owns the plan. The hardware thread calls it.
    """

    def __init__(
        self,
        instrument: Instrument,
        store: Store,
        slide: Slide,
        model: GrainModel,
        *,
        again: bool = False,
        plan: ScanPlan | None = None,
    ) -> None:
        """Raises if the scan cannot be done. A resumed scan keeps the plan that it began with."""
        if slide.slot is None:
            raise InputError(f"Slide {slide.name} is not in the holder. Use `exine slide load`.")
        if slide.slot > (slots := len(instrument.config.slots)):
            raise InputError(
                f"Slide {slide.name} cannot be reached: the holder has {slots} slots, and no slot "
                f"{slide.slot}. Move it with `exine slide load`, or name the slides to scan."
            )
        if not slide.deposit.area_mm2:
            raise InputError(
                f"Slide {slide.name} lies outside its drum's time, so it has nothing to scan. "
                "Check the times with `exine drum show`."
            )
        instrument, self._saved = calibrated(instrument, store.data_dir)
        config, self.slide = instrument.config, slide
        self._instrument, self._store, self._model = instrument, store, model
        self._conditions = ScanConditions(
            optics=config.camera.optics,
            analysis=config.analysis.model_copy(update={"threads": 1, "device": "auto"}),
            slot=config.slot(slide.slot),
            is_simulated=instrument.virtual is not None,
            objective=config.objective,
            calibration=self._saved.calibration if self._saved else None,
        )
        self._stored = None if again else scans.latest_scan(store, slide.id)
        if self._stored:
            if is_from_files(self._stored.settings_json) and not self._stored.finished:
                raise InputError(
                    f"The scan of {slide.name} was begun from a file. Resume it from that file.",
                    command_hint=f"`exine scan --again {slide.name}` starts over on the stage.",
                )
            plan = ScanPlan.model_validate_json(self._stored.plan_json)
        window_mm = config.camera.optics.window_mm
        self.plan = plan or plan_scan(config.scan, slide.deposit, window_mm, slide.id)
        self._taker = instrument.stack_taker(self.plan.settings)
        origin_mm = self._conditions.slot.origin_mm
        self._aim = Aim(instrument.positioner, self._taker, self.plan.settings, origin_mm)
        if not self.is_finished:
            self._check_resumable()
            self._aim.check_memory(self._conditions.optics)
            self._aim.check_reach(self.plan.fields, f"Slide {slide.name} in slot {slide.slot}")

    @property
    def is_finished(self) -> bool:
        return self._stored is not None and self._stored.finished

    def describe(self) -> str:
        plan = self.plan
        done = scans.recorded_fields(self._store, self._stored.id) if self._stored else []
        unreadable = sum(bool(row.unreadable_because) for row in done)
        share = plan.area_mm2 / max(self.slide.deposit.area_mm2, plan.area_mm2)
        planned = (
            f"{self.slide.name}: {len(plan.fields)} fields, {plan.area_mm2:.1f} mm2 ({share:.1%})"
        )
        if self.is_finished:
            crowded = sum(row.is_crowded for row in done)
            warning = f" and {crowded} too crowded to count in full" if crowded else ""
            return f"{planned}, finished with {unreadable} unreadable{warning}"
        read = len(done) - unreadable
        minutes = self._aim.duration_s(plan.fields) * (1 - read / len(plan.fields)) / 60
        return f"{planned}, {read} read, about {minutes:.0f} min to go"

    def unseen_tape_warning(self) -> str | None:
        done = scans.recorded_fields(self._store, self._stored.id) if self._stored else []
        if not (count := sum(row.unreadable_because == TAPE_NOT_SEEN for row in done)):
            return None
        return (
            f"The tape of {self.slide.name} was not seen in {count} fields, which are left out. "
            "Look there for a fold, a bubble, a missing piece, or pollen on the coverslip."
        )

    def run(self, on_progress: OnProgress = lambda done, total: None) -> None:
        """Scans the unread fields, and retries unreadable ones. The stage must be homed."""
        flat = None
        if self._saved:
            first_mm = self._aim.stack(self.plan.fields[0], self._aim.origin_mm.z * 1000).centre_mm
            flat = present_flat_field(self._instrument.rig(), first_mm, self._saved.flat_field())
        chosen, calibration = self._conditions.analysis, self._conditions.calibration
        stack_analyser = StackAnalyser(self._model, chosen.method, chosen.nested_nms)
        ScanRun(
            self._instrument,
            self._store,
            self._stored.id if self._stored else self._start(),
            self.slide,
            self.plan,
            self._aim,
            FieldAnalyser(stack_analyser, self._conditions.optics, flat),
            flat,
            calibration.clarity if calibration else None,
            on_progress,
        ).run()
        self._stored = scans.latest_scan(self._store, self.slide.id)

    def _start(self) -> int:
        return scans.start_scan(
            self._store,
            self.slide.id,
            pattern=self.plan.settings.pattern,
            fields=self.plan.fields,
            plan_json=self.plan.model_dump_json(),
            settings_json=self._conditions.model_dump_json(),
            model_identity=self._model.identity,
            embedding_network=self._model.embedding_network,
            taxa=self._model.taxa,
            is_simulated=self._conditions.is_simulated,
        )

    def _check_resumable(self) -> None:
        if not self._stored:
            return
        then = ScanConditions.model_validate_json(self._stored.settings_json)
        now = self._conditions
        changes = {
            "camera": (then.optics, then.is_simulated) != (now.optics, now.is_simulated),
            "objective": then.objective != now.objective,
            "calibration": then.calibration != now.calibration,
            "analysis settings": then.analysis != now.analysis,
            "model": self._stored.model_identity != self._model.identity,
        }
        if changed := " and the ".join(name for name, differs in changes.items() if differs):
            raise InputError(
                f"The {changed} changed since the scan of {self.slide.name} began. Change back to "
                "resume it, or scan it anew.",
                command_hint=f"`exine scan --again {self.slide.name}` starts over.",
            )


def prepare_scans(
    instrument: Instrument, store: Store, names: list[str], model: GrainModel, *, again: bool
) -> list[SlideScan]:
    """The named slides, or else all in the holder. All are checked before the first is begun."""
    slides = [scans.get_slide(store, name) for name in names] or scans.loaded_slides(store)
    if not slides:
        raise InputError("The holder is empty. Put a slide in it with `exine slide load`.")
    distinct = {slide.id: slide for slide in slides}.values()
    return [SlideScan(instrument, store, slide, model, again=again) for slide in distinct]
