"""Failures that are told to the user. Each message names the cause and, if known, the remedy."""

from datetime import datetime


class ExineError(Exception):
    """A failure that is shown without a traceback: by a command, on a page or in an alert.

    A message that can reach a page names no command-line option. Such advice goes in
    `command_hint`, which only the command line prints. Code tells errors apart by class.
    """

    def __init__(self, message: str = "", *, command_hint: str = "") -> None:
        super().__init__(message)
        self.command_hint = command_hint


class InputError(ExineError, ValueError):
    """A file, setting or argument that cannot be used."""


class OddValueError(InputError):
    """A value that is possible but unusual. It is accepted once the user confirms it."""


class NoConfigurationError(InputError):
    """No microscope is set up on this computer."""


class ClockChangeError(InputError):
    """A local time that happened twice, or never. `before` and `after` are its two readings."""

    def __init__(self, message: str, before: datetime, after: datetime) -> None:
        super().__init__(message)
        self.before, self.after = before, after


class DeviceError(ExineError):
    """A stage, camera or other device did not do what it was told."""


class StoppedError(ExineError):
    """The work was asked to stop. What was finished is kept."""
