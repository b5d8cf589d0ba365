"""Imported concentrations. A row holds one taxon's values of 28 days, as one packed array."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, func, insert, select

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, TOTAL, UNIDENTIFIED
from exine.runtime.counts import imported
from exine.runtime.counts.clock import DAY_S
from exine.runtime.counts.imported import RECORD, Records, clashes, is_daily, overlaps
from exine.runtime.counts.imported_sums import added, joined
from exine.runtime.counts.statuses import BASES
from exine.runtime.counts.tape import Span
from exine.runtime.store import journal
from exine.runtime.store.drums.slides import slides_where
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.journal import Signature
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import imported_series, manual_counts, sites, slides
from exine.runtime.store.triggers import renew_all_figures
from exine.runtime.store.typed_taxa import stored_names

_PART_S = 28 * DAY_S


class ImportTotals(NamedTuple):
    added: int
    unchanged: int
    replaced: int
    """Earlier imported values that gave way."""
    beside_own: int
    """Values for times that the site has counted itself. Its own values hold."""


def load_imported(connection: Connection, site: Site, period: Span) -> dict[str, Records]:
    """Each taxon's records in the period, with the daily values on the site's own days."""
    reach = Span(period.start_s - DAY_S, period.end_s + DAY_S)
    parts = _parts(connection, site, reach)
    if not parts:
        return {}
    first, last = map(site.clock.day_of, reach)
    days_s = site.clock.edges_s(first - timedelta(days=1), last + timedelta(days=1), 24)
    on_days = {taxon: imported.on_days(records, days_s) for taxon, records in parts.items()}
    return imported.during(_by_listed_name(connection, on_days), period)


def imported_taxa(connection: Connection, site: Site) -> frozenset[str]:
    """The taxa that the site has imported, for any time."""
    taxa = taxa_of(connection)
    return frozenset(
        map(taxa.canonical, filter(taxa.may_be_taxon, _stored_names(connection, site)))
    )


def sums_never_had(connection: Connection, site: Site) -> frozenset[str]:
    """`total` and `unidentified`, if the site has only imported tables, and none with them."""
    had = imported_taxa(connection, site)
    if not had or slides_where(connection, sites.c.id == site.id):
        return frozenset()
    return frozenset({TOTAL, UNIDENTIFIED}) - had


def imported_ends_s(connection: Connection, site: Site) -> list[int]:
    """Times, of which the least and the greatest are the ends of the site's imported values."""
    query = select(func.min(imported_series.c.start_s), func.max(imported_series.c.end_s))
    ends_s = connection.execute(query.where(imported_series.c.site_id == site.id)).one()
    near = [Span(end_s - DAY_S, end_s + DAY_S) for end_s in ends_s if end_s is not None]
    found = (records for span in near for records in load_imported(connection, site, span).values())
    return [int(end) for it in found for end in (it["start_s"].min(), it["end_s"].max())]


def taxon_named(connection: Connection, name: str) -> str:
    """The listed name. One that is not listed keeps the spelling that the store has for it."""
    taxon = taxa_of(connection).find(name)
    if taxon == NOT_POLLEN:
        raise InputError(f"{name!r} is not pollen. Take it out of the table.")
    stored = [] if taxon else sorted(stored_names(connection))
    return taxon or next((it for it in stored if it.casefold() == name.casefold()), name)


