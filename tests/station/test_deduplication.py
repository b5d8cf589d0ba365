import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from exine.core.findings import Candidate
from exine.core.geometry import Rect
from exine.runtime.station.scan.deduplication import GrainDeduplicator
from exine.runtime.station.scan.plan import ScanSettings, plan_scan

DEPOSIT = Rect(0, 0, 1.2, 0.9)


def seen_at(x_mm, y_mm, size_um, name):
    return Candidate(-1, x_mm, y_mm, 0, size_um, size_um, name, 1, np.zeros(0), (), 0, 1, 1)


@given(seed=st.integers(0, 10**6), overlap_um=st.floats(50, 120), restart_at=st.integers(0, 20))
def test_a_grain_counts_once_though_each_field_misplaces_it(seed, overlap_um, restart_at):
    rng = np.random.default_rng(seed)
    settings = ScanSettings(pattern="whole", overlap_um=overlap_um)
    fields = plan_scan(settings, DEPOSIT, (0.32, 0.256), slide_id=1).fields
    # A grid of touching grains puts many on borders and corners.
    grid_mm = np.mgrid[0.02:1.17:0.026, 0.02:0.87:0.026].reshape(2, -1).T + rng.uniform(0, 0.01, 2)
    grains_mm = grid_mm[rng.random(len(grid_mm)) < 0.3]
    deduplicator, recorded = GrainDeduplicator(fields, overlap_um), []
    for step, index in enumerate(rng.permutation(len(fields))):
        if step == restart_at:
            deduplicator = GrainDeduplicator(fields, overlap_um)
            deduplicator.remember(recorded)
        view = fields[index].grown(overlap_um / 2000)
        seen = [
            seen_at(*(at_mm + rng.uniform(-0.003, 0.003, 2)), rng.uniform(22, 30), name)
            for name, at_mm in enumerate(grains_mm)
            if view.holds(*at_mm)
        ]
        recorded += deduplicator.claim(index, seen)
    assert sorted(each.label for each in recorded) == list(range(len(grains_mm)))
    assert all(fields[each.owner_field].holds(each.x_mm, each.y_mm) for each in recorded)


def test_a_small_grain_on_a_large_one_is_not_taken_for_it():
    deduplicator = GrainDeduplicator([Rect(0, 0, 0.2, 0.2), Rect(0.2, 0, 0.4, 0.2)], overlap_um=80)
    large, small = seen_at(0.199, 0.1, 70, "large"), seen_at(0.203, 0.1, 15, "small")
    assert [each.label for each in deduplicator.claim(0, [large])] == ["large"]
    assert [each.label for each in deduplicator.claim(1, [small])] == ["small"]


def test_a_large_grain_counts_once_though_its_cut_views_disagree():
    fields = [Rect(0, 0, 0.2, 0.2), Rect(0.2, 0, 0.4, 0.2)]
    # Each field places the centre in its own area, or each in the other's.
    for first_mm, second_mm in ((0.18, 0.22), (0.225, 0.18)):
        deduplicator = GrainDeduplicator(fields, overlap_um=80)
        assert len(deduplicator.claim(0, [seen_at(first_mm, 0.1, 140, "Picea")])) == 1
        assert not deduplicator.claim(1, [seen_at(second_mm, 0.1, 110, "Picea")])


def test_a_rejected_part_of_a_large_grain_does_not_hide_the_whole():
    deduplicator = GrainDeduplicator([Rect(0, 0, 0.2, 0.2), Rect(0.2, 0, 0.4, 0.2)], overlap_um=80)
    deduplicator.claim(0, [seen_at(0.205, 0.1, 90, "not-pollen")])
    assert len(deduplicator.claim(1, [seen_at(0.21, 0.1, 130, "Picea")])) == 1
