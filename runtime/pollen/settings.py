"""The settings in a pollen bundle's manifest."""

from typing import Annotated, Literal

from pydantic import Field

from exine.core.settings import Settings
from exine.runtime.pollen.preprocessing import GREATEST_UM_PER_PX, LEAST_UM_PER_PX

TASK = "pollen"

Share = Annotated[float, Field(ge=0, le=1)]
DetectorOutput = Literal["centres", "yolo", "faster-rcnn", "retinanet", "hough"]
"""How a detector's graph is fed and read: see `layouts`."""


class HoughSettings(Settings):
    """The defaults are the paper's, with lengths and votes halved for its 640 x 512 pictures."""

    median_radius_px: int = Field(default=4, ge=0, le=50)
    least_distance_px: int = Field(default=12, ge=1)
    edge_gradient: int = Field(default=50, ge=1)
    least_votes: int = Field(default=15, ge=1)
    least_radius_px: int = Field(default=10, ge=1)
    greatest_radius_px: int = Field(default=100, ge=1)
    box_over_circle: float = Field(default=1.0, gt=0)


class DetectorSettings(Settings):
    output: DetectorOutput
    """How the graph is fed and read."""
    um_per_px: float = Field(ge=LEAST_UM_PER_PX, le=GREATEST_UM_PER_PX)
    """The scale at which the network works."""
    least_score: Share
    """The detector's score that a candidate must reach."""
    max_iou: Share = 0.45
    """How far two candidates may overlap."""
    classes: int = Field(default=1, ge=1)
    """How many classes the graph scores."""
    pollen_classes: tuple[int, ...] = (0,)
    hough: HoughSettings | None = None


class PollenSettings(Settings):
    detector: DetectorSettings
    pollen_threshold: Share
    """The score from which a candidate counts as pollen."""
    detector_weight: float = Field(default=1.0, ge=0)
    """How much the detector's log odds add to the pollen filter's."""
    joins_parts: bool = False
    """Whether the pollen filter has learnt to tell a grain of several parts from a clump."""
    taxa: tuple[str, ...] = ()
    """The taught labels."""
