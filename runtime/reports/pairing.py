"""Loads the two sides of a comparison, and keeps the intervals in which both have a value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.runtime.counts.clock import HOUR_S
from exine.runtime.counts.statuses import TOTAL, ComparisonStep, Step
from exine.runtime.counts.tape import Span
from exine.runtime.reports.curves import Curves, load_curves, site_days
from exine.runtime.reports.origin import Makers
from exine.runtime.reports.slide_cells import load_slide_cells
from exine.runtime.store.counts.readers import EYE, MACHINE, ReaderChoice, readers_of
from exine.runtime.store.database import Store
from exine.runtime.store.names import name_key
from exine.runtime.store.sites import get_site


class Side(NamedTuple):
    """A site's figures as they are in force, or as one reader's readings give them."""

    site: str
    reader: str | None = None
    air_m3_per_h: float | None = None
    """The air behind each hour of the values that state none, as imported ones often do not."""

    @property
    def title(self) -> str:
        readers = {MACHINE: "the machine", EYE: "counts by eye"}
        return (
            f"{readers.get(self.reader, self.reader)} at {self.site}" if self.reader else self.site
        )


@dataclass(frozen=True)
class Pairs:
    """Two sides' curves over the same intervals. Where one has no value, neither has."""

    a: Curves
    b: Curves

    @property
    def is_paired(self) -> NDArray[np.bool_]:
        """Taxa x intervals."""
        return np.isfinite(self.a.values)

    def of_row(self, row: int) -> tuple[Floats, Floats]:
        a, b = self.a.values[row], self.b.values[row]
        return a[np.isfinite(a)], b[np.isfinite(a)]

    def counting_variance(self, row: int, sides: tuple[Side, Side]) -> Floats:
        """Of each difference. A Poisson count's concentration varies by itself over its air."""
        hours, variance = np.diff(self.a.edges_s) / HOUR_S, np.zeros(len(self.a.edges_s) - 1)
        for curves, side in zip((self.a, self.b), sides, strict=True):
            air_m3 = curves.cells["air_m3"][row]
            air_m3 = np.where(air_m3 > 0, air_m3, hours * (side.air_m3_per_h or np.nan))
            variance += curves.values[row] / air_m3
        return variance.compress(np.isfinite(self.a.values[row]))


class Pairing:
    """Two checked sides, the days that they share, and the taxa to compare."""

    def __init__(
        self,
        store: Store,
        sides: tuple[Side, Side],
        first_day: date | None,
        last_day: date | None,
        taxa: Sequence[str],
    ) -> None:
        self._store = store
        self.sides = a, b = _checked(store, sides[0]), _checked(store, sides[1])
        is_one_site = a.site == b.site
        if is_one_site and a.reader and a.reader == b.reader:
            raise InputError(f"Both sides are {a.title}. Choose another reader or site for one.")
        self._choices = [
            ReaderChoice(own.reader, other.reader if is_one_site else None) if own.reader else None
            for own, other in ((a, b), (b, a))
        ]
        self.is_one_clock = get_site(store, a.site).clock == get_site(store, b.site).clock
        # By b's clock, a's hours may belong to the day before or after.
        self._margin = timedelta(days=0 if self.is_one_clock else 1)
        self.days = self._shared_days(first_day, last_day)
        found = [self._curves(index, Step.DAY, taxa or [TOTAL]) for index in (0, 1)]
        present = list(dict.fromkeys(found[0].present_taxa + found[1].present_taxa))
        spellings = {name.casefold(): name for name in present}
        self.taxa = [spellings.get(it.casefold(), it) for it in found[0].taxa] if taxa else present
        known = store.taxa.with_sums(present)
        if unknown := [taxon for taxon in self.taxa if taxon not in known]:
            raise InputError(f"Neither side has {unknown[0]!r}. They have {', '.join(present)}.")

    def pairs(self, step: ComparisonStep) -> Pairs:
        """Pairs the intervals that begin and end at the same moments."""
        a, b = (
            self._by_slide(index)
            if step is ComparisonStep.SLIDE
            else self._curves(index, Step(step.value), self.taxa)
            for index in (0, 1)
        )
        starts = b.edges_s.searchsorted(a.edges_s[:-1]).clip(0, len(b.edges_s) - 2)
        is_same = (b.edges_s[starts] == a.edges_s[:-1]) & (b.edges_s[starts + 1] == a.edges_s[1:])
        cells = a.cells.copy(), b.cells.take(starts, axis=1)
        is_unpaired = ~(is_same & np.isfinite(cells[0]["value"] + cells[1]["value"]))
        for each in cells:
            each["value"][is_unpaired] = np.nan
        return Pairs(replace(a, cells=cells[0]), replace(b, edges_s=a.edges_s, cells=cells[1]))

    def _shared_days(self, first_day: date | None, last_day: date | None) -> tuple[date, date]:
        periods = [site_days(self._store, it.site, first_day, last_day)[1] for it in self.sides]
        if periods[0] and periods[1]:
            first = max(periods[0][0], periods[1][0] - self._margin)
            last = min(periods[0][1], periods[1][1] + self._margin)
            if first <= last:
                return first, last
        has = (
            f"{side.site} has " + ("{} to {}".format(*period) if period else "no values then")
            for side, period in zip(self.sides, periods, strict=True)
        )
        raise InputError(f"The two sides have no day in common: {', and '.join(has)}.")

    def _curves(self, index: int, step: Step, taxa: Sequence[str]) -> Curves:
        first, last = self.days
        margin = self._margin * index
        curves = load_curves(
            self._store,
            self.sides[index].site,
            step,
            first_day=first - margin,
            last_day=last + margin,
            taxa=taxa,
            choice=self._choices[index],
        )
        is_by_eye = self.sides[index].reader not in (None, MACHINE)
        return replace(curves, makers=Makers()) if is_by_eye else curves

    def _by_slide(self, index: int) -> Curves:
        """The curves with an interval for each slide."""
        daily, choice = self._curves(index, Step.DAY, self.taxa), self._choices[index]
        period = Span(*daily.site.clock.period_s(*self.days))
        edges_s, cells = load_slide_cells(self._store, daily.site, period, self.taxa, choice)
        return replace(daily, edges_s=edges_s, cells=cells)


def _checked(store: Store, side: Side) -> Side:
    """The side with its names as they are stored."""
    site = get_site(store, side.site)
    if side.air_m3_per_h is not None and not 0 < side.air_m3_per_h < 1e6:
        raise InputError("The air of an hour must be a number of m3 above zero.")
    if not side.reader:
        return Side(site.name, None, side.air_m3_per_h)
    with store.reading() as connection:
        people = readers_of(connection, site)
    known = {name_key(name): name for name in (MACHINE, *([EYE] if people else []), *people)}
    if name_key(side.reader) not in known:
        if not people:
            raise InputError(
                f"No slide of {site.name} was counted by eye. Add a check count, or compare with "
                "another site.",
                command_hint="Name that site with --with.",
            )
        raise InputError(
            f"{site.name} has no reader {side.reader!r}. It has {', '.join(known.values())}."
        )
    return Side(site.name, known[name_key(side.reader)], side.air_m3_per_h)
