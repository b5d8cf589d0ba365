"""A stack of 21 x 1280 x 1024 pixels at 0.25 um/px goes through `GrainCounter.count` with one
thread. The dirty stack is a real one of nine planes, repeated to 21, with a dozen candidates. It is
fossil pollen among debris, as dense as on dirty tape. The clean one holds four real grains with
simulated defocus. The taught model has learnt 600 crops, and only it names taxa.

The peers run in ONNX Runtime at 640 x 512, on one thread, with one class and random weights, and
name nothing. Faster R-CNN R50-FPN on each plane is the method of Gallardo-Caballero et al. (2019).
YOLO26n is built from its yaml, and its time leaves out the suppression of overlapping boxes.
The OpenCV fusion works at 640 x 512 too. All take turns, 21 times, and the figures are medians.
Processor time is that of the whole process.
"""

import time
from functools import partial

import cv2

from exine import GrainCounter
from measuring import interleaved_s, ratio_row, run_exine
from peers import NAMES, Peer, export_missing, opencv_fusion
from simulated_stacks import CAMERA, HEIGHTS_UM, cut_grains, dirty_stack, scattered_stack

PLANES = len(HEIGHTS_UM)
FASTEST_PEER = "OpenCV fusion, then YOLO26n"


def rows(bench):
    export_missing(bench.cache)
    faster_rcnn, yolo = (Peer(bench.cache / f"{name}.onnx") for name in NAMES)
    cv2.setNumThreads(1)
    labelled, model = bench.data / "pollen/tape-crops/learn", bench.scratch / "taught"
    run_exine("model", "teach", labelled, "--um-per-px", 0.45, "--out", model)
    counter = partial(GrainCounter, CAMERA.um_per_px, threads=1, device="cpu")
    counters = {"taught": counter(model=model), "untaught": counter()}
    dirty = dirty_stack(bench.data)
    clean = scattered_stack(cut_grains(bench.data / "pollen/fields/test"), 4)

    def fuse_and_detect(planes):
        yolo.detect(opencv_fusion(planes))

    for kind, planes in (("Dirty", dirty), ("Clean", clean)):
        works = [partial(each.count, planes) for each in counters.values()]
        for timing, clock in (("", time.perf_counter), (", processor time", time.process_time)):
            peer_s, *ours_s = interleaved_s(
                partial(fuse_and_detect, planes), *works, rounds=PLANES, clock=clock
            )
            for name, work, seconds in zip(counters, works, ours_s, strict=True):
                title = f"{kind} stack, {name}, grains: {len(work())}{timing}"
                yield ratio_row(title, seconds, FASTEST_PEER, peer_s)

    taught_s, *planes_s = interleaved_s(
        partial(counters["taught"].count, dirty),
        *(partial(peer.detect, dirty[PLANES // 2]) for peer in (yolo, faster_rcnn)),
        rounds=PLANES,
    )
    for peer, plane_s in zip(("YOLO26n", "Faster R-CNN"), planes_s, strict=True):
        beside = f"{peer} on each plane", PLANES * plane_s
        yield ratio_row("Dirty stack, taught", taught_s, *beside)
