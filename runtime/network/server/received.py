"""Lets the station's reports read the days that the server has received."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from sqlalchemy import Connection

from exine.runtime.counts.statuses import TOTAL, Step
from exine.runtime.counts.tape import Span
from exine.runtime.network.server import site_report
from exine.runtime.network.server.access import readable_site, sees_only_checked
from exine.runtime.reports.curves import Curves
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.sites import Site
from exine.runtime.taxa.taxon_list import TaxonList


@dataclass(frozen=True)
class ReadersView:
    """A `reports.curves.Source` that holds only what one reader may see, in one transaction."""

    connection: Connection
    data_dir: Path
    user: str | None

    @property
    def taxa(self) -> TaxonList:
        return taxa_of(self.connection)

    def sampled(self, site: str) -> tuple[Site, Span | None]:
        row = readable_site(self.connection, site, self.user)
        return site_report.as_site(row), site_report.sampled_span(self.connection, row.id)

    def curves(
        self, site: str, step: Step, first_day: date, last_day: date, taxa: Sequence[str]
    ) -> Curves:
        return self._report(site, site_report.Query(step, first_day, last_day, taxa)).curves()

    def present_taxa(self, site: str, first_day: date, last_day: date | None) -> Sequence[str]:
        return self._report(
            site, site_report.Query(Step.DAY, first_day, last_day, [TOTAL])
        ).present_taxa

    def _report(self, site: str, query: site_report.Query) -> site_report.SiteReport:
        row = readable_site(self.connection, site, self.user)
        query = replace(query, only_checked=sees_only_checked(row, self.user))
        return site_report.load_report(self.connection, row, query)
