"""The lines of AeRobiology's and MeteoSwiss's tables, which hold only values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timezone
from itertools import dropwhile, groupby, pairwise

from exine.core.spreadsheets import as_text
from exine.runtime.counts.intervals import intervals
from exine.runtime.counts.statuses import Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import Interval
from exine.runtime.exchange.headings import METEOSWISS_TAXA
from exine.runtime.reports.counts import report_days
from exine.runtime.reports.curves import Curves
from exine.runtime.store.counts.evidence import load_evidence, sampled_span
from exine.runtime.store.database import Store
from exine.runtime.store.sites import Site

Line = Sequence[object]


def _number(value: float | None, missing: str = "NA") -> str:
    """A number as text, never with three decimals, which a reader could take for thousands."""
    text = missing if value is None else repr(value).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." else text


def daily_lines(sites: Sequence[Curves]) -> Iterator[Line]:
    """Several sites get a column `site`, and `NA` for a taxon that one of them lacks."""
    taxa = list(dict.fromkeys(taxon for curves in sites for taxon in curves.taxa))
    is_named = len(sites) > 1
    yield "date", *["site"] * is_named, *map(as_text, taxa)
    for curves in sites:
        own = {taxon: curves.numbers(row) for row, taxon in enumerate(curves.taxa)}
        columns = (map(_number, own.get(it) or [None] * len(curves.days)) for it in taxa)
        for day, *values in zip(curves.days, *columns, strict=True):
            yield day, *[as_text(curves.site.name)] * is_named, *values


def subdaily_lines(sites: Sequence[Curves]) -> Iterator[Line]:
    yield "pollen", "location", "from", "to", "value"
    for curves in sites:
        times = [str(datetime.fromtimestamp(it, timezone.utc)) for it in curves.edges_s.tolist()]
        site, taxa = as_text(curves.site.name), list(map(as_text, curves.taxa))
        columns = map(curves.numbers, range(len(taxa)))
        for ends, *values in zip(pairwise(times), *columns, strict=True):
            for taxon, value in zip(taxa, values, strict=True):
                yield taxon, site, *ends, _number(value)


def in_utc(site: Site) -> Site:
    return replace(site, timezone="UTC", day_start_hour=0)


def meteoswiss_intervals(
    store: Store, site: Site, step: Step, first_day: date | None, last_day: date | None
) -> list[Interval]:
    site = in_utc(site)
    with store.reading() as connection:
        days = report_days(site.clock, sampled_span(connection, site), first_day, last_day)
        if days is None:
            return []
        evidence = load_evidence(connection, site, Span(*site.clock.period_s(*days)))
    return intervals(evidence, list(METEOSWISS_TAXA.values()), site.clock, days, step)


def meteoswiss_header(step: Step) -> Line:
    codes = (code + ("d1" if step is Step.DAY else "h0") for code in METEOSWISS_TAXA)
    return "station_abbr", "reference_timestamp", *codes


def meteoswiss_lines(
    site: Site, step: Step, rows: list[Interval], taxa: Sequence[str]
) -> Sequence[Line]:
    """The lines from the first value to the last. A taxon not asked for has an empty column."""
    wanted, lines = {taxon.casefold() for taxon in taxa}, []
    for stamp, of_taxa in groupby(rows, lambda row: row.start if step is Step.DAY else row.end):
        values = (it.grains_per_m3 if it.taxon.casefold() in wanted else None for it in of_taxa)
        cells = [_number(value, missing="") for value in values]
        lines.append([as_text(site.name), f"{stamp:%d.%m.%Y %H:%M}", *cells])
    for _ in range(2):
        lines = list(dropwhile(lambda line: not any(line[2:]), lines))[::-1]
    return lines
