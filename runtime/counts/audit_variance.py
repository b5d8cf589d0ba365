"""Carries the audits' uncertainty from segments to intervals.

All the candidates of one stratum share its error, so it adds up in full within an interval.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.audit_estimate import Correction, Rates


@dataclass(frozen=True)
class AuditVariance:
    """An entry is one source's amount in one stratum of time. A pair is a source in an interval."""

    entry_stratum: NDArray[np.intp]
    entry_pair: NDArray[np.intp]
    entry_amount: Floats
    pair_interval: NDArray[np.intp]
    pair_source: NDArray[np.intp]
    rates: Rates

    def of(self, column: int, per_grain: Floats, size: int) -> tuple[Floats, Floats]:
        """For each interval, the variance and the largest step of one taxon, in grains/m3.

        With a_si of source s in stratum i, whose grains weigh w_i, and A_s = sum_i w_i a_si:
        variance = sum_s (A_s^2 variances_s + scatter_s sum_i w_i^2 a_si), step = max A_s steps_s.
        """
        weighted = self.entry_amount * per_grain[self.entry_stratum]
        amounts = np.bincount(self.entry_pair, weighted, len(self.pair_source))
        variances = amounts**2 * self.rates.variances[self.pair_source, column]
        own = np.bincount(self.entry_pair, weighted**2 / self.entry_amount, len(amounts))
        variances += own * self.rates.scatter[self.pair_source, column]
        step = np.zeros(size)
        np.fmax.at(step, self.pair_interval, amounts * self.rates.steps[self.pair_source, column])
        return np.bincount(self.pair_interval, variances, size).astype(float), step


@dataclass
class SourceCounts:
    """Collects, slide by slide, how much of each audit's sources lies in each segment."""

    taxa: list[str]
    _audits: dict[Correction, tuple[int, Rates]] = field(default_factory=dict)
    _entries: list[tuple[NDArray[np.intp], NDArray[np.intp], Floats]] = field(default_factory=list)

    def add(self, correction: Correction, first_segment: int, amounts: Floats) -> Floats:
        """Returns segments x taxa: the grains that the amounts stand for."""
        if correction not in self._audits:
            first_source = sum(len(rates.grains) for _, rates in self._audits.values())
            self._audits[correction] = first_source, correction.rates_of(self.taxa)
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
        strata, count = stratum_of[segments[used]], len(rates.grains)
        pairs, pair_of = np.unique(interval_of[strata] * count + sources[used], return_inverse=True)
        return AuditVariance(strata, pair_of, amounts[used], pairs // count, pairs % count, rates)
