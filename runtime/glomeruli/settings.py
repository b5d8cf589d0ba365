"""What a glomerulus model's manifest holds."""

from typing import Literal

from pydantic import Field

from exine.core.settings import Settings

TASK = "glomeruli"
GRAPH, INPUT = "detector", "pictures"


class GlomerulusSettings(Settings):
    method: Literal["segmenter", "sliding-window"]
    um_per_px: float = Field(ge=0.25, le=16)
    least_diameter_um: float = Field(ge=0)
    least_score: float = Field(gt=0, le=1)
    """The score that an outline needs, or for the sliding window the share of a pixel's votes."""
