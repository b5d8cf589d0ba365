"""Reads a scan's unread fields, and after a failed proof homes and tries again."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from exine.calibration.flat_field import FlatField
from exine.core.findings import FieldResult
from exine.core.motion import Xyz
from exine.runtime.station.instrument import Instrument
from exine.runtime.station.scan.aim import Aim
from exine.runtime.station.scan.bookmarks import Bookmarks, PlaceLostError
from exine.runtime.station.scan.field_analysis import FieldAnalyser
from exine.runtime.station.scan.focus import FocusKeeper
from exine.runtime.station.scan.folds import FoldFinder
from exine.runtime.station.scan.pipeline import Pipeline
from exine.runtime.station.scan.plan import ScanPlan
from exine.runtime.station.scan.proof import BlindError, Proof, ProofKeeper
from exine.runtime.station.scan.recorder import OnProgress, Recorder
from exine.runtime.station.scan.scanner import EmptySlotError, Scanner
from exine.runtime.station.scan.tape_search import AcrossSearch, BesideSearch
from exine.runtime.station.scan.unseen_tape import TAPE_NOT_SEEN, UnseenTape
from exine.runtime.station.scan.viewer import Viewer
from exine.runtime.station.scan.views import StackView
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.scans import scans

PLACE_IN_DOUBT = "place in doubt"

_FRUITLESS_HOMINGS = 2
_LONG_SLIP_MM = 0.05
# The last field on a fold may show the tape in its overlap, and the next then holds the edge.
_RIM_FIELDS = 2

log = logging.getLogger(__name__)


@dataclass
class ScanRun:
    """Owns the analysis thread and the bookmarks. The hardware thread calls it."""

    instrument: Instrument
    store: Store
    scan_id: int
    slide: Slide
    plan: ScanPlan
    aim: Aim
    analyser: FieldAnalyser
    flat: FlatField | None
    calibrated_clarity: float | None
    on_progress: OnProgress

    def __post_init__(self) -> None:
        self._bookmarks = Bookmarks(self.store.data_dir, self.scan_id)
        self._bookmarked: StackView | None = None
        self._first_anchor: StackView | None = None

    def run(self) -> None:
        fault, homings, most_read = None, 0, 0
        while True:
            try:
                self._read_the_rest(after_fault=fault is not None)
                self._bookmarks.discard()
                return
            except BlindError as error:
                fault, read = error, self._go_back_to_footing()
                homings, most_read = (1 if read > most_read else homings + 1), max(read, most_read)
                if homings > _FRUITLESS_HOMINGS:
                    raise self._stop(fault) from None
            except (PlaceLostError, EmptySlotError):
                if fault:
                    raise self._stop(fault) from None
                raise
            log.warning("%s The scan of %s homes and tries again.", fault, self.slide.name)
            self.instrument.positioner.home()

    def _stop(self, fault: BlindError) -> BlindError:
        return BlindError(
            f"{fault} The scan of {self.slide.name} has stopped, and what it could not prove is "
            "missing. If the slide has moved, scan it anew.",
            command_hint=f"`exine scan --again {self.slide.name}` starts over.",
        )

    def _read_the_rest(self, *, after_fault: bool) -> None:
        plan, optics, read = self.plan, self.instrument.config.camera.optics, self._read_fields()
        aim = replace(self.aim, origin_mm=self._present_origin_mm(is_resumed=bool(read)))
        focus = FocusKeeper(plan.settings, self.aim.origin_mm.z * 1000, optics.window_mm)
        is_read = np.zeros(len(plan.fields), bool)
        with ThreadPoolExecutor(1, thread_name_prefix="analysis") as executor:
            pipeline = Pipeline(self.instrument.cancel, aim.taker, self.analyser, executor)
            viewer = Viewer(plan, aim, pipeline, focus)
            if after_fault:
                self._check_slip(aim.origin_mm, viewer)
            beside = BesideSearch(plan.fields, optics.window_mm, viewer.shows_tape)
            unseen = UnseenTape(len(plan.fields), beside.is_blank_beside, _RIM_FIELDS)
            for row in read:
                is_read[row.index] = True
                unseen.note(row.index, row.tape_z_um)
                if row.tape_z_um is not None:
                    focus.surface.add(*plan.fields[row.index].centre_mm, row.tape_z_um)
            recorder = Recorder(
                self.store, self.scan_id, plan, executor, len(read), self.on_progress
            )
            on_proof, footing = partial(self._record, recorder, unseen), self._bookmarks.footing()
            proof = ProofKeeper(
                optics, on_proof, footing, is_read, self.calibrated_clarity, self._first_anchor
            )
            folds = FoldFinder(plan, aim, pipeline, partial(self._leave_out_fold, recorder, unseen))
            scanner = Scanner(plan, aim, pipeline, focus, viewer, proof, folds)
            try:
                scanner.scan(np.flatnonzero(~is_read).tolist())
            except BlindError:
                # Without it, a slide that slipped before the first proof would pass at the retry.
                self._first_anchor = proof.first_anchor
                recorder.wait()
                raise
            self._leave_out_lost_stretches(recorder, viewer)
            recorder.finish()

    def _present_origin_mm(self, *, is_resumed: bool) -> Xyz:
        if not is_resumed:
            self._bookmarks.discard()
            return self.aim.origin_mm
        rig = self.instrument.rig()
        return self._bookmarks.find_origin_mm(rig, self.flat, self.aim.origin_mm, self.slide.name)

    def _check_slip(self, origin_mm: Xyz, viewer: Viewer) -> None:
        """One speck is much like another, so only a pattern of them vouches for a long slip."""
        footing = self._bookmarks.footing()
        if not footing or math.dist(origin_mm, self.aim.origin_mm) < _LONG_SLIP_MM:
            return
        view = viewer.look(footing.anchor.centre_mm, footing.anchor.z_um)
        if not (view and view.repeats_pattern_of(footing.anchor)):
            raise PlaceLostError(f"{self.slide.name} has slipped too far to be followed.")

    def _leave_out_lost_stretches(self, recorder: Recorder, viewer: Viewer) -> None:
        recorder.wait()
        if not viewer.find_tape(self.slide.deposit):
            return
        read = {self.plan.fields[row.index]: row for row in self._read_fields()}
        shown = {field: row.tape_z_um is not None for field, row in read.items()}
        window_mm = self.instrument.config.camera.optics.window_mm
        lost = AcrossSearch(self.slide.deposit, window_mm, shown, viewer.shows_tape).lost_fields()
        recorder.withdraw([read[field].index for field in lost], TAPE_NOT_SEEN)

    def _record(self, recorder: Recorder, unseen_tape: UnseenTape, proof: Proof) -> None:
        unseen = unseen_tape.newly_unseen(proof.results)
        if earlier := unseen - {result.index for result in proof.results}:
            recorder.withdraw(earlier, TAPE_NOT_SEEN)
        # Before the fields, so that none is ever stored without a footing to check it by.
        if proof.footing:
            recorder.in_turn(partial(self._bookmarks.keep_footing, proof.footing))
        if proof.anchor is not self._bookmarked:
            self._bookmarked = proof.anchor
            recorder.in_turn(partial(self._bookmarks.keep, proof.anchor))
        for result in proof.results:
            void = FieldResult(result.index, result.stack_z_um, None, TAPE_NOT_SEEN)
            recorder.record(void if result.index in unseen else result)

    def _leave_out_fold(self, recorder: Recorder, unseen_tape: UnseenTape, index: int) -> None:
        if recorded := unseen_tape.newly_folded(index):
            recorder.withdraw(recorded, TAPE_NOT_SEEN)

    def _go_back_to_footing(self) -> int:
        """Withdraws the fields that may have been read in a wrong place. Returns how many stay."""
        read = [row.index for row in self._read_fields()]
        if not (footing := self._bookmarks.footing()):
            return len(read)
        in_doubt = [index for index in read if not footing.fields[index]]
        scans.withdraw_fields(self.store, self.scan_id, in_doubt, PLACE_IN_DOUBT, misplaced=True)
        self._bookmarks.go_back_to(footing)
        return len(read) - len(in_doubt)

    def _read_fields(self) -> list[scans.FieldRow]:
        recorded = scans.recorded_fields(self.store, self.scan_id)
        return [row for row in recorded if not row.unreadable_because]
