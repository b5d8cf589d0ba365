"""What a training run learns from, and for how long. It is kept in the run's folder."""

import json
from collections.abc import Callable
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from exine.core.errors import InputError
from exine.core.settings import Settings, validated

RECIPE_FILE = "recipe.json"


class Recipe(Settings):
    """The options of `exine model train`. `judge_steps` are the pollen filter's."""

    fields: tuple[Path, ...] = ()
    um_per_px: float | None = None
    """The scale of the pictures in `fields`."""
    station: Path | None = None
    """A data folder, for its reviewed fields and grains."""
    grains: tuple[Path, ...] = ()
    no_pollen: tuple[Path, ...] = ()
    hold_out: tuple[str, ...] = ()
    start_from: Path | None = None
    detector_steps: NonNegativeInt = 20_000
    judge_steps: NonNegativeInt = 20_000
    drawn_debris: PositiveInt = 10_000
    seed: NonNegativeInt = 0


def read_recipe(run: Path) -> Recipe:
    path = run / RECIPE_FILE
    if not path.is_file():
        raise InputError(f"{run} is not a training run: it has no {RECIPE_FILE}.")
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from error
    return validated(Recipe, values, path)


def check_run_folder(run: Path, recipe: Recipe) -> None:
    def changed() -> list[str]:
        earlier = read_recipe(run)
        return [name for name, value in recipe if getattr(earlier, name) != value]

    check_resumable(run / RECIPE_FILE, changed)


def check_resumable(record: Path, changed: Callable[[], list[str]]) -> None:
    """Refuses to resume a run with other options, or to start one among other files."""
    run = record.parent
    if not record.exists():
        if run.exists() and any(run.iterdir()):
            raise InputError(f"{run} holds other files. Name a new folder for the run.")
    elif names := changed():
        raise InputError(
            f"{run} was begun with another {', '.join(names)}. Repeat the first command to "
            "resume it, or name a new folder."
        )
