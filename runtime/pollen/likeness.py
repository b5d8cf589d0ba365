"""Orders grains by likeness, and suggests labels for them from those that people have named.

It is given features and runs no network, so it answers within a request.
The settings were chosen on the `learn` and `train` folders of benchmarks/naming.py.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage

from exine.core.arrays import Floats
from exine.runtime.pollen.head import squared_distances

SHEET_SIZE, MOST_GROUPS = 60, 6
LEAST_ASKED, MOST_ASKED = 4, 24

NEIGHBOURS, NEIGHBOURS_SHARE = 8, 0.7
"""Each grain is moved this far towards its nearest ones, so that one name serves a cluster."""

KERNEL_WIDTH, RIDGE = 0.5, 0.1
LEAST_SUPPORT = 0.02
"""What a label must score to be suggested, where its own examples score about 1."""

MOST_REFUSALS = 3
"""After this many wrong suggestions, a grain is asked about without one."""

COVER_WIDTH, LEAST_GAIN = 0.35, 1.2
"""A grain is worth asking about if its name would settle the doubt of this many grains."""

STORED_WEIGHT, EMBEDDER_WEIGHT = 0.6, 0.7
"""Joined with these weights, two kinds of features spread about as widely as either."""


class SheetGroup(NamedTuple):
    label: str | None
    """What is suggested, or None for grains that a person is asked to name."""
    members: list[int]


def likeness_features(embeddings: Floats, sizes_um: Floats) -> Floats:
    return np.hstack([embeddings, np.log(np.maximum(sizes_um, 1))[:, None]], dtype=np.float32)


def with_embedder_features(stored: Floats, of_embedder: Floats) -> Floats:
    """A scan stores the pollen filter's embedding, which ignores much that tells taxa apart."""
    return np.hstack([STORED_WEIGHT * stored, EMBEDDER_WEIGHT * of_embedder], dtype=np.float32)


def places_among(grains: Floats, landmarks: Floats) -> Floats:
    """Numbers by which alike grains sort side by side; for one landmark, the nearest first.

    A grain's number depends on no other grain, so the order holds while grains are labelled.
    """
    if len(landmarks) > 2:
        landmarks = landmarks[leaves_list(linkage(landmarks, "ward", optimal_ordering=True))]
    distances = squared_distances(grains, landmarks)
    return np.asarray(distances.argmin(axis=1) + np.tanh(distances.min(axis=1) / 10))


def next_sheet(
    grains: Floats, examples: Floats, labels: Sequence[str], refused: Mapping[int, Collection[str]]
) -> list[SheetGroup]:
    """The rows of `grains` to show next: groups with suggestions, or one group to be named.

    `labels` are the examples'. `refused` holds, by row, the suggestions that a person turned down.
    """
    grains, examples = np.split(_smoothed(np.vstack([grains, examples])), [len(grains)])
    names, distances = sorted(set(labels)), squared_distances(grains, examples)
    kernel = np.exp(-squared_distances(examples, examples) / KERNEL_WIDTH)
    targets = np.array(labels, str)[:, None] == np.array(names, str)
    weights = np.linalg.solve(kernel + RIDGE * np.eye(len(labels)), targets)
    support = np.exp(-distances / KERNEL_WIDTH) @ weights
    for row, wrong in refused.items():
        support[row, np.isin(names, list(wrong)) | (len(wrong) >= MOST_REFUSALS)] = 0
    second, best = np.sort(np.hstack([support, np.zeros((len(grains), 2))]), axis=1)[:, -2:].T
    lead, suggested = best - second, np.flatnonzero(best >= LEAST_SUPPORT)

    cover = np.exp(-distances.min(axis=1, initial=np.inf) / COVER_WIDTH)
    asked = _worth_asking(grains, cover, 1 - lead.clip(0, 1), LEAST_GAIN if len(suggested) else 0)
    if len(asked) >= LEAST_ASKED or not len(suggested):
        order = np.argsort(places_among(grains[asked], grains[asked]))
        return [SheetGroup(None, np.array(asked)[order].tolist())]
    return _groups(suggested, support[suggested].argmax(axis=1), lead[suggested], names)


def _smoothed(features: Floats) -> Floats:
    # Among a handful of grains, the nearest ones are of other kinds.
    count = min(NEIGHBOURS, len(features) // NEIGHBOURS + 1)
    nearest = np.argpartition(squared_distances(features, features), count - 1)[:, :count]
    return np.asarray(features + NEIGHBOURS_SHARE * (features[nearest].mean(axis=1) - features))


def _worth_asking(grains: Floats, cover: Floats, doubt: Floats, least_gain: float) -> list[int]:
    """Picks, one by one, the grain that is most like the doubtful ones that nothing named is like.

    `cover` is each grain's similarity to its nearest example, from 0 to 1.
    """
    similarity = np.exp(-squared_distances(grains, grains) / COVER_WIDTH)
    asked: list[int] = []
    while len(asked) < min(MOST_ASKED, len(grains)):
        gains = np.maximum(similarity - cover, 0) @ doubt.astype(np.float32)
        gains[asked] = -1
        if gains.max() < least_gain:
            break
        asked.append(int(gains.argmax()))
        cover = np.maximum(cover, similarity[asked[-1]])
    return asked


def _groups(
    rows: NDArray[np.intp], choices: NDArray[np.intp], lead: Floats, names: Sequence[str]
) -> list[SheetGroup]:
    """Fills a sheet with as few labels as it takes. In each group the surest come first."""
    groups, room = [], SHEET_SIZE
    for choice in np.argsort(-np.bincount(choices, lead + 1e-6))[:MOST_GROUPS]:
        is_own = choices == choice
        if members := rows[is_own][np.argsort(-lead[is_own])][:room].tolist():
            groups.append(SheetGroup(names[choice], members))
            room -= len(members)
    return groups
