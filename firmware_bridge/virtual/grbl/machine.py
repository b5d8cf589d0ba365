"""The moving half of the virtual GRBL: machine coordinates, the planner, homing and holds."""

from exine.core.clock import Clock
from exine.core.motion import Xyz
from exine.firmware_bridge.stages.grbl_protocol import traits_from
from exine.firmware_bridge.virtual.mechanics import Mechanics


class GrblMachine:
    def __init__(self, mechanics: Mechanics, settings: dict[int, float], clock: Clock) -> None:
        self.mechanics, self.settings, self._clock = mechanics, settings, clock
        self.held_moves: list[tuple[Xyz, float]] | None = None
        """What a feed hold has put off: targets from the switches, and speeds."""
        self.startup_lines = ["", ""]
        """They are listed, but never run."""
        self.zero_here()

    def zero_here(self) -> None:
        """As after power-up, when the step counts start from nothing."""
        self._zero_mm = self.mechanics.target_mm

    @property
    def is_moving(self) -> bool:
        return self._clock.now_s() < self.mechanics.idle_at_s

    @property
    def position_mm(self) -> Xyz:
        return self._in_steps(self._from_zero(self.mechanics.motor_mm(self._clock.now_s())))

    @property
    def target_mm(self) -> Xyz:
        return self._from_zero(self.mechanics.target_mm)

    @property
    def planned_blocks(self) -> int:
        return len(self.held_moves or self.mechanics.unfinished(self._clock.now_s()))

    def is_beyond_soft_limits(self, target_mm: Xyz) -> bool:
        travel_mm = traits_from(self.settings).travel_mm
        return travel_mm is not None and any(
            not low <= at <= high for at, low, high in zip(target_mm, *travel_mm, strict=True)
        )

    def move(self, target_mm: Xyz, speed_mm_s: float | None) -> None:
        axes = zip(self._in_steps(target_mm), self._zero_mm, strict=True)
        self._queue(Xyz(*map(sum, axes)), speed_mm_s)

    def home(self) -> None:
        """Seeks the switches, z first, and backs off from them."""
        seek_mm_s, off_mm = self.settings[25] / 60, -self.settings[27]
        self._zero_mm = self.mechanics.switches_trip_mm()
        self.mechanics.faults.note_homing(self._clock.now_s())
        for axes in (("z",), ("x", "y")):
            for by_mm in (0.0, off_mm):
                ends_mm = {axis: getattr(self._zero_mm, axis) + by_mm for axis in axes}
                self._queue(self.mechanics.target_mm._replace(**ends_mm), seek_mm_s)

    def hold(self) -> None:
        if self.held_moves is None:
            unfinished = self.mechanics.unfinished(self._clock.now_s())
            self.held_moves = [(end_mm, move.top_speed_mm_s) for end_mm, move, _ in unfinished]
            self.mechanics.halt(self._clock.now_s(), gently=True)

    def resume(self) -> None:
        held, self.held_moves = self.held_moves, None
        for end_mm, speed_mm_s in held or ():
            self._queue(end_mm, speed_mm_s)

    def abort(self) -> None:
        self.mechanics.halt(self._clock.now_s(), gently=False)
        self.held_moves = None

    @property
    def switch_hit_s(self) -> float | None:
        """When a queued move will run into an end of the travel, to within 10 ms."""
        now_s, mechanics = self._clock.now_s(), self.mechanics

        def is_outside(motor_mm: Xyz) -> bool:
            axes = zip(motor_mm, mechanics.travel_mm, strict=True)
            return any(not -travel <= at <= 0 for at, travel in axes)

        for end_mm, _, ends_s in mechanics.unfinished(now_s):
            if is_outside(end_mm):
                while now_s < ends_s and not is_outside(mechanics.motor_mm(now_s)):
                    now_s += 0.01
                return min(now_s, ends_s - 1e-6)
        return None

    def _queue(self, end_mm: Xyz, speed_mm_s: float | None) -> None:
        dynamics = traits_from(self.settings).dynamics
        profile = dynamics.move(self.mechanics.target_mm, end_mm, speed_mm_s)
        if self.held_moves is not None:
            self.held_moves.append((end_mm, profile.top_speed_mm_s))
        elif profile.length_mm:
            self.mechanics.queue(end_mm, profile, self._clock.now_s())

    def _from_zero(self, motor_mm: Xyz) -> Xyz:
        return Xyz(*(at - zero for at, zero in zip(motor_mm, self._zero_mm, strict=True)))

    def _in_steps(self, position_mm: Xyz) -> Xyz:
        axes = zip(position_mm, traits_from(self.settings).steps_per_mm, strict=True)
        return Xyz(*(round(at * steps) / steps for at, steps in axes))
