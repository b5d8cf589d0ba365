"""A site's concentrations over a period."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import chain

from exine.core.errors import InputError
from exine.core.labels import TOTAL_SPORES, UNIDENTIFIED
from exine.runtime.counts.clock import SiteClock, check_year, days_from
from exine.runtime.counts.intervals import STEP_H, SeriesTable, intervals, series_table
from exine.runtime.counts.statuses import TOTAL, Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import Interval
from exine.runtime.store.counts.evidence import load_evidence, sampled_span
from exine.runtime.store.database import Store
from exine.runtime.store.names import clean_name
from exine.runtime.store.sites import site_by_name
from exine.runtime.store.typed_taxa import stored_names
from exine.runtime.taxa.taxon_list import TaxonList, UnknownTaxonError

MAX_YEARS = 30
_DAYS_AT_ONCE = 91


def count_intervals(
    store: Store,
    site: str,
    step: Step | str = Step.DAY,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
) -> list[Interval]:
    """One row for each interval and taxon, gaps included, in order of time.

    The days are the site's own, and both are included. Without them the report runs from the first
    exposure to the last. Without `taxa` it holds `total` and every taxon of the period.
    """
    return list(
        stream_intervals(store, site, step, first_day=first_day, last_day=last_day, taxa=taxa)
    )


def stream_intervals(
    store: Store,
    site: str,
    step: Step | str,
    *,
    first_day: date | None,
    last_day: date | None,
    taxa: Sequence[str],
    most_rows: int | None = None,
) -> Iterator[Interval]:
    """Yields `count_intervals`' rows, a few months at a time. The store is read at once."""
    step = Step(step)
    with store.reading() as connection:
        place = site_by_name(connection, site)
        clock, sampled = place.clock, sampled_span(connection, place)
        days = report_days(clock, sampled, first_day, last_day)
        if days is None:
            return iter(())
        evidence = load_evidence(connection, place, Span(*clock.period_s(*days)))
        stored = partial(stored_names, connection)
        chosen = chosen_taxa(taxa, evidence.taxa, evidence.taxon_list, stored)
    times = len(clock.edges_s(*days, STEP_H[step])) - 1 if step in STEP_H else len(evidence.samples)
    if most_rows is not None and times * len(chosen) > most_rows:
        raise InputError(
            f"That makes {times * len(chosen):,} rows, over the limit of {most_rows:,}. "
            "Ask for CSV, a longer step, or fewer days or taxa."
        )
    if step is Step.SAMPLE:
        return iter(intervals(evidence, chosen, clock, days, step))

    def rows_of(ends: tuple[date, date]) -> Iterator[Interval]:
        of_days = evidence.during(Span(*clock.period_s(*ends)))
        table = series_table(of_days, chosen, clock, ends, step)
        return trimmed(table, sampled, first_day, last_day).intervals(clock, evidence.taxon_list)

    return chain.from_iterable(map(rows_of, _periods(*days)))


def _periods(first: date, last: date) -> list[tuple[date, date]]:
    starts = days_from(first, last)[::_DAYS_AT_ONCE]
    return [(start, min(start + timedelta(days=_DAYS_AT_ONCE - 1), last)) for start in starts]


def trimmed(
    table: SeriesTable, sampled: Span | None, first_day: date | None, last_day: date | None
) -> SeriesTable:
    """Drops what lies before the first exposure or after the last, unless it was asked for."""
    if sampled is None:
        return table
    edges_s = table.edges_s
    first = 0 if first_day else bisect_right(edges_s, sampled.start_s, lo=1) - 1
    last = -1 if last_day else bisect_left(edges_s, sampled.end_s, hi=len(edges_s) - 1)
    return table.during(Span(edges_s[first], edges_s[last]), table.series)


def report_days(
    clock: SiteClock, sampled: Span | None, first: date | None, last: date | None
) -> tuple[date, date] | None:
    if first and last and last < first:
        raise InputError(f"The period ends on {last}, before it begins on {first}.")
    if sampled is not None:
        first = first or clock.day_of(sampled.start_s)
        last = last or clock.day_of(sampled.end_s - 1)
    if first is None or last is None or last < first:
        return None
    check_year(first, last)
    if (last - first).days > 366 * MAX_YEARS:
        raise InputError(f"{first} to {last} is over the limit of {MAX_YEARS} years a report.")
    return first, last


def chosen_taxa(
    asked: Sequence[str],
    present: set[str],
    taxon_list: TaxonList,
    stored: Callable[[], Collection[str]] = tuple,
) -> list[str]:
    """The listed names of what was asked for. By default the period's pollen, then its spores.

    `stored` gives the names of all periods. It is slow, and called only for what looks like a slip.
    """
    named = sorted(present - {UNIDENTIFIED, TOTAL, TOTAL_SPORES}, key=str.casefold)
    if not asked:
        spores = [name for name in named if taxon_list.is_spore(name)]
        pollen = [name for name in named if name not in spores]
        return [
            TOTAL,
            *([*pollen, UNIDENTIFIED] if pollen else []),
            *([TOTAL_SPORES, *spores] if spores or TOTAL_SPORES in present else []),
        ]
    spellings = {name.casefold(): name for name in named}
    chosen = []
    for name in map(clean_name, asked):
        found = taxon_list.find(name) or spellings.get(name.casefold())
        # An unlisted name may be stored in another period, but a slip must not read as zeros.
        if found is None and (nearest := taxon_list.nearest(name)) and name not in stored():
            raise UnknownTaxonError(name, nearest)
        chosen.append(found or name)
    return list(dict.fromkeys(chosen))
