"""Helps a person to name many grains, by sheets of suggestions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.runtime.pollen.likeness import (
    SheetGroup,
    likeness_features,
    next_sheet,
    with_embedder_features,
)
from exine.runtime.pollen.model import PollenModel
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.review import gallery
from exine.runtime.store.review.embeddings import commonest_network, read_embeddings
from exine.runtime.store.review.gallery import Scope
from exine.runtime.store.review.suggestions import named_examples
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.web.teaching.models import OnProgress

GRAINS_CONSIDERED, MOST_EXAMPLES = 1000, 600
"""A sheet is made from this many, so that it takes no longer however large the week is."""

DESCRIBED_AHEAD, LEAST_DESCRIBED_SHARE = 120, 0.8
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
        self._described: dict[int, Floats] = {}
        self._model: PollenModel | None = None

    def describe(self, store: Store, scope: Scope, on_progress: OnProgress) -> str:
        """A background job that runs the embedder on the grains of the coming sheets.

        It uses the shipped one, so that the features stay comparable whatever model is in use.
        """
        open_ids = gallery.open_with_pictures(store, scope, GRAINS_CONSIDERED + DESCRIBED_AHEAD)
        examples = named_examples(store, MOST_EXAMPLES, commonest_network(store, open_ids))
        wanted = [*examples, *open_ids]
        if len(self._described) > 5 * (GRAINS_CONSIDERED + MOST_EXAMPLES):
            self._described = {it: self._described[it] for it in self._described.keys() & wanted}
        missing = [it for it in wanted if it not in self._described]
        for done, grain_id in enumerate(missing):
            on_progress("Describing grains", done, len(missing))
            with suppress(InputError, StoreError):  # Its picture is gone.
                crop = sharpest_crop(store, grain_id)
                self._model = self._model or PollenModel(device="cpu")
                self._described[grain_id] = self._model.example(*crop, "").descriptions[0]
        return ""

    def refuse(self, suggestions: Mapping[int, str]) -> None:
        earlier = self._refused if len(self._refused) < _MOST_REMEMBERED else {}
        more = {it: earlier.get(it, frozenset()) | {label} for it, label in suggestions.items()}
        self._refused = earlier | more

    def next(self, store: Store, scope: Scope) -> list[SheetGroup]:
        """Groups of the ids of unreviewed grains; none when no grain is left. It stores nothing."""
        refused = self._refused
        open_ids = gallery.open_with_pictures(store, scope, GRAINS_CONSIDERED)
        network = commonest_network(store, open_ids)
        examples = named_examples(store, MOST_EXAMPLES, network)
        ids, vectors, sizes_um = read_embeddings(store, [*open_ids, *examples], network)
        ids, features = self._best(_Features(ids, likeness_features(vectors, sizes_um)), open_ids)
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
        return [SheetGroup(label, [grains[row] for row in rows]) for label, rows in groups]

    def _best(self, stored: _Features, open_ids: Sequence[int]) -> _Features:
        """With the embedder's features, once `describe` has got through most of the grains."""
        described = self._described
        has = np.array([it in described for it in stored.ids.tolist()], bool)
        is_open = np.isin(stored.ids, open_ids)
        parts = has[is_open], has[~is_open]
        if not has.any() or any(it.sum() < LEAST_DESCRIBED_SHARE * len(it) for it in parts):
            return stored
        more = np.array([described[it] for it in stored.ids[has].tolist()])
        return _Features(stored.ids[has], with_embedder_features(stored.rows[has], more))
