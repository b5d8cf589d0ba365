"""Carries the audits' uncertainty from segments to intervals.

All the candidates of one stratum share its error, so it adds up in full within an interval.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.audit_estimate import Correction, Rates
from exine.runtime.taxa.taxon_list import TaxonList


@dataclass(frozen=True)
class AuditVariance:
    """An entry is one source's amount in one stratum of time.

    A pair is a group of sources that share their error, in one interval.
    """

    entry_stratum: NDArray[np.intp]
    entry_source: NDArray[np.intp]
    entry_pair: NDArray[np.intp]
    entry_amount: Floats
    pair_interval: NDArray[np.intp]
    rates: Rates

    def of(self, column: int, per_grain: Floats, size: int) -> tuple[Floats, Floats, Floats]:
        """For each interval, one taxon's variance, largest step and unconfirmed part, in grains/m3.

        An entry has the amount a of its source, in a stratum whose grains weigh w. With sums over a
        pair's entries, the pair adds (sum w a error)^2 + sum w^2 a scatter to the variance, and its
        step is sum w a step.
        """
        weights = per_grain[self.entry_stratum]
        weighted = self.entry_amount * weights

        def by_pair(rates: Floats, amounts: Floats = weighted) -> Floats:
            values = amounts * rates[:, column][self.entry_source]
            return np.bincount(self.entry_pair, values, len(self.pair_interval)).astype(float)

        def by_interval(values: Floats) -> Floats:
            return np.bincount(self.pair_interval, values, size).astype(float)

        rates = self.rates
        variances = by_pair(rates.errors) ** 2 + by_pair(rates.scatter, weighted * weights)
        step = np.zeros(size)
        np.fmax.at(step, self.pair_interval, by_pair(rates.steps))
        return by_interval(variances), step, by_interval(by_pair(rates.unconfirmed))


@dataclass
class SourceCounts:
    """Collects, slide by slide, how much of each audit's sources lies in each segment."""

    taxa: list[str]
    taxon_list: TaxonList
    _audits: dict[Correction, tuple[int, Rates]] = field(default_factory=dict)
    _entries: list[tuple[NDArray[np.intp], NDArray[np.intp], Floats]] = field(default_factory=list)

    def add(self, correction: Correction, first_segment: int, amounts: Floats) -> Floats:
        """Returns segments x taxa: the grains that the amounts stand for."""
        if correction not in self._audits:
            first_source = sum(len(rates.grains) for _, rates in self._audits.values())
            self._audits[correction] = first_source, correction.rates_of(self.taxa, self.taxon_list)
        first_source, rates = self._audits[correction]
        segments, sources = np.nonzero(amounts)
        entries = first_segment + segments, first_source + sources, amounts[segments, sources]
        self._entries.append(entries)
        return amounts @ rates.grains

    def pooled(
        self, stratum_of: NDArray[np.intp], interval_of: NDArray[np.intp]
    ) -> AuditVariance | None:
        """`stratum_of` is -1 for a segment that is in no stratum."""
        if not self._entries:
            return None
        segments, sources, amounts = map(np.concatenate, zip(*self._entries, strict=True))
        of_audits = (rates for _, rates in self._audits.values())
        rates = Rates(*map(np.vstack, zip(*of_audits, strict=True)))
        used = stratum_of[segments] >= 0
        groups = np.concatenate(
            [first + audit.error_groups for audit, (first, _) in self._audits.items()]
        )
        strata, sources, count = stratum_of[segments[used]], sources[used], len(groups)
        pairs, pair_of = np.unique(
            interval_of[strata] * count + groups[sources], return_inverse=True
        )
        return AuditVariance(strata, sources, pair_of, amounts[used], pairs // count, rates)
