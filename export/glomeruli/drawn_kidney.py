"""Draws kidney cortex, with what one healthy, thick section lacks.

That is thin capillary loops, scarred glomeruli, arteries, inflammation and a needle's torn edges.
"""

import cv2
import numpy as np
import shapely

from exine.core.arrays import Picture
from exine.export.glomeruli.drawing import SIDE_UM, Field, Mask, Patch
from exine.runtime.glomeruli.outlines import enclosed, polygons


def _stroma(patch: Patch) -> None:
    uniform = patch.rng.uniform
    fibres = patch.noise(uniform(2, 5), uniform(1, 8))
    density = fibres + patch.noise(uniform(4, 12), uniform(1, 3)) + patch.noise(120) / 2
    solid = density > uniform(-3, -0.3)
    patch.fill(solid, uniform(0.2, 0.7) * (1 + fibres / 3), uniform(0.3, 0.7) * (1 + fibres / 4))
    patch.add_nuclei(solid, uniform(200, 700), 4, patch.noise(250))
    if patch.rng.random() < 0.5:
        for um2_each in (uniform(80, 200), uniform(40, 200)):
            patch.add_nuclei(
                patch.noise(130) + patch.noise(20) / 2 > uniform(0.3, 1.5), um2_each, 1.7
            )


def _tubules(patch: Patch, room: Field) -> None:
    """Tubules wherever `room` is above zero. Some shrink in scars, and some hold a cast."""
    uniform = patch.rng.uniform
    width_um = uniform(34, 75)
    depth, reach, numbers = patch.cells(width_um**2 * 1.2, width_um * uniform(0.2, 0.8))

    def each(low: float, high: float) -> Field:
        return np.asarray(uniform(low, high, numbers.max() + 1).astype(np.float32)[numbers])

    gap = (patch.noise(200) * uniform(0, 5) + uniform(-1, 5)).clip(0.3)
    depth = np.minimum(np.minimum(depth, room) - gap, width_um * 0.7 - reach)
    depth = cv2.GaussianBlur(depth, (0, 0), 3) - 1.5
    inside, grain = depth > 0, patch.noise(uniform(2, 5))
    tone = each(0.55, 1.3) * uniform(0.8, 1.4) * (1 + grain * uniform(0.05, 0.25))
    patch.fill(inside, 0.08, tone)
    if patch.rng.random() < 0.3:
        patch.fill(inside & (patch.noise(4) > each(0.3, 3)), 0, 0.2)
    wall = each(0.4, 1.5) * uniform(8, 20) + patch.noise(7) * uniform(0.5, 3)
    lumen = depth > wall
    patch.fill(lumen, 0, (grain + each(-3, 0.7)).clip(0, 1) * 0.6)
    patch.fill((depth > wall + 1.5) & (each(0, 1) < uniform(0, 0.25)), each(0.2, 1.2), 0.7)
    patch.fill(inside & (depth < each(0.5, 1.5) * uniform(0.6, 2.5)), uniform(0.6, 1.4), 0.4)
    row = (depth > 3.5) & (depth < uniform(6, 10)) & ~lumen
    patch.add_nuclei(row, uniform(90, 240), 1.4)
    patch.add_nuclei(row & (each(0, 1) < uniform(0.1, 0.6)), 70, 1.4)


def _rings(patch: Patch, depth: Field, where: Mask, cytoplasm: float, um2_each: float) -> None:
    """Fibres or muscle that run around a glomerulus or a vessel."""
    uniform = patch.rng.uniform
    waves = np.sin(depth * uniform(0.6, 1.4) + 2 * patch.noise(20)) + patch.noise(4) / 2
    patch.fill(where, uniform(0.4, 0.9) * (1 + waves / 4), cytoplasm * (1 + waves / 5))
    patch.fill(where & (waves < uniform(-2.2, -0.8)), 0.1, 0.1)
    patch.add_nuclei(where, um2_each, 5, depth)


