"""Who is asked about which candidate, with networks that answer by a candidate's width."""

import numpy as np
import pytest

from exine.runtime.inference.bundle import read_bundle
from exine.runtime.pollen.classifier import GrainClassifier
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
    def __init__(self, log_odds, features=None, glanced=None):
        self.log_odds, self.features = np.array(log_odds, float), features
        self.glanced = features if glanced is None else glanced
        self.asked = []

    def inspect(self, pictures, boxes, um_per_px):
        self.widths = boxes[:, 2].astype(int)
        return self

    def look(self, asked, glance=False):
        widths = self.widths[list(asked)]
        self.asked.append((glance, widths.tolist()))
        features = self.glanced if glance else self.features
        found = np.zeros((len(widths), 0)) if features is None else np.array(features)[widths]
        return CropFeatures(self.log_odds[widths], found)


def labels(panel, count):
    boxes = np.array([[0, 0, width, 1] for width in range(count)], float)
    verdicts = panel.verdicts([None] * count, Detections(boxes, np.full(count, 0.5)), 1)
    return [verdict.label for verdict in verdicts]


def test_the_second_opinion_decides_only_what_the_judge_doubts():
    judge, describer = ByWidth([6, 0.5, -0.5, -6]), ByWidth([-9, -9, 9, 9])
    assert labels(GrainClassifier(SETTINGS, judge, describer, None), 4) == [
        *("unidentified", "not-pollen"),
        *("unidentified", "not-pollen"),
    ]
    assert describer.asked == [(False, [1, 2])]


@pytest.mark.parametrize("name", ["Alnus", "Betula"])
def test_a_close_call_at_a_glance_is_decided_from_every_side(name):
    places = {"Alnus": [0.5, 0.0], "Betula": [-0.5, 0.0]}
    taught = np.repeat(list(places), 10)
    alders = np.random.default_rng(0).normal(places["Alnus"], 0.3, (10, 2))
    examples = Examples(np.vstack([alders, -alders]), np.ones(20), taught)
    head, _ = fit_head(examples, examples.take(np.arange(0)), SETTINGS.taxa)
    describer = ByWidth([6, 6], [places["Alnus"], places[name]], [places["Alnus"], [0, 0]])
    assert labels(GrainClassifier(SETTINGS, ByWidth([6, 6]), describer, head), 2) == ["Alnus", name]
    assert describer.asked == [(True, [0, 1]), (False, [1])]


def test_a_second_look_shows_only_the_other_views_and_answers_as_a_first_would():
    bundle, shown = read_bundle(SHIPPED, TASK), []
    network = bundle.network("describer", threads=1, device="cpu")

    class Counting:
        def run(self, inputs):
            shown.append(len(inputs["crops"]))
            return network.run(inputs)

    describer = Embedder(Counting(), bundle.graph("describer"))
    pictures = np.random.default_rng(0).integers(0, 255, (3, 90, 90, 3), np.uint8)
    boxes = np.array([[20, 20, 50 + 10 * index, 70] for index in range(3)], float)
    inspection = describer.inspect(pictures, boxes, 0.5)
    inspection.look([0, 2], glance=True)
    second = inspection.look([1, 2])
    assert shown == [2, 3 + 2]
    first = describer.inspect(pictures[1:], boxes[1:], 0.5).look([0, 1])
    np.testing.assert_allclose(second.log_odds, first.log_odds, atol=1e-4)
    np.testing.assert_allclose(second.features, first.features, atol=1e-5)
