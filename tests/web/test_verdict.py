import random

import pytest

from exine.runtime.web.teaching.verdict import Answers, judge

GRAIN, DEBRIS = "unidentified", "not-pollen"
TAXA = ["Betula", "Alnus", "Poaceae"]


def test_a_gain_on_doubtful_reviews_does_not_hide_a_loss_on_the_common_debris():
    found, let_in = Answers(DEBRIS, GRAIN, True), Answers(DEBRIS, GRAIN, False)
    reviews = [(GRAIN, found)] * 20 + [(DEBRIS, let_in)] * 2
    tape = [(1000, Answers(GRAIN, GRAIN, False)), (20_000, Answers(DEBRIS, DEBRIS, False))]
    assert judge(reviews, [*tape, (10, found)], []).outcome == "better"
    verdict = judge(reviews, [*tape, (10, found), (204, let_in)], [])
    assert verdict.outcome == "worse"
    assert verdict.pollen.new.false_grains == pytest.approx(20)


def test_always_naming_the_commonest_taxon_earns_nothing():
    labels = ["Betula"] * 90 + ["Alnus"] * 10
    verdict = judge([(label, Answers(GRAIN, "Betula", False)) for label in labels], [], [])
    assert (verdict.outcome, verdict.taxon.new_right) == ("worse", pytest.approx(0.9))


@pytest.mark.parametrize(("skill", "fewest", "most"), [(0, 0, 2), (0.9, 190, 200)])
def test_names_are_recommended_for_skill_and_not_for_luck(skill, fewest, most):
    rng, recommended = random.Random(0), 0
    for _ in range(200):
        truths = rng.choices(TAXA, [3, 1, 1], k=60)
        names = [it if rng.random() < skill else rng.choices(TAXA, [3, 1, 1])[0] for it in truths]
        reviews = [(a, Answers(GRAIN, b, False)) for a, b in zip(truths, names, strict=True)]
        recommended += judge(reviews, [], []).outcome == "better"
    assert fewest <= recommended <= most


def test_a_draft_that_nothing_tests_is_not_recommended():
    assert judge([], [], []).outcome == "unproven"


def test_rejections_alone_never_recommend_a_draft():
    dropped = Answers(GRAIN, DEBRIS, True)
    assert judge([(DEBRIS, dropped)] * 12, [(50, dropped)], []).outcome == "unproven"
