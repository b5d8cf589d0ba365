"""How large a stack may be."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

RawPlane: TypeAlias = NDArray[Any]
"""Height x width, with or without an axis of channels, of any numeric type."""

MAX_PLANE_PIXELS = 80_000_000
MAX_PLANES = 1_000
MAX_STACK_BYTES = 2_000_000_000


def check_size(width: int, height: int, planes: int = 1) -> None:
    """Refuses an oversized stack from its header's figures, before any memory is spent on it."""
    if width * height > MAX_PLANE_PIXELS:
        raise ValueError(
            f"{width} x {height} is over the limit of {MAX_PLANE_PIXELS:,} pixels a plane"
        )
    if planes > MAX_PLANES:
        raise ValueError(f"the stack is over the limit of {MAX_PLANES:,} planes")
    if 3 * width * height * planes > MAX_STACK_BYTES:
        raise ValueError(
            f"{planes} planes of {width} x {height} are over the limit of "
            f"{MAX_STACK_BYTES / 1e9:g} GB a stack"
        )
