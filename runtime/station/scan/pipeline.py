"""Takes stacks on the calling thread, and reads them on another as their planes arrive."""

from concurrent.futures import Executor, Future

import numpy as np

from exine.core.errors import DeviceError, StoppedError
from exine.core.geometry import Rect
from exine.firmware_bridge.stacks import StackRequest, StackTaker
from exine.runtime.station.instrument import Instrument
from exine.runtime.station.scan.bookmarks import Bookmarks
from exine.runtime.station.scan.field_analysis import FieldAnalyser, FieldAnalysis

_WIDEST_GAP_PLANES = 3.25
_TRIES_FOR_A_WHOLE_STACK = 5


class Pipeline:
    def __init__(
        self,
        instrument: Instrument,
        taker: StackTaker,
        reader: FieldAnalyser,
        analysis: Executor,
        bookmarks: Bookmarks,
    ) -> None:
        self._cancel, self._taker = instrument.cancel, taker
        self._reader, self._analysis = reader, analysis
        self._bookmarks = bookmarks
        self._approached: StackRequest | None = None

    def take(
        self,
        field: Rect,
        request: StackRequest,
        following: StackRequest | None = None,
        *,
        keep_picture: bool = False,
    ) -> Future[FieldAnalysis]:
        """Returns while the stage is on its way to `following` and the stack is being read."""
        for _ in range(_TRIES_FOR_A_WHOLE_STACK):
            if self._cancel.is_set():
                raise StoppedError("Stopped.")
            if request != self._approached:
                self._taker.approach(request)
            self._approached = following
            stack, heights_um, added = self._reader.new_stack(), [], []
            for picture, z_um in self._taker.take(request, following):
                added.append(self._analysis.submit(stack.add, picture))
                heights_um.append(z_um)
            if _is_whole(heights_um, request):
                break
        else:
            raise DeviceError(
                f"The camera gave {len(heights_um)} of {request.planes} planes, time after time. "
                "Check camera.frames_per_s and frame_delay_ms, and the computer's load."
            )

        def read() -> FieldAnalysis:
            for addition in added:
                addition.result()
            z_um = np.array(heights_um)
            reading = self._reader.read(stack, z_um, field.centre_mm, keep_picture=keep_picture)
            if reading.bookmark:
                self._bookmarks.keep(reading.bookmark)
            return reading

        return self._analysis.submit(read)


def _is_whole(heights_um: list[float], request: StackRequest) -> bool:
    """A dropped frame or two cannot hide a grain; a longer gap could."""
    ends_um = [request.at(plane).z * 1000 for plane in (-1, request.planes)]
    gaps_um = np.diff([ends_um[0], *heights_um, ends_um[1]])
    return len(heights_um) >= 3 and gaps_um.max() <= _WIDEST_GAP_PLANES * request.spacing_um
