"""Helps a person to name many grains: galleries by likeness, and sheets of suggestions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.runtime.pollen.likeness import Group, likeness_features, next_sheet, places_among
from exine.runtime.store.database import Store
from exine.runtime.store.review import gallery
from exine.runtime.store.review.embeddings import read_embeddings
from exine.runtime.store.review.gallery import Scope, Showing
from exine.runtime.store.review.suggestions import named_examples

GRAINS_CONSIDERED, MOST_EXAMPLES = 1000, 600
"""A sheet is made from this many, so that it takes no longer however large the week is."""

LANDMARKS = 96
_MOST_REMEMBERED = 100_000


class _Features(NamedTuple):
    ids: NDArray[np.int64]
    rows: Floats


class Suggestions:
    """Makes sheets of suggestions, and remembers those that people refused. Any thread may call it.

    A refusal is no label and changes no figure, so it is kept only until the pages restart.
    """

    def __init__(self) -> None:
        self._refused: dict[int, frozenset[str]] = {}

    def refuse(self, suggestions: Mapping[int, str]) -> None:
        earlier = self._refused if len(self._refused) < _MOST_REMEMBERED else {}
        more = {it: earlier.get(it, frozenset()) | {label} for it, label in suggestions.items()}
        self._refused = earlier | more

    def next(self, store: Store, scope: Scope) -> list[Group]:
        """Groups of the ids of unreviewed grains; none when no grain is left. It stores nothing."""
        refused = self._refused
        open_ids = gallery.open_with_pictures(store, scope, GRAINS_CONSIDERED)
        examples = named_examples(store, MOST_EXAMPLES)
        ids, features = _features(store, [*open_ids, *examples])
        is_example = np.isin(ids, list(examples))
        grains = ids[~is_example].tolist()
        if not grains:
            return []
        groups = next_sheet(
            features[~is_example],
            features[is_example],
            [examples[it] for it in ids[is_example].tolist()],
            {row: refused[it] for row, it in enumerate(grains) if it in refused},
        )
        return [Group(label, [grains[row] for row in rows]) for label, rows in groups]


class LikenessOrder:
    """Orders galleries by likeness. Any thread may call it.

    It keeps the last gallery's features, since reading them takes longer than all the rest.
    """

    def __init__(self) -> None:
        self._last = set[int](), _Features(np.zeros(0, np.int64), np.zeros((0, 0), np.float32))

    def ids(
        self, store: Store, scope: Scope, showing: Showing, *, like: int | None, after: int | None
    ) -> list[int]:
        """A gallery's grains with alike ones side by side, or those most like one grain first.

        The list starts behind the grain `after`, even if that has left the gallery.
        """
        landmarks = gallery.sample_as_scanned(store, scope, LANDMARKS) if like is None else [like]
        shown = gallery.ids_by_doubt(store, scope, showing, most=None)
        shown_ids = np.unique(np.array([*shown, *([] if after is None else [after])], np.int64))
        ids, features = self._features_of({*shown_ids.tolist(), *landmarks}, store)
        places = np.full(len(shown_ids), np.inf)
        if (is_landmark := np.isin(ids, landmarks)).any():
            known = places_among(features, features[is_landmark])
            places[np.isin(shown_ids, ids)] = known[np.isin(ids, shown_ids)]
        elif like is not None:
            raise InputError(f"The model has not described grain {like}, so none is like it.")
        ordered: list[int] = shown_ids[np.argsort(places, kind="stable")].tolist()
        return ordered if after is None else ordered[ordered.index(after) + 1 :]

    def _features_of(self, wanted: set[int], store: Store) -> _Features:
        """They may include other grains'."""
        asked, features = self._last
        if not wanted <= asked:
            features = _features(store, list(wanted))
            self._last = wanted, features
        return features


def _features(store: Store, grain_ids: Sequence[int]) -> _Features:
    ids, vectors, sizes_um = read_embeddings(store, grain_ids)
    return _Features(ids, likeness_features(vectors, sizes_um))
