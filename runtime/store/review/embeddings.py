"""Reads the embeddings by which review compares grains."""

import json
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from exine.core.arrays import Floats
from exine.runtime.store.database import Store
from exine.runtime.store.scans.pictures import EMBEDDING_TYPE
from exine.runtime.store.tables import appearances, candidates


class Embeddings(NamedTuple):
    ids: NDArray[np.int64]
    vectors: Floats
    sizes_um: Floats


def read_embeddings(store: Store, grain_ids: Sequence[int]) -> Embeddings:
    """The grains that have an embedding, by rising id.

    Embeddings of different lengths cannot be compared, so those of the commonest length are kept.
    """
    # One parameter, since SQLite takes fewer than a week has candidates.
    wanted = select(func.json_each(json.dumps(list(grain_ids))).table_valued("value"))
    size_um = func.max(candidates.c.width_um, candidates.c.height_um)
    query = select(candidates.c.id, appearances.c.embedding, size_um).join(appearances)
    query = query.where(candidates.c.id.in_(wanted), func.length(appearances.c.embedding) > 0)
    with store.reading() as connection:
        rows = connection.execute(query.order_by(candidates.c.id)).all()
    if not rows:
        return Embeddings(np.zeros(0, np.int64), np.zeros((0, 0), np.float32), np.zeros(0))
    ids, blobs, sizes_um = zip(*rows, strict=True)
    lengths = np.fromiter(map(len, blobs), int)
    is_usual = lengths == np.bincount(lengths).argmax()
    vectors = np.frombuffer(b"".join(compress(blobs, is_usual)), EMBEDDING_TYPE)
    return Embeddings(
        np.array(ids)[is_usual], vectors.reshape(is_usual.sum(), -1), np.array(sizes_um)[is_usual]
    )
