"""Finds the models that a teaching names."""

from collections.abc import Callable
from pathlib import Path

from exine.core.errors import InputError
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.pollen.model import SHIPPED, PollenModel, former_model, model_in_use
from exine.runtime.pollen.settings import TASK

OnProgress = Callable[[str, int, int], None]
"""A callback that takes the activity, the steps done and their total. It may raise StoppedError."""


def identity_in_use(data_dir: Path) -> str | None:
    """The identity of the station's installed model, or None for the shipped one."""
    folder = model_in_use(data_dir)
    return None if folder is None else read_bundle(folder, TASK).identity


def draft_folder(data_dir: Path) -> Path:
    return data_dir / "taught-model"


def folder_of(data_dir: Path, identity: str | None) -> Path:
    if identity is None:
        return SHIPPED
    for folder in (
        former_model(data_dir, identity),
        model_in_use(data_dir),
        draft_folder(data_dir),
    ):
        if folder and folder.exists() and read_bundle(folder, TASK).identity == identity:
            return folder
    raise InputError(f"Model {identity} is no longer in {data_dir}.")


def open_model(data_dir: Path, identity: str | None) -> PollenModel:
    """Loads a model on one CPU thread, which leaves the GPU and the other cores to the scan."""
    return PollenModel(folder_of(data_dir, identity), device="cpu")
