"""The season report of one taxon and year, with the years before it."""

from dataclasses import dataclass, field, fields
from datetime import date, timedelta
from itertools import compress
from operator import ne
from typing import Any

import numpy as np

from exine.core.errors import InputError
from exine.runtime.counts.clock import YEARS
from exine.runtime.counts.season import (
    CLINICAL_RULES,
    ClinicalRule,
    clinical_season,
    gaps_at_most,
    hidden_ends,
    percentage_season,
)
from exine.runtime.counts.statuses import Flag
from exine.runtime.reports.curves import Curves, Source, load_curves, site_days
from exine.runtime.reports.methods import provenance

PAST_YEARS = 25


@dataclass(frozen=True)
class Season:
    """One year. Without pollen its dates are None; without values, so are peak and integral."""

    year: int
    start: date | None
    end: date | None
    length_days: int | None
    peak: float | None
    peak_date: date | None
    annual_integral: float | None
    """The sum of the daily means, in grain-days/m3."""
    clinical_start: date | None
    clinical_end: date | None
    days_with_value: int
    completeness: float
    """The share of the year's days that have a value."""
    season_completeness: float | None
    unknown: list[str]
    """The dates that are None because a gap may hide them, such as `start`."""
    measured_start: date | None
    measured_end: date | None
    """The main season's dates if the gaps held no pollen."""
    is_lower_bound: bool
    """Whether some of the daily means are, and so the peak and the integral."""


@dataclass(frozen=True)
class SeasonReport:
    site: str
    taxon: str
    percent: float
    clinical_rule: ClinicalRule | None
    season: Season
    past_years: list[Season]
    """The earlier years that have a value, the latest first."""
    methods: str
    curves: Curves = field(repr=False)
    other_curves: Curves | None = field(repr=False)
    """Another year, to be drawn with this one."""

    def record(self) -> dict[str, Any]:
        """The report for JSON, with the year's own figures at the top level."""
        rest = {it.name: getattr(self, it.name) for it in fields(self) if it.repr}
        rest["clinical_rule"] = self.clinical_rule and self.clinical_rule._asdict()
        return {**vars(rest.pop("season")), **rest}


def season_report(
    store: Source,
    site: str,
    taxon: str,
    year: int,
    *,
    percent: float = 95,
    first_month: int = 1,
    clinical_rule: ClinicalRule | None = None,
    other_year: int | None = None,
) -> SeasonReport:
    """With `first_month` 6, the year 2026 runs from June 2026 to May 2027."""
    are_years = year in YEARS[:-1] and other_year in (None, *YEARS[:-1])
    if not are_years or first_month not in range(1, 13) or not 50 <= percent < 100:
        raise InputError(
            f"A season needs a year from {YEARS[0]} to {YEARS[-2]}, a first month from 1 to 12, "
            "and a percentage from 50 to under 100."
        )
    if clinical_rule and not all(number > 0 for number in clinical_rule):
        raise InputError("The clinical threshold and sum must be above zero.")

    def days_of(number: int) -> tuple[date, date]:
        return date(number, first_month, 1), date(number + 1, first_month, 1) - timedelta(days=1)

    sampled = site_days(store, site, last_day=days_of(year)[1])[1]
    earliest = min(year, max(sampled[0].year - 1, year - PAST_YEARS, YEARS[0])) if sampled else year
    first_day, last_day = days_of(earliest)[0], days_of(year)[1]
    curves = load_curves(store, site, first_day=first_day, last_day=last_day, taxa=[taxon])
    (taxon,) = curves.taxa
    if taxon not in curves.present_taxa:
        _check_known(store, site, taxon)
    rule = clinical_rule or CLINICAL_RULES.get(taxon.casefold())
    years = [curves.between(*days_of(number)) for number in range(year, earliest - 1, -1)]
    season, *past = (_season(each, percent, rule) for each in years)
    past = [each for each in past if each.days_with_value]
    methods = _methods(years[0], season, percent, rule)
    other = None
    if other_year is not None and other_year != year:
        first_day, last_day = days_of(other_year)
        other = load_curves(store, site, first_day=first_day, last_day=last_day, taxa=[taxon])
    subject = curves.site.name, taxon, percent, rule
    return SeasonReport(*subject, season, past, methods, years[0], other)


def _check_known(store: Source, site: str, taxon: str) -> None:
    curves = load_curves(store, site, taxa=[taxon])
    if curves.taxa[0] not in curves.taxon_list.with_sums(curves.present_taxa):
        known = ", ".join(curves.present_taxa)
        raise InputError(f"{curves.site.name} has no taxon {taxon!r}. It has {known}.")


def _season(curves: Curves, percent: float, rule: ClinicalRule | None) -> Season:
    means, days = curves.values[0], curves.days
    is_known, main = np.isfinite(means), percentage_season(means, percent)
    clinical = clinical_season(means, rule) if rule else None
    widest = clinical_season(gaps_at_most(means), rule) if rule else None
    hidden = hidden_ends(means, main, percent) if main else (False, False)
    indices = [*(main or (None, None)), *(clinical or (None, None))]
    dates = [None if index is None else days[index] for index in indices]
    is_hidden = [*hidden, *map(ne, indices[2:], widest or (None, None))]
    start, end, clinical_start, clinical_end = (
        None if is_unknown else day for day, is_unknown in zip(dates, is_hidden, strict=True)
    )
    in_season = is_known[main[0] : main[1] + 1] if main and not any(hidden) else None
    return Season(
        year=curves.first_day.year,
        start=start,
        end=end,
        length_days=None if in_season is None else len(in_season),
        peak=float(np.nanmax(means)) if is_known.any() else None,
        peak_date=days[np.nanargmax(means)] if main else None,
        annual_integral=round(float(np.nansum(means)), 6) if is_known.any() else None,
        clinical_start=clinical_start,
        clinical_end=clinical_end,
        days_with_value=int(is_known.sum()),
        completeness=round(float(is_known.mean()), 4),
        season_completeness=None if in_season is None else round(float(in_season.mean()), 4),
        unknown=list(compress(("start", "end", "clinical_start", "clinical_end"), is_hidden)),
        measured_start=dates[0],
        measured_end=dates[1],
        is_lower_bound=Flag.LOWER_BOUND in curves.notes,
    )


def _methods(curves: Curves, season: Season, percent: float, rule: ClinicalRule | None) -> str:
    tail = (100 - percent) / 2
    particle = curves.taxon_list.particle(curves.taxa[0])
    kind = "spore" if particle == "spore" else "pollen"
    what = f"{curves.taxa[0].removesuffix('-spores')} {kind}{'s' * (kind == 'spore')}"
    sentences = [
        f"Daily mean concentrations of {what} at {curves.site.name} were "
        f"available for {season.days_with_value} of the {len(curves.days)} days from "
        f"{curves.first_day} to {curves.last_day}; gaps were not filled.",
        provenance(curves),
        f"The annual {kind} integral is the sum of the daily means. The main season runs from the "
        f"day on which their running sum reaches {tail:g} % of it to the day on which it passes "
        f"{100 - tail:g} %.",
    ]
    if rule:
        sentences.append(
            "The clinical season runs from the first to the last day of any five days in seven "
            f"with at least {rule.threshold:g} {particle}s/m³ each and {rule.least_sum:g} together."
        )
    if season.unknown:
        sentences.append("A date is given as unknown where the gaps beside it could hide it.")
    return " ".join(sentences)
