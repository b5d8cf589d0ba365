"""The schema of a bundle's manifest.json."""

from typing import Annotated, Any

from pydantic import PositiveInt, StringConstraints

from exine.core.settings import Settings

FORMAT_VERSION = 3

PartName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]*$")]
"""Also the stem of the part's file, so it cannot lead out of the bundle."""


class ShapeRange(Settings):
    """What an input's shape may be, so that an engine can be built once for all of them."""

    least: tuple[PositiveInt, ...]
    usual: tuple[PositiveInt, ...]
    greatest: tuple[PositiveInt, ...]


class Graph(Settings):
    sha256: str
    inputs: dict[str, ShapeRange]


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    task: str
    """What the model is for, such as `pollen`. The task's own code reads `settings`."""
    settings: dict[str, Any]
    graphs: dict[PartName, Graph]
    arrays: dict[PartName, str]
    """The SHA-256 of each .npz file."""
