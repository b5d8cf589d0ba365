"""Focus stacks of drawn grains at chosen places and depths."""

import numpy as np

from exine.core.clock import FastForwardClock
from exine.firmware_bridge.virtual.camera import CameraBuild, VirtualCamera
from exine.firmware_bridge.virtual.particles import draw_particle
from exine.firmware_bridge.virtual.slide import SlideSprite, as_sprite_pixels


def drawn_stack(grains, *, heights_um=range(-20, 21, 2), **camera):
    """`grains` are (x_um, y_um, z_um, size_um) from the picture's top left corner."""
    build = CameraBuild(**camera)
    centre_mm = tuple(np.array([build.width_px, build.height_px]) * build.um_per_px / 2000)
    sprites = [
        SlideSprite(
            as_sprite_pixels(draw_particle("grain", size, 0.25, seed)), 0.25, x / 1e3, y / 1e3, z
        )
        for seed, (x, y, z, size) in enumerate(grains)
    ]
    heights = iter(heights_um)

    def expose(frame, at_s):
        z_um = next(heights)
        for sprite in sprites:
            sprite.darken(frame, build.optics, centre_mm, z_um)

    virtual = VirtualCamera(build, expose, FastForwardClock())
    return np.stack([virtual.retrieve() for _ in heights_um])
