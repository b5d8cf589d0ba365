"""The 40-pin header, through Jetson.GPIO. Every output starts off and is left off."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from concurrent.futures import TimeoutError as OverdueError
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from exine.core.errors import DeviceError

PWM_LEVELS = 256
PWM_ACCESS_S = 3.0
ACCESS_REMEDY = (
    "Add yourself to the gpio group, copy Jetson.GPIO's 99-gpio.rules to /etc/udev/rules.d, "
    "and restart the board."
)


class Header:
    def __init__(self, *, checks_pinmux: bool = False) -> None:
        """With `checks_pinmux`, the library warns of each pin that is set up the wrong way."""
        self._gpio = _library()
        self._gpio.setwarnings(checks_pinmux)
        self._gpio.setmode(self._gpio.BOARD)
        self._switching_off = ExitStack()
        self._switching_off.callback(self._gpio.cleanup)

    def output(self, pin: int, *, active_low: bool = False) -> Callable[[bool], None]:
        def switch(on: bool) -> None:
            try:
                self._gpio.output(pin, int(on != active_low))
            except OSError as error:
                raise DeviceError(f"Header pin {pin} cannot be switched: {error}") from None

        with _explained(pin):
            # Without `initial`, the library starts an output high.
            self._gpio.setup(pin, self._gpio.OUT, initial=int(active_low))
        self._switching_off.callback(switch, False)
        return switch

    def input(self, pin: int) -> Callable[[], bool]:
        """The header has no pull-ups that the library could switch on; fit a resistor."""

        def is_high() -> bool:
            try:
                return bool(self._gpio.input(pin))
            except OSError as error:
                raise DeviceError(f"Header pin {pin} cannot be read: {error}") from None

        with _explained(pin):
            self._gpio.setup(pin, self._gpio.IN)
        return is_high

    def dimmer(self, pin: int, frequency_hz: int) -> Callable[[float], float]:
        """The function takes a duty from 0 to 1, and returns the nearest that the chip can make."""
        # The library's own stops the output when it is collected, or prints a traceback.
        lasting = type("Pwm", (self._gpio.PWM,), {"__del__": lambda _: None})
        with _explained(pin):
            pwm = _within(PWM_ACCESS_S, lambda: lasting(pin, frequency_hz))
            pwm.start(0)

        def dim(duty: float) -> float:
            duty = round(duty * PWM_LEVELS) / PWM_LEVELS
            with _explained(pin):
                pwm.ChangeDutyCycle(100 * duty)
            return duty

        self._switching_off.callback(pwm.stop)
        self._switching_off.callback(dim, 0)
        return dim

    def close(self) -> None:
        self._switching_off.close()


def pinmux_warnings(outputs_off_high: dict[int, bool], inputs: list[int]) -> dict[int, str]:
    """What the library says of each pin's multiplexer. The pins must be free; outputs stay off."""
    warned = {}
    with closing(Header(checks_pinmux=True)) as header:
        for pin in [*outputs_off_high, *inputs]:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                if pin in inputs:
                    header.input(pin)
                else:
                    header.output(pin, active_low=outputs_off_high[pin])
            if caught:
                warned[pin] = str(caught[0].message)
    return warned


def _library() -> Any:
    try:
        from Jetson import GPIO
    except ImportError:
        raise DeviceError("Header pins need Jetson.GPIO: pip install Jetson.GPIO") from None
    except RuntimeError:
        raise DeviceError(f"/dev/gpiochip0 is missing or not writable. {ACCESS_REMEDY}") from None
    except Exception as error:
        raise DeviceError(
            f"Jetson.GPIO does not know this board ({error}). Upgrade it, or set "
            "JETSON_MODEL_NAME to JETSON_ORIN_NANO, JETSON_ORIN_NX or JETSON_ORIN."
        ) from None
    return GPIO


def _within(within_s: float, work: Callable[[], Any]) -> Any:
    """Runs `work` with a deadline: the library waits without limit for a PWM's files."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="PWM set-up", daemon=True).start()
    return outcome.result(within_s)


@contextmanager
def _explained(pin: int) -> Iterator[None]:
    try:
        yield
    except (OverdueError, PermissionError):
        raise DeviceError(f"Header pin {pin} is not writable. {ACCESS_REMEDY}") from None
    except ValueError as error:
        raise DeviceError(
            f"Header pin {pin} cannot be used ({error}). PWM is on pins 15, 32 and 33 of an Orin "
            "Nano or NX, and 13, 15 and 18 of an AGX Orin, once jetson-io has enabled it."
        ) from None
    except OSError as error:
        raise DeviceError(
            f"Header pin {pin} cannot be used ({error}). Is another program using it?"
        ) from None
