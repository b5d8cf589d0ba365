"""The candidates behind the figures of a period, as a reviewer pages through them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Row,
    Select,
    and_,
    case,
    false,
    func,
    select,
    true,
)

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.clock import DAY_S
from exine.runtime.counts.statuses import TOTAL
from exine.runtime.counts.tape import Span
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, slide_by_id, slides_where
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import (
    IS_GRAIN,
    LABEL,
    added_grains,
    appearances,
    candidates,
    drums,
    fields,
    journal,
    label_decisions,
    samples,
    scans,
    sites,
    slides,
)
from exine.runtime.taxa.taxon_list import TaxonList

LONGEST_PERIOD_DAYS = 32
_SCANS_FOR_TAXA, _DECISIONS_FOR_TAXA = 400, 10_000

Showing = Literal["open", "reviewed", "all"]

SHUFFLED = candidates.c.id * 2_654_435_761 % 2**32
"""Sorts candidates in a scattered order that is always the same."""

_SHOWING: dict[Showing, ColumnElement[bool]] = {
    "open": candidates.c.person_label.is_(None),
    "reviewed": candidates.c.person_label.is_not(None),
    "all": true(),
}
_OWNED = candidates.join(
    fields,
    (fields.c.scan_id == candidates.c.scan_id) & (fields.c.number == candidates.c.owner_field),
)
_TILES = select(
    *candidates.c["id", "scan_id", "owner_field", "x_mm", "y_mm", "width_um", "height_um"],
    *candidates.c["score", "model_label", "person_label"],
    LABEL.label("label"),
    *appearances.c["crop_count", "sharpest_crop", "crop_um_per_px", "crop_spacing_um"],
    *scans.c["slide_id", "started_s"],
).select_from(candidates.join(scans).outerjoin(appearances))


class LabelCount(NamedTuple):
    label: str
    grains: int
    reviewed: int


class Scope(NamedTuple):
    """Which candidates a gallery holds. The label `total` stands for all pollen."""

    site: Site
    period: Span
    label: str


@dataclass(frozen=True)
class GrainDetails:
    grain: Row[Any]
    slide: Slide
    decisions: Sequence[Row[Any]]
    """People's decisions on the grain: label, who and when, the newest first."""


def label_counts(store: Store, site: Site, period: Span) -> list[LabelCount]:
    """All pollen, each taxon, the unidentified, the spores and the rejected."""
    counts = select(func.count(), func.count(candidates.c.person_label)).select_from(_OWNED)
    with store.reading() as connection:
        counts = counts.where(_within(connection, site, period))
        # Apart, so that the many rejects are not sorted by their label.
        rejects = connection.execute(counts.where(LABEL == NOT_POLLEN)).one()
        grains = connection.execute(counts.add_columns(LABEL).where(IS_GRAIN).group_by(LABEL))
        return _in_order([*grains, (*rejects, NOT_POLLEN)], store.taxa)


def ids_by_doubt(
    store: Store, scope: Scope, showing: Showing, *, most: int, after: int | None = None
) -> Sequence[int]:
    """A gallery's grains, most doubtful first. It starts after a grain, so labelling skips none."""
    certainty = -candidates.c.score if scope.label == NOT_POLLEN else candidates.c.score + 0
    with store.reading() as connection:
        query = _ids(connection, scope, showing)
        if last := connection.execute(select(certainty).where(candidates.c.id == after)).first():
            query = query.where(
                (certainty > last[0]) | (certainty == last[0]) & (candidates.c.id > after)
            )
        return connection.scalars(query.order_by(certainty, candidates.c.id).limit(most)).all()


def all_ids(store: Store, scope: Scope, showing: Showing) -> list[int]:
    """A gallery's grains, in no order."""
    with store.reading() as connection:
        # As one value, since a row for each of a week's rejects takes far longer.
        as_json = func.json_group_array(candidates.c.id, type_=JSON)
        query = _ids(connection, scope, showing).with_only_columns(as_json)
        return list(connection.execute(query).scalar_one())


def open_with_pictures(store: Store, scope: Scope, most: int) -> list[int]:
    """A repeatable sample of the unreviewed grains whose pictures are kept."""
    with store.reading() as connection:
        query = _ids(connection, scope, "open").join(appearances).add_columns(appearances.c.path)
        query = query.where(appearances.c.crop_count > 0).order_by(SHUFFLED)
        is_kept = cache(lambda path: (store.data_dir / path).exists())
        with connection.execute(query) as rows:
            return list(islice((row.id for row in rows if is_kept(row.path)), most))


def sample_as_scanned(store: Store, scope: Scope, most: int) -> Sequence[int]:
    """A sample that no review changes, of the model's rejects or of its grains."""
    is_other_kind = (candidates.c.model_label == NOT_POLLEN) != (scope.label == NOT_POLLEN)
    query = select(candidates.c.id).select_from(_OWNED).order_by(is_other_kind, SHUFFLED)
    with store.reading() as connection:
        within = _within(connection, scope.site, scope.period)
        return connection.scalars(query.where(within).limit(most)).all()


def tiles_of(store: Store, grain_ids: Sequence[int]) -> list[Row[Any]]:
    with store.reading() as connection:
        return _tiles(connection, grain_ids)


def grain_details(store: Store, grain_id: int) -> GrainDetails:
    decisions = (
        select(label_decisions.c.label, *journal.c["who", "at_s", "action"])
        .join_from(label_decisions, journal)
        .where(label_decisions.c.candidate_id == grain_id)
        .order_by(label_decisions.c.id.desc())
    )
    with store.reading() as connection:
        if not (found := _tiles(connection, [grain_id])):
            raise InputError(f"There is no grain {grain_id}.")
        slide = slide_by_id(connection, found[0].slide_id)
        return GrainDetails(found[0], slide, connection.execute(decisions).all())


