"""Keeps what a run was begun with, so that it resumes only under the same, and exports it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from exine.core.errors import InputError
from exine.export.paper.recipe import Method, PaperDetectorRecipe
from exine.export.paper.windows import Field
from exine.export.recipe import check_resumable
from exine.runtime.inference.bundle import Bundle, read_bundle, write_bundle
from exine.runtime.pollen.settings import TASK, PollenSettings

RECORD_FILE = "paper-recipe.txt"


def begin_or_resume(
    run: Path, method: Method, fields: Sequence[Field], recipe: PaperDetectorRecipe
) -> None:
    """Records a new run's recipe, or checks an old one's. Only the threshold may change."""
    digest = hashlib.sha256()
    for picture, boxes in fields:
        digest.update(picture.tobytes() + boxes.tobytes())
    values = {"method": method, "fields": digest.hexdigest()}
    values |= recipe.model_dump(exclude={"threshold"})
    lines = [f"{name} = {value}" for name, value in values.items()]
    record = run / RECORD_FILE

    def changed() -> list[str]:
        earlier = record.read_text(encoding="utf-8", errors="replace").splitlines()
        return [name for name, line in zip(values, lines, strict=True) if line not in earlier]

    check_resumable(record, changed)
    if not record.exists():
        run.mkdir(parents=True, exist_ok=True)
        record.write_text("\n".join(lines) + "\n", encoding="utf-8")


def export_paper_run(run: Path, out: Path, threshold: float | None) -> Bundle:
    """Copies a run's bundle, with any new threshold. Training has already checked the graphs."""
    if not (run / "bundle").exists():
        raise InputError(f"{run} is unfinished. Repeat its `exine model train` command.")
    bundle = read_bundle(run / "bundle", TASK)
    settings = bundle.settings(PollenSettings)
    if threshold is not None:
        detector = settings.detector.model_copy(update={"least_score": threshold})
        settings = PollenSettings(detector=detector, pollen_threshold=threshold)
    arrays = {name: bundle.arrays(name) for name in bundle.manifest.arrays}
    return write_bundle(out, TASK, settings, bundle.graph_files, bundle.card, arrays)
