"""Trains the detector, then the pollen filter on what the detector proposes, then the embedder.

In bundles and options, the pollen filter is called `judge` and the embedder `describer`.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.export.recipe import RECIPE_FILE, Recipe
from exine.export.sources import Sources, prepare_material
from exine.export.synthesis.crops import CropComposer
from exine.export.synthesis.material import Material
from exine.export.synthesis.mining import with_hard_cases
from exine.export.training import detector, embedder, packing, pollen_filter
from exine.export.training.backbone import freeze_filters
from exine.export.training.loop import Progress, adamw_cosine, save_checkpoint, train
from exine.export.training.onnx_graphs import load_graph_weights
from exine.runtime.inference.bundle import GraphFile, read_bundle
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork
from exine.runtime.pollen.crops import central_object
from exine.runtime.pollen.detector import Detector
from exine.runtime.pollen.model import SHIPPED
from exine.runtime.pollen.preprocessing import CROP_PX, cut_crop
from exine.runtime.pollen.settings import TASK

PEAK_RATES = {"detector": 2e-3, "judge": 1.5e-3, "describer": 2e-3}
FINE_TUNING_RATE_SHARE = 0.6
"""Weights that have already learnt pollen are moved more slowly."""

COARSE_SHARE, COARSE_PX = 0.55, 64
"""The pollen filter spends its first steps on small crops, which cost half as much."""

CROPS_PER_TAXON = 40
LEAST_TAXA = 10

TEXTURE_BATCH, TEXTURE_PASSES = 128, 20
TEXTURE_CROPS_PER_FILTER_STEP = 2

AnyNetwork = TypeVar(
    "AnyNetwork",
    detector.DetectorNetwork,
    pollen_filter.PollenFilterNetwork,
    embedder.EmbedderNetwork,
)


def _is_todays_embedder(graph: GraphFile) -> bool:
    """Earlier bundles hold another frozen network, so the shipped one takes its place."""
    try:
        load_graph_weights(embedder.EmbedderNetwork(), graph.path)
    except InputError:
        return False
    return True


class TrainingRun:
    """Makes a model's three networks from a recipe, in a folder that it owns.

    Each finished network is saved there and not made again, and an unfinished one resumes.
    It runs on the command's own thread.
    """

    def __init__(self, folder: Path, recipe: Recipe, sources: Sources) -> None:
        self._folder, self._recipe, self._sources = folder, recipe, sources
        if not (recipe.start_from or (recipe.detector_steps and recipe.judge_steps)):
            raise InputError("With 0 steps a network would stay untrained. Give --start-from.")
        self._start = read_bundle(recipe.start_from, TASK).graph_files if recipe.start_from else {}
        if (start := self._start.get("describer")) and not _is_todays_embedder(start):
            self._start["describer"] = read_bundle(SHIPPED, TASK).graph_files["describer"]
        self._material = cache(lambda: prepare_material(sources, recipe))

    def complete(self, progress_of: Callable[[str], Progress]) -> None:
        if not self._is_done("detector"):
            self._keep("detector", self._trained_detector(progress_of("detector")))
        graph = packing.export_part(self._folder, "detector")
        trained = Detector(OnnxRuntimeNetwork(graph.path), graph.inputs, packing.SETTINGS.detector)
        hard_material = cache(
            lambda: with_hard_cases(
                self._material(), trained, np.random.default_rng(self._recipe.seed)
            )
        )
        if not self._is_done("judge"):
            self._keep("judge", self._trained_pollen_filter(hard_material, progress_of("judge")))
        if not self._is_done("describer"):
            network = self._fitted_embedder(trained)
            if self._recipe.judge_steps or "describer" not in self._start:
                self._train_texture_classifier(network, hard_material(), progress_of("describer"))
            self._keep("describer", network)
        if not (self._folder / packing.SAMPLES_FILE).exists():
            packing.save_samples(self._folder, self._material(), self._recipe)

    def _trained_detector(self, progress: Progress) -> nn.Module:
        network, material = self._starting(detector.DetectorNetwork, "detector"), self._material()
        self._begin()
        steps = self._recipe.detector_steps
        self._train(
            "detector",
            network,
            lambda rng: detector.batch_loss(network, material, rng),
            steps,
            progress,
        )
        return network

    def _trained_pollen_filter(
        self, hard_material: Callable[[], Material], progress: Progress
    ) -> nn.Module:
        network, steps = (
            self._starting(pollen_filter.PollenFilterNetwork, "judge"),
            self._recipe.judge_steps,
        )
        if not steps:
            return network
        material = hard_material()
        trainer = pollen_filter.PollenFilterTrainer(network, material.labels)
        coarse_steps = 0 if "judge" in self._start else COARSE_SHARE * steps

        def batch_loss(rng: np.random.Generator) -> Tensor:
            is_early = trainer.batches_seen < coarse_steps
            composer = CropComposer(material, rng, COARSE_PX if is_early else CROP_PX)
            return trainer.loss([composer.crop() for _ in range(pollen_filter.BATCH)])

        self._train("judge", trainer, batch_loss, steps, progress)
        return network

    def _fitted_embedder(self, trained: Detector) -> embedder.EmbedderNetwork:
        network = self._starting(embedder.EmbedderNetwork, "describer")
        by_taxon = defaultdict(list)
        for crop_set in self._sources.crop_sets:
            for labelled in crop_set:
                if labelled.label not in (UNIDENTIFIED, NOT_POLLEN):
                    by_taxon[labelled.label].append(labelled)
        crops, labels = [], []
        if len(by_taxon) >= LEAST_TAXA:
            for of_taxon in by_taxon.values():
                for labelled in of_taxon[:: 1 + len(of_taxon) // (CROPS_PER_TAXON + 1)]:
                    picture, um_per_px = labelled.read()
                    box = central_object(picture, um_per_px, trained).boxes[0]
                    crops.append(cut_crop(picture, box, embedder.CROP_PX))
                    labels.append(labelled.label)
        elif "describer" not in self._start:
            composer = CropComposer(self._material(), np.random.default_rng(1), embedder.CROP_PX)
            composed = [composer.crop() for _ in range(min(2000, self._recipe.drawn_debris))]
            crops, labels = [crop.picture for crop in composed], [crop.label for crop in composed]
        if crops:
            network.fit(crops, labels)
        return network

    def _train_texture_classifier(
        self, network: embedder.EmbedderNetwork, material: Material, progress: Progress
    ) -> None:
        composer = CropComposer(material, np.random.default_rng(2), embedder.CROP_PX)
        batches = 1 + TEXTURE_CROPS_PER_FILTER_STEP * self._recipe.judge_steps // 16
        rows = torch.cat(
            [network.rows([composer.crop() for _ in range(16)]) for _ in range(batches)]
        )
        # These steps take seconds, and an earlier exine's checkpoint would not fit.
        self._checkpoint("describer").unlink(missing_ok=True)
        self._train(
            "describer",
            network.opinion,
            lambda rng: network.opinion.loss(rows[rng.integers(len(rows), size=TEXTURE_BATCH)]),
            TEXTURE_PASSES * len(rows) // TEXTURE_BATCH,
            progress,
        )

    def _starting(self, kind: type[AnyNetwork], part: str) -> AnyNetwork:
        torch.manual_seed(self._recipe.seed)
        network = kind(pretrained=part not in self._start)
        if part in self._start:
            load_graph_weights(network, self._start[part].path)
            # The detector's filters must still learn to reach across the largest grains.
            freeze_filters(network.stages, depthwise=part != "detector")
        return network

    def _train(
        self,
        part: str,
        network: nn.Module,
        batch_loss: Callable[[np.random.Generator], Tensor],
        steps: int,
        progress: Progress,
    ) -> None:
        network.to(memory_format=torch.channels_last)
        solver = adamw_cosine(
            network,
            steps,
            PEAK_RATES[part] * (FINE_TUNING_RATE_SHARE if part in self._start else 1),
        )
        train(network, batch_loss, solver, self._checkpoint(part), progress, self._recipe.seed)

    def _checkpoint(self, part: str) -> Path:
        return self._folder / f"{part}-checkpoint.pt"

    def _begin(self) -> None:
        """Records the recipe. Called after the pictures are read, so that a slip leaves no run."""
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / RECIPE_FILE).write_text(
            self._recipe.model_dump_json(indent=2), encoding="utf-8"
        )

    def _is_done(self, part: str) -> bool:
        return packing.weights_path(self._folder, part).exists()

    def _keep(self, part: str, network: nn.Module) -> None:
        save_checkpoint({"network": network.state_dict()}, packing.weights_path(self._folder, part))
