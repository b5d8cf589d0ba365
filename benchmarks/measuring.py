"""What the speed benchmarks share.

A speed benchmark is a module NAME_speed.py in this folder with a function `rows(bench)` that yields
`Row`s. Its docstring is its method. speed.py finds it, runs it and writes both down.
"""

import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

EXINE = Path(sys.executable).with_name("exine")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Bench:
    data: Path
    """The folder of real pictures."""
    cache: Path
    """Kept between runs, for the peers."""
    scratch: Path
    """Empty, and deleted afterwards."""


class Row(NamedTuple):
    work: str
    beside: str
    """What it was measured beside in the same run, with that one's figure."""
    measured: str


class Cost(NamedTuple):
    seconds: float
    peak_mb: float | None = None


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:.1f} min"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def time_row(work: str, seconds: float) -> Row:
    return Row(work, "", duration(seconds))


def ratio_row(work: str, ours_s: float, peer: str, peer_s: float) -> Row:
    measured = f"{duration(ours_s)}, {peer_s / ours_s:,.1f} times faster"
    return Row(work, f"{peer}: {duration(peer_s)}", measured)


def limit_row(work: str, seconds: float, limit: str, least_s: float) -> Row:
    """Beside a time that the work cannot beat."""
    measured = f"{duration(seconds)}, {seconds / least_s:.3f} times"
    return Row(work, f"{limit}: {duration(least_s)}", measured)


def growth_row(work: str, large: Cost, smaller: str, small: Cost) -> Row:
    """How time and memory grow with the work."""
    beside = f"{smaller}: {duration(small.seconds)}"
    measured = f"{duration(large.seconds)}, {large.seconds / small.seconds:.1f} times"
    if large.peak_mb and small.peak_mb:
        beside += f", {small.peak_mb:,.0f} MB"
        measured += f"; {large.peak_mb:,.0f} MB, {large.peak_mb / small.peak_mb:.1f} times"
    return Row(work, beside, measured)


def elapsed_s(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start_s = clock()
    work()
    return clock() - start_s


def interleaved_s(
    *works: Callable[[], object], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The median of each. They take turns, so that a slow spell of the machine hits them alike."""
    turns = [[elapsed_s(work, clock) for work in works] for _ in range(rounds)]
    return [median(each) for each in zip(*turns, strict=True)]


def in_new_process(work: Callable[..., Result], *arguments: object) -> Result:
    """So that it inherits no memory, threads or caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def own_peak_mb() -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


@contextmanager
def running(*arguments: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """The installed command as a service."""
    with subprocess.Popen([EXINE, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def served(*arguments: object, **options: Any) -> Iterator[str]:
    """The address of `exine web` or `exine server`, on loopback."""
    with running(*arguments, "--port", 0, stderr=subprocess.PIPE, **options) as process:
        for line in process.stderr:
            if listening := re.search(r"Listening on (\S+)", line):
                yield listening[1]
                return
            print(line, end="", file=sys.stderr)
        raise RuntimeError(f"{arguments} ended before it listened")


def run_exine(*arguments: object, exit_code: int = 0) -> Cost:
    """Runs the installed command, and discards what it prints."""
    # Through a small process, since Linux counts the parent's memory in a child's peak.
    command = [sys.executable, __file__, EXINE, *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode != exit_code:
        raise RuntimeError(f"{arguments} ended with {ran.returncode}: {ran.stderr}")
    return Cost(*map(float, ran.stdout.split()))


if __name__ == "__main__":
    began_s = time.perf_counter()
    code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(time.perf_counter() - began_s, peak_mb)
    sys.exit(code)
