"""Trains a glomerulus network in the shared loop, and packs it."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from exine.export.training.onnx_graphs import export_graph
from exine.runtime.glomeruli.annotations import AnnotatedSlide
from exine.runtime.glomeruli.settings import GRAPH, INPUT, TASK, GlomerulusSettings
from exine.runtime.inference.bundle import Bundle, write_bundle
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.inference.tensorrt.probe import probe_input


def on_device(network: nn.Module) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def as_batch(arrays: Sequence[object], network: nn.Module) -> Tensor:
    return torch.from_numpy(np.array(arrays)).to(next(network.parameters()).device)


def checkpoint_beside(out: Path, slides: Sequence[AnnotatedSlide], recipe: object) -> Path:
    """A checkpoint's path, named after all that shapes the run so that no other resumes it."""
    digest = hashlib.sha256(repr(recipe).encode())
    for annotated in slides:
        path = annotated.slide.path
        digest.update(repr((path.name, path.stat().st_size, annotated.slide.um_per_px)).encode())
        digest.update(b"".join(each.polygon.wkb for each in annotated.glomeruli))
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    return out.with_name(f"{out.name}-{digest.hexdigest()[:8]}.checkpoint")


def pack(
    network: nn.Module,
    shapes: ShapeRange,
    output: str,
    settings: GlomerulusSettings,
    slides: Sequence[AnnotatedSlide],
    facts: Mapping[str, object],
    out: Path,
) -> Bundle:
    # Counts only: a slide's name may identify a patient, and a model gets passed on.
    facts = {"Slides": len(slides), "Outlines": sum(len(it.glomeruli) for it in slides), **facts}
    card = "# Model card\n\nFinds glomeruli. For research, not for diagnosis.\n\n" + "".join(
        f"- {name}: {value}\n" for name, value in facts.items()
    )
    examples = [[probe_input(shape, np.uint8)] for shape in (shapes.least, shapes.usual)]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "graph.onnx")
        graph = export_graph(network.cpu(), {INPUT: shapes}, [output], examples, path)
        return write_bundle(out, TASK, settings, {GRAPH: graph}, card)
