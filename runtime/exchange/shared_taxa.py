"""A table's columns that overlap: names of one taxon, parents and children, totals and spores."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.core.labels import TOTAL, TOTAL_SPORES
from exine.runtime.counts.imported import Records, blank_records, clashes
from exine.runtime.counts.imported_sums import added, values_at
from exine.runtime.taxa.spelling import family_stem, spelling_key, without_qualifiers
from exine.runtime.taxa.taxon_list import TaxonList

_FEWEST_TO_BE_A_COPY = 5
# A table may round its parent's column and the children's each by itself.
_ROUNDING_PER_M3 = 1.0
# A slip in a long table must not double the children of every other day.
_SHARE_OF_SLIPS = 0.03


def sum_of_names(taxon: str, by_name: Mapping[str, Records]) -> Records:
    """Adds the species or genera of a taxon, or joins the names that it had in different years.

    A column for the whole taxon includes them already, unless it is often less than they are.
    """
    _refuse_copies(taxon, by_name)
    keys = {name: without_qualifiers(spelling_key(name)) for name in by_name}
    wholes = [
        it
        for name, it in by_name.items()
        if keys[name] == spelling_key(taxon) or family_stem(keys[name])
    ]
    if len(wholes) == 1 and len(by_name) > 1:
        [whole] = wholes
        parts = _added_with_gaps([it for it in by_name.values() if it is not whole])
        if not _is_only_the_rest(whole, parts):
            return added([whole, parts[~clashes(parts, whole)]])
    return _added_with_gaps(list(by_name.values()))


def with_whole_sums(
    series: Mapping[str, Records], taxa: TaxonList
) -> tuple[dict[str, Records], list[str]]:
    """One table's series, in which every parent includes its children and the total no spores.

    The sentences say how each such column was understood.
    """
    whole, notes = dict(series), []
    for parent in sorted(series, key=lambda it: -len(taxa.ancestors(it))):
        if not (children := _topmost([it for it in series if parent in taxa.ancestors(it)], taxa)):
            continue
        own, parts, names = series[parent], [whole[it] for it in children], ", ".join(children)
        if _is_only_the_rest(own, added(parts)):
            sums = _added_with_gaps([own, *parts])
            whole[parent] = sums[np.isfinite(values_at(own, sums))]
            notes.append(f"Added {names} to {parent}, whose own values are too low to hold them.")
        else:
            notes.append(f"{parent} is taken to include {names}.")
    notes += _take_spores_from_the_total(whole, taxa)
    return {name: it for name, it in whole.items() if len(it)}, notes


def _take_spores_from_the_total(series: dict[str, Records], taxa: TaxonList) -> list[str]:
    """A total that is the sum of all the other columns is not the total of the pollen."""
    names = _topmost([it for it in series if it != TOTAL], taxa)
    spores = [series[it] for it in names if taxa.is_spore(it)]
    if TOTAL not in series or not spores:
        return []
    total, pollen = series[TOTAL], [series[it] for it in names if not taxa.is_spore(it)]
    of_spores = np.nan_to_num(values_at(added(spores), total))
    of_all = np.nan_to_num(values_at(added(spores + pollen), total))
    is_sum = np.abs(total["grains_per_m3"] - of_all) <= 0.01 * of_spores + _ROUNDING_PER_M3
    is_sum = is_sum[of_spores > 2 * _ROUNDING_PER_M3]
    if not len(is_sum) or is_sum.mean() < 1 - _SHARE_OF_SLIPS:
        return []
    if not pollen:
        series.setdefault(TOTAL_SPORES, series.pop(TOTAL))
        return ["The total is the sum of the spores, and is taken for theirs."]
    series[TOTAL] = rest = blank_records(len(total))
    for name in ("start_s", "end_s", "basis", "coverage", "is_simulated"):
        rest[name] = total[name]
    rest["grains_per_m3"] = (total["grains_per_m3"] - of_spores).clip(0).round(9)
    return ["The total is the sum of pollen and spores, so the spores were taken out of it."]


def _topmost(names: Sequence[str], taxa: TaxonList) -> list[str]:
    return [name for name in names if set(names).isdisjoint(taxa.sums_with(name))]


def _is_only_the_rest(whole: Records, parts: Records) -> bool:
    """Whether the parts are more than the whole, and not just by rounding or by a rare slip."""
    parts = parts[parts["grains_per_m3"] > _ROUNDING_PER_M3]
    excess = parts["grains_per_m3"] - values_at(whole, parts)
    return bool((excess > _ROUNDING_PER_M3).sum() > _SHARE_OF_SLIPS * np.isfinite(excess).sum())


def _added_with_gaps(parts: Sequence[Records]) -> Records:
    """Of names that were counted side by side, a gap in one is a gap in the sum."""
    sums = added(parts)
    for one, other in combinations(parts, 2):
        if _are_side_by_side(one, other):
            for starts_s in (one["start_s"], other["start_s"]):
                is_in_use = (sums["start_s"] >= starts_s.min()) & (
                    sums["start_s"] <= starts_s.max()
                )
                sums = sums[~is_in_use | np.isin(sums["start_s"], starts_s)]
    return sums


def _refuse_copies(taxon: str, by_name: Mapping[str, Records]) -> None:
    is_total = taxon in (TOTAL, TOTAL_SPORES)
    for (name, one), (other_name, other) in combinations(by_name.items(), 2):
        if _are_side_by_side(one, other) and (
            is_total or _is_copy(one["grains_per_m3"], other["grains_per_m3"])
        ):
            raise InputError(
                f"Both {name!r} and {other_name!r} {'are totals' if is_total else 'are the same'}. "
                "Take one of them out."
            )


def _are_side_by_side(one: Records, other: Records) -> bool:
    return bool(np.isin(one["start_s"], other["start_s"]).any())


def _is_copy(one: Floats, other: Floats) -> bool:
    return np.array_equal(one, other) and len(np.unique(one)) >= _FEWEST_TO_BE_A_COPY
