"""Concentrations as arrays, from the cache: the quick way for pages and for long periods.

`counts.count_intervals` gives the same values with every column, and works them out each time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.core.labels import TOTAL
from exine.runtime.counts.clock import DAY_S, days_from
from exine.runtime.counts.intervals import STEP_H
from exine.runtime.counts.statuses import BASES, NOTES, STATUSES, Flag, Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import WITHHELD, is_checked, or_none
from exine.runtime.reports.counts import MAX_YEARS, chosen_taxa, report_days
from exine.runtime.reports.origin import Makers, load_makers
from exine.runtime.reports.weeks import as_cells, load_weeks, monday_of
from exine.runtime.store.counts.evidence import sampled_span
from exine.runtime.store.counts.readers import ReaderChoice
from exine.runtime.store.database import Store
from exine.runtime.store.sites import Site, list_sites, site_by_name
from exine.runtime.store.typed_taxa import stored_names
from exine.runtime.taxa.files import read_taxa
from exine.runtime.taxa.taxon_list import TaxonList


@dataclass(frozen=True)
class Curves:
    """A site's concentrations over whole days, as an array with one row for each taxon.

    Pages, printed reports and the wide exports are all made from it. It owns a copy of the cached
    cells and is never changed, so any thread may use it.
    """

    site: Site
    step: Step
    first_day: date
    last_day: date
    edges_s: Floats
    taxa: list[str]
    present_taxa: list[str]
    """All the taxa of the period, asked for or not."""
    cells: NDArray[np.void]
    """Taxa x intervals, of weeks.CELL."""
    taxon_list: TaxonList = field(default_factory=read_taxa)
    makers: Makers = field(default_factory=Makers)

    @property
    def values(self) -> Floats:
        """Taxa x intervals, in grains/m3. NaN where there is none."""
        return self.cells["value"]

    @property
    def days(self) -> list[date]:
        return days_from(self.first_day, self.last_day)

    @property
    def notes(self) -> list[str]:
        """The flags and flow bases that any of the values has."""
        bits = int(np.bitwise_or.reduce(self.cells["notes"][np.isfinite(self.values)]))
        return [note.value for bit, note in enumerate(NOTES) if bits >> bit & 1]

    @property
    def has_values(self) -> bool:
        return bool(np.isfinite(self.values).any())

    @property
    def leading_row(self) -> int:
        """The first row if it has values, as a total does, or else the most abundant taxon's."""
        has_value = np.asarray(np.isfinite(self.values).any(axis=1))
        sums = np.where(has_value, np.nansum(self.values, axis=1), -1)
        return 0 if has_value[0] else int(sums.argmax())

    def has_flag(self, row: int, flag: Flag) -> list[bool]:
        return list((self.cells["notes"][row] >> NOTES.index(flag) & 1).astype(bool).tolist())

    def statuses(self, row: int) -> list[str]:
        return [STATUSES[code] for code in self.cells["status"][row].tolist()]

    def numbers(self, row: int, name: str = "value") -> list[float | None]:
        """One taxon's `value`, `low` or `high`, with None for what is missing."""
        return or_none(self.cells[name][row])

    def only_checked(self) -> "Curves":
        """The curves with the automatic values as gaps."""
        cells = self.cells.copy()
        may_be_public = np.array([is_checked(basis) for basis in BASES])[cells["basis"]]
        cells[np.isfinite(self.values) & ~may_be_public] = as_cells([WITHHELD])
        return replace(self, cells=cells)

    def with_values(self) -> "Curves":
        """The curves without the taxa that have no value, unless none has."""
        return self.of_rows(np.flatnonzero(np.isfinite(self.values).any(axis=1)).tolist() or [0])

    def of_rows(self, rows: Sequence[int]) -> "Curves":
        return replace(self, taxa=[self.taxa[row] for row in rows], cells=self.cells[list(rows)])

    def between(self, first_day: date, last_day: date) -> "Curves":
        first, last = self.edges_s.searchsorted(self.site.clock.period_s(first_day, last_day))
        part = {"edges_s": self.edges_s[first : last + 1], "cells": self.cells[:, first:last]}
        return replace(self, first_day=first_day, last_day=last_day, **part)  # type: ignore[arg-type]


class ReceivedDays(Protocol):
    """The days that a server has received, which stand in for a store in the reports."""

    @property
    def data_dir(self) -> Path: ...

    @property
    def taxa(self) -> TaxonList: ...

    def sampled(self, site: str) -> tuple[Site, Span | None]: ...

    def curves(
        self, site: str, step: Step, first_day: date, last_day: date, taxa: Sequence[str]
    ) -> Curves: ...

    def present_taxa(self, site: str, first_day: date, last_day: date | None) -> Sequence[str]: ...


Source = Store | ReceivedDays


def load_curves(
    store: Source,
    site: str,
    step: Step | str = Step.DAY,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
    choice: ReaderChoice | None = None,
) -> Curves:
    """Loads whole days, both ends included; by default all the site's days and taxa.

    With `choice` the values are one reader's, instead of those in force.
    """
    step = Step(step)
    if step not in STEP_H:
        raise InputError("A curve has the step 1h, 2h, 3h or day.")
    place, days = site_days(store, site, first_day, last_day)
    if days is None:
        raise InputError(f"{place.name} has no drums, samples or imported values in that period.")
    if not isinstance(store, Store):
        return store.curves(place.name, step, *days, taxa)
    weeks = load_weeks(store, place, step, *days, choice=choice)
    present = {taxon for week in weeks for taxon in week.taxa}
    taxon_list = store.taxa
    with store.reading() as connection:
        chosen = chosen_taxa(taxa, present, taxon_list, partial(stored_names, connection))
        makers = load_makers(connection, place, *days)
    every = chosen_taxa((), present, taxon_list)
    spores = set(filter(taxon_list.is_spore, chosen))
    monday, sunday = monday_of(days[0]), monday_of(days[1]) + timedelta(days=6)
    edges_s = place.clock.edges_s(monday, sunday, STEP_H[step])
    cells = np.concatenate([week.of(chosen, spores) for week in weeks], axis=1)
    curves = Curves(place, step, monday, sunday, edges_s, chosen, every, cells, taxon_list, makers)
    return curves.between(*days)


def present_taxa(store: Source, site: str, first_day: date, last_day: date) -> Sequence[str]:
    """`Curves.present_taxa`, which a server knows without unpacking a day."""
    if not isinstance(store, Store):
        return store.present_taxa(site, first_day, last_day)
    return load_curves(
        store, site, first_day=first_day, last_day=last_day, taxa=[TOTAL]
    ).present_taxa


def site_days(
    store: Source, site: str, first_day: date | None = None, last_day: date | None = None
) -> tuple[Site, tuple[date, date] | None]:
    """The site, and the period. An open end is the site's own, within a report's limit."""
    if isinstance(store, Store):
        with store.reading() as connection:
            place = site_by_name(connection, site)
            sampled = sampled_span(connection, place)
    else:
        place, sampled = store.sampled(site)
    if sampled is not None and first_day is None:
        end_s = sampled.end_s if last_day is None else place.clock.day_start_s(last_day)
        sampled = sampled._replace(start_s=max(sampled.start_s, end_s - MAX_YEARS * 365 * DAY_S))
    return place, report_days(place.clock, sampled, first_day, last_day)


def warm_cache(store: Store) -> None:
    """Works out every site's days, so that the first page of a long period is quick too."""
    for site in list_sites(store):
        with store.reading() as connection:
            sampled = sampled_span(connection, site)
        if sampled is not None:
            load_weeks(store, site, Step.DAY, *map(site.clock.day_of, sampled))
