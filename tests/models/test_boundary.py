"""What teaching may and may not do to the answer to "is it pollen?"."""

import numpy as np
import pytest

from exine.runtime.pollen.boundary import fit_boundary
from exine.runtime.pollen.head import Examples, joined

DIMENSIONS = 60


def cloud(rng, count, place, margin, label):
    """Kinds lie as near to each other as real ones of one laboratory do."""
    features = rng.normal(0, 0.06, (count, DIMENSIONS)) + 0.4 * np.eye(DIMENSIONS)[place]
    return Examples(features, np.tanh(rng.normal(margin, 2, count) / 2), np.full(count, label))


def grains(rng, count):
    return cloud(rng, count, 0, 1.5, "Betula")


def debris(rng, count):
    return cloud(rng, count, 1, -4, "not-pollen")


def accepted(boundary, examples):
    return (boundary.corrected(examples.descriptions, examples.margins) >= 0).sum()


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def test_pollen_alone_does_not_make_pollen_of_debris(rng):
    boundary, held_out = fit_boundary(grains(rng, 200))[0], debris(rng, 2000)
    assert accepted(boundary, held_out) <= (held_out.margins >= 0).sum() + 2


@pytest.mark.parametrize("scale", [1, 2])
def test_a_taxon_that_is_mostly_missed_is_gained_and_distant_debris_is_not(rng, scale):
    kinds = [cloud(rng, count, 0, -1, "Pinus") for count in (30, 200)]
    far = debris(rng, 500)
    kinds.append(far._replace(descriptions=far.descriptions + 0.7 * np.eye(DIMENSIONS)[2]))
    taught, pollen, others = (it._replace(descriptions=scale * it.descriptions) for it in kinds)
    boundary, _ = fit_boundary(taught)
    assert accepted(boundary, pollen) > 0.7 * 200 > (pollen.margins >= 0).sum()
    assert accepted(boundary, others) <= (others.margins >= 0).sum() + 2


def test_false_grains_alone_do_not_cut_the_pollen(rng):
    false = debris(rng, 1000)
    boundary, held_out = fit_boundary(false.take(false.margins >= 0))[0], grains(rng, 1000)
    assert accepted(boundary, held_out) >= 0.9 * (held_out.margins >= 0).sum()


def test_with_rejects_missed_pollen_is_found_and_no_more_debris_accepted(rng):
    boundary, left_out = fit_boundary(grains(rng, 200), debris(rng, 400))
    pollen, others = grains(rng, 500), debris(rng, 2000)
    assert (pollen.margins >= 0).mean() < 0.85
    assert accepted(boundary, pollen) > 0.95 * 500
    assert accepted(boundary, others) <= (others.margins >= 0).sum()
    assert left_out.mean() == pytest.approx(accepted(boundary, pollen) / 500, abs=0.05)


def test_presumed_debris_that_the_model_accepts_teaches_nothing(rng):
    taught, rejects, accepted_grains = grains(rng, 60), debris(rng, 60), cloud(rng, 60, 0, 12, "")
    wrong = accepted_grains._replace(labels=np.full(60, "not-pollen"))
    with_wrong, _ = fit_boundary(taught, joined([rejects, wrong]))
    np.testing.assert_allclose(with_wrong.weights, fit_boundary(taught, rejects)[0].weights)


def test_examples_of_which_the_model_is_certain_leave_it_as_it_is(rng):
    certain = grains(rng, 3)._replace(opinions=np.ones(3))
    boundary, left_out = fit_boundary(certain)
    assert left_out.all()
    assert boundary.corrected(certain.descriptions, np.full(3, -1.0)).tolist() == [-1] * 3
