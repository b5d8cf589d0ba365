"""Loads a pollen bundle as a `GrainModel`, and installs the one that a station uses."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.runtime.inference.bundle import (
    Bundle,
    check_replaceable,
    copy_bundle,
    displaced,
    read_bundle,
)
from exine.runtime.inference.device import Device
from exine.runtime.inference.manifest import Graph
from exine.runtime.inference.network import Network
from exine.runtime.inference.threads import limit_threads
from exine.runtime.pollen.boundary import Boundary, fit_boundary
from exine.runtime.pollen.classifier import GrainClassifier, Taught
from exine.runtime.pollen.crop_networks import Embedder, PollenFilter
from exine.runtime.pollen.crops import central_object
from exine.runtime.pollen.detector import open_detector
from exine.runtime.pollen.head import Examples, Head
from exine.runtime.pollen.interface import Classification, Detections, GrainModel
from exine.runtime.pollen.settings import TASK, PollenSettings

SHIPPED = Path(__file__).with_name("shipped")


class PollenModel:
    """A loaded pollen bundle: a detector, then any pollen filter, embedder and taught head.

    It owns the open networks. In a scan, the analysis thread calls it.
    """

    def __init__(
        self, folder: Path | None = None, *, threads: int = 1, device: Device = "auto"
    ) -> None:
        self.bundle = read_bundle(Path(folder or SHIPPED), TASK)
        self.settings = self.bundle.settings(PollenSettings)
        self._detector = open_detector(self.bundle, self.settings.detector, threads, device)

        def opened(name: str) -> tuple[Network, Graph]:
            network = self.bundle.network(name, threads=threads, device=device)
            return network, self.bundle.graph(name)

        # A bundle names the pollen filter "judge", and the embedder "describer".
        parts = self.bundle.manifest.graphs.keys() | self.bundle.manifest.arrays.keys()
        self._classifier = GrainClassifier(
            self.settings,
            PollenFilter(*opened("judge")) if "judge" in parts else None,
            Embedder(*opened("describer")) if "describer" in parts else None,
            _read_taught(self.bundle) if "head" in parts else None,
        )

    @property
    def identity(self) -> str:
        return self.bundle.identity

    @property
    def embedding_network(self) -> str:
        graph = self.bundle.manifest.graphs.get("judge")
        return graph.sha256 if graph else ""

    @property
    def taxa(self) -> tuple[str, ...]:
        return self.settings.taxa

    def detect(self, picture: Picture, um_per_px: float) -> Detections:
        return self._detector.detect(picture, um_per_px)

    def classify(
        self, pictures: Sequence[Picture], candidates: Detections, um_per_px: float
    ) -> list[Classification]:
        if not len(candidates.boxes):
            return []
        return self._classifier.classify(pictures, candidates, um_per_px)

    def is_one_grain(
        self, pictures: Sequence[Picture], groups: Detections, um_per_px: float
    ) -> list[bool]:
        return self._classifier.is_one_grain(pictures, groups, um_per_px)

    def name(self, crop: Picture, um_per_px: float) -> Classification:
        """Classifies the one object near a crop's centre."""
        return self.classify([crop], central_object(crop, um_per_px, self._detector), um_per_px)[0]

    def example(self, crop: Picture, um_per_px: float, label: str) -> Examples:
        """A crop's features and label, as one training example for the head."""
        if not self._classifier.embedder:
            raise InputError(
                f"The model in {self.bundle.folder} is a detector alone, and cannot be taught."
            )
        found = central_object(crop, um_per_px, self._detector)
        return self._classifier.example(crop, found, um_per_px, label)


def _read_taught(bundle: Bundle) -> Taught:
    head = bundle.arrays("head")
    if "boundary" in bundle.manifest.arrays:
        return Taught(Boundary(**bundle.arrays("boundary")), Head(**head))
    # Version 0.1.0 stored weights that accept debris, so its examples are fitted again.
    del head["pollen_weights"]
    return Taught(fit_boundary(Examples(**bundle.arrays("examples")))[0], Head(**head))


def load_model(
    folder: Path | None = None, *, threads: int = 1, device: Device = "auto"
) -> GrainModel:
    """Loads the bundle in a folder, or else the shipped one, and holds the process to `threads`."""
    model = PollenModel(folder, threads=threads, device=device)
    limit_threads(threads)
    return model


def bundle_folder(given: Path) -> Path:
    """`shipped` names the shipped bundle, unless there is a folder of that name."""
    return SHIPPED if str(given) == "shipped" and not given.exists() else given


def model_in_use(data_dir: Path) -> Path | None:
    """The bundle that `exine model use` installed, if any."""
    folder = data_dir / "model"
    return next((each for each in (folder, displaced(folder)) if each.exists()), None)


def former_model(data_dir: Path, identity: str) -> Path:
    return data_dir / "former-models" / identity


def use_model(folder: Path, data_dir: Path) -> Bundle:
    """Installs a copy, once the model has been seen to run.

    The model that it replaces may be the only copy of what was taught, so that is kept too.
    """
    model = PollenModel(folder, device="cpu")
    model.name(np.full((64, 64, 3), 200, np.uint8), 0.5)
    if current := model_in_use(data_dir):
        try:
            former = read_bundle(current, TASK)
            copy_bundle(former, former_model(data_dir, former.identity))
            check_replaceable(current)
        except InputError:  # It is damaged, or holds other files too.
            aside = former_model(data_dir, f"set-aside-{uuid.uuid4().hex[:8]}")
            aside.parent.mkdir(exist_ok=True)
            current.rename(aside)
    return copy_bundle(model.bundle, data_dir / "model")
