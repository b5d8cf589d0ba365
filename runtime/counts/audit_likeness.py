"""Groups unidentified grains by likeness, so that a day's few answers go further."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans, vq

from exine.core.arrays import Floats
from exine.runtime.counts.audit_design import LIKENESS_GROUP

_MOST_GROUPS, _ANSWERS_PER_GROUP = 8, 35
_MOST_GRAINS_FITTED, _DIMENSIONS, _RESTARTS = 2000, 24, 3


def likeness_groups(
    features: Floats, answers: float, random: np.random.Generator
) -> NDArray[np.str_] | None:
    """For each grain, a label for the draw; or None where groups would not help.

    `answers` is about how many of the grains will be asked about.
    """
    count = min(int(answers // _ANSWERS_PER_GROUP), _MOST_GROUPS)
    if count < 2 or len(features) <= answers:
        return None
    centred = np.nan_to_num(features - features.mean(axis=0, dtype=float))
    fitted = centred[random.permutation(len(centred))[:_MOST_GRAINS_FITTED]]
    axes = np.linalg.eigh(fitted.T @ fitted)[1][:, -_DIMENSIONS:]
    centres, _ = kmeans(fitted @ axes, count, _RESTARTS, seed=random)
    groups = vq(centred @ axes, centres)[0]
    return np.char.add(LIKENESS_GROUP, groups.astype("U1")) if np.ptp(groups) else None
