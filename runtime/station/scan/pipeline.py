"""Overlaps the taking of stacks with their analysis."""

import threading
from concurrent.futures import Executor, Future
from dataclasses import dataclass

import numpy as np

from exine.core.errors import DeviceError, StoppedError
from exine.core.geometry import Rect
from exine.firmware_bridge.stacks import StackRequest, StackTaker
from exine.runtime.station.scan.field_analysis import FieldAnalyser, FieldAnalysis

_TRIES_FOR_A_WHOLE_STACK = 5


@dataclass
class Pipeline:
    """Takes each stack, again if frames were lost, and has its planes analysed as they arrive.

    The hardware thread calls it. It owns the stage's next approach; `analyser` is used only on the
    analysis thread, which is `executor`.
    """

    cancel: threading.Event
    taker: StackTaker
    analyser: FieldAnalyser
    executor: Executor
    _approached: StackRequest | None = None

    def take(
        self,
        field: Rect,
        request: StackRequest,
        following: StackRequest | None = None,
        *,
        keep_picture: bool = False,
        view_only: bool = False,
    ) -> Future[FieldAnalysis]:
        """Returns while the stage is on its way to `following` and the stack is being analysed."""
        for _ in range(_TRIES_FOR_A_WHOLE_STACK):
            if self.cancel.is_set():
                raise StoppedError("Stopped.")
            if request != self._approached:
                self.taker.approach(request)
            self._approached = following
            stack, heights_um, added = self.analyser.new_stack(), [], []
            for picture, z_um in self.taker.take(request, following):
                added.append(self.executor.submit(stack.add, picture))
                heights_um.append(z_um)
            if request.is_covered_by(heights_um):
                break
        else:
            raise DeviceError(
                f"The camera gave {len(heights_um)} of {request.planes} planes, time after time. "
                "Check camera.frames_per_s and frame_delay_ms, and the computer's load."
            )

        def analyse() -> FieldAnalysis:
            for addition in added:
                addition.result()
            z_um = np.array(heights_um)
            if view_only:
                return self.analyser.view(stack, z_um, field.centre_mm)
            return self.analyser.analyse(stack, z_um, field.centre_mm, keep_picture=keep_picture)

        return self.executor.submit(analyse)
