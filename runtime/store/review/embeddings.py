"""Reads the embeddings by which review compares grains."""

import json
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, func, select

from exine.core.arrays import Floats
from exine.runtime.store.database import Store
from exine.runtime.store.scans.pictures import EMBEDDING_TYPE
from exine.runtime.store.tables import appearances, candidates, scans


class Embeddings(NamedTuple):
    ids: NDArray[np.int64]
    vectors: Floats
    sizes_um: Floats


def commonest_network(store: Store, grain_ids: Sequence[int]) -> str:
    """The network that made the embeddings of most of these grains."""
    network = scans.c.embedding_network
    query = select(network).join(candidates).where(is_among(grain_ids)).group_by(network)
    with store.reading() as connection:
        return connection.scalar(query.order_by(func.count().desc(), network)) or ""


def is_embedded_by(network: str) -> ColumnElement[bool]:
    """For a query on candidates."""
    # The sum keeps SQLite from going through all of those scans' candidates by their index.
    return (candidates.c.scan_id + 0).in_(select(scans.c.id).filter_by(embedding_network=network))


def read_embeddings(
    store: Store, grain_ids: Sequence[int], network: str, length: int | None = None
) -> Embeddings:
    """The grains that have an embedding by that network, by rising id.

    Scans by exine 0.1.0 do not name their network, so only one `length` of vector is kept too:
    by default the commonest.
    """
    size_um = func.max(candidates.c.width_um, candidates.c.height_um)
    query = select(candidates.c.id, appearances.c.embedding, size_um).join(appearances)
    query = query.where(is_among(grain_ids), is_embedded_by(network))
    size_bytes = func.length(appearances.c.embedding)
    query = query.where(
        size_bytes == length * np.dtype(EMBEDDING_TYPE).itemsize if length else size_bytes > 0
    )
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


def is_among(grain_ids: Sequence[int]) -> ColumnElement[bool]:
    """For a query on candidates. One parameter, as SQLite takes fewer than a week has ids."""
    wanted = select(func.json_each(json.dumps(list(grain_ids))).table_valued("value"))
    return candidates.c.id.in_(wanted)
