"""Motors and carriage: the commanded position, and the true one that lags and rings around it."""

import math
import random
import threading
from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile

from exine.core.motion import Trapezoid, Xyz
from exine.firmware_bridge.virtual.faults import Faults

_RING_MM = Xyz(0.008, 0.008, 0.002)
# After the settling time the ringing has fallen by e to this power, to a fraction of a pixel.
_DECAYS_IN_SETTLING = 4.5
_SWINGS_IN_SETTLING = 2.5
# Enough for the oldest frame that a camera still buffers.
_REMEMBERED_MOVES = 128


@dataclass(frozen=True)
class _Move:
    began_s: float
    start_mm: Xyz
    end_mm: Xyz
    profile: Trapezoid
    carriage_mm: Xyz
    """Where the carriage was when the move began."""

    @cached_property
    def ends_s(self) -> float:
        return self.began_s + self.profile.duration_s

    def between_mm(self, covered_mm: float) -> Xyz:
        share = covered_mm / self.profile.length_mm if self.profile.length_mm else 1
        return Xyz(*(a + (b - a) * share for a, b in zip(self.start_mm, self.end_mm, strict=True)))

    def motor_mm(self, at_s: float) -> Xyz:
        if at_s >= self.ends_s:
            return self.end_mm
        return self.between_mm(self.profile.covered_mm(at_s - self.began_s))


class Mechanics:
    """The virtual stage's motion. Each axis has its limit switch at 0, and negative travel."""

    def __init__(self, start_mm: Xyz, travel_mm: Xyz, backlash_mm: Xyz, settle_s: Xyz) -> None:
        self.switch_scatter_mm = 0.0
        self.faults = Faults()
        self._switch_rng = random.Random(0)
        self.travel_mm = travel_mm
        self.lowest_z_mm = start_mm.z
        self._backlash_mm, self._settle_s = backlash_mm, settle_s
        rest = _Move(-math.inf, start_mm, start_mm, Trapezoid(0, 1, 1), start_mm)
        self._moves = deque([rest], _REMEMBERED_MOVES)
        self._lock = threading.Lock()

    @property
    def idle_at_s(self) -> float:
        return self._moves[-1].ends_s

    @property
    def target_mm(self) -> Xyz:
        return self._moves[-1].end_mm

    def switches_trip_mm(self) -> Xyz:
        """Those of x and y trip a little early, and never quite alike."""
        x_mm, y_mm = (self._switch_rng.uniform(0, self.switch_scatter_mm) for _ in "xy")
        return Xyz(-x_mm, -y_mm, 0.0)

    def unfinished(self, at_s: float) -> list[tuple[Xyz, Trapezoid, float]]:
        """The target, profile and end time of each move that has not ended."""
        return [(m.end_mm, m.profile, m.ends_s) for m in self._moves if m.ends_s > at_s]

    def queue(self, target_mm: Xyz, profile: Trapezoid, now_s: float) -> None:
        with self._lock:
            last = self._moves[-1]
            carriage_mm = self._carriage_mm(last, last.ends_s)
            began_s = max(now_s, last.ends_s)
            self._moves.append(_Move(began_s, last.end_mm, target_mm, profile, carriage_mm))
            self.lowest_z_mm = min(self.lowest_z_mm, target_mm.z)

    def halt(self, now_s: float, *, gently: bool) -> None:
        """Drops what is queued, and ends the present move by braking or on the spot."""
        with self._lock:
            while self._moves[-1].began_s > now_s:
                self._moves.pop()
            move = self._moves[-1]
            if move.ends_s <= now_s:
                return
            profile, elapsed_s = move.profile, now_s - move.began_s
            length_mm = profile.covered_mm(elapsed_s)
            if gently:
                length_mm += profile.speed_mm_s(elapsed_s) ** 2 / (2 * profile.acceleration_mm_s2)
                shorter = replace(profile, length_mm=length_mm)
            else:
                shorter = Trapezoid(length_mm, length_mm / max(elapsed_s, 1e-9) * 1.001, 1e12)
            self._moves[-1] = replace(move, end_mm=move.between_mm(length_mm), profile=shorter)

    def motor_mm(self, at_s: float) -> Xyz:
        return self._history(at_s)[0].motor_mm(at_s)

    def speed_mm_s(self, at_s: float) -> float:
        move = self._history(at_s)[0]
        return move.profile.speed_mm_s(at_s - move.began_s)

    def true_mm(self, at_s: float) -> Xyz:
        return self.faults.displaced_mm(self._sound_mm, at_s)

    def _sound_mm(self, at_s: float) -> Xyz:
        history = self._history(at_s)
        carriage_mm = self._carriage_mm(history[0], at_s)
        return Xyz(
            *(carriage_mm[axis] + self._ringing_mm(history, axis, at_s) for axis in range(3))
        )

    def _history(self, at_s: float) -> list[_Move]:
        """The moves begun by then, latest first."""
        with self._lock:
            begun = dropwhile(lambda move: move.began_s > at_s, reversed(self._moves))
            return list(begun) or [self._moves[0]]

    def _carriage_mm(self, move: _Move, at_s: float) -> Xyz:
        axes = zip(
            move.carriage_mm, move.motor_mm(at_s), self._backlash_mm, self.travel_mm, strict=True
        )
        return Xyz(
            *(
                min(0.0, max(-travel, min(max(was, motor - play / 2), motor + play / 2)))
                for was, motor, play, travel in axes
            )
        )

    def _ringing_mm(self, history: list[_Move], axis: int, at_s: float) -> float:
        last = next((m for m in history if m.start_mm[axis] != m.end_mm[axis]), None)
        if last is None or at_s < last.ends_s or not self._settle_s[axis]:
            return 0.0
        phase = (at_s - last.ends_s) / self._settle_s[axis]
        size_mm = min(_RING_MM[axis], abs(last.end_mm[axis] - last.start_mm[axis]))
        swing = math.sin(2 * math.pi * _SWINGS_IN_SETTLING * phase)
        return size_mm * swing * math.exp(-_DECAYS_IN_SETTLING * phase)
