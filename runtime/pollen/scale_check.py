"""Notices a scale that is too fine, at which a picture's grains are too small to be counted."""

from collections.abc import Callable, Sequence

import numpy as np

from exine.core.arrays import Picture
from exine.core.boxes import box_sizes
from exine.core.errors import InputError
from exine.runtime.pollen.counter import Grain

_SCALE_SLIPS = (2, 4)
"""The next objectives, or a camera that bins its pixels."""
_WIDEST_VIEW_MM2 = 0.7
"""Another scale is tried only if the picture then shows less, which bounds the cost."""
_COARSEST_TRIED_UM_PER_PX = 0.6
"""In coarser pixels, other round things pass for pollen too."""
_FEW_GRAINS = 5
_TINY_GRAIN_UM, _GAIN_OVER_TINY_GRAINS = 14.5, 1.15
"""The model loses grains that are smaller. At the right scale, a coarser one adds under 5 %."""


def check_sizes(
    grains_at: Callable[[Picture, float], Sequence[Grain]],
    picture: Picture,
    um_per_px: float,
    grains: Sequence[Grain],
) -> None:
    """Refuses a picture with few grains or tiny ones, if a coarser scale would show many more."""
    sizes_px = box_sizes(np.reshape([grain.box for grain in grains], (-1, 4))).max(axis=1)
    if len(grains) <= _FEW_GRAINS:
        most = max(_FEW_GRAINS, 2.0 * len(grains))
    elif np.median(sizes_px) * um_per_px < _TINY_GRAIN_UM:
        most = _GAIN_OVER_TINY_GRAINS * len(grains) + 1
    else:
        return
    for other in (um_per_px * slip for slip in _SCALE_SLIPS):
        view_mm2 = picture[..., 0].size * (other / 1000) ** 2
        if view_mm2 > _WIDEST_VIEW_MM2 or other > _COARSEST_TRIED_UM_PER_PX:
            return
        if (count := len(grains_at(picture, other))) > most:
            raise InputError(
                f"the sizes of the objects do not fit a scale of {um_per_px:g} um/px. Many are too "
                f"small for pollen, but at {other:g} um/px {count} of them would be grains.",
                command_hint="Check the objective and the camera's binning. If the scale is "
                "right, add --insist.",
            )
