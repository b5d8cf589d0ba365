"""The default model beside the paper's sliding window with AlexNet, both on ONNX Runtime with one
thread, from opening a slide to its outlines. One slide is drawn, at 20x with a pyramid like
Aperio's. The other is the first real training biopsy, at 1 um/px. Then the installed command on
drawn slides of 70,000 x 50,000 pixels, from its start to its end. The models are trained briefly on
the drawn slide, since their weights do not change the networks' work. It needs the `slides` and
`train` extras.
"""

from statistics import median

from exine.runtime.glomeruli.detector import GlomerulusDetector
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide
from glomeruli_slides import write_needle, write_slide
from measuring import Row, duration, elapsed_s, growth_row, ratio_row, run_exine

HUGE_PX = 70_000, 50_000


def detection_s(model, slide, rounds):
    detector = GlomerulusDetector(model, device="cpu")
    return median(
        elapsed_s(lambda: detector.detect(Tissue(WholeSlide(slide)))) for _ in range(rounds)
    )


def huge_slide_cost(model, scratch, kind_at, exit_code=0):
    slide = write_slide(scratch / "huge.tif", *HUGE_PX, kind_at)
    options = "--model", model, "--out", scratch / "results", "--threads", 1, "--device", "cpu"
    cost = run_exine("glomeruli", "detect", slide, "--count-anyway", *options, exit_code=exit_code)
    return cost, Tissue(WholeSlide(slide)).area_mm2


def rows(bench):
    needle = write_needle(bench.scratch / "needle")
    ours, papers = bench.scratch / "segmenter", bench.scratch / "sliding-window"
    for model, steps in (ours, 150), (papers, 1):
        options = "--method", model.name, "--steps", steps, "--from-scratch", "--out", model
        run_exine("glomeruli", "train", needle.parent, "--no-colour-augmentation", *options)

    real = bench.data / "kidney/biopsies/train/case-01.tif"
    for name, slide in ("a drawn biopsy", needle), ("a real biopsy", real):
        yield ratio_row(
            f"Glomeruli in {name}, {Tissue(WholeSlide(slide)).area_mm2:.1f} mm2 of tissue",
            detection_s(ours, slide, rounds=7),
            "the paper's sliding window",
            detection_s(papers, slide, rounds=1),
        )

    glass, _ = huge_slide_cost(ours, bench.scratch, lambda *_: "glass", exit_code=1)
    some, some_mm2 = huge_slide_cost(
        ours, bench.scratch, lambda row, column: "tissue" if row < 4 and column < 5 else "glass"
    )
    full, full_mm2 = huge_slide_cost(ours, bench.scratch, lambda *_: "tissue")
    work = f"70,000 x 50,000 pixels, all {full_mm2:.0f} mm2 tissue"
    yield growth_row(work, full, f"{some_mm2:.0f} mm2 of it tissue", some)
    yield Row(
        f"{work}: memory",
        f"bare glass, refused: {duration(glass.seconds)}, {glass.peak_mb:,.0f} MB",
        f"{full.peak_mb:,.0f} MB",
    )
