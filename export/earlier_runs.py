"""Exports a run that an earlier exine finished, whose checkpoints today's networks cannot read."""

from pathlib import Path

from exine.core.settings import validated
from exine.export.recipe import RECIPE_FILE
from exine.runtime.inference.bundle import MANIFEST, Bundle, read_bundle, write_bundle
from exine.runtime.pollen.settings import TASK, PollenSettings


def is_earlier_run(run: Path) -> bool:
    """Whether a run is finished, and its bundle has no int8 copies."""
    if not ((run / RECIPE_FILE).is_file() and (run / "bundle" / MANIFEST).is_file()):
        return False
    bundle = read_bundle(run / "bundle", TASK)
    return bundle.graph_files == bundle.float_graph_files


def export_earlier_run(run: Path, out: Path, threshold: float | None) -> Bundle:
    """Copies the run's bundle, with any new threshold."""
    bundle = read_bundle(run / "bundle", TASK)
    values = bundle.settings(PollenSettings).model_dump()
    if threshold is not None:
        values["pollen_threshold"] = threshold
    settings = validated(PollenSettings, values, "The threshold")
    arrays = {name: bundle.arrays(name) for name in bundle.manifest.arrays}
    return write_bundle(out, TASK, settings, bundle.graph_files, bundle.card, arrays)
