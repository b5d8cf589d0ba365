"""Concentrations as text, rounded so that they still tell the truth."""

from bisect import bisect_right
from collections.abc import Sequence

_HUNDREDTH = 0.01


def amount(value: float | None, limits: Sequence[float] = ()) -> str:
    """The value, rounded but never to zero nor across one of `limits`: 14.96 is not 15."""
    if value is None:
        return "\N{EN DASH}"
    if 0 < value < _HUNDREDTH:
        return f"<{_HUNDREDTH}"
    usual, finer = round(value, 0 if value >= 100 else 1), round(value, 2)
    fitting = (
        each
        for each in (usual, finer, finer - _HUNDREDTH, finer + _HUNDREDTH)
        if (each > 0, bisect_right(limits, each)) == (value > 0, bisect_right(limits, value))
    )
    return f"{next(fitting, value):,.12g}"
