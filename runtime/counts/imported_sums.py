"""Adds up imported series: those of one taxon under several names, and a parent's children."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.imported import RECORD, Records, blank_records, clashes
from exine.runtime.taxa.taxon_list import TaxonList


def joined(series: Mapping[str, Records], taxon_list: TaxonList) -> dict[str, Records]:
    """The series by their listed names. Those that share one are added."""
    parts: dict[str, list[Records]] = {}
    for name, records in series.items():
        parts.setdefault(taxon_list.canonical(name), []).append(records)
    return {taxon: added(each) for taxon, each in parts.items()}


def added(parts: Sequence[Records], *, needs_all: bool = False) -> Records:
    """The sum for each interval that any of the parts has, or with `needs_all` that all have."""
    if len(parts) == 1:
        return parts[0]
    every = parts[0]
    for part in parts[1:]:
        fits = np.isin(_keys(part), _keys(every)) | ~clashes(part, every)
        every = np.concatenate([every, part[fits]])
    if not len(every):
        return every
    every = every[_keys(every).argsort()]
    _, firsts, sizes = np.unique(_keys(every), return_index=True, return_counts=True)
    sums = blank_records(len(firsts))
    for name in ("start_s", "end_s", "basis", "coverage"):
        sums[name] = np.minimum.reduceat(every[name], firsts)
    for name in ("is_simulated", "is_moved"):
        sums[name] = np.maximum.reduceat(every[name], firsts)
    for name in ("count", "grains_per_m3", "corrected_grains_per_m3"):
        sums[name] = np.add.reduceat(every[name], firsts).round(9)
    sums[sizes == 1] = every[firsts[sizes == 1]]
    return sums[sizes == len(parts)] if needs_all else sums


def with_children(
    taxon: str, series: Mapping[str, Records], of_site: Collection[str], taxon_list: TaxonList
) -> Records:
    """A taxon's own records, and elsewhere the sum of its children.

    The sum needs a value of every child that the site has ever imported, which `of_site` names.
    """
    own = series.get(taxon, np.empty(0, RECORD))
    sums = _of_children(taxon, series, of_site, taxon_list)
    return added([own, sums[~clashes(sums, own)]]) if len(sums) else own


def values_at(records: Records, times: Records) -> Floats:
    """The concentrations of `records` in the intervals of `times`. NaN where they have none."""
    _, in_records, in_times = np.intersect1d(_keys(records), _keys(times), return_indices=True)
    values = np.full(len(times), np.nan)
    values[in_times] = records["grains_per_m3"][in_records]
    return values


def _of_children(
    taxon: str, series: Mapping[str, Records], of_site: Collection[str], taxon_list: TaxonList
) -> Records:
    lines = ((name, *taxon_list.sums_with(name)) for name in of_site)
    children = sorted({line[line.index(taxon) - 1] for line in lines if taxon in line[1:]})
    parts = [with_children(child, series, of_site, taxon_list) for child in children]
    return added(parts, needs_all=True) if parts else np.empty(0, RECORD)


def _keys(records: Records) -> NDArray[np.int64]:
    """One number for each record, which sorts by start and then by end. None lasts 2**18 s."""
    keys: NDArray[np.int64] = records["start_s"] * 2**18 + records["end_s"] - records["start_s"]
    return keys
