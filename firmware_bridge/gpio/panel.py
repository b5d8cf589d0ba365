"""The lamp, the status light, the door and the camera's trigger. Any of them may be absent."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from exine.core.errors import DeviceError, InputError
from exine.firmware_bridge.gpio.header import Header
from exine.firmware_bridge.settings import GpioSettings

_DOOR_POLL_S = 0.01
_PULSE_S = 0.0001
_DOOR_IS_OPEN = "The door is open, so the stage may not move. Close it, or check its switch's wire."


class GpioPanel:
    """Switches the lamps and trigger for the hardware thread, and owns the door's thread."""

    def __init__(self, settings: GpioSettings, header: Callable[[], Header]) -> None:
        """`header` is called only if a pin is named."""
        self.settings = settings
        self.warm_up_s = settings.lamp_warm_up_s if settings.lamp_pin else 0.0
        self._dim = self._switch_lamp = None
        if settings.lamp_pin and settings.lamp_pwm_hz:
            self._dim = header().dimmer(settings.lamp_pin, settings.lamp_pwm_hz)
        elif settings.lamp_pin:
            self._switch_lamp = header().output(settings.lamp_pin)
        self._status = header().output(settings.status_pin) if settings.status_pin else None
        self._trigger = header().output(settings.trigger_pin) if settings.trigger_pin else None
        self._door = header().input(settings.door_pin) if settings.door_pin else None

    @property
    def door_is_open(self) -> bool:
        """A shut door grounds the pin, so a broken wire reads as open."""
        return self._door is not None and self._door()

    def set_lamp(self, brightness: float) -> float | None:
        """Returns the brightness that it took, from 0 to 1, or None if no lamp is wired."""
        if not 0 <= brightness <= 1:
            raise InputError(f"A lamp's brightness lies from 0 to 1, and is not {brightness}.")
        if self._switch_lamp:
            self._switch_lamp(brightness > 0)
            return float(brightness > 0)
        return self._dim(brightness) if self._dim else None

    def pulse_trigger(self) -> None:
        assert self._trigger
        try:
            self._trigger(True)
            time.sleep(_PULSE_S)
        finally:
            self._trigger(False)

    @contextmanager
    def at_work(self, trip: Callable[[str], None]) -> Iterator[None]:
        """Lights the lamps. If the door opens, `trip` is told why, from another thread."""
        if self.door_is_open:
            raise DeviceError(_DOOR_IS_OPEN)
        with ExitStack() as leaving:
            leaving.callback(self.set_lamp, 0)
            self.set_lamp(self.settings.lamp_brightness)
            if self._status:
                leaving.callback(self._status, False)
                self._status(True)
            if self._door:
                done = threading.Event()
                watch = threading.Thread(target=self._watch, args=[done, trip], name="door")
                watch.start()
                leaving.callback(watch.join)
                leaving.callback(done.set)
            yield

    def _watch(self, done: threading.Event, trip: Callable[[str], None]) -> None:
        # Polled, because a level cannot be missed as an edge can.
        try:
            while not self.door_is_open:
                if done.wait(_DOOR_POLL_S):
                    return
            reason = _DOOR_IS_OPEN
        except DeviceError as error:
            reason = str(error)
        trip(reason)
        self.set_lamp(0)
