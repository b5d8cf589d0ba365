"""The system's camera libraries, which .ci/cameras installs."""

import os

import pytest

from exine.core.errors import DeviceError


def needed(load):
    """Skips the test if the library is missing, unless .ci/cameras has promised it."""
    try:
        return load()
    except DeviceError as error:
        if os.environ.get("EXINE_TEST_CAMERAS"):
            raise
        pytest.skip(str(error))
