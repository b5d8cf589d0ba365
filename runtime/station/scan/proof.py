"""Holds fields back until the pictures prove that the instrument could read them.

A controller counts steps whether or not the carriage follows. Two neighbouring fields that show the
same sharp thing in their overlap prove, at no cost, that the stage moved as told, that z moved, and
that the optics are clear. Bare glass proves nothing, so when the last proof is old the scanner
*revisits* an *anchor*: a field with a sharp thing in it, seen again from a little aside.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.errors import DeviceError
from exine.core.findings import FieldResult
from exine.core.optics import Optics
from exine.runtime.station.scan import diagnosis
from exine.runtime.station.scan.views import Look, Overlay, StackView, is_central, without_rim

# A proof is old sooner on a slide where one usually comes with every few fields.
_OLD_PROOF_FIELDS, _LEAST_OLD_FIELDS, _OLD_PROOF_GAPS = 40, 10, 5
_FIELDS_WITHOUT_AN_ANCHOR = 300
_LEAST_FIELDS_BETWEEN_REVISITS = 20
# The stage must repeat to within this anyway, or grains at the seams would be doubled.
_TOLERANCE_MM = 0.010
_SCALE_TOLERANCE = 0.06
_MISFITS_IN_A_ROW = 4
_SAME, _UNLIKE, _IDENTICAL = 0.75, 0.3, 0.95
# In grey levels of sharpness, above the noise.
_CLEAR_RELIEF, _UNMISSABLE_RELIEF = 3.0, 9.0
_SAME_HEIGHT_UM = 6.0
_LEAST_CLARITY = 0.45
_CLEAR_SHARE = 0.6
_CLARITY_REPEATS_TO = 0.85
_FIRST_ANCHORS = 9
# Shares of the picture. They take turns, so a stage that stalled at one revisit fails the next.
_ASIDE_SHARES = 0.38, 0.28
_FURTHER_SHARES = 0.08, -0.12
# A way back that costs no more than a hundredth of the scan's time.
_SHORT_WAY_MM, _WAY_MM_PER_FIELD = 4.0, 0.01


class BlindError(DeviceError):
    """The pictures contradict the controller, or are blurred. It names the likely cause."""


class Footing(NamedTuple):
    """What a scan has proven beyond doubt. It outlasts a crash."""

    anchor: StackView
    """Its place is tied to the scan's first by overlaps or revisits, without a gap."""
    fields: NDArray[np.bool_]
    """For each field of the plan, whether it was read before that tie was made."""
    clarities: tuple[float, ...]
    """Of the slide's first anchors. Fog that creeps in cannot drag them along."""


class Proof(NamedTuple):
    results: list[FieldResult]
    """They count from now on."""
    anchor: StackView
    footing: Footing | None
    """If it has moved on."""


