"""The one thread that owns the CUDA context and every GPU object.

pycuda's contexts belong to a thread. An object freed on another thread leaks, and a context
left current at exit aborts the process. So only plain values cross this border.
"""

import atexit
import importlib
import queue
import threading
import traceback
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar

from exine.core.errors import DeviceError, ExineError

START_DEADLINE_S = 60.0
CLOSE_DEADLINE_S = 10.0

Result = TypeVar("Result")


@dataclass
class Gpu:
    """The CUDA objects that a job is given. None of them may leave the GPU thread."""

    cuda: Any
    device: Any
    owned: dict[object, Any] = field(default_factory=dict)
    """Objects that outlive a job. They are freed last in, first out."""


def vendor_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise DeviceError(
            f"{name} cannot be imported: {error}. On a Jetson, TensorRT comes with JetPack and "
            "needs a venv made with --system-site-packages, and pycuda is built on the board."
        ) from error


def _without_traceback(error: Exception) -> ExineError:
    """A copy of the error without its traceback, whose frames hold GPU objects."""
    link: BaseException | None = error
    while link:
        traceback.clear_frames(link.__traceback__)
        link = link.__context__
    if isinstance(error, ExineError):
        return type(error)(str(error))
    return DeviceError(f"{type(error).__name__}: {error}")


class GpuThread:
    """Owns the GPU thread, and runs any caller's jobs on it, in turn and with a deadline."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[Gpu], object] | None] = queue.SimpleQueue()
        self._call_lock = threading.Lock()
        self._unusable_because: str | None = None
        started: futures.Future[None] = futures.Future()
        # A daemon, because Python joins other threads before it calls `close`.
        self._thread = threading.Thread(target=self._serve, args=[started], name="gpu", daemon=True)
        self._thread.start()
        self._wait(started, START_DEADLINE_S)
        atexit.register(self.close)

    def call(self, job: Callable[[Gpu], Result], deadline_s: float) -> Result:
        """Runs a job and returns its result. The deadline counts from the job's start."""
        done: futures.Future[Result] = futures.Future()

        def work(gpu: Gpu) -> None:
            try:
                done.set_result(job(gpu))
            except Exception as error:  # The vendors' errors share no narrower base class.
                done.set_exception(_without_traceback(error))

        with self._call_lock:
            if self._unusable_because:
                raise DeviceError(self._unusable_because)
            self._jobs.put(work)
            return self._wait(done, deadline_s)

    def release(self, key: object) -> None:
        """Takes no lock, so the garbage collector may call it at any moment."""
        self._jobs.put(lambda gpu: gpu.owned.pop(key, None))

    def close(self) -> None:
        self._unusable_because = "The GPU has been closed."
        self._jobs.put(None)
        self._thread.join(CLOSE_DEADLINE_S)

    def _wait(self, done: "futures.Future[Result]", deadline_s: float) -> Result:
        try:
            return done.result(deadline_s)
        except futures.TimeoutError:
            self._unusable_because = (
                f"The GPU gave no answer in {deadline_s:g} s. Restart exine; if that does not "
                "help, restart the computer."
            )
            raise DeviceError(self._unusable_because) from None

    def _serve(self, started: "futures.Future[None]") -> None:
        try:
            cuda = vendor_module("pycuda.driver")
            cuda.init()
            gpu = Gpu(cuda, cuda.Device(0))
            # TensorRT and jetson-utils work in the primary context, so a new one would not do.
            context = gpu.device.retain_primary_context()
            context.push()
        except Exception as error:
            started.set_exception(_without_traceback(error))
            return
        started.set_result(None)
        try:
            while job := self._jobs.get():
                job(gpu)
                del job  # It would keep its network alive until the next one came.
            while gpu.owned:
                gpu.owned.popitem()
        finally:
            context.pop()


_shared: list[GpuThread] = []
_sharing = threading.Lock()


def gpu_thread() -> GpuThread:
    """The process's one GPU thread, started on first use."""
    with _sharing:
        if not _shared:
            _shared.append(GpuThread())
        return _shared[0]
