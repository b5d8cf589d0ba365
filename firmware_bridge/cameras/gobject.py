"""Loads the system's camera libraries that Python reaches through PyGObject."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from exine.core.errors import DeviceError


def introspected(name: str, version: str, apt_packages: str) -> Any:
    try:
        import gi

        gi.require_version(name, version)
        return importlib.import_module(f"gi.repository.{name}")
    except (ImportError, ValueError) as error:
        raise DeviceError(
            f"This camera needs {name} {version}, which cannot be loaded: {error}. Run `sudo apt "
            f"install python3-gi {apt_packages}`, and make the venv with --system-site-packages."
        ) from None


@contextmanager
def explained(what_failed: str, remedy: str) -> Iterator[None]:
    """Turns a loaded library's error into ours."""
    from gi.repository import GLib

    try:
        yield
    except GLib.Error as error:
        raise DeviceError(f"{what_failed}: {error.message}. {remedy}") from None
