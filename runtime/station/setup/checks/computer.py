"""The checks that need no device to be open."""

import ctypes
import shutil
import signal
import subprocess
import sys
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryFile

from exine.core.errors import DeviceError
from exine.firmware_bridge.access import Problem, device_problem, header_problems
from exine.runtime.inference.device import JETSON_RELEASE_FILE, uses_gpu
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.pollen.model import SHIPPED, load_model, model_in_use
from exine.runtime.station.config import StationConfig
from exine.runtime.station.setup.checks.report import CheckReport, Status

_LEAST_GB, _COMFORTABLE_GB = 1, 10
EARLIEST_YEAR = 2026
# From <sys/timex.h>. With its first word zero, the structure only asks.
_TIME_ERROR, _TIMEX_BYTES = 5, 512
_TRIAL_S = 120
_TRIAL_PROGRAM = """
import pathlib, sys
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork
OnnxRuntimeNetwork(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
"""


def check_access(config: StationConfig, report: CheckReport) -> None:
    paths = [name for name in (config.stage.port, config.camera.device) if name.startswith("/")]
    problems = [problem for path in paths if (problem := device_problem(path))]
    fine = f"You may use {' and '.join(paths)}." if paths else "No device file is named."
    _report_problems(report, "permissions", problems, fine)
    problems = header_problems(config.gpio, config.stage.step_dir)
    _report_problems(report, "pinmux", problems, "No header pin in use is the wrong way round.")


def check_engine(config: StationConfig, data_dir: Path, report: CheckReport) -> GrainModel | None:
    threads, device = config.analysis.threads, config.analysis.device
    with report.trying("engine"):
        _try_onnx_runtime(threads)
        model = load_model(model_in_use(data_dir), threads=threads, device=device)
        if uses_gpu(device):
            report.add("engine", "TensorRT runs the model, and agrees with ONNX Runtime.")
        elif JETSON_RELEASE_FILE.exists() and device == "auto":
            remedy = "Make the venv with --system-site-packages, so that it sees TensorRT."
            report.add("engine", f"The model runs on this Jetson's CPU. {remedy}", "warning")
        else:
            report.add("engine", "The model runs on the CPU.")
        return model
    return None


def _try_onnx_runtime(threads: int) -> None:
    """In a child process, since some versions abort on an Orin that has cores switched off."""
    graph = min(SHIPPED.glob("*.onnx"), key=lambda path: path.stat().st_size)
    command = [sys.executable, "-c", _TRIAL_PROGRAM, str(graph), str(threads)]
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=_TRIAL_S)
    except subprocess.TimeoutExpired:
        raise DeviceError(f"ONNX Runtime loads no network within {_TRIAL_S} s.") from None
    if done.returncode:
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else "an error"
        last_words = "".join(done.stderr.strip().splitlines()[-1:])
        raise DeviceError(
            f"ONNX Runtime ends the program ({cause}): {last_words}\nOn a Jetson, choose a power "
            "mode that uses every core (`sudo nvpmodel -q` shows the present one). Otherwise "
            "install another version of onnxruntime."
        )


def check_disk(data_dir: Path, report: CheckReport) -> None:
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=data_dir).close()
    except OSError as error:
        remedy = "Check its owner, or choose another with --data-dir."
        report.add("disk", f"{data_dir} cannot be written: {error.strerror}. {remedy}", "failed")
        return
    free_gb = shutil.disk_usage(data_dir).free / 1e9
    detail = f"{free_gb:.1f} GB are free in {data_dir}."
    if free_gb >= _COMFORTABLE_GB:
        report.add("disk", detail)
    else:
        remedy = "Make room, or move the data folder to a larger disk."
        report.add("disk", f"{detail} {remedy}", "failed" if free_gb < _LEAST_GB else "warning")


def check_clock(report: CheckReport) -> None:
    now = datetime.now(timezone.utc)
    detail = f"It is {now:%Y-%m-%d %H:%M} UTC"
    remedy = "Run `sudo timedatectl set-ntp true`; with no network, set it and fit a battery."
    if now.year < EARLIEST_YEAR:
        report.add("clock", f"{detail}, which cannot be. {remedy}", "failed")
    elif ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES)) in (_TIME_ERROR, -1):
        report.add("clock", f"{detail}, by a clock that nothing keeps right. {remedy}", "warning")
    else:
        report.add("clock", f"{detail}, kept right over the network.")


def _report_problems(report: CheckReport, part: str, problems: list[Problem], fine: str) -> None:
    for problem in problems:
        status: Status = "failed" if problem.is_fatal else "warning"
        report.add(part, f"{problem.what} {problem.remedy}", status)
    if not problems:
        report.add(part, fine)
