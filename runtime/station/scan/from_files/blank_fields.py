"""Tells the blank fields of a file that are no bare tape: far out of focus, or only filled in."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.spatial import KDTree

from exine.core.findings import FieldResult
from exine.core.geometry import Rect
from exine.runtime.station.scan.unseen_tape import UnseenTape
from exine.runtime.store.scans.scans import FieldRow

_TOUCHING_FIELDS = 1.3


def unseen_fields(fields: Sequence[Rect], recorded: Sequence[FieldRow]) -> set[int]:
    """The stage's rule, along the rows and along the columns: a scanner may lose either.

    A file in which nothing at all is sharp shows no tape anywhere.
    """
    read = [row for row in recorded if not row.unreadable_because]
    if all(row.tape_z_um is None for row in read):
        return {row.index for row in read}
    low, high = np.hsplit(np.array([fields[row.index] for row in recorded]), 2)
    centres = (low + high) / 2 / np.median(high - low, axis=0)
    unseen: set[int] = set()
    for along, across in (0, 1), (1, 0):
        gaps = np.diff(np.sort(centres[:, across]), prepend=centres[:, across].min())
        lines = np.empty(len(recorded), int)
        lines[np.argsort(centres[:, across])] = np.cumsum(gaps > 0.5)
        # To and fro, so that fields which follow each other are neighbours.
        path = [recorded[at] for at in np.lexsort((centres[:, along] * (-1) ** lines, lines))]
        results = [
            FieldResult(step, row.stack_z_um, row.tape_z_um, row.unreadable_because)
            for step, row in enumerate(path)
        ]
        unseen.update(path[step].index for step in UnseenTape(len(path)).newly_unseen(results))
    # The stretch's edge runs through every field around it, of which a part is blank too.
    is_blank = [row.index in unseen and row.tape_z_um is None for row in recorded]
    apart, _ = KDTree(centres[is_blank]).query(centres, p=np.inf)
    around = compress(recorded, apart < _TOUCHING_FIELDS)
    return unseen | {row.index for row in around if not row.unreadable_because}
