"""Focus stacks of real grains from annotated photographs, with simulated depth and defocus,
and a real stack of dirt.
"""

import math

import numpy as np

from exine.core.boxes import box_centres, box_sizes
from exine.core.clock import FastForwardClock
from exine.core.coco import read_coco
from exine.firmware_bridge.virtual.camera import CameraBuild, VirtualCamera
from exine.firmware_bridge.virtual.photo_slide import relit
from exine.firmware_bridge.virtual.slide import CLEAR, SlideSprite
from exine.runtime.pollen.reading import read_picture

PHOTO_UM_PER_PX = 0.21
CAMERA = CameraBuild()
HEIGHTS_UM = np.arange(-20.0, 21, 2)


def cut_grains(folder):
    """Each annotated grain, without its neighbours."""
    grains = []
    for photo in read_coco(folder):
        pixels, centres = relit(read_picture(photo.path)), box_centres(photo.boxes)
        for index, (x0, y0, x1, y1) in enumerate(photo.boxes.astype(int).clip(0)):
            crop = pixels[y0:y1, x0:x1].astype(np.float32)
            points = np.dstack(np.meshgrid(np.arange(crop.shape[1]), np.arange(crop.shape[0])))
            reach = (points[:, :, None] + (x0, y0) - centres) / (box_sizes(photo.boxes) / 2)
            reach = np.linalg.norm(reach, axis=3)
            is_own = reach.argmin(axis=2) == index
            weight = (np.clip((1.1 - reach[..., index]) * 8, 0, 1) * is_own)[..., None]
            grains.append((CLEAR + weight * (crop - CLEAR)).astype(np.uint8))
    return grains


def render(placed, heights_um, build=CAMERA):
    """`placed` holds (pixels, x_um, y_um, z_um). Returns the planes and the true boxes."""
    sprites = [
        SlideSprite(pixels, PHOTO_UM_PER_PX, x / 1e3, y / 1e3, z) for pixels, x, y, z in placed
    ]
    centre_mm = tuple(np.array(build.optics.window_mm) / 2)
    heights = iter(heights_um)

    def expose(frame, at_s):
        z_um = next(heights)
        for sprite in sprites:
            sprite.darken(frame, build.optics, centre_mm, z_um)

    camera = VirtualCamera(build, expose, FastForwardClock())
    halves_um = np.array([each[0].shape[1::-1] for each in placed]) * PHOTO_UM_PER_PX / 2
    centres_um = np.array([each[1:3] for each in placed])
    boxes = np.hstack([centres_um - halves_um, centres_um + halves_um]) / build.um_per_px
    return np.stack([camera.retrieve() for _ in heights_um]), boxes


def scattered_stack(grains, count, build=CAMERA):
    """21 planes over 40 um, with `count` of the grains on a loose grid, at random depths."""
    random, window_um = np.random.default_rng(0), np.array(build.optics.window_mm) * 1000
    side = math.ceil(math.sqrt(count))
    cells = np.column_stack(np.divmod(random.permutation(side**2)[:count], side))
    places_um = (cells + random.uniform(0.45, 0.55, cells.shape)) / side * window_um
    placed = [
        (grains[random.integers(len(grains))], *place_um, random.uniform(-10, 10))
        for place_um in places_um
    ]
    return render(placed, HEIGHTS_UM, build)[0]


def dirty_stack(data, build=CAMERA):
    """A real stack of nine planes, repeated to 21, and side by side to fill a larger camera."""
    paths = sorted((data / "pollen/stacks/fossil-9-planes").glob("*.jpg"))
    rows, columns = np.arange(build.height_px), np.arange(build.width_px)
    planes = [
        read_picture(path).take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
        for path in paths
    ]
    return np.stack([planes[at * len(planes) // len(HEIGHTS_UM)] for at in range(len(HEIGHTS_UM))])


def stack_pairs(data, measure):
    """Each large stack and its measure, then the usual one and its measure."""
    grains = cut_grains(data / "pollen/fields/test")

    def measured(count, build):
        return measure(scattered_stack(grains, count, build), build)

    usual = measured(3, CAMERA)
    for width, height in ((2592, 1944), (5472, 3648)):
        times = width * height / (CAMERA.width_px * CAMERA.height_px)
        large = measured(round(3 * times), CameraBuild(width_px=width, height_px=height))
        yield f"{width * height / 1e6:.0f} megapixels", large, "1.3 megapixels", usual
    wide = CameraBuild(width_px=2592, height_px=1944, um_per_px=0.5)
    yield "500 grains", measured(500, wide), "50 grains", measured(50, wide)
