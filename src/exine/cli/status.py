"""`exine status` and `exine control`. They import nothing slow, so they answer at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_json

if TYPE_CHECKING:
    from exine.runtime.station.control.status import StationStatus

app = typer.Typer(help="Steer the running service.", no_args_is_help=True)


def status(data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """Show what the service is doing, and what needs a person."""
    from exine.runtime.station.control.status import read_state

    state = read_state(data_dir)
    if as_json:
        print_json(state)
    else:
        print("\n".join(_lines(state)))


@app.command()
def start(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Go on with the holder now: after a pause, a stop or a fault."""
    _send(data_dir, "start")


@app.command()
def pause(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """End the stack in hand, back away from the slide, and wait for `start`."""
    _send(data_dir, "pause")


@app.command()
def stop(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Halt the stage at once, and wait for `start`."""
    _send(data_dir, "stop")


@app.command()
def retry(
    slide: str,
    again: Annotated[bool, typer.Option("--again", help="Begin a new scan of it.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Try a slide that was set aside once more."""
    _send(data_dir, "retry", slide=slide, again=again)


def _send(data_dir: Path, action: Any, **details: Any) -> None:
    from exine.runtime.station.control.commands import Command, carry_out

    print(carry_out(data_dir, Command(action, **details)))


def _lines(state: "StationStatus") -> list[str]:
    lines = [f"{state.phase}{' (simulated)' if state.is_simulated else ''}: {state.detail}"]
    if state.fields_total:
        lines.append(f"Fields: {state.fields_done} of {state.fields_total}")
    if state.slide_left_s is not None and state.holder_left_s is not None:
        slide_min, holder_min = state.slide_left_s / 60, state.holder_left_s / 60
        lines.append(f"Left: {slide_min:.0f} min of this slide, {holder_min:.0f} min of the holder")
    if state.retry_in_s is not None:
        lines.append(f"Next try: in {state.retry_in_s:.0f} s")
    if state.waiting:
        lines.append(f"Waiting: {', '.join(state.waiting)}")
    if state.free_bytes is not None:
        lines.append(f"Disk: {state.free_bytes / 1e9:.1f} GB free")
    if state.sync_queued_days is not None:
        lines.append(f"Sync: {state.sync_queued_days} days queued")
    lines += [f"Set aside: {each.slide}, slot {each.slot}. {each.why}" for each in state.set_aside]
    if state.set_aside:
        lines.append("`exine control retry SLIDE` takes one up, or with --again scans it anew.")
    lines += [f"Fault ({each.kind}): {each.what} {each.remedy}" for each in state.faults]
    if state.phase in ("paused", "stopped", "fault"):
        lines.append("The Start command is `exine control start`.")
    return lines
