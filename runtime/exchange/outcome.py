"""How a table was understood and what its import does, for the command and the page."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from exine.runtime.counts.clock import DAY_S, HOUR_S, SiteClock
from exine.runtime.counts.imported import Records, is_daily


@dataclass(frozen=True)
class TaxonRead:
    taxon: str
    headings: list[str]
    """Its names in the table."""
    step: str
    values: int
    first_day: date
    last_day: date
    peak: float
    peak_day: date


@dataclass(frozen=True)
class Imported:
    """One site's part of one sheet."""

    site: str
    location: str | None
    """The location as the table names it."""
    first_day: date
    last_day: date
    taxa: list[str]
    added: int
    unchanged: int
    replaced: int
    beside_own: int
    """Values for times that the site has counted itself. Its own values hold."""
    ignored_columns: list[str]
    other_locations: list[str]
    """The locations in the table that were not asked for."""
    sheet: str | None
    layout: str
    read: list[TaxonRead]
    without_values: list[str]
    """The names of taxa that have only gaps."""
    nearest: dict[str, str]
    """The taxon that a name which was left out may have meant."""
    missing_codes: dict[str, int]
    """Numbers like -999 that were taken for no value, and how often."""
    notes: list[str]
    """How the columns of parents and totals were understood."""
    is_dry_run: bool


def taxon_read(taxon: str, headings: list[str], records: Records, clock: SiteClock) -> TaxonRead:
    middles_s, peak = (records["start_s"] + records["end_s"]) / 2, records["grains_per_m3"].argmax()
    step = f"{np.median(records['end_s'] - records['start_s']) / HOUR_S:g} h"
    if is_daily(records).all():
        apart = round(np.median(np.diff(middles_s)) / DAY_S) if len(records) > 2 else 1
        step = "day" if apart == 1 else f"one day in {apart}"
    first, last, peak_day = map(clock.day_of, (middles_s.min(), middles_s.max(), middles_s[peak]))
    highest = float(records["grains_per_m3"][peak])
    return TaxonRead(taxon, headings, step, len(records), first, last, highest, peak_day)


def sentences(result: Imported) -> list[str]:
    where = result.site + (f", from the sheet {result.sheet}" if result.sheet else "")
    added = "would be added" if result.is_dry_run else "added"
    lines = [
        f"{where}: {result.added} values {added}, {result.unchanged} there already, "
        f"{result.replaced} replaced. {result.first_day} to {result.last_day}: "
        f"{', '.join(result.taxa)}.",
        result.layout,
    ]
    if renamed := [it for it in result.read if it.headings != [it.taxon]]:
        names = (f"{' and '.join(map(repr, it.headings))} as {it.taxon}" for it in renamed)
        lines.append(f"Read {', '.join(names)}.")
    lines += result.notes
    if all(it.step.startswith("one day in") for it in result.read):
        lines.append(f"It has {result.read[0].step}. Each value counts for that day alone.")
    if result.missing_codes:
        codes = (f"{times} x {cell.strip()}" for cell, times in result.missing_codes.items())
        lines.append(f"Taken for no value: {', '.join(codes)}.")
    if result.without_values:
        lines.append(f"There are no values of {', '.join(map(repr, result.without_values))}.")
    if result.beside_own:
        lines.append(f"{result.beside_own} are for times that the site has counted. Its own hold.")
    if result.ignored_columns:
        names = (
            f"{it!r} ({result.nearest[it]}?)" if it in result.nearest else repr(it)
            for it in result.ignored_columns
        )
        lines.append(f"Left out: {', '.join(names)}.")
    if result.other_locations:
        lines.append(f"Left out the locations {', '.join(map(repr, result.other_locations))}.")
    return lines
