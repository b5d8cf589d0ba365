"""Sites' concentrations as a file for another program."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import TextIO

from exine.core.errors import InputError
from exine.runtime.counts.statuses import UNREVIEWED, Flag, Status, Step
from exine.runtime.counts.values import WITHHELD, Interval, is_withheld
from exine.runtime.exchange import foreign_layouts
from exine.runtime.exchange.formats import Format
from exine.runtime.exchange.headings import METEOSWISS_TAXA
from exine.runtime.exchange.workbook import MAX_SHEET_ROWS, MEDIA_TYPE, workbook
from exine.runtime.reports.counts import report_days, stream_intervals
from exine.runtime.reports.curves import Curves, load_curves, site_days
from exine.runtime.reports.export import write_csv
from exine.runtime.reports.methods import provenance
from exine.runtime.reports.origin import SOFTWARE, Makers, OriginCells, load_makers
from exine.runtime.store.counts.evidence import sampled_span
from exine.runtime.store.counts.imported import sums_never_had
from exine.runtime.store.database import Store
from exine.runtime.store.sites import Site, get_site

__all__ = ["Export", "Format", "export_table"]

_STEPS = {
    Format.AEROBIOLOGY_DAILY: [Step.DAY],
    Format.AEROBIOLOGY_SUBDAILY: [Step.HOUR, Step.TWO_HOURS, Step.THREE_HOURS],
    Format.METEOSWISS: [Step.HOUR, Step.DAY],
}
_ANY_STEP = [Step.DAY, Step.HOUR, Step.TWO_HOURS, Step.THREE_HOURS, Step.SAMPLE]
_MEDIA_TYPES = {
    Format.XLSX: MEDIA_TYPE,
    Format.METEOSWISS: "text/csv; charset=windows-1252",
}
_COUNTED = Status.COUNTED.value
_GAPS_OF_A_STEP = {Status.TOO_COARSE.value, Status.INCOMPLETE.value}
_REASONS = {
    UNREVIEWED: "its values are automatic, and only checked ones were asked for",
    Status.TOO_COARSE.value: "its values are for longer intervals, such as whole days",
    Status.INCOMPLETE.value: "too little of each interval was measured",
    Status.TAXON_UNKNOWN.value: "those taxa were not counted",
}
_csv = partial(csv.writer, lineterminator="\n")


@dataclass(frozen=True)
class Export:
    content: bytes
    file_name: str
    media_type: str
    note: str
    """What the values rest on, for a layout that has no place to say it."""
    why_empty: list[str]
    """A sentence for each site that has only gaps in the file."""


@dataclass
class _Draft:
    """Writes the file at one step, and notes which statuses each site has in it."""

    store: Store
    sites: list[Site]
    step: Step
    first_day: date | None
    last_day: date | None
    taxa: Sequence[str]
    only_checked: bool
    statuses: dict[Site, set[str]] = field(default_factory=dict)
    curves: list[Curves] = field(default_factory=list)
    content: bytes = b""

    @property
    def empty_sites(self) -> list[Site]:
        return [site for site in self.sites if _COUNTED not in self.statuses.get(site, ())]

    def write(self, layout: Format) -> None:
        if layout is Format.TIDY:
            self.content = _written(self._write_tidy)
        elif layout is Format.XLSX:
            self.content = workbook(
                self._sheet_rows(), {site.name: self._origin(site) for site in self.sites}
            )
        elif layout is Format.METEOSWISS:
            self.content = _written(self._write_meteoswiss, "cp1252")
        else:
            self.curves = [self._curves(site) for site in self.sites]
            is_daily = self.step is Step.DAY
            lines = foreign_layouts.daily_lines if is_daily else foreign_layouts.subdaily_lines
            self.content = _written(lambda file: _csv(file).writerows(lines(self.curves)))

    def why_empty(self, site: Site) -> str:
        statuses = self.statuses.get(site, set()) - {Status.NO_SAMPLE.value}
        reason = next((words for status, words in _REASONS.items() if status in statuses), None)
        if reason is None and statuses:
            reason = f"its intervals are {' or '.join(sorted(statuses))}"
        elif reason is None:
            days = site_days(self.store, site.name)[1]
            reason = "nothing was sampled then"
            reason += f". Its days are {days[0]} to {days[1]}" if days else ""
        return f"{site.name} has no values at the step {self.step.value}: {reason}."

    def days(self) -> list[date]:
        """The first and the last day of the file, if it has any."""
        with self.store.reading() as connection:
            spans = [(site.clock, sampled_span(connection, site)) for site in self.sites]
        periods = (report_days(*span, self.first_day, self.last_day) for span in spans)
        days = sorted(day for period in periods for day in period or ())
        return days[:1] + days[-1:]

    def _origin(self, site: Site) -> OriginCells:
        days = site_days(self.store, site.name, self.first_day, self.last_day)[1]
        with self.store.reading() as connection:
            return (load_makers(connection, site, *days) if days else Makers()).cells(site)

    def _write_tidy(self, file: TextIO) -> None:
        for site in self.sites:
            write_csv(
                self._tidy(site),
                site.name,
                file,
                heading=site is self.sites[0],
                origin=self._origin(site),
            )

    def _sheet_rows(self) -> dict[str, list[Interval]]:
        rows: dict[str, list[Interval]] = {}
        for site in self.sites:
            rows[site.name] = list(self._tidy(site, MAX_SHEET_ROWS - sum(map(len, rows.values()))))
        return rows

    def _write_meteoswiss(self, file: TextIO) -> None:
        writer, period = _csv(file, delimiter=";"), (self.first_day, self.last_day)
        writer.writerow(foreign_layouts.meteoswiss_header(self.step))
        for site in self.sites:
            curves = self._curves(site)
            self.curves.append(replace(curves, site=foreign_layouts.in_utc(site)))
            rows = foreign_layouts.meteoswiss_intervals(self.store, site, self.step, *period)
            rows = list(self._noted(site, rows))
            lines = foreign_layouts.meteoswiss_lines(site, self.step, rows, curves.taxa)
            writer.writerows(lines)
            if not lines and _COUNTED in self.statuses[site]:
                self.statuses[site] = {Status.TAXON_UNKNOWN.value}

    def _tidy(self, site: Site, most_rows: int | None = None) -> Iterator[Interval]:
        period = {"first_day": self.first_day, "last_day": self.last_day}
        rows = stream_intervals(
            self.store, site.name, self.step, taxa=self.taxa, most_rows=most_rows, **period
        )
        with self.store.reading() as connection:
            absent = frozenset[str]() if self.taxa else sums_never_had(connection, site)
        return self._noted(site, (row for row in rows if row.taxon not in absent))

    def _noted(self, site: Site, rows: Iterable[Interval]) -> Iterator[Interval]:
        statuses = self.statuses[site] = set()
        for row in rows:
            is_hidden = self.only_checked and is_withheld(row)
            shown = replace(row, **WITHHELD._asdict()) if is_hidden else row
            statuses.add(shown.status)
            yield shown

    def _curves(self, site: Site) -> Curves:
        first, last = self.first_day, self.last_day
        curves = load_curves(
            self.store, site.name, self.step, first_day=first, last_day=last, taxa=self.taxa
        )
        curves = curves.only_checked() if self.only_checked else curves
        self.statuses[site] = set().union(*map(curves.statuses, range(len(curves.taxa))))
        return curves if self.taxa else curves.with_values()


def export_table(
    store: Store,
    sites: str | Sequence[str],
    layout: Format | str = Format.TIDY,
    step: Step | str | None = None,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
    only_checked: bool = False,
) -> Export:
    """Makes one file of the sites. The default step is the layout's first that has values."""
    layout, names = Format(layout), [sites] if isinstance(sites, str) else sites
    places = list(dict.fromkeys(get_site(store, name) for name in names))
    steps = _STEPS.get(layout, _ANY_STEP)
    if step is not None and Step(step) not in steps:
        raise InputError(f"{layout.value} has the step {' or '.join(it.value for it in steps)}.")
    drafts = []
    for each in steps if step is None else [Step(step)]:
        drafts.append(draft := _Draft(store, places, each, first_day, last_day, taxa, only_checked))
        draft.write(layout)
        if not any(draft.statuses[site] & _GAPS_OF_A_STEP for site in draft.empty_sites):
            break
    draft = min(drafts, key=lambda it: len(it.empty_sites))
    why_empty = list(map(draft.why_empty, draft.empty_sites))
    if layout is Format.METEOSWISS and len(why_empty) == len(places):
        only = f"The MeteoSwiss layout has only {', '.join(METEOSWISS_TAXA.values())}."
        raise InputError(" ".join([*why_empty, only]))
    notes = (f"{it.site.name}: " * (len(places) > 1) + provenance(it) for it in draft.curves)
    media_type = _MEDIA_TYPES.get(layout, "text/csv; charset=utf-8")
    return Export(draft.content, _file_name(draft, layout), media_type, "\n".join(notes), why_empty)


