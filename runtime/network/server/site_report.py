"""A site's values, as its station would report them."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, ScalarSelect, and_, func, select

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.clock import days_from
from exine.runtime.counts.intervals import STEP_H, SeriesTable
from exine.runtime.counts.statuses import ANY_OTHER_TAXON, TOTAL, Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import (
    NO_SAMPLE,
    Interval,
    hide_unreviewed,
    is_checked,
    is_withheld,
    series_from_rows,
)
from exine.runtime.network.server.database import unpacked
from exine.runtime.network.server.day_series import series_of
from exine.runtime.network.server.tables import batches, blocks, days, in_force, revisions
from exine.runtime.reports.counts import chosen_taxa, report_days, trimmed
from exine.runtime.reports.curves import Curves
from exine.runtime.reports.origin import Makers
from exine.runtime.reports.weeks import as_cells
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.sites import Site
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
    site: Site
    sampled: Span | None
    days: Sequence[date]
    taxa: Sequence[str]
    present_taxa: Sequence[str]
    blocks: Mapping[date, bytes]
    taxon_list: TaxonList
    days_without_list: Set[date]
    """Those that a station sent before it had a taxon list."""
    makers: Makers

    @property
    def row_count(self) -> int:
        return len(self.days) * len(self.taxa) * 24 // STEP_H[self.query.step]

    def parts(self) -> Iterator[list[Interval]]:
        """The report's rows in order of time, in parts of which none is empty."""
        part: list[Interval] = []
        for day in self.days:
            table = trimmed(
                self._table(day), self.sampled, self.query.first_day, self.query.last_day
            )
            part += table.intervals(self.site.clock, self.taxon_list)
            if len(part) >= _ROWS_PER_PART:
                yield part
                part = []
        if part:
            yield part

    def curves(self) -> Curves:
        """The same values as arrays. The report must have days."""
        step, clock, first, last = self.query.step, self.site.clock, self.days[0], self.days[-1]
        edges_s = clock.edges_s(first, last, STEP_H[step])
        place_of = {round(edge_s): place for place, edge_s in enumerate(edges_s.tolist())}
        series = {taxon: [NO_SAMPLE] * (len(edges_s) - 1) for taxon in self.taxa}
        for day in self.blocks:
            table = self._table(day)
            start, end = place_of.get(table.edges_s[0]), place_of.get(table.edges_s[-1])
            # A day from before a change of the site's clock is a gap until it is sent again.
            if start is not None and end == start + len(table.edges_s) - 1:
                for taxon, rows in table.series.items():
                    series[taxon][start:end] = rows
        cells = np.stack([as_cells(rows) for rows in series.values()])
        taxa = list(self.taxa), list(self.present_taxa)
        return Curves(
            self.site, step, first, last, edges_s, *taxa, cells, self.taxon_list, self.makers
        )

    def _table(self, day: date) -> SeriesTable:
        if day not in self.blocks:
            edges_s = self.site.clock.edges_s(day, day, STEP_H[self.query.step]).tolist()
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


def as_site(row: Row[Any]) -> Site:
    return Site(*(getattr(row, field.name) for field in fields(Site)))


def of_end_day(column: Any, *conditions: ColumnElement[bool], is_last: bool) -> ScalarSelect[Any]:
    """A column of the first or last day that has it. Unlike min or max, it reads only that day."""
    query = select(column).select_from(in_force).where(column.is_not(None), *conditions)
    query = query.order_by(days.c.day.desc() if is_last else days.c.day).limit(1)
    return query.correlate_except(days, revisions).scalar_subquery()


def sampled_span(connection: Connection, site_id: int) -> Span | None:
    of_site = days.c.site_id == site_id
    start = of_end_day(revisions.c.exposed_from_s, of_site, is_last=False)
    end = of_end_day(revisions.c.exposed_until_s, of_site, is_last=True)
    start_s, end_s = connection.execute(select(start, end)).one()
    return None if start_s is None else Span(start_s, end_s)


