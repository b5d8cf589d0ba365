"""Which network runs on which candidate, with networks whose outputs depend on a box's width."""

import numpy as np
import pytest

from exine.runtime.inference.bundle import read_bundle
from exine.runtime.pollen.boundary import fit_boundary
from exine.runtime.pollen.classifier import FILTER_EMBEDDING_WEIGHT, GrainClassifier, Taught
from exine.runtime.pollen.crop_networks import CropFeatures, Embedder
from exine.runtime.pollen.head import Examples, fit_head
from exine.runtime.pollen.interface import Detections
from exine.runtime.pollen.model import SHIPPED
from exine.runtime.pollen.settings import TASK, DetectorSettings, PollenSettings

SETTINGS = PollenSettings(
    detector=DetectorSettings(output="centres", um_per_px=1, least_score=0.1),
    pollen_threshold=0.5,
    detector_weight=0,
    taxa=("Alnus", "Betula"),
)


class ByWidth:
    def __init__(self, log_odds, features=None, one_view_features=None):
        self.log_odds, self.features = np.array(log_odds, float), features
        self.one_view_features = features if one_view_features is None else one_view_features
        self.asked = []

    def views_of(self, pictures, boxes, um_per_px):
        self.widths = boxes[:, 2].astype(int)
        return self

    def run(self, asked, most_views=None):
        widths = self.widths[list(asked)]
        self.asked.append((most_views, widths.tolist()))
        features = self.one_view_features if most_views == 1 else self.features
        found = np.zeros((len(widths), 0)) if features is None else np.array(features)[widths]
        return CropFeatures(self.log_odds[widths], found)


def labels(classifier, count):
    boxes = np.array([[0, 0, width, 1] for width in range(count)], float)
    results = classifier.classify([None] * count, Detections(boxes, np.full(count, 0.5)), 1)
    return [result.label for result in results]


def test_the_embedder_decides_only_borderline_candidates():
    pollen_filter, embedder = ByWidth([6, 0.5, -0.5, -6]), ByWidth([-9, -9, 9, 9])
    assert labels(GrainClassifier(SETTINGS, pollen_filter, embedder, None), 4) == [
        *("unidentified", "not-pollen"),
        *("unidentified", "not-pollen"),
    ]
    assert embedder.asked == [(1, [1, 2])]
    assert pollen_filter.asked == [(1, [0, 1, 2, 3]), (2, [0, 1, 2]), (None, [1, 2])]


@pytest.mark.parametrize("name", ["Alnus", "Betula"])
def test_a_close_call_in_one_view_is_decided_from_all_views(name):
    places = {"Alnus": [0.5, 0.0], "Betula": [-0.5, 0.0]}
    taught = np.repeat(list(places), 10)
    alders = np.random.default_rng(0).normal(places["Alnus"], 0.3, (10, 2))
    examples = Examples(np.vstack([alders, -alders]), np.ones(20), taught)
    head, _ = fit_head(examples, SETTINGS.taxa)
    embedder = ByWidth([6, 6], [places["Alnus"], places[name]], [places["Alnus"], [0, 0]])
    classifier = GrainClassifier(
        SETTINGS, ByWidth([6, 6]), embedder, Taught(fit_boundary(examples)[0], head)
    )
    assert labels(classifier, 2) == ["Alnus", name]
    assert embedder.asked == [(1, [0, 1]), (None, [1])]


def test_plain_debris_costs_one_view_unless_it_resembles_a_grain_that_teaching_recovered():
    recovered, debris = [1.0, 0.0], [-1.0, 0.0]
    features = np.hstack([np.zeros((8, 1)), np.tile(recovered, (8, 1)) * FILTER_EMBEDDING_WEIGHT])
    examples = Examples(features, np.full(8, np.tanh(-8 / 2)), np.repeat(SETTINGS.taxa[:1], 8))
    taught = Taught(fit_boundary(examples)[0], fit_head(examples, SETTINGS.taxa[:1])[0])
    pollen_filter = ByWidth([-8, -8], [recovered, debris])
    embedder = ByWidth([-8, -8], [[0.0], [0.0]])
    classifier = GrainClassifier(SETTINGS, pollen_filter, embedder, taught)
    assert labels(classifier, 2) == ["Alnus", "not-pollen"]
    assert pollen_filter.asked == [(1, [0, 1]), (2, [0])]
    assert all(asked == [0] for _, asked in embedder.asked)


def test_a_second_run_computes_only_the_missing_views_and_gives_the_same_results():
    bundle, shown = read_bundle(SHIPPED, TASK), []
    network = bundle.network("describer", threads=1, device="cpu")

    class Counting:
        def run(self, inputs):
            shown.append(len(inputs["crops"]))
            return network.run(inputs)

    embedder = Embedder(Counting(), bundle.graph("describer"))
    pictures = np.random.default_rng(0).integers(0, 255, (3, 90, 90, 3), np.uint8)
    boxes = np.array([[20, 20, 50 + 10 * index, 70] for index in range(3)], float)
    views = embedder.views_of(pictures, boxes, 0.5)
    views.run([0, 2], 1)
    second = views.run([1, 2])
    assert shown == [2, 3 + 2]
    first = embedder.views_of(pictures[1:], boxes[1:], 0.5).run([0, 1])
    np.testing.assert_allclose(second.log_odds, first.log_odds, atol=1e-4)
    np.testing.assert_allclose(second.features, first.features, atol=1e-5)
