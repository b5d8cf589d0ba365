"""Works out the records of days, by the same arithmetic as the station's own reports."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import Connection

from exine.runtime.counts.intervals import STEP_H, value_series
from exine.runtime.counts.statuses import TOTAL, Status, Step
from exine.runtime.counts.tape import Span
from exine.runtime.network.sync.protocol import FIXED_SERIES
from exine.runtime.store.counts.evidence import load_evidence
from exine.runtime.store.sites import Site

Record = dict[str, Any]
"""A DayRecord, left unchecked: the server checks it anyway."""


def day_records(
    connection: Connection, site: Site, days: Sequence[date], *, with_simulated: bool
) -> list[Record]:
    """The days are in order and should lie close together, since all between them is read."""
    clock, ends = site.clock, (days[0], days[-1])
    evidence = load_evidence(connection, site, Span(*clock.period_s(*ends)))
    if not with_simulated:
        evidence = evidence.without_simulated()
    names = sorted({*FIXED_SERIES, *evidence.taxa})
    tables = {step: value_series(evidence, names, clock, ends, step) for step in STEP_H}
    records = []
    for day in days:
        period = Span(*clock.period_s(day, day))
        of_day = evidence.during(period)
        taxa = sorted(of_day.taxa)
        steps = {}
        for step, (edges_s, series) in tables.items():
            first, last = map(edges_s.index, period)
            of_taxon = dict(zip(names, series, strict=True))
            steps[step.value] = {
                "edges_s": [round(edge_s) for edge_s in edges_s[first : last + 1]],
                "series": {taxon: of_taxon[taxon][first:last] for taxon in (*FIXED_SERIES, *taxa)},
            }
        records.append(
            {
                "site": site.name,
                "day": day,
                "timezone": site.timezone,
                "day_start_hour": site.day_start_hour,
                "exposed_s": _hull(of_day.exposures, period),
                "taxa": taxa,
                "steps": {} if _is_blank(steps[Step.DAY.value]) else steps,
            }
        )
    return records


def _hull(spans: Sequence[Span], period: Span) -> tuple[int, int] | None:
    if not spans:
        return None
    starts_s, ends_s = zip(*spans, strict=True)
    return round(max(min(starts_s), period.start_s)), round(min(max(ends_s), period.end_s))


def _is_blank(block: Record) -> bool:
    nothing = Status.NO_SAMPLE.value
    rows = block["series"][TOTAL]
    return all(status == nothing and flags == (nothing,) for status, *_, flags in rows)