def store_imported(
    connection: Connection,
    site: Site,
    series: Mapping[str, Records],
    *,
    source: str,
    replace: bool,
    by: Signature,
) -> ImportTotals:
    """Stores records by their listed names, adding up the series that share one.

    A record that contradicts an earlier import is refused without `replace`.
    """
    totals, own_s = np.zeros(4, int), _own_spans_s(connection, site)
    taxa, had = taxa_of(connection), imported_taxa(connection, site)
    for name, new in joined(series, taxa).items():
        taxon = taxon_named(connection, name)
        _gather(connection, site, taxon)
        old = _parts(connection, site, Span(-np.inf, np.inf), taxon).get(taxon, new[:0])
        is_known = _is_repeated(new, old)
        fresh = new[~is_known]
        gives_way = clashes(old, fresh)
        if gives_way.any() and not replace:
            message = _contradiction(site, taxon, old[gives_way], fresh)
            raise InputError(message, command_hint="To replace them, add --replace.")
        changed = np.unique(np.concatenate([fresh, old[gives_way]])["start_s"] // _PART_S)
        _write(connection, site, taxon, np.concatenate([old[~gives_way], fresh]), changed)
        totals += len(fresh), is_known.sum(), gives_way.sum(), overlaps(new, *own_s).sum()
    _renew_sums(connection, site, had)
    stored = ImportTotals(*totals.tolist())
    if stored.added:
        journal.log(connection, site.id, by, "import", source, stored._asdict())
    return stored


def remove_imported(
    connection: Connection, site: Site, period: Span, names: Sequence[str], by: Signature
) -> int:
    """Removes the values whose middle lies in the period, and returns their number.

    `names` are the taxa to remove, or empty for all.
    """
    by.require_reason()
    removed, had, taxa = 0, imported_taxa(connection, site), taxa_of(connection)
    series = _parts(connection, site, Span(-np.inf, np.inf))
    keys = {name: taxa.canonical(name).casefold() for name in [*series, *names]}
    if absent := [name for name in names if keys[name] not in map(keys.get, series)]:
        raise InputError(f"{site.name} has imported no {absent[0]!r}. It has {', '.join(series)}.")
    for taxon, records in series.items():
        if names and keys[taxon] not in map(keys.get, names):
            continue
        middle_s = (records["start_s"] + records["end_s"]) / 2
        goes = (middle_s > period.start_s) & (middle_s <= period.end_s)
        changed = np.unique(records["start_s"][goes] // _PART_S)
        _write(connection, site, taxon, records[~goes], changed)
        removed += int(goes.sum())
    if not removed:
        raise InputError(f"{site.name} has no imported values on those days.")
    _renew_sums(connection, site, had)
    details = {**period._asdict(), "values": removed} | ({"taxa": list(names)} if names else {})
    journal.log(connection, site.id, by, "remove", "imported values", details)
    return removed


def _stored_names(connection: Connection, site: Site) -> list[str]:
    query = select(imported_series.c.taxon).filter_by(site_id=site.id).distinct()
    return list(connection.scalars(query))


def _by_listed_name(connection: Connection, series: Mapping[str, Records]) -> dict[str, Records]:
    taxa = taxa_of(connection)
    return joined({name: it for name, it in series.items() if taxa.may_be_taxon(name)}, taxa)


def _gather(connection: Connection, site: Site, taxon: str) -> None:
    """Moves what is stored under a taxon's other names to its listed one."""
    taxa, always = taxa_of(connection), Span(-np.inf, np.inf)
    names = [it for it in _stored_names(connection, site) if taxa.canonical(it) == taxon]
    if set(names) - {taxon}:
        records = added([_parts(connection, site, always, name)[name] for name in sorted(names)])
        of_site = delete(imported_series).filter_by(site_id=site.id)
        connection.execute(of_site.where(imported_series.c.taxon.in_(names)))
        _write(connection, site, taxon, records, np.unique(records["start_s"] // _PART_S))


def _renew_sums(connection: Connection, site: Site, had: frozenset[str]) -> None:
    """A child that comes or goes changes its parent's sum on the site's other days too."""
    taxa, has = taxa_of(connection), imported_taxa(connection, site)
    if taxa.with_sums(had ^ has) & taxa.with_sums(had & has):
        renew_all_figures(connection)


def _parts(
    connection: Connection, site: Site, period: Span, taxon: str | None = None
) -> dict[str, Records]:
    table = imported_series.c
    query = select(table.taxon, table.records).where(
        table.site_id == site.id, table.start_s < period.end_s, table.end_s > period.start_s
    )
    query = query if taxon is None else query.where(table.taxon == taxon)
    packed = defaultdict(list)
    for name, records in connection.execute(query.order_by(table.taxon, table.part)):
        packed[name].append(zlib.decompress(records))
    return {name: np.frombuffer(b"".join(parts), RECORD) for name, parts in packed.items()}


def _write(
    connection: Connection, site: Site, taxon: str, records: Records, parts: NDArray[np.int64]
) -> None:
    key = {"site_id": site.id, "taxon": taxon}
    stale = delete(imported_series).filter_by(**key)
    connection.execute(stale.where(imported_series.c.part.in_(parts.tolist())))
    records = records[np.lexsort([records["end_s"], records["start_s"]])]
    firsts, afters = (records["start_s"].searchsorted((parts + it) * _PART_S) for it in (0, 1))
    rows = []
    for part, first, after in zip(parts.tolist(), firsts, afters, strict=True):
        if len(own := records[first:after]):
            ends = {"start_s": int(own["start_s"][0]), "end_s": int(own["end_s"].max())}
            rows.append(key | ends | {"part": part, "records": zlib.compress(own.tobytes(), 1)})
    if rows:
        connection.execute(insert(imported_series), rows)


def _is_repeated(new: Records, old: Records) -> NDArray[np.bool_]:
    """A table that says nothing of the basis, or less, repeats a value all the same."""
    if not len(old):
        return np.zeros(len(new), bool)
    old_keys, new_keys = (it["start_s"] * 2 + is_daily(it) for it in (old, new))
    match = old[old_keys.searchsorted(new_keys).clip(0, len(old) - 1)]
    is_same: NDArray[np.bool_] = np.isclose(match["grains_per_m3"], new["grains_per_m3"], 1e-9)
    is_same &= (match["start_s"] == new["start_s"]) & (match["end_s"] == new["end_s"])
    is_same &= match["basis"] >= new["basis"]
    return is_same


def _own_spans_s(connection: Connection, site: Site) -> NDArray[np.int64]:
    by_eye = select(manual_counts.c.slide_id).where(manual_counts.c.is_in_force)
    is_counted = scan_in_force().is_not(None) | slides.c.id.in_(by_eye)
    spans = [slide.span for slide in slides_where(connection, sites.c.id == site.id, is_counted)]
    return np.array(spans, np.int64).reshape(-1, 2).T


def _contradiction(site: Site, taxon: str, old: Records, new: Records) -> str:
    def text(record: np.void) -> str:
        start, end = (site.clock.text(record[name]) for name in ("start_s", "end_s"))
        return f"{record['grains_per_m3']:g} ({BASES[record['basis']]}) from {start} to {end}"

    return (
        f"{site.name} has {len(old)} imported values of {taxon} that this table contradicts. The "
        f"first is {text(old[0])}, where the table has {text(new[clashes(new, old[:1])][0])}. "
        "Nothing was imported. Replace them, or give the table a site of its own."
    )
