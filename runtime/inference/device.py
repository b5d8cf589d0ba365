"""The choice between the CPU and the GPU."""

import importlib.util
import logging
from pathlib import Path
from typing import Literal, get_args

from exine.core.errors import InputError

Device = Literal["auto", "cpu", "gpu"]

JETSON_RELEASE_FILE = Path("/etc/nv_tegra_release")


def uses_gpu(device: Device) -> bool:
    """`auto` means the GPU if TensorRT is installed. If it then fails, that is an error."""
    if device not in get_args(Device):
        raise InputError(f"The device is one of {get_args(Device)}, not {device!r}.")
    if device != "auto":
        return device == "gpu"
    is_installed = importlib.util.find_spec("tensorrt") is not None
    if not is_installed and JETSON_RELEASE_FILE.exists():
        logging.getLogger(__name__).warning(
            "This is a Jetson, but Python does not see TensorRT, so the model runs on the CPU. "
            "Make the venv with --system-site-packages."
        )
    return is_installed
