import cv2
import numpy as np
import pytest

from exine.runtime.pollen.head import Examples, fit_head, joined
from exine.runtime.pollen.rim import RIM_FEATURES, rim_harmonics


def fitted(features, rims, labels, taxa):
    return fit_head(Examples(features, np.ones(len(labels)), labels, rims), taxa)[0]


def porate_grain(pores, rng):
    """A crop as `cut_crop` gives it, with a dark arc under each pore."""
    crop = np.full((96, 96, 3), 200, np.uint8)
    centre, radius = 48 + rng.integers(-2, 3, 2), int(rng.integers(31, 36))
    cv2.circle(crop, centre.tolist(), radius, (170, 130, 150), -1)
    for angle in rng.uniform(0, 7) + np.arange(pores) * 2 * np.pi / pores:
        place = centre + (radius - 9) * np.array([np.cos(angle), np.sin(angle)])
        cv2.circle(crop, np.rint(place).astype(int).tolist(), 7, (90, 60, 70), 2)
    cv2.circle(crop, centre.tolist(), radius, (60, 40, 50), 3)
    return np.clip(crop + rng.normal(0, 4, crop.shape), 0, 255).astype(np.uint8)


def test_taxa_that_differ_only_in_their_number_of_pores_are_told_apart():
    rng, taxa = np.random.default_rng(0), ("3", "4", "5")
    labels = np.tile(taxa, 30)
    rims = np.array([rim_harmonics(porate_grain(int(label), rng)) for label in labels])
    features = rng.normal(0, 0.02, (90, 200))
    head = fitted(features[:45], rims[:45], labels[:45], taxa)
    assert np.mean(head.decide(features[45:], taxa, rims[45:]).names == labels[45:]) > 0.95


@pytest.mark.parametrize("turn", [np.rot90, np.fliplr])
def test_rim_harmonics_do_not_depend_on_how_the_grain_lies(turn):
    crop = porate_grain(3, np.random.default_rng(1))
    np.testing.assert_allclose(rim_harmonics(turn(crop).copy()), rim_harmonics(crop), atol=0.02)


@pytest.mark.parametrize("value", [0, 200, 255])
def test_an_empty_crop_has_no_harmonics(value):
    rim = rim_harmonics(np.full((96, 96, 3), value, np.uint8))
    np.testing.assert_allclose(rim, np.zeros(RIM_FEATURES), atol=0.05)


def overlapping_taxa(common, rare, rng):
    features = rng.normal(0, 0.1, (common + rare, 30))
    features[common:, 0] += 0.35
    return features, np.repeat(["common", "rare"], [common, rare])


def test_rims_that_tell_nothing_are_left_out():
    rng = np.random.default_rng(0)
    features, labels = overlapping_taxa(50, 50, rng)
    head = fitted(features, rng.normal(0, 0.3, (100, 75)), labels, ("common", "rare"))
    assert not head.uses_rims


def test_a_rarely_taught_taxon_keeps_its_grains_and_takes_few_of_a_common_one():
    rng, taxa = np.random.default_rng(0), ("common", "rare")
    features, labels = overlapping_taxa(600, 20, rng)
    head = fitted(features, None, labels, taxa)
    features, labels = overlapping_taxa(500, 500, rng)
    is_rare = np.array(head.decide(features, taxa).names) == "rare"
    assert is_rare[labels == "rare"].mean() > 0.8
    assert is_rare[labels == "common"].mean() < 0.05


def test_examples_stored_without_rims_can_be_taught_with_new_ones():
    rng, taxa = np.random.default_rng(0), ("common", "rare")
    features, labels = overlapping_taxa(30, 30, rng)
    new = Examples(features, np.ones(60), labels, rng.normal(0, 0.3, (60, RIM_FEATURES)))
    stored = Examples(**new._replace(rims=None).take(np.arange(30)).arrays())
    head, left_out = fit_head(joined([stored, new.take(np.arange(30, 60))]), taxa)
    assert not head.uses_rims
    assert np.mean(left_out == labels) > 0.8
