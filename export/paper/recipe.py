"""How the paper's detectors are trained. The defaults are the paper's own settings."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from exine.core.settings import Settings
from exine.runtime.pollen.paper.shapes import HEIGHT_PX, WIDTH_PX
from exine.runtime.pollen.preprocessing import GREATEST_UM_PER_PX, LEAST_UM_PER_PX
from exine.runtime.pollen.settings import Share

Method = Literal["faster-rcnn", "retinanet", "hough"]
WindowSide = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]

WARM_FACTOR = 1 / 3


class PaperDetectorRecipe(Settings):
    type: Literal["A", "B"] = "B"
    """A learns that blurred grains are grains too. B learns only the sharp ones."""
    steps: PositiveInt = 60_000
    learning_rate: PositiveFloat = 0.0025
    warm_steps: PositiveInt = 500
    rate_drops: tuple[Share, ...] = (1 / 3, 2 / 3)
    """After each of these shares of the steps, the rate is divided by ten."""
    momentum: Share = 0.9
    weight_decay: Share = 0.0001
    pictures_per_step: int = Field(default=2, ge=1, le=64)
    regions_per_picture: int = Field(default=256, ge=4, le=2048)
    window_px: tuple[WindowSide, WindowSide] = (WIDTH_PX, HEIGHT_PX)
    """Smaller windows at the same scale make a step cheaper. The export is always 640 x 512."""
    um_per_px: float = Field(default=0.5, ge=LEAST_UM_PER_PX, le=GREATEST_UM_PER_PX)
    """The paper halves pictures taken at 40x, and gives no scale."""
    trainable_stages: int = Field(default=3, ge=0, le=5)
    pretrained: bool = True
    threshold: Share | Literal["fit"] = 0.85
    """`fit` takes the score with the best F1 on training windows: brief training needs that."""

    def rate_at(self, step: int) -> float:
        warm_up = min(step / self.warm_steps, 1)
        drops = sum(step >= round(share * self.steps) for share in self.rate_drops)
        return self.learning_rate * (WARM_FACTOR + (1 - WARM_FACTOR) * warm_up) / 10.0**drops