@dataclass
class ProofKeeper:
    """Owns the results that await a proof, and the anchors. The hardware thread calls it.

    Across bare glass a proof cannot tell whether steps were lost or the slide slipped. Only the
    way back to the footing's anchor can, and it is gone when it is short, and at the end.
    """

    optics: Optics
    on_proof: Callable[[Proof], None]
    footing: Footing | None
    read: NDArray[np.bool_]
    """For each field of the plan, whether it counts already."""
    calibrated_clarity: float | None = None
    first_anchor: StackView | None = None
    """The first revisit goes to it, and so notices a shift within the first fields."""

    def __post_init__(self) -> None:
        self._held: list[FieldResult] = []
        self._held_before_last = 0
        self._clarities = list(self.footing.clarities if self.footing else ())
        self._newest = self._proven = self.footing.anchor if self.footing else None
        self._last: StackView | None = None
        # Its sharp thing lies too near the edge for a bookmark, which a scan's end does not need.
        self._last_resort: StackView | None = None
        # The anchor after the footing's. After a shift, other dust may pass for one of them.
        self._second_anchor: StackView | None = None
        self._unproven_axes = np.ones(2, bool)
        self._is_tied = self._is_proving = self._has_misfit = False
        self._aside_shares = _ASIDE_SHARES
        self._misfits = self._since_proof = self._since_footing = 0
        self._since_revisit = _LEAST_FIELDS_BETWEEN_REVISITS
        self._gaps: deque[int] = deque(maxlen=_OLD_PROOF_GAPS * 2)
        self._has_seen_blur = False

    @property
    def wants_revisit(self) -> bool:
        if self._newest is None:
            return False
        lacks_an_axis = self._is_proving and bool(self._unproven_axes.any())
        usual_fields = _LEAST_OLD_FIELDS + _OLD_PROOF_GAPS * mean(self._gaps or [0])
        return (
            self.footing is None
            or self._has_misfit
            or self._since_proof >= min(usual_fields, _OLD_PROOF_FIELDS)
            or (lacks_an_axis and self._since_revisit >= _LEAST_FIELDS_BETWEEN_REVISITS)
        )

    def hold(self, result: FieldResult) -> None:
        self._held.append(result)

    def observe(self, view: StackView | None) -> None:
        """Takes in a field's stack, after the results that came of it. None is a dark one."""
        last, self._last = self._last, view
        self._since_proof += 1
        self._since_revisit += 1
        self._since_footing += 1
        fits = self._fits(last, view) if last and view else None
        moved = np.abs(view.centre_mm - last.centre_mm) > _TOLERANCE_MM if last and view else None
        if fits:
            assert moved is not None
            self._unproven_axes &= ~moved
            self._misfits = 0
        else:
            self._unproven_axes |= True if moved is None else moved
            self._is_tied = False
        if fits is False:
            self._has_misfit = True
            self._misfits += 1
            if self._misfits >= _MISFITS_IN_A_ROW:
                raise BlindError(diagnosis.MISFIT)
        if view:
            self._consider_as_anchor(view)
        if self._since_proof >= _FIELDS_WITHOUT_AN_ANCHOR:
            raise self._without_anchor()
        self._is_proving = bool(fits and view and view.clarity >= self._least_clarity)
        if self._is_proving and not (self._unproven_axes.any() or self.wants_revisit):
            # A stack cannot vouch for itself, since a fault may have begun after its sharp plane.
            self._release(self._held_before_last)
        self._held_before_last = len(self._held)

    def revisit(self, look: Look) -> None:
        """Goes and gets a proof, or raises."""
        assert self._newest
        anchor = (self._has_misfit and self._proven) or self._newest
        if self.footing is None:
            anchor = self.first_anchor or anchor
        elif self._last:
            way_mm = math.dist(self.footing.anchor.centre_mm, self._last.centre_mm)
            if way_mm < _SHORT_WAY_MM + _WAY_MM_PER_FIELD * self._since_footing:
                anchor = self.footing.anchor
        self._revisit(anchor, look)

    def resume(self, look: Look, search: Look) -> None:
        """Proves that the slide lies where the footing has it, at whatever height."""
        if self.footing is None:
            return
        anchor = self.footing.anchor
        found = search(anchor.centre_mm, anchor.spots[0, 2])
        if found and len(spots := found.spots):
            nearest = np.linalg.norm(spots[:, :2] - anchor.spots[0, :2], axis=1).argmin()
            rise_um = spots[nearest, 2] - anchor.spots[0, 2]
            risen = anchor.spots + np.array([0, 0, rise_um, 0, 0])
            anchor = anchor._replace(z_um=anchor.z_um + rise_um, spots=risen)
        self._newest, self.footing = anchor, self.footing._replace(anchor=anchor)
        self._revisit(anchor, look)
        # No overlap covers the way from here to the first field.
        self._since_revisit = _LEAST_FIELDS_BETWEEN_REVISITS

    def finish(self, look: Look) -> None:
        """Ties the scan's end to its start, or raises."""
        self._newest = self._newest or self._last_resort
        if self._newest is None:
            raise self._without_anchor()
        anchor = self.footing.anchor if self.footing else self.first_anchor
        self._revisit(anchor or self._newest, look)

    def _without_anchor(self) -> BlindError:
        return BlindError(diagnosis.BLURRED if self._has_seen_blur else diagnosis.NO_ANCHOR)

    def _revisit(self, anchor: StackView, look: Look) -> None:
        self._find_again(anchor, look)
        if not self._is_tied and (self.footing is None or anchor is self.footing.anchor):
            if self._second_anchor:
                self._find_again(self._second_anchor, look)
            self._is_tied = True
        self._unproven_axes[:] = self._has_misfit = False
        self._since_revisit = 0
        self._release(len(self._held))

    def _find_again(self, anchor: StackView, look: Look) -> None:
        def shows(share: float) -> bool:
            view = look(anchor.centre_mm + anchor.aside_mm(share, self.optics), anchor.z_um)
            return view is not None and self._shows(anchor, view)

        self._aside_shares = first, other = self._aside_shares[::-1]
        # A stalled stage may stand just where one of the further looks should be, but not two.
        if not shows(first) and sum(map(shows, (other, *_FURTHER_SHARES))) < 2:
            raise BlindError(diagnosis.likely_cause(anchor, look, self.optics))

    def _shows(self, anchor: StackView, view: StackView) -> bool:
        move_mm = view.centre_mm - anchor.centre_mm
        fit = Overlay(anchor.relief, view.relief, self.optics).fit_near(move_mm, _TOLERANCE_MM)
        # A slide's first revisit is a short move, and measures the scale.
        most_mm = _TOLERANCE_MM if self.footing else _SCALE_TOLERANCE * np.linalg.norm(move_mm)
        # In creeping fog an anchor barely passes, and must not lower the bar a second time.
        relief, was = anchor.spots[0, 3:]
        least = max(_CLEAR_SHARE * was, _CLARITY_REPEATS_TO * min(was, self._least_clarity))
        # A faint speck makes a spot only at times. Fog would have flattened it altogether.
        is_faint_speck = not len(view.spots) and view.relief.max() >= _CLEAR_SHARE * relief
        return bool(
            fit.score >= _SAME
            and math.dist(fit.move_mm, move_mm) <= most_mm
            and (view.clarity >= least or is_faint_speck)
        )

    def _fits(self, last: StackView, view: StackView) -> bool | None:
        """Whether the overlap of two stacks agrees with the move. None if it cannot tell."""
        move_mm = view.centre_mm - last.centre_mm
        overlay = Overlay(last.relief, view.relief, self.optics)
        is_same_height = abs(view.z_um - last.z_um) < _SAME_HEIGHT_UM
        has_moved = np.abs(move_mm).max() > _TOLERANCE_MM
        if not has_moved:
            return None
        if len(last.spots) > 1 and overlay.score(np.zeros(2)) > _IDENTICAL:
            return False
        reliefs = [part.max(initial=0) for part in overlay.shared(move_mm)]
        if max(reliefs) < _CLEAR_RELIEF:
            return None
        fit = overlay.fit_near(move_mm, _TOLERANCE_MM)
        if fit.score >= _SAME:
            return math.dist(fit.move_mm, move_mm) <= _TOLERANCE_MM
        is_missed = fit.score < _UNLIKE and max(reliefs) > _UNMISSABLE_RELIEF
        return False if is_missed and is_same_height else None

    @property
    def _least_clarity(self) -> float:
        usual = median(self._clarities) if self._clarities else 0
        return max(_LEAST_CLARITY, _CLEAR_SHARE * max(usual, self.calibrated_clarity or 0))

    def _consider_as_anchor(self, view: StackView) -> None:
        self._has_seen_blur |= view.clarity < self._least_clarity and diagnosis.z_moved(view)
        if not len(view.spots):
            return
        *offset_mm, _, relief, clarity = view.spots[0]
        if relief < _CLEAR_RELIEF or clarity < self._least_clarity:
            return
        if not is_central(self.optics.to_picture_px(np.array(offset_mm), (0, 0)), self.optics):
            if without_rim(view.relief).max() >= _CLEAR_RELIEF:
                self._last_resort, self.first_anchor = view, self.first_anchor or view
            return
        if self._newest:
            self._second_anchor = self._second_anchor or view
        self._newest, self.first_anchor = view, self.first_anchor or view
        if len(self._clarities) < _FIRST_ANCHORS:
            self._clarities.append(clarity)

    def _release(self, count: int) -> None:
        assert self._newest
        self._gaps.append(self._since_proof)
        results, self._held = self._held[:count], self._held[count:]
        self._proven, self._since_proof, self._held_before_last = self._newest, 0, 0
        self.read[[result.index for result in results]] = True
        if self._is_tied:
            self.footing = Footing(self._newest, self.read.copy(), tuple(self._clarities))
            self._since_footing, self._second_anchor = 0, None
        self.on_proof(Proof(results, self._newest, self.footing if self._is_tied else None))
