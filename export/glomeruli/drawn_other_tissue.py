"""Draws tissue that is no kidney, so that a model learns to tell when it is lost."""

import cv2
import numpy as np
import shapely

from exine.core.arrays import Picture
from exine.export.glomeruli.drawing import Mask, Patch


def _collagen(patch: Patch, where: Mask) -> None:
    """Wavy bundles, as in skin, or the straighter ones of muscle."""
    uniform = patch.rng.uniform
    bundles = patch.bent(
        patch.noise(uniform(2.5, 9), uniform(1.5, 10)), uniform(20, 70), uniform(2, 20)
    )
    solid = bundles + patch.noise(60) / 3 > uniform(-1.6, -0.1)
    grain = (1 + bundles / 4) * (1 + patch.noise(3) / 8)
    patch.fill(where, 0, uniform(0, 0.15))
    patch.fill(where & solid, uniform(0.1, 0.9) * grain, uniform(0.5, 1.4) * grain)
    patch.add_nuclei(where & solid, uniform(300, 2000), 4)
    patch.add_nuclei(where & (patch.noise(50) > uniform(0.5, 2.5)), 110, 3)


def _epithelium(patch: Patch, where: Mask) -> None:
    """A solid sheet of cells, as in epidermis, a tumour or, with its clefts, liver."""
    uniform = patch.rng.uniform
    grain = 1 + patch.noise(4) * uniform(0.03, 0.15)
    patch.fill(where, uniform(0, 0.4), uniform(0.5, 1.4) * grain)
    np.copyto(patch.nuclei, uniform(0, 0.5) * grain, "unsafe", where)
    patch.add_nuclei(where, uniform(70, 400), 2.2)
    patch.add_nuclei(where & ~cv2.erode(where.view(np.uint8), np.ones((21, 21))).view(bool), 70, 2)
    if patch.rng.random() < 0.4:
        patch.fill(where & (np.abs(patch.noise(uniform(14, 30))) < uniform(0.1, 0.3)), 0, 0.1)


def _keratin(patch: Patch, where: Mask) -> None:
    """Flakes that lie in whorls."""
    uniform = patch.rng.uniform
    flakes = np.sin(patch.noise(150) * uniform(20, 60) + patch.noise(12)) + patch.noise(25)
    patch.fill(where, 0, 0)
    patch.fill(where & (flakes > uniform(-1.5, 0.5)), 0.3, uniform(0.7, 1.5) + flakes / 5)
    np.copyto(patch.nuclei, patch.cytoplasm * uniform(0, 0.5), "unsafe", where)


def _lymphoid(patch: Patch, where: Mask) -> None:
    patch.fill(where, 0.2, 0.5 + patch.noise(5) / 5)
    patch.add_nuclei(where, patch.rng.uniform(25, 70), 1.4)


def _large_cells(patch: Patch, where: Mask) -> None:
    """Empty ones are fat or lung, and full ones are muscle that is cut across."""
    uniform = patch.rng.uniform
    depth, _, _ = patch.cells(uniform(35, 110) ** 2, 10)
    inside = cv2.GaussianBlur(depth, (0, 0), 2) > uniform(2, 5) + patch.noise(40).clip(0)
    is_full = patch.rng.random() < 0.4
    patch.fill(where, 0.1 if is_full else 0.6, 0.2 if is_full else 0.6)
    patch.fill(where & inside, 0, is_full * (uniform(0.9, 1.5) + patch.noise(4) / 10))
    patch.add_nuclei(where & ~inside, uniform(150, 700), 3)


def _blotches(patch: Patch, where: Mask) -> None:
    """No tissue at all: dirt, a smear, or a scan that is far out of focus."""
    uniform = patch.rng.uniform
    for layer in patch.layers:
        blotches = uniform(-0.3, 0.7) + patch.noise(4 * 25 ** uniform()) * uniform(0, 0.5)
        np.copyto(layer, blotches, "unsafe", where)


_KINDS = (*[_collagen] * 4, *[_epithelium] * 3, _keratin, _lymphoid, _large_cells)


def drawn_other_tissue(rng: np.random.Generator) -> tuple[Picture, list[shapely.Polygon]]:
    """The layers of a square of two or three kinds of tissue, and its glomeruli: none."""
    sheet = Patch.blank(rng)
    kinds = (
        [_blotches] * 2 if rng.random() < 0.15 else [_KINDS[i] for i in rng.choice(len(_KINDS), 3)]
    )
    for kind, least in zip(kinds, (-9, 0.3, 0.9), strict=False):
        kind(sheet, sheet.noise(rng.uniform(60, 300)) + sheet.noise(30) / 8 > least)
    sheet.fill(~(sheet.torn_piece() & sheet.torn_piece()), 0, 0)
    return sheet.picture(), []