def crop_strip(store: Store, grain_id: int) -> bytes | None:
    """The JPEG of a grain's planes as it is stored, or None if that is gone."""
    query = select(*appearances.c["path", "offset_bytes", "size_bytes"])
    with store.reading() as connection:
        row = connection.execute(query.where(appearances.c.candidate_id == grain_id)).first()
    if row is None or not row.size_bytes:
        return None
    try:
        with (store.data_dir / row.path).open("rb") as file:
            file.seek(row.offset_bytes)
            strip: bytes = file.read(row.size_bytes)
    except FileNotFoundError:
        return None
    return strip if len(strip) == row.size_bytes else None


def taxa_in_use(store: Store) -> list[str]:
    """The taxa that recent scans knew or people recently gave, in alphabetical order."""
    of_scans = select(scans.c.taxa).order_by(scans.c.id.desc()).limit(_SCANS_FOR_TAXA)
    decided = select(candidates.c.person_label).join_from(label_decisions, candidates)
    recent = decided.order_by(label_decisions.c.id.desc()).limit(_DECISIONS_FOR_TAXA)
    with store.reading() as connection:
        names = {taxon for taxa in connection.scalars(of_scans) for taxon in taxa}
        names |= set(connection.scalars(select(recent.subquery()).distinct()))
    return sorted(
        set(map(store.taxa.label, names - {None})) - {NOT_POLLEN, UNIDENTIFIED}, key=str.casefold
    )


def _tiles(connection: Connection, grain_ids: Sequence[int]) -> list[Row[Any]]:
    rows = connection.execute(_TILES.where(candidates.c.id.in_(grain_ids)))
    by_id = {row.id: row for row in rows}
    return [by_id[each] for each in grain_ids if each in by_id]


def _ids(connection: Connection, scope: Scope, showing: Showing) -> Select[Any]:
    within, taxa = _within(connection, scope.site, scope.period), taxa_of(connection)
    query = select(candidates.c.id).select_from(_OWNED).where(within, _SHOWING[showing])
    of_grains = query.with_only_columns(LABEL).where(IS_GRAIN).distinct()
    stored = [*connection.scalars(of_grains), NOT_POLLEN]
    if scope.label == TOTAL:
        shown = [it for it in stored if taxa.pollen_label(it) != NOT_POLLEN]
    else:
        shown = [it for it in stored if taxa.label(it) == taxa.label(scope.label)]
    return query.where(LABEL.in_(shown), true() if NOT_POLLEN in shown else IS_GRAIN)


def _within(connection: Connection, site: Site, period: Span) -> ColumnElement[bool]:
    """Selects the period's candidates that are on a scan in force, in a field that was read."""
    if not 0 < period.end_s - period.start_s <= LONGEST_PERIOD_DAYS * DAY_S:
        raise InputError(f"Review a period of at most {LONGEST_PERIOD_DAYS} days.")
    is_near = (func.coalesce(drums.c.start_s, samples.c.start_s) < period.end_s) & (
        func.coalesce(drums.c.stop_s, samples.c.end_s) > period.start_s
    )
    near = slides_where(connection, sites.c.id == site.id, is_near)
    exposed = {slide.id: slide for slide in near if slide.span.meets(period)}
    in_force = select(slides.c.id, scan_in_force()).where(slides.c.id.in_(exposed))
    parts = {
        scan_id: _exposed_in(exposed[slide_id], period)
        for slide_id, scan_id in connection.execute(in_force)
        if scan_id is not None
    }
    if not parts:
        return false()
    is_exposed = candidates.c.scan_id.in_(parts) & case(parts, value=candidates.c.scan_id)
    is_taken_away = (LABEL == NOT_POLLEN) & candidates.c.id.in_(select(added_grains.c.candidate_id))
    was_read = fields.c.unreadable_because.is_(None)
    return and_(is_exposed, ~candidates.c.replaced, was_read, ~is_taken_away)


def _exposed_in(slide: Slide, period: Span) -> ColumnElement[bool]:
    x0_mm, y0_mm, x1_mm, y1_mm = slide.deposit
    if slide.piece:
        ends_s = max(period.start_s, slide.span.start_s), min(period.end_s, slide.span.end_s)
        x0_mm, x1_mm = sorted(map(slide.piece.x_mm, ends_s))
    x_mm, y_mm = candidates.c.x_mm, candidates.c.y_mm
    return and_(x_mm >= x0_mm, x_mm < x1_mm, y_mm >= y0_mm, y_mm < y1_mm)


def _in_order(rows: Sequence[Sequence[Any]], taxa: TaxonList) -> list[LabelCount]:
    counts: dict[str, LabelCount] = {}
    for grains, reviewed, stored in rows:
        so_far = counts.get(label := taxa.label(stored), LabelCount(label, 0, 0))
        counts[label] = LabelCount(label, so_far.grains + grains, so_far.reviewed + reviewed)
    spores = [counts.pop(label) for label in sorted(counts) if taxa.is_spore(label)]
    rejected = counts.pop(NOT_POLLEN)
    pollen = sorted(counts.values(), key=lambda it: (it.label == UNIDENTIFIED, -it.grains))
    sums = sum(it.grains for it in pollen), sum(it.reviewed for it in pollen)
    return [LabelCount(TOTAL, *sums), *pollen, *spores, rejected]
