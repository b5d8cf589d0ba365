"""What stack analysis needs from a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from exine.core.arrays import Boxes, Floats, Picture


class Detections(NamedTuple):
    boxes: Boxes
    """N x 4: x0, y0, x1, y1 in the picture's own pixels, clipped to it."""
    scores: Floats


@dataclass(frozen=True)
class Classification:
    label: str
    """A taxon, `unidentified` or `not-pollen`."""
    score: float
    """How sure the model is that this is pollen, from 0 to 1."""
    embedding: Floats


class GrainModel(Protocol):
    @property
    def identity(self) -> str:
        """Changes whenever the model's answers could."""

    @property
    def embedding_network(self) -> str:
        """Models with the same one give embeddings that can be compared. Teaching keeps it."""

    @property
    def taxa(self) -> tuple[str, ...]:
        """The taxa that the model can name; none until it is taught."""

    def detect(self, picture: Picture, um_per_px: float) -> Detections:
        """Every candidate, with high recall and no cap on their number."""

    def classify(
        self, pictures: Sequence[Picture], candidates: Detections, um_per_px: float
    ) -> list[Classification]:
        """One result for each box. `pictures[i]` is the whole plane in which box i is sharpest."""

    def is_one_grain(
        self, pictures: Sequence[Picture], groups: Detections, um_per_px: float
    ) -> list[bool]:
        """For each box around several candidates, whether they are the parts of one grain."""
