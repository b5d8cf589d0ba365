"""Counts the pollen in pictures that are already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from exine.core.arrays import Box, Picture
from exine.core.errors import InputError
from exine.runtime.inference.device import Device
from exine.runtime.inference.threads import limit_threads
from exine.runtime.pollen.analysis import Method, StackAnalyser
from exine.runtime.pollen.crowding import is_crowded
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.model import PollenModel
from exine.runtime.pollen.preprocessing import check_scale
from exine.runtime.taxa.files import read_taxa


@dataclass(frozen=True)
class Grain:
    box: Box
    """x0, y0, x1, y1 in the input's pixels."""
    score: float
    taxon: str
    """`unidentified` unless the model was taught this grain's taxon."""
    plane: int
    """The sharpest plane, from 0."""
    at_edge: bool
    """Whether the picture's edge cuts the grain."""


@dataclass(frozen=True)
class FieldCount:
    grains: list[Grain]
    is_crowded: bool
    """The grains lie too thickly to separate, so there are more than these."""


class GrainCounter:
    """Loads and owns a model, and counts stacks at one scale on the caller's thread."""

    def __init__(
        self,
        um_per_px: float,
        *,
        threads: int = 1,
        device: Device = "auto",
        model: Path | str | None = None,
        method: Method = "fused",
        nested_nms: bool = False,
    ) -> None:
        check_scale(um_per_px)
        if method not in get_args(Method):
            raise InputError(f"The method is one of {get_args(Method)}, not {method!r}.")
        if threads < 1:
            raise InputError(f"At least one thread is needed, not {threads}.")
        self.um_per_px, self._threads = um_per_px, threads
        loaded = PollenModel(None if model is None else Path(model), threads=threads, device=device)
        self._analyser = StackAnalyser(loaded, method, nested_nms)

    def count(self, planes: Picture | Sequence[Picture]) -> list[Grain]:
        """The pollen in a uint8 RGB stack of planes x height x width x 3, each grain once."""
        return self.count_field(planes).grains

    def count_field(self, planes: Picture | Sequence[Picture]) -> FieldCount:
        """The grains that `count` gives, and whether they are only a lower bound."""
        stack = Stack(self.um_per_px)
        with limit_threads(self._threads):
            for plane in _checked(planes):
                stack.add(plane)
            candidates = self._analyser.analyse(stack)
        grains = [
            Grain(each.box, each.score, each.label, each.plane, each.at_edge)
            for each in candidates
            if each.is_pollen and not read_taxa().is_spore(each.label)
        ]
        return FieldCount(grains, is_crowded(candidates))


def _checked(planes: Picture | Sequence[Picture]) -> list[Picture]:
    arrays = [np.asarray(plane) for plane in planes]
    kinds = {(array.shape, array.dtype.name) for array in arrays}
    if len(kinds) == 1:
        [(shape, dtype)] = kinds
        if len(shape) == 3 and shape[2] == 3 and min(shape) > 0 and dtype == "uint8":
            return arrays
    raise InputError(
        "A stack is uint8 RGB, planes x height x width x 3; for one picture, pass [picture]. "
        f"Got {len(arrays)} planes of {sorted(kinds)[:3]}."
    )
