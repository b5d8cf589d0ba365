"""`exine init`: write a station's first configuration."""

from typing import Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, ConfigFile
from exine.cli.prompts import AssumeYes, may_ask, parse_position, say
from exine.core.errors import InputError
from exine.core.motion import Xyz

_SLOT_HELP = "the deposit's corner of least x and y, and z in focus, in machine coordinates"


def init(
    config: ConfigFile = DEFAULT_CONFIG,
    port: Annotated[
        str | None, typer.Option(help="The stage's port. Without it, every USB port is asked.")
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(help="A V4L2 device, genicam://NAME or csi://0, if there is not just one."),
    ] = None,
    slot: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,Z", help=f"Once a slot: {_SLOT_HELP}.")
    ] = None,
    objective: Annotated[str | None, typer.Option(help="Its name, such as 40x/0.65.")] = None,
    um_per_px: Annotated[
        float, typer.Option(help="Roughly: the pixel's size over the magnification.")
    ] = 0.25,
    virtual: Annotated[bool, typer.Option("--virtual", help="Use no hardware.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    assume_yes: AssumeYes = False,
) -> None:
    """Write a commented configuration from the devices that answer. Nothing moves."""
    from exine.runtime.station.config import VIRTUAL_STATION
    from exine.runtime.station.setup import first_config

    if config.exists() and not force:
        raise InputError(f"{config} exists. Edit it, or replace it with --force.")
    if virtual:
        text = VIRTUAL_STATION.read_text()
    else:
        slots_mm, is_guided = [parse_position(each) for each in slot or ()], may_ask(assume_yes)
        if not (is_guided or (slots_mm and objective)):
            raise InputError(f"Give --objective, and --slot X,Y,Z for each slot: {_SLOT_HELP}.")
        stage, mode = first_config.find_stage(port, say), first_config.find_camera(camera)
        say(f"Found {stage[1].firmware} on {stage[0]}. The camera is {mode[0]}.")
        if obstacle := stage[1].homing_obstacle:
            say(f"The stage cannot home yet: {obstacle}.")
        objective = objective or typer.prompt("The objective's name, such as 40x/0.65")
        answers = first_config.SetupAnswers(objective, um_per_px, slots_mm or _ask_for_slots())
        text = first_config.config_text(stage, mode, answers)
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(text, encoding="utf-8")
    typer.echo(f"Wrote {config}. Read it, then run `exine calibrate` and `exine check`.")


def _ask_for_slots() -> list[Xyz]:
    say(f"Each slot needs X,Y,Z in mm: {_SLOT_HELP}.")
    slots_mm: list[Xyz] = []
    while not slots_mm or typer.confirm("Is there another slot?"):
        slots_mm.append(typer.prompt(f"Slot {len(slots_mm) + 1}", value_proc=parse_position))
    return slots_mm
