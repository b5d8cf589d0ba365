"""A site's values, as its station would report them."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Row, and_, func, select

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN
from exine.runtime.counts.clock import SiteClock, days_from
from exine.runtime.counts.intervals import STEP_H, SeriesTable
from exine.runtime.counts.statuses import TOTAL, Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import NO_SAMPLE, Interval, hide_unreviewed
from exine.runtime.network.server.database import unpacked
from exine.runtime.network.server.day_series import series_of
from exine.runtime.network.server.tables import batches, blocks, days, in_force, revisions
from exine.runtime.reports.counts import chosen_taxa, report_days, trimmed
from exine.runtime.store.engine import taxa_of
from exine.runtime.taxa.taxon_list import TaxonList

MAX_ROWS = 2_000_000
_ROWS_PER_PART = 2000


@dataclass(frozen=True)
class Query:
    step: Step = Step.DAY
    first_day: date | None = None
    last_day: date | None = None
    taxa: Sequence[str] = ()
    revision: int | None = None
    """The id of one day's revision to show instead, whether in force or not."""
    only_checked: bool = False


@dataclass(frozen=True)
class SiteReport:
    """The answer to one Query. It owns the packed days, and unpacks them as they are asked for.

    It holds no connection, so a response can stream it from any of the server's threads.
    """

    query: Query
    clock: SiteClock
    sampled: Span | None
    days: Sequence[date]
    taxa: Sequence[str]
    present_taxa: Sequence[str]
    blocks: Mapping[date, bytes]
    taxon_list: TaxonList
    days_without_list: Set[date]
    """Those that a station sent before it had a taxon list."""

    def parts(self) -> Iterator[list[Interval]]:
        """The report's rows in order of time, in parts of which none is empty."""
        part: list[Interval] = []
        for day in self.days:
            rows = self._table(day).intervals(self.clock, self.taxon_list)
            part += trimmed(rows, self.sampled, self.query.first_day, self.query.last_day)
            if len(part) >= _ROWS_PER_PART:
                yield part
                part = []
        if part:
            yield part

    def _table(self, day: date) -> SeriesTable:
        if day not in self.blocks:
            edges_s = self.clock.edges_s(day, day, STEP_H[self.query.step]).tolist()
            return SeriesTable(edges_s, dict.fromkeys(self.taxa, [NO_SAMPLE] * (len(edges_s) - 1)))
        block = unpacked(self.blocks[day])
        is_listed = day not in self.days_without_list
        series: dict[str, Any] = {
            taxon: series_of(taxon, block["series"], self.taxon_list, has_listed_names=is_listed)
            for taxon in self.taxa
        }
        if self.query.only_checked:
            series = {taxon: hide_unreviewed(rows) for taxon, rows in series.items()}
        return SeriesTable(block["edges_s"], series)


def clock_of(site: Row[Any]) -> SiteClock:
    return SiteClock(ZoneInfo(site.timezone), site.day_start_hour)


def load_report(connection: Connection, site: Row[Any], query: Query) -> SiteReport:
    if query.step not in STEP_H:
        raise InputError("The server has the steps 1h, 2h, 3h and day.")
    if query.revision is None:
        source, is_wanted = in_force, days.c.site_id == site.id
    else:
        source = revisions.join(days, days.c.site_id == revisions.c.site_id)
        of_day = and_(days.c.site_id == site.id, days.c.day == revisions.c.day)
        is_wanted = and_(of_day, revisions.c.id == query.revision)
        if connection.scalar(select(days.c.day).select_from(source).where(is_wanted)) is None:
            raise InputError(f"{site.name} has no revision {query.revision}.")
    ends = select(func.min(revisions.c.exposed_from_s), func.max(revisions.c.exposed_until_s))
    start_s, end_s = connection.execute(ends.select_from(source).where(is_wanted)).one()
    clock, sampled = clock_of(site), None if start_s is None else Span(start_s, end_s)
    period = report_days(clock, sampled, query.first_day, query.last_day)
    taxon_list = taxa_of(connection)
    if period is None:
        return SiteReport(query, clock, sampled, [], [], [TOTAL], {}, taxon_list, set())
    is_block = and_(blocks.c.revision_id == revisions.c.id, blocks.c.step == query.step.value)
    stored = connection.execute(
        select(days.c.day, revisions.c.taxa, blocks.c.zlib_json, batches.c.method_version)
        .select_from(source.join(blocks, is_block).join(batches, batches.c.id == revisions.c.batch))
        .where(is_wanted, days.c.day.between(*period))
    ).all()
    present = set(map(taxon_list.canonical, {taxon for row in stored for taxon in row.taxa}))
    present.discard(NOT_POLLEN)
    taxa, every_day = chosen_taxa(query.taxa, present, taxon_list), days_from(*period)
    if len(every_day) * len(taxa) * 24 // STEP_H[query.step] > MAX_ROWS:
        raise InputError(f"That is over {MAX_ROWS:,} rows. Ask for fewer days or taxa.")
    packed = {row.day: row.zlib_json for row in stored}
    every, old = (
        chosen_taxa((), present, taxon_list),
        {it.day for it in stored if it.method_version == 1},
    )
    return SiteReport(query, clock, sampled, every_day, taxa, every, packed, taxon_list, old)
