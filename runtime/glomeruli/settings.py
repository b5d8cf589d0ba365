"""What a glomerulus model's manifest holds."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from exine.core.settings import Settings

TASK = "glomeruli"
GRAPH, INPUT = "detector", "pictures"
SHIPPED = Path(__file__).with_name("shipped")


class GlomerulusSettings(Settings):
    method: Literal["segmenter", "sliding-window"]
    um_per_px: float = Field(ge=0.25, le=16)
    least_diameter_um: float = Field(ge=0)
    least_score: float = Field(gt=0, le=1)
    """The score that an outline needs, or for the sliding window the share of a pixel's votes."""
    least_familiar_share: float | None = Field(default=None, ge=0, le=1, repr=False)
    """The share of the tissue that must look familiar for a count. None if the model cannot tell.

    It is no part of the `repr`, by which a folder of results knows that they are still current.
    """
