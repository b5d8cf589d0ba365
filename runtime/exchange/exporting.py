"""A site's concentrations as a file for another program."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timezone
from functools import partial
from itertools import dropwhile, groupby, pairwise
from typing import TextIO

from exine.core.errors import InputError
from exine.core.spreadsheets import as_text
from exine.runtime.counts.intervals import intervals
from exine.runtime.counts.statuses import Flag, Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import WITHHELD, Interval, is_withheld
from exine.runtime.exchange.formats import Format
from exine.runtime.exchange.headings import METEOSWISS_TAXA
from exine.runtime.exchange.workbook import MAX_SHEET_ROWS, workbook
from exine.runtime.reports.counts import report_days, stream_intervals
from exine.runtime.reports.curves import Curves, load_curves
from exine.runtime.reports.export import write_csv
from exine.runtime.reports.methods import provenance
from exine.runtime.store.counts.evidence import load_evidence, sampled_span
from exine.runtime.store.database import Store
from exine.runtime.store.sites import Site, get_site

__all__ = ["Export", "Format", "export_table"]

_STEPS = {
    Format.AEROBIOLOGY_DAILY: [Step.DAY],
    Format.AEROBIOLOGY_SUBDAILY: [Step.HOUR, Step.TWO_HOURS, Step.THREE_HOURS],
    Format.METEOSWISS: [Step.HOUR, Step.DAY],
}
_ANY_STEP = [Step.DAY, Step.HOUR, Step.TWO_HOURS, Step.THREE_HOURS, Step.SAMPLE]
_csv = partial(csv.writer, lineterminator="\n")
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@dataclass(frozen=True)
class Export:
    content: bytes
    file_name: str
    media_type: str
    note: str = ""
    """What the values rest on, for a layout that has no place to say it."""


def export_table(
    store: Store,
    site: str,
    layout: Format | str = Format.TIDY,
    step: Step | str | None = None,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
    only_checked: bool = False,
) -> Export:
    """Makes the file. The default step is a day, or an hour for sub-daily and MeteoSwiss."""
    layout, place = Format(layout), get_site(store, site)
    steps = _STEPS.get(layout, _ANY_STEP)
    step = steps[0] if step is None else Step(step)
    if step not in steps:
        raise InputError(f"{layout.value} has the step {' or '.join(it.value for it in steps)}.")
    stem = re.sub(r"[^\w-]+", "_", f"{place.name}-{layout.value}-{step.value}", flags=re.ASCII)
    period = {"first_day": first_day, "last_day": last_day}
    if layout in (Format.TIDY, Format.XLSX):
        most_rows = MAX_SHEET_ROWS if layout is Format.XLSX else None
        tidy = stream_intervals(store, site, step, taxa=taxa, most_rows=most_rows, **period)
        tidy = map(_as_public, tidy) if only_checked else tidy
        if layout is Format.XLSX:
            return Export(workbook(list(tidy), place.name), f"{stem}.xlsx", _XLSX)
        content = _written(partial(write_csv, tidy, place.name))
        return Export(content, f"{stem}.csv", "text/csv; charset=utf-8")
    curves = load_curves(store, site, step, taxa=taxa, **period)
    curves = curves.only_checked() if only_checked else curves
    curves = curves if taxa else curves.with_values()
    stem += "-SIMULATED" * (Flag.SIMULATED in curves.notes)  # The layout has no place to say so.
    if layout is Format.METEOSWISS:
        rows = _in_utc(store, place, step, first_day, last_day)
        rows = list(map(_as_public, rows)) if only_checked else rows
        lines = _meteoswiss(place, step, rows, curves.taxa)
        content = _written(lambda file: _csv(file, delimiter=";").writerows(lines), "cp1252")
        note = provenance(replace(curves, site=replace(place, timezone="UTC", day_start_hour=0)))
        return Export(content, f"{stem}.csv", "text/csv; charset=windows-1252", note)
    cells = _daily(curves) if step is Step.DAY else _subdaily(curves)
    content = _written(lambda file: _csv(file).writerows(cells))
    return Export(content, f"{stem}.csv", "text/csv; charset=utf-8", provenance(curves))


def _as_public(row: Interval) -> Interval:
    return replace(row, **WITHHELD._asdict()) if is_withheld(row) else row


def _written(write: Callable[[TextIO], None], encoding: str = "utf-8") -> bytes:
    """Encodes text as it is written, since ten years of hours make hundreds of megabytes."""
    with io.TextIOWrapper(content := io.BytesIO(), encoding, "replace", newline="") as text:
        write(text)
        text.flush()
        return content.getvalue()


def _number(value: float | None, missing: str = "NA") -> str:
    """A number as text, never with three decimals, which a reader could take for thousands."""
    text = missing if value is None else repr(value).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." else text


def _daily(curves: Curves) -> Iterator[Sequence[object]]:
    yield "date", *map(as_text, curves.taxa)
    columns = (map(_number, curves.numbers(row)) for row in range(len(curves.taxa)))
    yield from zip(curves.days, *columns, strict=True)


def _subdaily(curves: Curves) -> Iterator[Sequence[object]]:
    yield "pollen", "location", "from", "to", "value"
    times = [str(datetime.fromtimestamp(it, timezone.utc)) for it in curves.edges_s.tolist()]
    site, taxa = as_text(curves.site.name), list(map(as_text, curves.taxa))
    columns = map(curves.numbers, range(len(taxa)))
    for ends, *values in zip(pairwise(times), *columns, strict=True):
        for taxon, value in zip(taxa, values, strict=True):
            yield taxon, site, *ends, _number(value)


def _in_utc(
    store: Store, site: Site, step: Step, first_day: date | None, last_day: date | None
) -> list[Interval]:
    site = replace(site, timezone="UTC", day_start_hour=0)
    with store.reading() as connection:
        days = report_days(site.clock, sampled_span(connection, site), first_day, last_day)
        if days is None:
            return []
        evidence = load_evidence(connection, site, Span(*site.clock.period_s(*days)))
    return intervals(evidence, list(METEOSWISS_TAXA.values()), site.clock, days, step)


def _meteoswiss(
    site: Site, step: Step, rows: list[Interval], taxa: Sequence[str]
) -> list[Sequence[str]]:
    """The lines from the first value to the last. A taxon not asked for has an empty column."""
    wanted, lines = {taxon.casefold() for taxon in taxa}, []
    for stamp, of_taxa in groupby(rows, lambda row: row.start if step is Step.DAY else row.end):
        values = (it.grains_per_m3 if it.taxon.casefold() in wanted else None for it in of_taxa)
        cells = [_number(value, missing="") for value in values]
        lines.append([as_text(site.name), f"{stamp:%d.%m.%Y %H:%M}", *cells])
    for _ in range(2):
        lines = list(dropwhile(lambda line: not any(line[2:]), lines))[::-1]
    if not lines:
        raise InputError(
            f"The MeteoSwiss layout has only {', '.join(METEOSWISS_TAXA.values())}, "
            f"and {site.name} has no value of those to export."
        )
    codes = (code + ("d1" if step is Step.DAY else "h0") for code in METEOSWISS_TAXA)
    return [["station_abbr", "reference_timestamp", *codes], *lines]
