import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from exine.core.boxes import iou, pair_best_first
from exine.runtime.store.scans.rescans import _SAME_GRAIN_IOU, _pairs


def boxes(random, count):
    corners = random.integers(0, 150, (count, 2))
    return np.hstack([corners, corners + random.integers(10, 60, (count, 2))]).astype(float)


@given(st.integers(0, 1000), st.integers(0, 30), st.integers(0, 30))
def test_comparing_neighbours_pairs_grains_as_comparing_all_does(seed, old_count, new_count):
    random = np.random.default_rng(seed)
    old, new = boxes(random, old_count), boxes(random, new_count)
    assert _pairs(old, new) == pair_best_first(iou(old, new), _SAME_GRAIN_IOU)
