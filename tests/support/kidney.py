"""Drawn slides, on which glomeruli are blue discs in pink tissue, and models that find them."""

import json

import cv2
import numpy as np
import onnx
import shapely
import tifffile

from exine.runtime.glomeruli.settings import GRAPH, INPUT, TASK, GlomerulusSettings
from exine.runtime.inference.bundle import GraphFile, write_bundle
from exine.runtime.inference.manifest import ShapeRange

GLASS, TISSUE, BLUE = (238, 238, 240), (215, 130, 175), (110, 90, 200)
DISCS_UM = [(400, 350, 80), (900, 600, 100), (1250, 330, 65)]
"""x, y and radius."""
TISSUE_UM = (100, 100, 1500, 900)

_HEAD = """<ir_version: 8, opset_import: ["" : 17]>
g (uint8[n, h, w, 3] pictures) => (float[{shape}] {output})
<float[1, 3, 1, 1] hue = {{-0.2, 0, 0.2}}, float[1] bias = {{-5}}, float steep = {{60}},
 float most = {{0.9}}> {{
    cast = Cast<to = 1>(pictures)
    planes = Transpose<perm = [0, 3, 1, 2]>(cast)
    blueness = Conv(planes, hue, bias)
    blue = Sigmoid(blueness)
"""
_SEGMENTER = """
    inside = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(blue)
    inverted = Neg(inside)
    spread = MaxPool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>(inverted)
    eroded = Neg(spread)
    excess = Sub(eroded, most)
    odds = Mul(excess, steep)
    core = Sigmoid(odds)
    maps = Concat<axis = 1>(inside, core)
}"""
_WINDOW = """
    share = ReduceMean<axes = [1, 2, 3], keepdims = 0>(blue)
    odds = Mul(share, steep)
    chances = Tanh(odds)
}"""


def colour_model(folder, method="segmenter"):
    """A real bundle, whose graph answers to blue."""
    if method == "segmenter":
        text = _HEAD.format(shape="n, 2, a, b", output="maps") + _SEGMENTER
        scale, least_um, score = 3, 80, 0.8
    else:
        text = _HEAD.format(shape="n", output="chances") + _WINDOW
        scale, least_um, score = 0.5, 100, 0.9
    path = folder.with_suffix(".onnx")
    onnx.save(onnx.parser.parse_model(text), path)
    shapes = ShapeRange(least=(1, 1, 1, 3), usual=(1, 512, 512, 3), greatest=(32, 2048, 2048, 3))
    settings = GlomerulusSettings(
        method=method, um_per_px=scale, least_diameter_um=least_um, least_score=score
    )
    return write_bundle(
        folder, TASK, settings, {GRAPH: GraphFile(path, {INPUT: shapes})}, ""
    ).folder


def drawn(um_per_px=2.0, discs=DISCS_UM, tissue=TISSUE_UM, size_um=(1700, 1100), glass=GLASS):
    def px(*lengths_um):
        return [round(each / um_per_px) for each in lengths_um]

    picture = np.full((*px(*size_um[::-1]), 3), glass, np.uint8)
    if tissue:
        cv2.rectangle(picture, px(*tissue[:2]), px(*tissue[2:]), TISSUE, cv2.FILLED)
    for x, y, radius in discs:
        cv2.circle(picture, px(x, y), *px(radius), BLUE, cv2.FILLED)
    return cv2.add(picture, np.random.default_rng(0).integers(0, 8, picture.shape, np.uint8))


def write_slide(path, um_per_px=2.0, *, states_scale=True, **drawing):
    """A tiled pyramid of two levels."""
    picture = drawn(um_per_px, **drawing)
    scale = {"resolution": (1e4 / um_per_px,) * 2, "resolutionunit": "CENTIMETER"}
    layout = {"tile": (128, 128), "compression": "jpeg", "metadata": None}
    path.parent.mkdir(exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(picture, **layout, **(scale if states_scale else {}))
        small = cv2.resize(picture, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        tiff.write(small, subfiletype=1, **layout)
    return path


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius)


def feature(geometry, name="Glomerulus"):
    properties = {"classification": {"name": name}}
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": properties}


def annotate(slide, *features):
    collection = {"type": "FeatureCollection", "features": features}
    slide.with_suffix(".geojson").write_text(json.dumps(collection))


def write_annotated_slide(path, discs=DISCS_UM, um_per_px=2.0):
    write_slide(path, um_per_px, discs=discs)
    annotate(path, *(feature(disc(*np.divide(each, um_per_px))) for each in discs))
    return path
