"""Adds slides of tape, corrects them, and puts slides in the holder."""

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from exine.core.errors import InputError
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import Drum, drum_by_name
from exine.runtime.store.drums.slides import Slide, slide_by_id, slide_by_name, slides_where
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.names import free_name, id_of
from exine.runtime.store.tables import drums, manual_counts, samples, scans, slides

MAX_SLOT = 1000


def add_slide(
    store: Store,
    drum: str,
    piece: int,
    *,
    name: str | None = None,
    is_reversed: bool = False,
    slot: int | None = None,
    by: Signature = UNEXPLAINED,
) -> Slide:
    """Adds a slide. Pieces count from 0, slots from 1. The slot's former slide is unloaded."""
    with store.writing() as connection:
        found = drum_by_name(connection, drum)
        return _insert_slide(connection, found, piece, name, is_reversed, slot, by)


def cut_drum(
    store: Store, drum: str, *, first_slot: int | None = None, by: Signature = UNEXPLAINED
) -> list[Slide]:
    """Adds a slide for every piece of the drum's tape."""
    with store.writing() as connection:
        found = drum_by_name(connection, drum)
        added = []
        for piece in range(found.tape.piece_count):
            slot = None if first_slot is None else first_slot + piece
            added.append(_insert_slide(connection, found, piece, None, False, slot, by))
        return added


def load_slide(
    store: Store,
    name: str,
    slot: int | None,
    *,
    is_reversed: bool | None = None,
    by: Signature = UNEXPLAINED,
) -> Slide:
    """Puts a slide in a slot, or with None takes it out of the holder."""
    with store.writing() as connection:
        slide = slide_by_name(connection, name)
        turned = journal.apply_changes(connection, slides, slide.id, {"is_reversed": is_reversed})
        if turned and _was_scanned(connection, slide):
            raise InputError(
                f"Slide {slide.name} was scanned lying the other way. Load it that way again or, "
                "if the recorded direction is wrong, correct the slide.",
                command_hint="Use `exine slide correct`.",
            )
        put_in_slot(connection, slide.id, slot)
        details = {"slot": [slide.slot, slot], **turned}
        journal.log(connection, slide.site.id, by, "load", f"slide {slide.name}", details)
        return slide_by_id(connection, slide.id)


def correct_slide(
    store: Store,
    name: str,
    *,
    by: Signature,
    new_name: str | None = None,
    drum: str | None = None,
    piece: int | None = None,
    is_reversed: bool | None = None,
) -> Slide:
    """Corrects a slide. If another is recorded as that piece, the two change places."""
    with store.writing() as connection:
        slide = slide_by_name(connection, name)
        if slide.piece is None or slide.drum is None:
            raise InputError(
                f"{slide.name} is a timed sample.", command_hint="Use `exine sample correct`."
            )
        found = drum_by_name(connection, slide.drum if drum is None else drum)
        number = slide.piece.number if piece is None else piece
        if (found.name, number) != (slide.drum, slide.piece.number):
            _check_piece(found, number)
        if new_name is not None:
            new_name = free_name(connection, slides, new_name, slide.id)
        others = slides_where(connection, _is_piece(found, number), slides.c.id != slide.id)
        for other in others:
            connection.execute(update(slides).where(slides.c.id == other.id).values(piece=None))
        values = {
            "name": new_name,
            "drum_id": found.id,
            "piece": number,
            "is_reversed": is_reversed,
        }
        changes = journal.apply_changes(connection, slides, slide.id, values)
        for site_id in sorted({slide.site.id, found.site.id}):
            journal.log_correction(connection, site_id, by, f"slide {slide.name}", changes)
        for other in others:
            values = {"drum_id": id_of(connection, drums, slide.drum), "piece": slide.piece.number}
            changes = journal.apply_changes(connection, slides, other.id, values)
            changes["piece"][0] = number
            journal.log_correction(connection, found.site.id, by, f"slide {other.name}", changes)
        return slide_by_id(connection, slide.id)


def remove_slide(store: Store, name: str, *, by: Signature) -> None:
    """Removes a slide or sample that was logged by mistake and never scanned."""
    by.require_reason()
    with store.writing() as connection:
        slide = slide_by_name(connection, name)
        if _was_scanned(connection, slide):
            raise InputError(f"Slide {slide.name} was scanned. Correct it, or withdraw its hours.")
        if connection.execute(select(manual_counts).filter_by(slide_id=slide.id)).first():
            raise InputError(f"Slide {slide.name} has a manual count. Retract that first.")
        sample_id = connection.scalar(select(slides.c.sample_id).where(slides.c.id == slide.id))
        connection.execute(delete(slides).where(slides.c.id == slide.id))
        connection.execute(delete(samples).where(samples.c.id == sample_id))
        journal.log(connection, slide.site.id, by, "remove", f"slide {slide.name}", {})


def put_in_slot(connection: Connection, slide_id: int, slot: int | None) -> None:
    if slot is not None:
        if not 1 <= slot <= MAX_SLOT:
            raise InputError(
                f"Slots are numbered from 1 to {MAX_SLOT}, so there is no slot {slot}."
            )
        connection.execute(update(slides).where(slides.c.slot == slot).values(slot=None))
    connection.execute(update(slides).where(slides.c.id == slide_id).values(slot=slot))


def _insert_slide(
    connection: Connection,
    drum: Drum,
    piece: int,
    name: str | None,
    is_reversed: bool,
    slot: int | None,
    by: Signature,
) -> Slide:
    _check_piece(drum, piece)
    if other := connection.scalar(select(slides.c.name).where(_is_piece(drum, piece))):
        raise InputError(f"Piece {piece} of drum {drum.name} is already on slide {other}.")
    name = free_name(connection, slides, f"{drum.name}-{piece}" if name is None else name)
    values = {"drum_id": drum.id, "piece": piece, "is_reversed": is_reversed}
    slide_id = journal.inserted_id(connection, insert(slides).values(name=name, **values))
    put_in_slot(connection, slide_id, slot)
    journal.log(connection, drum.site.id, by, "add", f"slide {name}", {**values, "slot": slot})
    return slide_by_id(connection, slide_id)


def _is_piece(drum: Drum, piece: int) -> ColumnElement[bool]:
    return (slides.c.drum_id == drum.id) & (slides.c.piece == piece)


def _check_piece(drum: Drum, piece: int) -> None:
    if piece not in range(drum.tape.piece_count):
        raise InputError(
            f"Drum {drum.name} has pieces 0 to {drum.tape.piece_count - 1}, and no piece {piece}."
        )


def _was_scanned(connection: Connection, slide: Slide) -> bool:
    return connection.scalar(select(scans.c.id).where(scans.c.slide_id == slide.id)) is not None
