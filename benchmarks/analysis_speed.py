"""One stack of 21 x 1280 x 1024 pixels at 0.25 um/px goes through `GrainCounter.count` on one
thread. It holds three real grains with simulated defocus. Each row says how many were counted. The
taught model has learnt 600 crops, and only it names taxa. `every-plane` is untaught.

The peers run in ONNX Runtime at 640 x 512, on one thread, with one class and random weights, and
name nothing. Faster R-CNN R50-FPN on each plane is the method of Gallardo-Caballero et al. (2019).
YOLO26n is built from its yaml, and its time leaves out the suppression of overlapping boxes.
The OpenCV fusion works at 640 x 512 too. All take turns, 21 times, and Faster R-CNN does one plane
a turn. The figures are medians.
"""

from functools import partial
from itertools import cycle

import cv2

from exine import GrainCounter
from measuring import interleaved_s, ratio_row, run_exine
from peers import NAMES, Peer, export_missing, opencv_fusion
from simulated_stacks import CAMERA, cut_grains, scattered_stack


def rows(bench):
    export_missing(bench.cache)
    faster_rcnn, yolo = (Peer(bench.cache / f"{name}.onnx") for name in NAMES)
    cv2.setNumThreads(1)
    planes = scattered_stack(cut_grains(bench.data / "pollen/fields/test"), 3)
    labelled, model = bench.data / "pollen/tape-crops/learn", bench.scratch / "taught"
    run_exine("model", "teach", labelled, "--um-per-px", 0.45, "--out", model)
    counter = partial(GrainCounter, CAMERA.um_per_px, threads=1, device="cpu")
    taught, untaught, unfused = counter(model=model), counter(), counter(method="every-plane")
    taught_work, untaught_work, unfused_work = (
        f"A stack, {name}: {len(each.count(planes))} of 3 grains"
        for name, each in (("taught", taught), ("untaught", untaught), ("`every-plane`", unfused))
    )
    in_turn = cycle(planes)
    plane_s, each_plane_s, unfused_s, taught_s, fusion_s, untaught_s = interleaved_s(
        lambda: faster_rcnn.detect(next(in_turn)),
        lambda: [yolo.detect(plane) for plane in planes],
        lambda: unfused.count(planes),
        lambda: taught.count(planes),
        lambda: yolo.detect(opencv_fusion(planes)),
        lambda: untaught.count(planes),
        rounds=len(planes),
    )
    peers = [
        ("Faster R-CNN on each plane", plane_s * len(planes), 750),
        ("YOLO26n on each plane", each_plane_s, 25),
        ("OpenCV fusion, then YOLO26n", fusion_s, 2),
    ]
    for work, ours_s in ((taught_work, taught_s), (untaught_work, untaught_s)):
        yield from (ratio_row(work, ours_s, *peer) for peer in peers)
    yield ratio_row(unfused_work, unfused_s, *peers[1][:2], None)