def _artery(patch: Patch, depth: Field) -> None:
    uniform, radius_um = patch.rng.uniform, float(depth.max())
    wall_um = radius_um * uniform(0.15, 0.8)
    _rings(patch, depth, depth > -uniform(3, 25), 0.3, 600)
    _rings(patch, depth, depth > 0, uniform(0.7, 1.3), uniform(130, 350))
    if patch.rng.random() < 0.5:
        _rings(patch, depth, depth > wall_um / 2, 0.4, 500)
    lumen = depth + patch.noise(12) * uniform(0.5, 3) - wall_um
    patch.fill(lumen > 0, 0, (patch.noise(4) + patch.noise(40) > uniform(0, 4)) * 1.4)
    patch.add_nuclei(np.abs(lumen + 1) < 2, 90, 2.5, depth)


def _wide_tubule(patch: Patch, depth: Field) -> None:
    """A tubule as round and as large as a small glomerulus, whose lining may have come loose."""
    uniform = patch.rng.uniform
    _rings(patch, depth, depth > -uniform(1, 8), 0.45, 300)
    patch.fill(depth > -1, uniform(0.5, 1.3), 0.4)
    patch.fill(depth > 0.5, 0, 0.1)
    lining = depth - (uniform(-4, 3) + patch.noise(30) * 2).clip(0.5)
    grain = 1 + patch.noise(uniform(3, 8)) * uniform(0.05, 0.25)
    patch.fill(lining > 0, 0.1, uniform(0.6, 1.6) * grain)
    lumen = lining + patch.noise(9) * uniform(1, 5) > uniform(5, 40)
    clefts = np.abs(patch.noise(14)) < uniform(-0.15, 0.2)
    patch.fill(lumen | (clefts & (lining > 0)), 0, (patch.noise(5) + uniform(-2, 1)).clip(0, 0.7))
    if patch.rng.random() < 0.25:
        patch.fill(lining > uniform(4, 12), uniform(0.2, 1.2), uniform(0.4, 1))
    patch.add_nuclei((lining > 2) & (lining < uniform(7, 16)) & ~lumen, uniform(60, 250), 1.5)
    patch.add_nuclei((lining > 0) & ~lumen, uniform(400, 3000), 1.5)


def _glomerulus(patch: Patch, depth: Field) -> None:
    rng, uniform = patch.rng, patch.rng.uniform
    is_scarred = rng.random() < (0.3 if depth.max() < 85 else 0.04)
    capsule_um = uniform(4, 22) if rng.random() < 0.35 else uniform(1, 3.5)
    _rings(patch, depth, depth > -capsule_um, 0.45, 250)
    patch.fill(np.abs(depth) < uniform(0.5, 2), uniform(0.6, 1.4), 0.5)
    if is_scarred:
        whorls = patch.noise(uniform(6, 16))
        grain = 1 + whorls * uniform(0.03, 0.15) + patch.noise(3) * 0.07
        patch.fill(depth > 0, uniform(0.5, 1.1) * grain, uniform(0.3, 0.7) * grain)
        cracks = (np.abs(patch.noise(22)) < 0.12) & (patch.noise(25) > uniform(0, 1.5))
        patch.fill((depth > 0) & (cracks | (whorls > uniform(1.5, 3))), 0.1, 0.1)
        patch.add_nuclei((depth > 0) & (patch.noise(30) > -0.5), uniform(200, 900), 3.5)
        return
    patch.fill(depth > 0, 0, 0)
    space = uniform(-6, 8) + patch.noise(depth.max()) * uniform(1, 9) * rng.choice((0.5, 1, 1.6))
    lobules, _, _ = patch.cells(uniform(900, 3000), 15)
    clefts = patch.noise(25) * 1.2 + uniform(-1.2, 1.2) + 2.5 * np.exp(-depth.clip(0) / 15)
    rounded = cv2.GaussianBlur(np.minimum(lobules - clefts, depth - space), (0, 0), 1.5)
    tuft = (rounded > 0.8) & (depth > 0)
    grain = 1 + patch.noise(3) / 5
    matrix, cytoplasm = uniform(0.6, 1.3) * grain, uniform(0.35, 0.85) * grain
    patch.fill(tuft, matrix, cytoplasm)
    loops, _, numbers = patch.cells(uniform(60, 170), 7)
    wall = 0.9 * 3.5 ** rng.random() + (patch.noise(uniform(12, 50)) * uniform(0.3, 1.3)).clip(-0.4)
    lumen = tuft & (cv2.GaussianBlur(np.minimum(loops, rounded), (0, 0), 1) > wall)
    content = rng.random(numbers.max() + 1)
    patch.fill(
        lumen, 0, np.where(content < uniform(-0.1, 0.2), 1.4, content * uniform(0, 0.6))[numbers]
    )
    patch.add_nuclei(tuft & ~lumen, uniform(65, 240), 2.4)
    if rng.random() < 0.2:
        crescent = (depth > 0) & (depth < 25 * patch.noise(depth.max() * 1.5))
        _rings(patch, depth, crescent, 0.6, uniform(120, 500))


