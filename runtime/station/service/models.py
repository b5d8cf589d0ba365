"""A new scan takes the model in use. A resumed one takes the model that it began with."""

from contextlib import suppress
from pathlib import Path

from exine.core.errors import InputError
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.pollen.model import SHIPPED, former_model, load_model, model_in_use
from exine.runtime.station.config import AnalysisSettings


class ModelCache:
    def __init__(self, data_dir: Path, chosen: Path | None) -> None:
        self._data_dir, self._chosen = data_dir, chosen
        self._loaded: dict[tuple[str, AnalysisSettings], GrainModel] = {}

    def __call__(self, analysis: AnalysisSettings, begun_with: str | None) -> GrainModel:
        folder = self._chosen or model_in_use(self._data_dir) or SHIPPED
        for former in (former_model(self._data_dir, begun_with), SHIPPED) if begun_with else ():
            with suppress(InputError):
                if read_bundle(former, None).identity == begun_with:
                    folder = former
        key = read_bundle(folder, None).identity, analysis
        if key not in self._loaded:
            self.unload()  # A GPU may not hold two.
            self._loaded[key] = load_model(folder, threads=analysis.threads, device=analysis.device)
        return self._loaded[key]

    def unload(self) -> None:
        self._loaded.clear()
