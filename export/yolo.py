"""Wraps a user's own ONNX detector, in the usual YOLO layout, as a bundle."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from exine.core.errors import InputError
from exine.core.settings import validated
from exine.runtime.inference.bundle import Bundle, GraphFile, copy_bundle, write_bundle
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork
from exine.runtime.pollen.labelled_crops import is_rejection
from exine.runtime.pollen.model import PollenModel
from exine.runtime.pollen.preprocessing import check_scale
from exine.runtime.pollen.settings import TASK, PollenSettings

USUAL_SIDE_PX = 640
USUAL_THRESHOLD = 0.25


def wrap_yolo(
    graph: Path, um_per_px: float, labels: Sequence[str], threshold: float | None, out: Path
) -> Bundle:
    """`um_per_px` is the scale at the network's input, and `labels` are its classes in order."""
    check_scale(um_per_px)
    shapes = OnnxRuntimeNetwork(graph).input_shapes
    name, shape = next(iter(shapes.items()), ("", []))
    if len(shapes) != 1 or len(shape) != 4 or shape[0] not in (1, None) or shape[1] != 3:
        raise InputError(f"{graph} should take one input of 1 x 3 x height x width, not {shapes}.")
    _check_class_count(graph, labels)
    pollen_classes = [number for number, label in enumerate(labels) if not is_rejection(label)]
    if not pollen_classes:
        raise InputError("None of the labels is pollen.")
    threshold = USUAL_THRESHOLD if threshold is None else threshold
    detector = {
        "output": "yolo",
        "um_per_px": um_per_px,
        "least_score": threshold,
        "classes": len(labels),
        "pollen_classes": pollen_classes,
    }
    settings = validated(
        PollenSettings, {"detector": detector, "pollen_threshold": threshold}, graph
    )
    fixed = (1, 3, shape[2] or USUAL_SIDE_PX, shape[3] or USUAL_SIDE_PX)
    files = {
        "detector": GraphFile(graph, {name: ShapeRange(least=fixed, usual=fixed, greatest=fixed)})
    }
    card = f"# {graph.name}\n\nA YOLO detector of {', '.join(labels)}. It counts total pollen.\n"
    with tempfile.TemporaryDirectory() as scratch:
        draft = write_bundle(Path(scratch, "draft"), TASK, settings, files, card)
        blank = np.full((64, 64, 3), 200, np.uint8)
        PollenModel(draft.folder, device="cpu").detect(blank, um_per_px)
        return copy_bundle(draft, out)


def _check_class_count(graph: Path, labels: Sequence[str]) -> None:
    """The output's shape does not always tell it, but YOLO's exporters record their classes."""
    recorded = onnx.load_model_from_string(graph.read_bytes()).metadata_props
    for names in (each.value for each in recorded if each.key == "names"):
        if len(re.findall(r"[{,]\s*\d+:", names)) not in (0, len(labels)):
            raise InputError(f"{graph} has the classes {names}. Give every label, with --labels.")