def _is_left(tissue: Mask, depth: Field) -> bool:
    return bool((tissue & (depth > 0)).sum() > 1000)


def _outline(tissue: Mask, depth: Field, corner: tuple[int, int]) -> shapely.Polygon:
    """What is left of a glomerulus in torn tissue, drawn across its narrow tears."""
    mended = cv2.morphologyEx(tissue.view(np.uint8), cv2.MORPH_CLOSE, np.ones((21, 21)))
    lines, _ = cv2.findContours(mended * (depth > -2), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    area = enclosed(max(lines, key=cv2.contourArea)[:, 0] + corner + 0.5)
    return max(polygons(area.simplify(1)), key=lambda each: each.area)


def drawn_cortex(rng: np.random.Generator) -> tuple[Picture, list[shapely.Polygon]]:
    """The layers of a square of SIDE_UM, and its glomeruli."""
    sheet = Patch.blank(rng)
    room = np.full(sheet.shape, 99, np.float32)
    bodies = []
    for draw in [_glomerulus] * 3 + [_artery, _wide_tubule] * 3:
        radius_um = rng.uniform(42, 125) if draw is _glomerulus else 24 * 4 ** rng.random() ** 1.5
        side = int(3.2 * radius_um) + 50
        x, y = rng.integers(0, SIDE_UM - side, 2)
        window = np.s_[..., y : y + side, x : x + side]
        patch = Patch(sheet.layers[window], rng, sheet.nucleus_um)
        depth = patch.round_depth(radius_um)
        if room[window][depth > 0].min() > 0:
            np.minimum(room[window], -depth - rng.uniform(0, 4) ** 2, out=room[window])
            bodies.append((draw, patch, depth, (x, y)))
    _stroma(sheet)
    _tubules(sheet, np.minimum(room, 40 * (sheet.noise(220) + rng.uniform(0.5, 4))))
    tissue = sheet.torn_piece()
    glomeruli = []
    for draw, patch, depth, (x, y) in bodies:
        draw(patch, depth)
        kept = tissue[y : y + len(depth), x : x + len(depth)]
        if draw is _glomerulus:
            if rng.random() < 0.2:  # The needle cuts through it, or tears it out.
                across = depth.max() * rng.uniform(-0.6, 0.6) + len(depth) / 2
                beyond = np.arange(len(depth)) + 6 * patch.noise(30) > across
                kept &= ~(beyond & (depth > -20 + 3 * patch.noise(12)))
            if rng.random() < 0.25 or kept[depth > 0].mean() < 0.35:
                kept |= depth > rng.uniform(-4, 6)
            glomeruli.append((kept, depth, (x, y)))
    sheet.fill(~tissue, 0, 0)
    return sheet.picture(), [_outline(*each) for each in glomeruli if _is_left(*each[:2])]
