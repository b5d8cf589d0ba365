"""Works out the records of days, by the same arithmetic as the station's own reports."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import Connection

from exine.runtime.counts.intervals import STEP_H, series_table
from exine.runtime.counts.statuses import Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import NO_SAMPLE, IntervalValues
from exine.runtime.network.sync.protocol import FIXED_SERIES, MAX_MODELS
from exine.runtime.store.counts.evidence import load_evidence
from exine.runtime.store.scans.models_used import models_by_day
from exine.runtime.store.sites import Site
from exine.runtime.taxa.files import read_taxa
from exine.runtime.taxa.taxon_list import TaxonList

Record = dict[str, Any]
"""A DayRecord, left unchecked: the server checks it anyway."""


def day_records(
    connection: Connection, site: Site, days: Sequence[date], *, with_simulated: bool
) -> list[Record]:
    """A record for each day. Give close days in order, since all between them is read too."""
    clock, ends = site.clock, (days[0], days[-1])
    whole = Span(*clock.period_s(*ends))
    evidence = load_evidence(connection, site, whole)
    models = models_by_day(connection, site, whole, with_simulated=with_simulated)
    if not with_simulated:
        evidence = evidence.without_simulated()
    # A server that takes one of the station's own spores for pollen would report it as zero.
    own_spores = [it for it in evidence.taxon_list if _is_own_spore(it, evidence.taxon_list)]
    names = sorted({*FIXED_SERIES, *evidence.series_names, *own_spores})
    tables = {step: series_table(evidence, names, clock, ends, step) for step in STEP_H}
    records = []
    for day in days:
        period = Span(*clock.period_s(day, day))
        of_day = evidence.during(period)
        taxa = sorted(of_day.taxa)
        sent = (*FIXED_SERIES, *sorted({*of_day.series_names, *own_spores}))
        parts = {step: table.during(period, sent) for step, table in tables.items()}
        steps = {
            step.value: {"edges_s": list(map(round, part.edges_s)), "series": part.series}
            for step, part in parts.items()
        }
        is_blank = all(_is_blank(whole_day) for (whole_day,) in parts[Step.DAY].series.values())
        records.append(
            {
                "site": site.name,
                "day": day,
                "timezone": site.timezone,
                "day_start_hour": site.day_start_hour,
                "exposed_s": _hull(of_day.exposures, period),
                "taxa": taxa,
                "models": models.get(day, [])[:MAX_MODELS],
                "steps": {} if is_blank else steps,
            }
        )
    return records


def _is_own_spore(name: str, taxon_list: TaxonList) -> bool:
    return taxon_list.is_spore(name) and not read_taxa().is_spore(name)


def _hull(spans: Sequence[Span], period: Span) -> tuple[int, int] | None:
    if not spans:
        return None
    starts_s, ends_s = zip(*spans, strict=True)
    return round(max(min(starts_s), period.start_s)), round(min(max(ends_s), period.end_s))


def _is_blank(row: IntervalValues) -> bool:
    return (row.status, row.flags) == (NO_SAMPLE.status, NO_SAMPLE.flags)
