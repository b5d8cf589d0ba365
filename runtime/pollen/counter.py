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
from exine.runtime.pollen.analysis import Method, StackAnalyser, StackCandidate
from exine.runtime.pollen.crowding import is_crowded
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.legibility import OUT_OF_FOCUS, REASONS, Mask, legibility
from exine.runtime.pollen.model import PollenModel
from exine.runtime.pollen.preprocessing import check_scale
from exine.runtime.taxa.files import read_taxa

_LEAST_LIT_SHARE, _LEAST_READ_SHARE_OF_LIT = 0.1, 0.5
_SURROUNDINGS_UM = 96.0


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
    read_share: float = 1.0
    """How much of the picture could have shown a grain. At 0, `grains` is no count."""
    fault: str | None = None
    """What is wrong with the rest: dark, overexposed, out of focus or skipped."""

    @property
    def is_readable(self) -> bool:
        return self.read_share > 0

    def check(self, subject: str, um_per_px: float) -> None:
        """Raises unless `grains` is a count."""
        if not self.is_readable:
            or_scale = f", or its pixels are under {um_per_px:g} um" * (self.fault == OUT_OF_FOCUS)
            raise InputError(f"{subject} is unreadable: {self.fault}{or_scale}.")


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
        """The pollen in a uint8 RGB stack of planes x height x width x 3, each grain once.

        A stack that could not show its grains is bad input. `count_field` raises at none.
        """
        with limit_threads(self._threads):
            stack = _stack(planes, self.um_per_px)
            candidates = self._analyser.analyse(stack)
            grains = _grains(candidates)
            if candidates and _is_seen_well(stack, max(candidates, key=lambda it: it.score)):
                return grains
            found = FieldCount(grains, False, *_readable_share(stack, None))
        # Blur makes the model reject grains long before it overlooks them.
        if not (found.fault == OUT_OF_FOCUS and 0 < len(grains) == len(candidates)):
            found.check("The picture", self.um_per_px)
        return grains

    def count_field(
        self,
        planes: Picture | Sequence[Picture],
        um_per_px: float | None = None,
        is_scanned: Mask | None = None,
    ) -> FieldCount:
        """The grains that `count` gives, and how far their number can be trusted."""
        with limit_threads(self._threads):
            stack = _stack(planes, self.um_per_px if um_per_px is None else um_per_px)
            share, fault = _readable_share(stack, is_scanned)
            candidates = self._analyser.analyse(stack)
        return FieldCount(_grains(candidates), is_crowded(candidates), share, fault)

    def grains_at(self, picture: Picture, um_per_px: float) -> list[Grain]:
        with limit_threads(self._threads):
            return grains_at(self._analyser, picture, um_per_px)


def grains_at(analyser: StackAnalyser, picture: Picture, um_per_px: float) -> list[Grain]:
    """The grains that one picture would hold, if this were its scale."""
    return _grains(analyser.analyse(_stack([picture], um_per_px)))


def _stack(planes: Picture | Sequence[Picture], um_per_px: float) -> Stack:
    check_scale(um_per_px)
    stack = Stack(um_per_px)
    for plane in _checked(planes):
        stack.add(plane)
    return stack


def _grains(candidates: Sequence[StackCandidate]) -> list[Grain]:
    return [
        Grain(each.box, each.score, each.label, each.plane, each.at_edge)
        for each in candidates
        if each.is_pollen and not read_taxa().is_spore(each.label)
    ]


def _is_seen_well(stack: Stack, found: StackCandidate) -> bool:
    """Whether all is lit and sharp around a candidate, which is quicker told than for a stack."""
    centre_px = np.reshape(found.box, (2, 2)).mean(axis=0)
    plane, side_px = stack.planes[found.plane], round(_SURROUNDINGS_UM / stack.um_per_px)
    corner_px = np.minimum(centre_px - side_px / 2, np.subtract(plane.shape[1::-1], side_px))
    x0, y0 = corner_px.clip(0).astype(int)
    legible = legibility(plane[y0 : y0 + side_px, x0 : x0 + side_px], stack.um_per_px)
    return legible.shows_detail and legible.share() == 1


def _readable_share(stack: Stack, is_scanned: Mask | None) -> tuple[float, str | None]:
    """A round field of view leaves much dark, but most of what is lit must be readable."""
    legible = legibility(stack.fused(), stack.um_per_px, is_scanned)
    is_lit = ~np.isin(legible.faults, [REASONS.index("skipped"), REASONS.index("dark")])
    if is_lit.mean() < _LEAST_LIT_SHARE:
        return 0.0, legible.reason()
    if legible.share(is_lit) < _LEAST_READ_SHARE_OF_LIT:
        return 0.0, legible.reason(is_lit)
    return legible.share(), legible.reason(is_lit) or legible.reason()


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
