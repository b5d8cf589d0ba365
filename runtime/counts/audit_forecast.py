"""What an audit will cost, and roughly how wide its limits are before it is finished."""

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats

# Assumed, not timed with people. A sheet includes its tapped tiles, which are then asked singly.
SECONDS_EACH = {"candidates": 2, "sheets": 20, "fields": 5}
_STANDARD_ERRORS = 1.96


def expected_minutes(candidates: int, sheets: int, fields: int) -> int:
    seconds = np.dot([candidates, sheets, fields], list(SECONDS_EACH.values()))
    return int(np.ceil(seconds / 60))


def relative_half_widths(
    sizes: NDArray[np.intp],
    strata: NDArray[np.int32],
    expected: Floats,
    is_pollen: Floats,
    known_grains: int,
) -> tuple[float, float]:
    """The half-width of the drum's total, as a share of it: now, and once all is answered.

    It leaves out missed grains, whose share of the limits comes from the whole fields.
    `sizes` has the candidates of each stratum. The next three have an entry for each drawn one:
    its stratum, its chance of being pollen by its score, and its answer, NaN while it has none.
    The expected share weighs as one answer, so a stratum without answers is very uncertain.
    """

    def by_stratum(values: Floats) -> Floats:
        return np.bincount(strata, values, len(sizes)).astype(float)

    drawn, answered = by_stratum(np.ones(len(strata))), by_stratum(np.isfinite(is_pollen) * 1.0)
    prior = by_stratum(expected) / drawn.clip(1)
    share = (by_stratum(np.nan_to_num(is_pollen)) + prior) / (answered + 1)
    grains = max(sizes @ share + known_grains, 1)
    now, finished = (
        grains + (sizes * (sizes - asked) * share * (1 - share) / asked.clip(1)).sum()
        for asked in (answered, drawn)
    )
    return _STANDARD_ERRORS * now**0.5 / grains, _STANDARD_ERRORS * finished**0.5 / grains
