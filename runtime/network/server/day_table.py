"""One day's values, or a week's highest, at every site that a reader may see."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, and_, literal, or_

from exine.core.labels import NOT_POLLEN
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.statuses import BASES, Basis, Flag, Step
from exine.runtime.counts.values import (
    IntervalValues,
    hide_unreviewed,
    is_checked,
    series_from_rows,
)
from exine.runtime.network.server.access import sees_only_checked
from exine.runtime.network.server.database import unpacked
from exine.runtime.network.server.day_series import series_of
from exine.runtime.network.server.overview import visible_sites
from exine.runtime.network.server.site_report import as_site, checked_names, of_end_day
from exine.runtime.network.server.tables import batches, blocks, days, revisions, sites
from exine.runtime.network.server.visibility import Visibility
from exine.runtime.reports.amounts import amount
from exine.runtime.reports.counts import chosen_taxa
from exine.runtime.reports.curves import Curves
from exine.runtime.reports.levels import Level, Scheme
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.sites import Site
from exine.runtime.taxa.taxon_list import TaxonList

OLD_AFTER_DAYS = 2
PUBLISHES_ONLY_CHECKED = sites.c.visibility != Visibility.PUBLIC_ALL.value


@dataclass(frozen=True)
class DailyMean:
    """One taxon's value of one day, as a page shows it."""

    grains_per_m3: float | None
    text: str = ""
    """Rounded so that it fits its level."""
    level: Level | None = None
    is_automatic: bool = False
    is_simulated: bool = False
    is_lower_bound: bool = False


@dataclass(frozen=True)
class SiteOnDay:
    site: Site
    day: date | None
    means: dict[str, DailyMean]
    """Only the taxa that have a value."""
    measured_days: int

    @property
    def values(self) -> list[DailyMean]:
        return list(self.means.values())


def days_if_old(site: Site, day: date) -> int:
    """How many days ago it was at the site, or 0 if that is recent."""
    age_days = (datetime.now(site.clock.zone).date() - day).days
    return age_days if age_days > OLD_AFTER_DAYS else 0


def newest_day(*, checked: bool | ColumnElement[bool]) -> ColumnElement[date]:
    """For a query on sites: the last day that has a daily value, or a checked one."""
    may_be_automatic = literal(not checked) if isinstance(checked, bool) else ~checked
    conditions = [days.c.site_id == sites.c.id, revisions.c.has_daily_value]
    conditions.append(or_(may_be_automatic, revisions.c.has_checked_daily_value))
    return of_end_day(days.c.day, *conditions, is_last=True)


def day_table(
    connection: Connection,
    user: str | None,
    scheme: Scheme,
    day: date | None = None,
    *,
    last_day: date | None = None,
    only_checked: bool = False,
) -> list[SiteOnDay]:
    """Each site on `day`, or else on its newest. With `last_day`, the highest means up to then."""
    check_year(day)
    newest = newest_day(checked=False if user else PUBLISHES_ONLY_CHECKED)
    which = (newest if day is None else literal(day)).label("day")
    chosen = visible_sites(is_user=user is not None).add_columns(which).subquery()
    in_period = days.c.day.between(chosen.c.day, last_day or chosen.c.day)
    is_block = and_(blocks.c.revision_id == revisions.c.id, blocks.c.step == Step.DAY.value)
    source = chosen.outerjoin(days, and_(days.c.site_id == chosen.c.id, in_period)).outerjoin(
        revisions, revisions.c.id == days.c.revision_id
    )
    query = chosen.select().add_columns(
        revisions.c.taxa, blocks.c.zlib_json, batches.c.method_version
    )
    source = source.outerjoin(blocks, is_block).outerjoin(
        batches, batches.c.id == revisions.c.batch
    )
    rows = connection.execute(query.select_from(source).order_by(chosen.c.key)).all()
    taxon_list, table = taxa_of(connection), []
    for _, group in groupby(rows, lambda row: row.id):
        site, *_ = of_site = list(group)
        stored = [row for row in of_site if row.zlib_json is not None]
        values = _values(stored, taxon_list, only_checked or sees_only_checked(site, user))
        means = {taxon: _highest(taxon, its, scheme, taxon_list) for taxon, its in values.items()}
        most_days = max(map(len, values.values()), default=0)
        table.append(SiteOnDay(as_site(site), site.day, means, most_days))
    return table


def _values(
    stored: Sequence[Row[Any]], taxon_list: TaxonList, only_checked: bool
) -> dict[str, list[IntervalValues]]:
    """Each taxon's values on these days of one site, without the gaps."""
    read = hide_unreviewed if only_checked else series_from_rows
    names = checked_names(stored) if only_checked else {name for it in stored for name in it.taxa}
    taxa = chosen_taxa((), set(map(taxon_list.canonical, names)) - {NOT_POLLEN}, taxon_list)
    found = defaultdict(list)
    for row in stored:
        sent, is_listed = unpacked(row.zlib_json)["series"], row.method_version > 1
        for taxon in taxa:
            (values,) = read(series_of(taxon, sent, taxon_list, has_listed_names=is_listed))
            if values.grains_per_m3 is not None:
                found[taxon].append(values)
    return found


def _highest(
    taxon: str, days: Sequence[IntervalValues], scheme: Scheme, taxon_list: TaxonList
) -> DailyMean:
    values = max(days, key=lambda it: it.grains_per_m3)
    value = values.grains_per_m3
    return DailyMean(
        value,
        scheme.printed(taxon, value, taxon_list),
        scheme.levels(taxon, [value], taxon_list)[0],
        is_automatic=not is_checked(values.basis),
        is_simulated=Flag.SIMULATED.value in values.flags,
        is_lower_bound=any(Flag.LOWER_BOUND.value in it.flags for it in days),
    )


def severity(mean: DailyMean) -> tuple[int, float]:
    return mean.level.rank if mean.level else 0, mean.grains_per_m3 or 0


def are_automatic(curves: Curves, row: int) -> list[bool]:
    is_automatic = curves.cells["basis"][row] == BASES.index(Basis.AUTOMATIC.value)
    return list((is_automatic & np.isfinite(curves.values[row])).tolist())


def daily_means(curves: Curves, row: int, scheme: Scheme) -> list[DailyMean]:
    values = curves.numbers(row)
    levels = scheme.levels(curves.taxa[row], values, curves.taxon_list)
    group = scheme.group_of(curves.taxa[row], curves.taxon_list)
    texts = [amount(value, group.limits if group else ()) for value in values]
    flags = (curves.has_flag(row, flag) for flag in (Flag.SIMULATED, Flag.LOWER_BOUND))
    return [
        DailyMean(None) if day[0] is None else DailyMean(*day)
        for day in zip(values, texts, levels, are_automatic(curves, row), *flags, strict=True)
    ]


def taxa_in(table: Sequence[SiteOnDay], taxon_list: TaxonList) -> list[str]:
    """The taxa that have a value at any of the sites, in the order of a report."""
    present = {taxon for row in table for taxon in row.means}
    return [taxon for taxon in chosen_taxa((), present, taxon_list) if taxon in present]
