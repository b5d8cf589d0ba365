"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DEFAULT_DATA_DIR = Path.home() / ".local/share/exine"
DEFAULT_CONFIG = Path.home() / ".config/exine/station.toml"

Device = Literal["auto", "cpu", "gpu"]
DeviceChoice = Annotated[
    Device, typer.Option(help="Where the model runs. auto takes TensorRT if it is installed.")
]
ConfigFile = Annotated[Path, typer.Option(envvar="EXINE_CONFIG", help="The station's TOML file.")]
DataDir = Annotated[
    Path, typer.Option(envvar="EXINE_DATA_DIR", help="The folder of the database and pictures.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
UmPerPx = Annotated[float, typer.Option(help="The pictures' scale, in micrometres per pixel.")]
FileScale = Annotated[
    float | None, typer.Option(help="Micrometres per pixel, if the files do not state it.")
]
Insist = Annotated[
    bool, typer.Option("--insist", help="Use --um-per-px although a file states another scale.")
]


def _bundle_folder(given: Path | None) -> Path | None:
    if given is None:
        return None
    from exine.runtime.pollen.model import bundle_folder

    return bundle_folder(given)


ModelDir = Annotated[
    Path | None,
    typer.Option("--model", callback=_bundle_folder, help="A model bundle, or `shipped`."),
]
