"""Looks up slides, whether of tape or of a timed sample."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, RowMapping, func, select

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.counts.tape import Piece, Span, Tape
from exine.runtime.store.database import Store
from exine.runtime.store.names import id_of
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import drums, samples, sites, slides


@dataclass(frozen=True)
class Slide:
    id: int
    name: str
    slot: int | None
    deposit: Rect
    """The part that is worth scanning, in slide coordinates."""
    site: Site
    span: Span
    drum: str | None = None
    piece: Piece | None = None
    air_m3: float | None = None
    """The air of a timed sample, which has no drum or piece. None for tape."""


def get_slide(store: Store, name: str) -> Slide:
    with store.reading() as connection:
        return slide_by_name(connection, name)


def list_slides(store: Store, *, site: str | None = None, drum: str | None = None) -> list[Slide]:
    with store.reading() as connection:
        conditions = []
        if site is not None:
            conditions.append(sites.c.id == id_of(connection, sites, site))
        if drum is not None:
            conditions.append(drums.c.id == id_of(connection, drums, drum))
        return slides_where(connection, *conditions)


def loaded_slides(store: Store) -> list[Slide]:
    """The holder's slides by slot, without any that a correction put outside its drum's time."""
    with store.reading() as connection:
        loaded = slides_where(connection, slides.c.slot.is_not(None))
    exposed = (slide for slide in loaded if slide.deposit.area_mm2 > 0)
    return sorted(exposed, key=lambda slide: slide.slot or 0)


def slide_by_name(connection: Connection, name: str) -> Slide:
    return slide_by_id(connection, id_of(connection, slides, name))


def slide_by_id(connection: Connection, slide_id: int) -> Slide:
    found = slides_where(connection, slides.c.id == slide_id)
    if not found:
        raise InputError(f"There is no slide with the id {slide_id}.")
    return found[0]


_SLIDES = (
    select(slides, drums, samples, sites)
    .select_from(slides.outerjoin(drums).outerjoin(samples))
    .join(sites, sites.c.id == func.coalesce(drums.c.site_id, samples.c.site_id))
    .order_by(func.coalesce(drums.c.start_s, samples.c.start_s), slides.c.piece)
)


def slides_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Slide]:
    """Slides in order of time. The conditions may name slides, drums, samples and sites."""
    return [_slide(row) for row in connection.execute(_SLIDES.where(*conditions)).mappings()]


def _slide(row: RowMapping) -> Slide:
    identity = row[slides.c.id], row[slides.c.name], row[slides.c.slot]
    site = Site(*(row[column] for column in sites.c))
    if row[slides.c.sample_id] is not None:
        deposit = Rect(0.0, 0.0, row[samples.c.width_mm], row[samples.c.height_mm])
        span = Span(row[samples.c.start_s], row[samples.c.end_s])
        return Slide(*identity, deposit, site, span, air_m3=row[samples.c.air_m3])
    tape = Tape(row[drums.c.start_s], row[drums.c.stop_s], row[drums.c.start_mark_mm])
    piece = Piece(tape, row[slides.c.piece], row[slides.c.is_reversed])
    return Slide(*identity, piece.deposit, site, piece.span, row[drums.c.name], piece)
