"""Makes a bundle that knows a laboratory's own taxa and debris."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.inference.bundle import check_replaceable, write_bundle
from exine.runtime.pollen.boundary import fit_boundary
from exine.runtime.pollen.head import Examples, fit_head, joined
from exine.runtime.pollen.labelled_crops import LabelledCrop
from exine.runtime.pollen.model import SHIPPED, PollenModel
from exine.runtime.pollen.settings import TASK

MOST_EXAMPLES = 2400
"""Beyond this the largest labels are thinned evenly, which keeps teaching under a minute."""

MOST_LABELS = 400
_CARD_HEADING = "\n## Taught\n"


class LabelReport(NamedTuple):
    label: str
    given: int
    """How many crops have this label, with those of earlier teaching."""
    used: int
    right: int
    """How many get their own label when they are left out, one at a time."""


def teach(
    model: PollenModel,
    labelled: Sequence[LabelledCrop],
    out: Path,
    presumed_debris: Sequence[LabelledCrop] = (),
) -> list[LabelReport]:
    """Writes a bundle that is fitted to these crops and to all that `model` was taught.

    `presumed_debris` are rejects that nobody reviewed. They replace those of earlier teaching.
    The bundle keeps `model`'s networks, since the earlier examples' features are theirs.
    """
    check_out_folder(out)
    if not labelled:
        raise InputError("There is no crop to learn from.")
    bundle = model.bundle
    arrays = {name: bundle.arrays(name) for name in bundle.manifest.arrays}
    earlier = [Examples(**arrays["examples"])] if "examples" in arrays else []
    old_labels = earlier[0].labels.tolist() if earlier else []
    labels = _in_one_spelling([*old_labels, *(each.label for each in labelled)])
    given = Counter(labels)
    if len(given) > MOST_LABELS:
        raise InputError(f"There are {len(given)} labels, and at most {MOST_LABELS} can be taught.")

    new_labels = labels[len(old_labels) :]
    new = [
        model.example(*labelled[index].read(), new_labels[index])
        for index in _thinned(np.array(new_labels))
    ]
    # Repeats go first, or they would take the places of other crops.
    examples = _without_repeats(joined([*earlier, *new]))
    examples = examples.take(_thinned(examples.labels))
    used = Counter(examples.labels.tolist())
    taxa = tuple(sorted(used.keys() - {NOT_POLLEN, UNIDENTIFIED}))
    if presumed_debris:
        rejects = [model.example(*each.read(), NOT_POLLEN) for each in presumed_debris]
        arrays["rejects"] = joined(rejects).arrays()
    presumed = Examples(**arrays["rejects"]) if "rejects" in arrays else None
    boundary, is_accepted = fit_boundary(examples, presumed)
    head, names = fit_head(examples, taxa)

    left_out = np.where(is_accepted, names, NOT_POLLEN)
    right = Counter(examples.labels[examples.labels == left_out].tolist())
    reports = [LabelReport(name, given[name], used[name], right[name]) for name in sorted(given)]
    card = bundle.card.partition(_CARD_HEADING)[0] + _CARD_HEADING + "\n"
    card += "".join(f"- {each.label}: {each.used} crops\n" for each in reports)
    arrays |= {"examples": examples.arrays(), "boundary": boundary.arrays(), "head": head.arrays()}
    arrays.pop("landmarks", None)  # Version 0.1.0 stored them.
    settings = model.settings.model_copy(update={"taxa": taxa})
    write_bundle(out, TASK, settings, bundle.graph_files, card, arrays)
    return reports


def check_out_folder(out: Path) -> None:
    if out.resolve() == SHIPPED.resolve():
        raise InputError("The shipped model stays as it is. Name another folder.")
    check_replaceable(out)


def _in_one_spelling(labels: Sequence[str]) -> list[str]:
    first: dict[str, str] = {}
    return [first.setdefault(label.casefold(), label) for label in labels]


def _thinned(labels: NDArray[np.str_]) -> NDArray[Any]:
    """Indices: one of each label in turn, in a seeded order, until there are enough."""
    rng, turns = np.random.default_rng(0), np.zeros(len(labels), int)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        turns[members] = rng.permutation(len(members))
    return np.sort(np.argsort(turns, kind="stable")[:MOST_EXAMPLES])


def _without_repeats(examples: Examples) -> Examples:
    """A crop that is taught again keeps only its newest label."""
    newest = {row.round(3).tobytes(): index for index, row in enumerate(examples.descriptions)}
    return examples.take(np.array(sorted(newest.values())))