def load_report(connection: Connection, row: Row[Any], query: Query) -> SiteReport:
    if query.step not in STEP_H:
        raise InputError("The server has the steps 1h, 2h, 3h and day.")
    site = as_site(row)
    if query.revision is None:
        source, is_wanted = in_force, days.c.site_id == site.id
        sampled = sampled_span(connection, site.id)
    else:
        source = revisions.join(days, days.c.site_id == revisions.c.site_id)
        of_day = and_(days.c.site_id == site.id, days.c.day == revisions.c.day)
        is_wanted = and_(of_day, revisions.c.id == query.revision)
        exposed = select(*revisions.c["exposed_from_s", "exposed_until_s"]).select_from(source)
        if (ends_s := connection.execute(exposed.where(is_wanted)).first()) is None:
            raise InputError(f"{site.name} has no revision {query.revision}.")
        sampled = None if ends_s[0] is None else Span(*ends_s)
    period = report_days(site.clock, sampled, query.first_day, query.last_day)
    taxon_list = taxa_of(connection)
    if period is None:
        return SiteReport(query, site, sampled, [], [], [TOTAL], {}, taxon_list, set(), Makers())
    is_block = and_(blocks.c.revision_id == revisions.c.id, blocks.c.step == query.step.value)
    stored = connection.execute(
        select(days.c.day, blocks.c.zlib_json, *batches.c["method_version", "software"])
        .add_columns(*revisions.c["taxa", "models", "has_checked_value", "basis"])
        .select_from(source.join(blocks, is_block).join(batches, batches.c.id == revisions.c.batch))
        .where(is_wanted, days.c.day.between(*period))
    ).all()
    shown = [it for it in stored if it.has_checked_value] if query.only_checked else stored
    names = checked_names(shown) if query.only_checked else {n for it in shown for n in it.taxa}
    present = set(map(taxon_list.canonical, names)) - {NOT_POLLEN}
    whole = [it for it in shown if is_checked(it.basis)] if query.only_checked else shown
    models = {name for it in whole for name in it.models.split()}
    ever_sent = partial(_names_sent, connection, site.id, query.only_checked)
    report = SiteReport(
        query=query,
        site=site,
        sampled=sampled,
        days=days_from(*period),
        taxa=chosen_taxa(query.taxa, present, taxon_list, ever_sent),
        present_taxa=chosen_taxa((), present, taxon_list),
        blocks={it.day: it.zlib_json for it in stored},
        taxon_list=taxon_list,
        days_without_list={it.day for it in stored if it.method_version == 1},
        makers=Makers(
            {it.day: [name for name in it.models.split() if name in models] for it in shown},
            {it.day: f"exine {it.software}" for it in shown},
        ),
    )
    if report.row_count > MAX_ROWS:
        raise InputError(f"That is over {MAX_ROWS:,} rows. Ask for fewer days or taxa.")
    return report


def _names_sent(connection: Connection, site_id: int, only_checked: bool) -> set[str]:
    query = select(revisions.c.taxa).select_from(in_force).where(days.c.site_id == site_id)
    query = query.where(revisions.c.has_checked_value) if only_checked else query
    return set[str]().union(*connection.scalars(query))


def checked_names(stored: Sequence[Row[Any]]) -> set[str]:
    """That a model has found a taxon at all is an unreviewed finding too.

    Slides change within a day, so a day may have checked hours beside the automatic ones.
    """
    names: set[str] = set()
    for day in stored:
        if names.issuperset(day.taxa):
            continue
        sent = unpacked(day.zlib_json)["series"]
        for name in set(day.taxa) - names:
            rows = series_from_rows(sent.get(name, sent[ANY_OTHER_TAXON]))
            checked = [row for row in rows if not is_withheld(row)]
            if len(checked) == len(rows) or any(row.grains_per_m3 for row in checked):
                names.add(name)
    return names


def without_absent_sums(connection: Connection, report: SiteReport) -> SiteReport:
    """Leaves out `total` and `unidentified` where a site's imported tables never had them."""
    counts = select(func.count(), func.count(revisions.c.total_per_m3)).select_from(in_force)
    of_site = counts.where(days.c.site_id == report.site.id, revisions.c.has_daily_value)
    with_value, with_total = connection.execute(of_site).one()
    if with_total or not with_value or not report.days:
        return report
    sums = replace(report, taxa=[TOTAL, UNIDENTIFIED]).curves()
    absent = {
        it for it, values in zip(sums.taxa, sums.values, strict=True) if np.isnan(values).all()
    }
    return replace(report, taxa=[it for it in report.taxa if it not in absent] or [TOTAL])
