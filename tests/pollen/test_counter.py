import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import exine
from exine.calibration.layers import focus_evidence
from exine.core.boxes import iou, suppress
from exine.runtime.inference.threads import limit_threads
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.fusion import Stack
from support.drawn_stack import drawn_stack

GRAINS = [(60, 60, -14, 24), (170, 130, 0, 40), (260, 200, 16, 18)]


def stack_of(planes, um_per_px):
    stack = Stack(um_per_px)
    for plane in planes:
        stack.add(plane)
    return stack


@pytest.mark.parametrize(
    ("method", "um_per_px"),
    [("fused", 0.25), ("fused", 0.33), ("fused", 0.6), ("every-plane", 0.5)],
)
def test_each_grain_is_found_once_in_its_plane_at_any_scale(method, um_per_px):
    size = {"width_px": int(320 / um_per_px), "height_px": int(256 / um_per_px)}
    planes = drawn_stack(GRAINS, um_per_px=um_per_px, **size)
    found = exine.GrainCounter(um_per_px=um_per_px, threads=1, method=method).count(planes)
    found.sort(key=lambda grain: grain.box)
    truth_um = np.array([(x - d / 2, y - d / 2, x + d / 2, y + d / 2) for x, y, _, d in GRAINS])
    assert [grain.plane for grain in found] == [3, 10, 18]
    assert (
        iou(np.array([grain.box for grain in found]) * um_per_px, truth_um).diagonal() > 0.6
    ).all()
    assert {(grain.taxon, grain.at_edge) for grain in found} == {("unidentified", False)}


def test_a_cut_grain_is_marked_and_bare_glass_has_none():
    counter = exine.GrainCounter(0.25)
    [grain] = counter.count(drawn_stack([(8, 100, 0, 30)], heights_um=[0]))
    assert grain.at_edge
    assert counter.count(drawn_stack([], heights_um=[0, 2, 4])) == []


def test_fusion_takes_each_grain_from_its_own_plane():
    planes = drawn_stack(GRAINS, noise_levels=1)
    fused = stack_of(planes, 0.25).fused()
    for x_um, y_um, z_um, _ in GRAINS:
        middle = np.s_[4 * y_um - 16 : 4 * y_um + 16, 4 * x_um - 16 : 4 * x_um + 16]
        assert np.array_equal(fused[middle], planes[(z_um + 20) // 2][middle])


@given(st.integers(1, 70), st.integers(1, 70), st.floats(0.02, 3), st.integers(1, 4))
def test_fusion_copes_with_any_shape_and_invents_no_pixel(height, width, um_per_px, count):
    planes = np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)
    stack = stack_of(planes, um_per_px)
    assert (stack.fused() == planes).all(axis=3).any(axis=0).all()
    assert stack.profile((width - 0.5, height - 0.5, width, height)).shape == (count,)


@pytest.mark.parametrize("noise_levels", [0, 2, 8])
def test_noise_is_never_a_layer(noise_levels):
    stack = stack_of(drawn_stack([], noise_levels=noise_levels), 0.25)
    evidence = focus_evidence(stack.sharpness, np.arange(21.0))
    assert (evidence.layers, evidence.beyond_stack) == ((), False)


def test_a_real_stack_is_sharpest_where_its_authors_say(real_data):
    from exine.runtime.pollen.reading import read_stack

    stack = stack_of(read_stack(real_data / "pollen/stacks/fossil-9-planes"), 0.25)
    evidence = focus_evidence(stack.sharpness, np.arange(9.0))
    assert [layer.z_um for layer in evidence.layers] == [4]


def test_only_the_papers_rule_deletes_a_small_grain_on_a_large_one():
    boxes = np.array([[0, 0, 80, 80], [10, 10, 30, 30], [1, 1, 80, 82]], float)
    scores = np.array([0.9, 0.8, 0.7])
    assert suppress(boxes, scores, 0.45).tolist() == [0, 1]
    assert suppress(boxes, scores, 0.45, nested_is_full=True).tolist() == [0]


@pytest.mark.parametrize(
    "planes",
    [
        [],
        np.zeros((64, 64, 3), np.uint8),
        np.zeros((2, 64, 64, 3), np.float32),
        [np.zeros((64, 64, 3), np.uint8), np.zeros((60, 64, 3), np.uint8)],
    ],
)
def test_what_is_not_a_stack_is_refused(planes):
    with pytest.raises(exine.InputError, match="planes x height x width x 3"):
        exine.GrainCounter(0.25).count(planes)


def test_fusion_keeps_a_grain_that_lies_above_another():
    planes = drawn_stack([(150, 120, -12, 30), (162, 124, 12, 30)])
    found = sorted(exine.GrainCounter(0.25).count(planes), key=lambda grain: grain.box)
    assert [grain.plane for grain in found] == [4, 16]


def test_a_count_holds_every_library_to_its_threads_and_then_lets_go(monkeypatch):
    def threads():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return cv2.getNumThreads(), set(blas)

    counter, seen = exine.GrainCounter(0.25, threads=1, device="cpu"), []
    monkeypatch.setattr(StackAnalyser, "analyse", lambda *_: seen.append(threads()) or [])
    with limit_threads(3), threadpool_limits(2, "blas"):
        before = threads()
        counter.count(np.full((1, 64, 64, 3), 200, np.uint8))
        assert seen == [(1, {1})]
        assert threads() == before
