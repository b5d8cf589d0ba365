"""One slide's scan from files: begun or resumed, checked first, and stored field by field."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from exine.core.errors import InputError, StoppedError
from exine.core.findings import Candidate
from exine.core.optics import Optics
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.scan_files.placement import (
    NOTHING_GIVEN,
    GivenPlacement,
    Placement,
    SlideFrame,
    is_logged_reversed,
)
from exine.runtime.scan_files.proposal import Proposal, propose_placement
from exine.runtime.scan_files.source import Source, fingerprint
from exine.runtime.scan_files.stored import (
    FileConditions,
    StoredFileScan,
    covered_share,
    move_scan,
    overview_path,
    stored_file_scan,
)
from exine.runtime.station.control.ownership import owning_slide
from exine.runtime.station.scan.deduplication import GrainDeduplicator
from exine.runtime.station.scan.from_files.blank_fields import unseen_fields
from exine.runtime.station.scan.from_files.field_reading import FieldReader
from exine.runtime.station.scan.from_files.planning import (
    check_direction,
    check_typed_scale,
    plan_source,
)
from exine.runtime.station.scan.from_files.tissue_finder import PICKED_OVER, picked_over_fields
from exine.runtime.station.scan.plan import ScanPlan
from exine.runtime.station.scan.recorder import OnProgress, Recorder
from exine.runtime.station.scan.unseen_tape import TAPE_NOT_SEEN
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.scans import pictures, scans

_MOST_THREADS = 4
_BLANK = "blank, as glass without tape is, or tape that is far out of focus"
_FINDER_ADVICE = (
    "the scanner skipped the tiles that looked empty, and the rest would give too high a "
    "concentration. Scan the slide again with its tissue finder off."
)


class _SourceDeduplicator(GrainDeduplicator):
    """Tells grains apart where the fields lie square, and hands them over placed on the slide."""

    def __init__(self, plan: ScanPlan, frame: SlideFrame) -> None:
        super().__init__(plan.fields, plan.settings.overlap_um)
        self._frame = frame

    def remember(self, recorded: Iterable[Any]) -> None:
        super().remember(map(self._frame.candidate_in_source, recorded))

    def claim(self, field_index: int, seen: Sequence[Candidate]) -> tuple[Candidate, ...]:
        return tuple(map(self._frame.candidate_on_slide, super().claim(field_index, seen)))


class FileScan:
    """Begins or resumes the scan of one slide from a source. Nothing is stored before `run`.

    It records the fields in the plan's order, so the result does not depend on `threads`.
    """

    def __init__(
        self,
        store: Store,
        slide: Slide,
        source: Source,
        model: GrainModel,
        given: GivenPlacement = NOTHING_GIVEN,
        *,
        again: bool = False,
        threads: int | None = None,
    ) -> None:
        """Without a corner, it takes the edges of this source's last scan, or else proposed ones.

        A finished scan of this source is left as it is: `place_deposit` corrects that.
        """
        self._store, self.slide, self.source, self._model = store, slide, source, model
        self._threads = threads or min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        self._fingerprint = fingerprint(source)
        stored = stored_file_scan(store, slide)
        if stored and stored.conditions.fingerprint != self._fingerprint:
            stored = None
        if not (stored or again) and scans.is_scanned(store, slide.id):
            raise InputError(
                f"Slide {slide.name} is already scanned, and not from {source.path}.",
                command_hint="Check the slide's name. --again replaces that scan.",
            )
        if stored and stored.conditions.optics.um_per_px != source.um_per_px and not again:
            raise self._changed("scale")
        self.placement, self.doubt = self._placed(given, stored)
        """A scan is not begun while there is a doubt about the proposed placement."""
        is_kept = stored is not None and stored.conditions.is_confirmed
        self.is_confirmed = bool(given.corner_px or source.placement or is_kept)
        self._frame = SlideFrame.of(self.placement, slide, source.um_per_px)
        self._row, self._earlier = None, stored
        if (
            stored
            and not again
            and (stored.row.finished or stored.conditions.frame.is_at(self._frame))
        ):
            self._row, self._frame = stored.row, stored.conditions.frame
            if not stored.row.finished and stored.row.model_identity != model.identity:
                raise self._changed("model")
            self.plan = ScanPlan.model_validate_json(stored.row.plan_json)
        else:
            self.plan = plan_source(source, slide, self.placement)

    @property
    def is_finished(self) -> bool:
        return self._row is not None and self._row.finished

    def describe_source(self) -> str:
        source = self.source
        planes = f"{source.planes} planes" if source.planes > 1 else "one plane"
        size = f"{source.width_px} x {source.height_px} pixels"
        what = f"{len(source.fields)} pictures" if source.fields else size
        facts = f"{source.path.name}: {what} of {source.um_per_px:.4g} um/px, in {planes}."
        if source.placement:
            return facts
        if self.doubt:
            return f"{facts} The deposit was not found: {self.doubt}."
        proposed = "" if self.is_confirmed else "proposed "
        return f"{facts} The {proposed}deposit {self.placement}."

    def describe(self) -> str:
        done = scans.recorded_fields(self._store, self._row.id) if self._row else []
        share = covered_share(self._frame.fields_on_slide(self.plan.fields), self.slide.deposit)
        planned = f"{self.slide.name}: {len(self.plan.fields)} fields, {share:.1%} of the deposit"
        if not self.is_finished:
            return f"{planned}, {len(done)} read"
        faults = Counter(f"{it.unreadable_because}" for it in done if it.unreadable_because)
        faults["read in part"] = sum(row.read_share < row.lit_share for row in done)
        faults["too crowded to count in full"] = sum(row.is_crowded for row in done)
        notes = ", ".join(f"{count} {fault}" for fault, count in faults.items() if count)
        return f"{planned}, finished" + (f" with {notes}" if notes else "")

    def run(
        self,
        on_progress: OnProgress = lambda done, total: None,
        cancel: threading.Event | None = None,
    ) -> None:
        if self.doubt:
            raise InputError(
                f"Say where the deposit lies in {self.source.path}: {self.doubt}.",
                command_hint="Give the corner at which its time begins with --corner-px X,Y. "
                "--dry-run --draw FILE.jpg shows the hours over the picture.",
            )
        store = self._store
        with owning_slide(store.data_dir, self.slide.name):
            if not self._row:
                check_typed_scale(self.source, StackAnalyser(self._model))
                self._move_earlier_scan()
            scan_id = self._row.id if self._row else self._start()
            self._row = scans.latest_scan(store, self.slide.id)
            if not (store.data_dir / overview_path(scan_id)).exists():
                jpeg = pictures.encode([self.source.overview().picture])
                pictures.write_durably(store, overview_path(scan_id), jpeg)
            self._record_unread(scan_id, on_progress, cancel or threading.Event())
        self._row = scans.latest_scan(store, self.slide.id)

    def _record_unread(self, scan_id: int, show: OnProgress, cancel: threading.Event) -> None:
        store, plan = self._store, self.plan
        done = {it.index for it in scans.recorded_fields(store, scan_id)}
        unread = [index for index in range(len(plan.fields)) if index not in done]
        deduplicator = _SourceDeduplicator(plan, self._frame)
        analyser = StackAnalyser(self._model)
        reader = FieldReader(self.source, plan, self._frame, self.slide.deposit, analyser)
        results = reader.read_all(unread, self._threads)
        with ThreadPoolExecutor(1, "recorder") as writer, closing(results):
            recorder = Recorder(store, scan_id, plan, writer, len(done), show, deduplicator)
            for result in results:
                # Waits for the field before, so that a slow disk does not fill the memory.
                writer.submit(int).result()
                recorder.record(result)
                if cancel.is_set():
                    raise StoppedError("The scan was stopped.")
            recorder.wait()
            self._finish(scan_id, recorder)

    def _finish(self, scan_id: int, recorder: Recorder) -> None:
        """Withdraws the fields that only the whole scan shows to be no sample of the tape."""
        source, fields = self.source, self.plan.fields
        recorded = scans.recorded_fields(self._store, scan_id)
        on_slide = self._frame.fields_on_slide(fields)
        picked = picked_over_fields(source, fields, on_slide, self.slide.deposit, recorded)
        recorder.withdraw(picked, PICKED_OVER)
        # Whoever took photographs has focused each, so their glass is bare.
        if not source.placement:
            recorder.withdraw(unseen_fields(fields, recorded) - picked, TAPE_NOT_SEEN)
        recorder.wait()
        faults = Counter(
            it.unreadable_because for it in scans.recorded_fields(self._store, scan_id)
        )
        # A scan that finished would replace an earlier one.
        if None not in faults:
            raise self._nothing_read(faults)
        recorder.finish()

    def _nothing_read(self, faults: Counter[str | None]) -> InputError:
        fault = faults.most_common(1)[0][0]
        cause = f"most are {_BLANK if fault == TAPE_NOT_SEEN else fault}."
        return InputError(
            f"No field of {self.source.path} could be read: "
            + (_FINDER_ADVICE if PICKED_OVER in faults else cause)
        )

    def _move_earlier_scan(self) -> None:
        """People's labels pass to a new scan by their places, which must be in its frame."""
        earlier = self._earlier
        if earlier and earlier.row.finished and earlier.conditions.is_movable:
            then = earlier.conditions
            if then.optics.um_per_px == self.source.um_per_px and not then.frame.is_at(self._frame):
                move_scan(self._store, earlier, self._frame, self.is_confirmed)

    def _start(self) -> int:
        source, overview = self.source, self.source.overview()
        conditions = FileConditions(
            source=str(source.path.absolute()).encode(errors="replace").decode(),
            fingerprint=self._fingerprint,
            optics=Optics(*source.field_px, source.um_per_px, self._frame.rotation_deg),
            frame=self._frame,
            size_px=(source.width_px, source.height_px),
            overview_reduction=overview.reduction,
            is_movable=source.placement is None,
            is_confirmed=self.is_confirmed,
        )
        return scans.start_scan(
            self._store,
            self.slide.id,
            pattern=self.plan.settings.pattern,
            fields=self._frame.fields_on_slide(self.plan.fields),
            plan_json=self.plan.model_dump_json(),
            settings_json=conditions.model_dump_json(),
            model_identity=self._model.identity,
            embedding_network=self._model.embedding_network,
            taxa=self._model.taxa,
        )

    def _placed(self, given: GivenPlacement, stored: StoredFileScan | None) -> Proposal:
        source, slide = self.source, self.slide
        if source.placement and given != NOTHING_GIVEN:
            raise InputError(
                f"The photographs in {source.path} are placed by their folders or their order, "
                "and take no corner, turn or direction."
            )
        if given.corner_px:
            base = Proposal(Placement(given.corner_px, 0, is_logged_reversed(slide)))
        else:
            base = Proposal(stored.placement) if stored else propose_placement(source, slide)
        placement = given.over(base.placement, slide, source.um_per_px)
        if given.corner_px and given.is_reversed is None and slide.piece:
            check_direction(source, slide, placement)
        return Proposal(placement, base.doubt)

    def _changed(self, what: str) -> InputError:
        return InputError(
            f"The {what} changed since the scan of {self.slide.name} began. Change back, or scan "
            "it anew.",
            command_hint="--again starts over.",
        )
