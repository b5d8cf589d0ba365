"""A progress bar and a clean stop for the commands that scan."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from exine.core.errors import StoppedError
from exine.core.systemd import stop_on_signals

_LOGGED_STEPS = 10
_PACE_S = 3600
"""The pace is taken over this long, since one slide may take minutes."""


@contextmanager
def field_progress(title: str, unit: str = "fields") -> Iterator[Callable[[int, int], None]]:
    """Shows progress on standard error: a bar on a terminal, else a line at every tenth."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    time_left = bars.TimeRemainingColumn()
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        f"{unit},",
        time_left,
        "left",
    )
    with bars.Progress(
        *columns, console=console, disable=not console.is_terminal, speed_estimate_period=_PACE_S
    ) as progress:

        def show(done: int, total: int) -> None:
            if not progress.tasks:
                progress.add_task(title, total=total, completed=done)
                return
            [task] = progress.tasks
            progress.update(task.id, completed=done)
            if not console.is_terminal and done * _LOGGED_STEPS % total < _LOGGED_STEPS:
                console.print(f"{title}: {done}/{total} {unit}, {time_left.render(task)} left")

        yield show


@contextmanager
def resumable() -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C and SIGTERM set, so that the stage is halted, not abandoned."""
    try:
        with stop_on_signals() as cancel:
            yield cancel
    except StoppedError:
        raise StoppedError("Stopped. Run the same command again to resume.") from None