def _file_name(draft: _Draft, layout: Format) -> str:
    names = [site.name for site in draft.sites]
    parts = [*(names if len(names) <= 2 else [f"{len(names)}-sites"]), layout.value]
    parts += [draft.step.value, "-to-".join(map(str, draft.days()))]
    if draft.curves:  # Another program's layout has no place for these.
        of_sites = (it.makers.models_between(it.first_day, it.last_day) for it in draft.curves)
        models = sorted({model for its in of_sites for model in its})
        parts += (
            [SOFTWARE, *(f"model-{model}" for model in models)]
            if len(models) <= 2
            else [SOFTWARE, f"{len(models)}-models"]
        )
        parts += ["SIMULATED"] * any(Flag.SIMULATED in curves.notes for curves in draft.curves)
    stem = re.sub(r"[^\w-]+", "_", "-".join(filter(None, parts)), flags=re.ASCII)
    return f"{stem}.{'xlsx' if layout is Format.XLSX else 'csv'}"


def _written(write: Callable[[TextIO], None], encoding: str = "utf-8") -> bytes:
    """Encodes text as it is written, since ten years of hours make hundreds of megabytes."""
    with io.TextIOWrapper(content := io.BytesIO(), encoding, "replace", newline="") as text:
        write(text)
        text.flush()
        return content.getvalue()
