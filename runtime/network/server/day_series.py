"""Finds a taxon's series in a stored day, whatever its station called it."""

from collections.abc import Mapping, Sequence
from typing import Any

from exine.core.labels import TOTAL_SPORES
from exine.runtime.counts.statuses import ANY_OTHER_TAXON, BASES
from exine.runtime.counts.values import IntervalValues, not_looked_for, series_from_rows
from exine.runtime.network.sync.protocol import FIXED_SERIES
from exine.runtime.taxa.taxon_list import TaxonList

Rows = Sequence[Sequence[Any]]
_NO_TAXA = {*FIXED_SERIES, TOTAL_SPORES}
_WITHOUT_LIMITS = dict.fromkeys(("low", "high", "limits", "corrected_low", "corrected_high"))


def series_of(
    taxon: str, sent: Mapping[str, Rows], taxon_list: TaxonList, *, has_listed_names: bool
) -> Rows:
    """`has_listed_names` is false for a day from exine 0.1.0, which had no taxon list."""
    if has_listed_names and taxon in sent:
        return sent[taxon]
    listed = {name: name if name in _NO_TAXA else taxon_list.canonical(name) for name in sent}
    same = [sent[name] for name in sent if listed[name] == taxon]
    if len(same) > 1:
        return [_added(rows) for rows in zip(*map(series_from_rows, same), strict=True)]
    if same:
        return same[0]
    if taxon_list.is_spore(taxon):
        return not_looked_for(sent.get(TOTAL_SPORES, sent[ANY_OTHER_TAXON]))
    relatives = {*taxon_list.descendants([taxon])}
    if not has_listed_names:
        relatives.update(taxon_list.ancestors(taxon))
    is_open = not relatives.isdisjoint(listed.values())
    return not_looked_for(sent[ANY_OTHER_TAXON]) if is_open else sent[ANY_OTHER_TAXON]


def _added(rows: Sequence[IntervalValues]) -> IntervalValues:
    valued = [row for row in rows if row.grains_per_m3 is not None] or rows[:1]
    found = [row for row in valued if row.grains_per_m3] or valued[:1]
    basis = min((row.basis for row in valued), key=BASES.index)
    if len(found) == 1:
        return found[0]._replace(basis=basis)
    sums = {}
    for name in ("count", "grains_per_m3", "corrected_grains_per_m3"):
        numbers = [getattr(row, name) for row in found]
        sums[name] = None if None in numbers else round(sum(numbers), 9)
    return found[0]._replace(basis=basis, **sums, **_WITHOUT_LIMITS)
