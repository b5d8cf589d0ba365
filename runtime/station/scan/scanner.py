"""The loop of a scan."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from exine.core.errors import DeviceError
from exine.core.findings import FieldResult
from exine.firmware_bridge.stacks import StackRequest
from exine.runtime.station.scan.aim import Aim
from exine.runtime.station.scan.field_analysis import FieldAnalysis
from exine.runtime.station.scan.focus import FocusKeeper
from exine.runtime.station.scan.folds import FoldFinder
from exine.runtime.station.scan.pipeline import Pipeline
from exine.runtime.station.scan.plan import ScanPlan
from exine.runtime.station.scan.proof import ProofKeeper
from exine.runtime.station.scan.viewer import Viewer

_BLANK_FIELDS_OF_AN_EMPTY_SLOT = 150


class EmptySlotError(DeviceError):
    """The instrument works, and finds no slide."""


@dataclass(frozen=True)
class _Visit:
    index: int
    is_retry: bool = False
    was_obstructed: bool = False
    searched: bool = False
    request: StackRequest | None = None


@dataclass
class Scanner:
    """Visits a plan's fields, and decides whether each is read, retried or unreadable.

    It owns the queue of fields, and holds blank ones back until their focus is proven. It runs on
    the hardware thread, and hands each result to `proof`, which holds it until it may count.
    """

    plan: ScanPlan
    aim: Aim
    pipeline: Pipeline
    focus: FocusKeeper
    viewer: Viewer
    proof: ProofKeeper
    folds: FoldFinder

    def __post_init__(self) -> None:
        self._waiting: deque[_Visit] = deque()
        self._being_analysed: deque[tuple[_Visit, Future[FieldAnalysis]]] = deque()
        # A field with nothing in it is a zero only once the focus is known to have been right.
        self._blanks: list[tuple[_Visit, FieldResult]] = []

    def scan(self, field_indices: Iterable[int]) -> None:
        self._waiting.extend(map(_Visit, field_indices))
        self.proof.resume(self.viewer.look, self.viewer.search)
        visit = None
        while visit or self._waiting:
            visit = visit or self._prepared(self._waiting.popleft())
            assert visit.request
            # At most two stacks exist at once. The fixed lag also makes a scan repeatable.
            self._conclude_all_but(1)
            following = self._next_without_search()
            analysis = self.pipeline.take(
                self.plan.fields[visit.index],
                visit.request,
                following.request if following else None,
                keep_picture=visit.index in self.plan.kept_fields,
            )
            self._being_analysed.append((visit, analysis))
            visit = following
            if not visit:
                self._conclude_all_but(0)
                self.folds.look()
                if self._waiting and self.proof.wants_revisit:
                    self.proof.revisit(self.viewer.look)
            if not (visit or self._waiting):
                self._settle_blanks(is_last_chance=True)
        self.folds.look()
        self.proof.finish(self.viewer.look)

    def _prepared(self, visit: _Visit) -> _Visit:
        field = self.plan.fields[visit.index]
        if not (visit.is_retry or self.focus.wants_search(field)):
            return self._aimed(visit)
        if visit.was_obstructed:
            self.viewer.check_lamp()
        is_obstructed, specks_z_um = self.viewer.autofocus(field)
        if specks_z_um is not None:
            return replace(visit, searched=True, request=self.aim.stack(field, specks_z_um))
        if not is_obstructed:
            self._settle_blanks()
        return self._aimed(replace(visit, searched=not is_obstructed))

    def _next_without_search(self) -> _Visit | None:
        if not self._waiting or self._waiting[0].is_retry or self.proof.wants_revisit:
            return None
        field = self.plan.fields[self._waiting[0].index]
        if self.folds.wants_look or self.focus.wants_search(field):
            return None
        return self._aimed(self._waiting.popleft())

    def _aimed(self, visit: _Visit) -> _Visit:
        field = self.plan.fields[visit.index]
        return replace(visit, request=self.aim.stack(field, self.focus.z_um(field)))

    def _conclude_all_but(self, count: int) -> None:
        while len(self._being_analysed) > count:
            visit, analysis = self._being_analysed.popleft()
            self._conclude(visit, analysis.result())
            self.proof.observe(analysis.result().view)

    def _conclude(self, visit: _Visit, analysis: FieldAnalysis) -> None:
        assert visit.request
        tape_z_um = self.focus.learn_from_stack(self.plan.fields[visit.index], analysis)
        fault = analysis.obstruction
        if tape_z_um is None and (analysis.pollen_below or analysis.pollen_above):
            fault = "out of focus"
        is_beyond_stack = tape_z_um is None and analysis.focus.beyond_stack
        may_be_elsewhere = analysis.pollen_below or is_beyond_stack
        if analysis.obstruction and not visit.was_obstructed:
            self._waiting.appendleft(_Visit(visit.index, is_retry=True, was_obstructed=True))
            return
        if not visit.is_retry and (fault or (may_be_elsewhere and not visit.searched)):
            self._waiting.appendleft(_Visit(visit.index, is_retry=True))
            return
        stack_z_um = visit.request.centre_mm.z * 1000
        candidates = () if fault else analysis.candidates
        is_crowded = analysis.is_crowded and not fault
        result = FieldResult(
            visit.index, stack_z_um, tape_z_um, fault, candidates, analysis.fused, is_crowded
        )
        if not analysis.obstruction:
            self.viewer.last_lit = self.plan.fields[visit.index]
        if fault or tape_z_um is not None or (visit.searched and self.focus.has_seen_a_slide):
            self._hold(result)
        else:
            self._blanks.append((visit, result))
        if tape_z_um is not None:
            self._settle_blanks()

    def _hold(self, result: FieldResult) -> None:
        self.proof.hold(result)
        if result.tape_z_um is None and not result.unreadable_because:
            self.folds.note_blank(result.index, self.focus.z_um(self.plan.fields[result.index]))

    def _settle_blanks(self, *, is_last_chance: bool = False) -> None:
        if not self.focus.has_seen_a_slide:
            if len(self._blanks) >= (1 if is_last_chance else _BLANK_FIELDS_OF_AN_EMPTY_SLOT):
                raise EmptySlotError(
                    f"Nothing came into focus in {len(self._blanks)} fields, so they are not "
                    "counted. Check that the slot holds a slide, the slot's z_mm, that z moves, "
                    "and that the optics are not fogged."
                )
            return
        for visit, result in self._blanks:
            field = self.plan.fields[visit.index]
            had_the_tape = self.focus.was_in_reach if visit.searched else self.focus.was_centred
            if had_the_tape(field, result.stack_z_um):
                self._hold(result)
            else:
                self._waiting.appendleft(_Visit(visit.index, is_retry=True))
        self._blanks.clear()
