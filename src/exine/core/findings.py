"""What the scanner hands to the store about one field."""

from dataclasses import dataclass

from exine.core.arrays import Floats, Picture


@dataclass(frozen=True)
class Candidate:
    """Something that the detector proposed, in slide coordinates, whether pollen or not."""

    owner_field: int
    """The field whose area holds the centre. It may be a neighbour, and not be scanned yet."""
    x_mm: float
    y_mm: float
    z_um: float
    width_um: float
    height_um: float
    label: str
    score: float
    embedding: Floats
    crops: tuple[Picture, ...]
    """A few planes of equal size around the sharpest one, from the lowest up."""
    sharpest_crop: int
    crop_um_per_px: float
    crop_spacing_um: float


@dataclass(frozen=True)
class FieldResult:
    """One visit to a field. Without `unreadable_because` its area counts, grains or none."""

    index: int
    stack_z_um: float
    """The middle of the stack."""
    tape_z_um: float | None
    """Where this field showed the tape to be; None if it held nothing to focus on."""
    unreadable_because: str | None = None
    candidates: tuple[Candidate, ...] = ()
    fused: Picture | None = None
    """The whole field, for the random share that is kept."""
    is_crowded: bool = False
    """Its grains lie too thickly to separate, so their number is a lower bound."""
    read_share: float = 1.0
    """How much of its area could be read, where a part is dark, skipped or out of focus."""
    lit_share: float = 1.0
    """How much lies inside a camera's field of view. The rest is no loss to the coverage."""
