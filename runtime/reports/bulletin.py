"""The week's bulletin: seven days with their levels, to be handed out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.statuses import TOTAL, Flag
from exine.runtime.reports.curves import Curves, Source, load_curves
from exine.runtime.reports.level_table import TaxonDays, measured_taxa, taxon_days
from exine.runtime.reports.levels import read_schemes
from exine.runtime.reports.methods import provenance
from exine.runtime.taxa.taxon_list import LANGUAGES

MAX_ISSUER_CHARACTERS, MAX_COMMENT_CHARACTERS = 100, 200
_LEAST_DAYS_OF_A_WEEK = 5


@dataclass(frozen=True)
class TaxonWeek(TaxonDays):
    mean: float | None
    """The week's mean, if at least five days have a value."""
    mean_of_week_before: float | None
    is_week_before_lower_bound: bool


@dataclass(frozen=True)
class Bulletin:
    site: str
    first_day: date
    last_day: date
    issuer: str
    issued_on: date
    comment: str
    scheme: str
    level_names: list[str]
    taxa: list[TaxonWeek]
    """The total, then the most abundant first, and the spores last."""
    none_found: list[str]
    not_measured: list[str]
    """Taxa of the site that have no value in this week or the one before, and so no row."""
    common_names: dict[str, str]
    """Of all the taxa that could be chosen."""
    withheld_days: int
    """Days with automatic values, which are left out."""
    is_simulated: bool
    provenance: str


def bulletin(
    store: Source,
    site: str,
    first_day: date | None = None,
    *,
    scheme: str | None = None,
    with_automatic: bool = False,
    taxa: Sequence[str] = (),
    issuer: str = "",
    comment: str = "",
    language: str = "en",
) -> Bulletin:
    """The bulletin of seven days; by default those that end with the last value it may show.

    Each of `taxa` gets a row. Without them, a taxon with nothing to show is only named.
    """
    issuer = _one_line(issuer, "issuer", MAX_ISSUER_CHARACTERS)
    comment = _one_line(comment, "comment", MAX_COMMENT_CHARACTERS)
    if language not in LANGUAGES:
        raise InputError(f"Common names are in {', '.join(LANGUAGES)}, not in {language!r}.")
    chosen = read_schemes(store.data_dir).named(scheme)
    first_day = first_day or _last_day_to_show(store, site, with_automatic) - timedelta(days=6)
    check_year(first_day)
    before, eve, last_day = (first_day + timedelta(days=days) for days in (-7, -1, 6))
    measured = measured_taxa(store, site, before, last_day, only_checked=not with_automatic)
    everything = load_curves(
        store, site, first_day=before, last_day=last_day, taxa=taxa or measured
    )
    shown = everything if with_automatic else everything.only_checked()
    week, earlier = shown.between(first_day, last_day), shown.between(before, eve)
    is_withheld = np.isfinite(everything.between(first_day, last_day).values) & np.isnan(
        week.values
    )
    # With nothing that may be shown, even the taxa's names would come from unchecked values.
    is_named = np.full(len(week.taxa), bool(taxa or measured))
    is_unmeasured = np.isnan(shown.values).all(axis=1) & ~is_withheld.any(axis=1) & (not taxa)
    is_absent = _is_absent(week, is_withheld) & (not taxa)

    def names(which: NDArray[np.bool_]) -> list[str]:
        return [
            it for it in compress(week.taxa, which & is_named) if it not in (TOTAL, UNIDENTIFIED)
        ]

    return Bulletin(
        site=week.site.name,
        first_day=first_day,
        last_day=last_day,
        issuer=issuer or f"Pollen station {week.site.name}",
        issued_on=week.site.clock.local(time.time()).date(),
        comment=comment,
        scheme=chosen.title,
        level_names=["none", *chosen.names],
        taxa=[
            TaxonWeek(
                **vars(taxon_days(week, row, chosen, language)),
                mean=_mean(week.values[row]),
                mean_of_week_before=_mean(earlier.values[row]),
                is_week_before_lower_bound=any(earlier.has_flag(row, Flag.LOWER_BOUND)),
            )
            for row in _in_order(week, is_named & ~is_unmeasured & ~is_absent)
        ],
        none_found=names(is_absent),
        not_measured=names(np.asarray(is_unmeasured)),
        common_names={
            taxon: week.taxon_list.common_name(taxon, language)
            for taxon in (*measured, *compress(week.taxa, is_named))
        },
        withheld_days=int(is_withheld.any(axis=0).sum()),
        is_simulated=Flag.SIMULATED in shown.notes,
        provenance=provenance(week),
    )


def _one_line(text: str, what: str, most_characters: int) -> str:
    line = " ".join(text.split())
    if len(line) > most_characters:
        raise InputError(f"The {what} has {len(line)} characters. At most {most_characters} fit.")
    return line


def _last_day_to_show(store: Source, site: str, with_automatic: bool) -> date:
    """Where nothing is checked yet, the last day with any value, so that the page can say so."""
    curves = load_curves(store, site)
    for each in (curves if with_automatic else curves.only_checked(), curves):
        if len(with_value := np.flatnonzero(np.isfinite(each.values).any(axis=0))):
            return curves.first_day + timedelta(days=int(with_value[-1]))
    return curves.last_day


def _is_absent(week: Curves, is_withheld: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The taxa of which "none found" is true. It covers no gap that the total's row hides."""
    has_value, is_total = np.isfinite(week.values), np.array(week.taxa) == TOTAL
    exists = has_value | is_withheld
    has_gap = ~exists & (exists[is_total] if exists[is_total].any() else True)
    needs_row = ((week.values > 0) | is_withheld | has_gap).any(axis=1) | is_total
    return np.asarray(has_value.any(axis=1) & ~needs_row)


def _in_order(week: Curves, is_listed: NDArray[np.bool_]) -> list[int]:
    def place(row: int) -> tuple[bool, bool, bool, float]:
        taxon, total = week.taxa[row], float(np.nansum(week.values[row]))
        return taxon != TOTAL, week.taxon_list.is_spore(taxon), taxon == UNIDENTIFIED, -total

    return sorted(np.flatnonzero(is_listed).tolist(), key=place)


def _mean(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) >= _LEAST_DAYS_OF_A_WEEK else None
