"""What may interrupt a wait for a device: a request to stop, or a tripped interlock."""

import threading
from dataclasses import dataclass, field

from exine.core.errors import DeviceError, StoppedError


@dataclass
class WaitGuard:
    cancel: threading.Event = field(default_factory=threading.Event)
    tripped_because: str | None = None
    """Set from any thread. It holds until it is cleared, even if its cause has gone."""

    def check(self) -> None:
        if self.tripped_because:
            raise DeviceError(self.tripped_because)
        if self.cancel.is_set():
            raise StoppedError("Stopped.")
