"""Orders a gallery so that alike grains lie side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.runtime.pollen.likeness import likeness_features, places_among
from exine.runtime.store.database import Store
from exine.runtime.store.review import gallery
from exine.runtime.store.review.embeddings import commonest_network, read_embeddings

LANDMARKS = 96
_GRAINS_AT_ONCE = 8192


class _Places(NamedTuple):
    landmarks: list[int]
    ids: NDArray[np.int64]
    """Rising."""
    places: Floats


class LikenessOrder:
    """Any thread may call it. It keeps the last gallery's places for that gallery's next page."""

    def __init__(self) -> None:
        self._last = _Places([], np.zeros(0, np.int64), np.zeros(0))

    def ids(
        self,
        store: Store,
        scope: gallery.Scope,
        showing: gallery.Showing,
        *,
        like: int | None,
        after: int | None,
    ) -> list[int]:
        """A gallery's grains with alike ones side by side, or those most like one grain first.

        The list starts behind the grain `after`, even if that has left the gallery.
        """
        landmarks = (
            [*gallery.sample_as_scanned(store, scope, LANDMARKS)] if like is None else [like]
        )
        shown = np.array(gallery.all_ids(store, scope, showing), np.int64)
        if after is not None and after not in shown:
            shown = np.append(shown, after)
        shown.sort()
        last = self._last
        if last.landmarks != landmarks or not np.isin(shown, last.ids).all():
            places = _places(store, shown, landmarks)
            if places is None and like is not None:
                raise InputError(f"The model has not described grain {like}, so none is like it.")
            places = np.zeros(len(shown)) if places is None else places
            self._last = last = _Places(landmarks, shown, places)
        order = last.places[last.ids.searchsorted(shown)].argsort(kind="stable")
        ordered: list[int] = shown[order].tolist()
        return ordered if after is None else ordered[ordered.index(after) + 1 :]


def _places(store: Store, rising_ids: NDArray[np.int64], landmarks: Sequence[int]) -> Floats | None:
    """Infinite for a grain that cannot be compared, and None if no landmark can."""
    network = commonest_network(store, landmarks)
    _, vectors, sizes_um = read_embeddings(store, landmarks, network)
    if not len(vectors):
        return None
    of_landmarks, length = likeness_features(vectors, sizes_um), vectors.shape[1]
    places = np.full(len(rising_ids), np.inf)
    # In parts, since the embeddings of a dirty week take hundreds of megabytes.
    for start in range(0, len(rising_ids), _GRAINS_AT_ONCE):
        part = rising_ids[start : start + _GRAINS_AT_ONCE].tolist()
        ids, vectors, sizes_um = read_embeddings(store, part, network, length)
        if len(ids):
            features = likeness_features(vectors, sizes_um)
            places[rising_ids.searchsorted(ids)] = places_among(features, of_landmarks)
    return places
