"""One series from the columns of a table that stand for the same taxon."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.core.labels import TOTAL, TOTAL_SPORES
from exine.runtime.counts.imported import Records, clashes
from exine.runtime.counts.imported_sums import added, exceeds
from exine.runtime.taxa.spelling import spelling_key, without_qualifiers

_FEWEST_TO_BE_A_COPY = 5


def sum_of_names(taxon: str, by_name: Mapping[str, Records]) -> Records:
    """Adds the species of a taxon, or joins the names that it had in different years.

    A genus that is never less than its species includes them already.
    """
    genus, names = spelling_key(taxon), {spelling_key(name): it for name, it in by_name.items()}
    whole = names.get(genus)
    others = {name: records for name, records in names.items() if name != genus}
    are_species = all(without_qualifiers(name).startswith(f"{genus} ") for name in others)
    if whole is not None and others and are_species:
        species = _added_with_gaps(taxon, others)
        if not exceeds(species, whole):
            return added([whole, species[~clashes(species, whole)]])
    return _added_with_gaps(taxon, by_name)


def _added_with_gaps(taxon: str, by_name: Mapping[str, Records]) -> Records:
    """Of names that were counted side by side, a gap in one is a gap in the sum."""
    sums = added(list(by_name.values()))
    for (name, one), (other_name, other) in combinations(by_name.items(), 2):
        if not np.isin(one["start_s"], other["start_s"]).any():
            continue
        is_total = taxon in (TOTAL, TOTAL_SPORES)
        if is_total or _is_copy(one["grains_per_m3"], other["grains_per_m3"]):
            raise InputError(
                f"Both {name!r} and {other_name!r} {'are totals' if is_total else 'are the same'}. "
                "Take one of them out."
            )
        for starts_s in (one["start_s"], other["start_s"]):
            is_in_use = (sums["start_s"] >= starts_s.min()) & (sums["start_s"] <= starts_s.max())
            sums = sums[~is_in_use | np.isin(sums["start_s"], starts_s)]
    return sums


def _is_copy(one: Floats, other: Floats) -> bool:
    return np.array_equal(one, other) and len(np.unique(one)) >= _FEWEST_TO_BE_A_COPY
