"""Counts made by eye. One holds for its slide, scanned or not, until it is retracted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select

from exine.core.errors import InputError
from exine.core.geometry import PIECE_LENGTH_MM
from exine.core.labels import NOT_POLLEN
from exine.runtime.counts.evidence import SlideEvidence
from exine.runtime.counts.tape import TAPE_MM_PER_H
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, slide_by_name
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.review.decisions import known_spelling
from exine.runtime.store.tables import manual_counts

STRETCHES_H = (1, 2, 3, 24)
_MOST_GRAINS = 1_000_000
_OF_SLIDE = select(*manual_counts.c["area_mm2", "edges_mm", "counts"]).where(
    manual_counts.c.slide_id == bindparam("slide")
)


@dataclass(frozen=True)
class ManualCount:
    area_mm2: float
    edges_mm: list[float]
    """The stretches' edges, from the piece's earlier end, whichever way it lies in the holder."""
    counts: dict[str, list[int]]


def stretch_edges_mm(slide: Slide, stretch_h: int) -> list[float]:
    """Cuts the deposit into stretches, in the direction of time. The last may be shorter."""
    start_mm, _, end_mm, _ = slide.deposit
    if slide.piece is None:
        return [start_mm, end_mm]
    if slide.piece.is_reversed:
        start_mm, end_mm = PIECE_LENGTH_MM - end_mm, PIECE_LENGTH_MM - start_mm
    length_mm = stretch_h * TAPE_MM_PER_H
    count = math.ceil(round((end_mm - start_mm) / length_mm, 6))
    return [*(start_mm + number * length_mm for number in range(count)), end_mm]


def add_manual_count(
    store: Store,
    slide: str,
    counts: Mapping[str, Sequence[int]],
    *,
    area_mm2: float,
    by: Signature = UNEXPLAINED,
) -> ManualCount:
    """A count of all pollen, so a taxon that is left out is zero. It replaces an earlier one.

    Each taxon has one number for the whole slide, or one for each stretch of 1, 2 or 3 hours, in
    the order of time. `area_mm2` is all that was examined, spread evenly along the deposit.
    """
    with store.writing() as connection:
        found = slide_by_name(connection, slide)
        if not 0.01 <= area_mm2 <= found.deposit.area_mm2 + 1e-6:
            raise InputError(
                f"The examined area must be from 0.01 to {found.deposit.area_mm2:g} mm2, "
                f"the deposit of {found.name}."
            )
        checked = _checked(connection, counts)
        count = ManualCount(float(area_mm2), _fitting_edges_mm(found, checked), checked)
        if connection.execute(delete(manual_counts).filter_by(slide_id=found.id)).rowcount:
            by.require_reason()
        connection.execute(insert(manual_counts).values(slide_id=found.id, **vars(count)))
        journal.log(connection, found.site.id, by, "count", f"slide {found.name}", vars(count))
    return count


def retract_manual_count(store: Store, slide: str, *, by: Signature) -> None:
    by.require_reason()
    with store.writing() as connection:
        found = slide_by_name(connection, slide)
        if not connection.execute(delete(manual_counts).filter_by(slide_id=found.id)).rowcount:
            raise InputError(f"Slide {found.name} has no manual count.")
        journal.log(connection, found.site.id, by, "retract", f"count of slide {found.name}", {})


def get_manual_count(store: Store, slide: str) -> ManualCount | None:
    with store.reading() as connection:
        row = connection.execute(_OF_SLIDE, {"slide": slide_by_name(connection, slide).id}).first()
    return None if row is None else ManualCount(*row)


def manual_evidence(connection: Connection, slide: Slide) -> SlideEvidence | None:
    row = connection.execute(_OF_SLIDE, {"slide": slide.id}).first()
    if row is None:
        return None
    edges_mm = np.array(row.edges_mm, float)
    height_mm = row.area_mm2 / (edges_mm[-1] - edges_mm[0])
    if slide.piece and slide.piece.is_reversed:
        edges_mm = PIECE_LENGTH_MM - edges_mm
    x0_mm, x1_mm = np.sort([edges_mm[:-1], edges_mm[1:]], axis=0)
    rects = np.column_stack([x0_mm, 0 * x0_mm, x1_mm, np.full_like(x0_mm, height_mm)])
    by_eye = {label: np.array(counts, float) for label, counts in row.counts.items()}
    is_read = np.ones(len(rects), bool)
    return SlideEvidence(
        "sweeps", rects, is_read, ~is_read, {}, np.empty((0, 2)), None, counts_by_eye=by_eye
    )


def _checked(connection: Connection, counts: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    checked: dict[str, list[int]] = {}
    for name, numbers in counts.items():
        label = known_spelling(connection, name)
        if label == NOT_POLLEN or label.casefold() in map(str.casefold, checked):
            raise InputError(f"List each taxon once, and only pollen: {name!r}.")
        if not all(0 <= number <= _MOST_GRAINS and number == int(number) for number in numbers):
            raise InputError(f"The counts of {label} must be whole, from 0 to {_MOST_GRAINS}.")
        checked[label] = [int(number) for number in numbers]
    if not checked:
        raise InputError("Give a count. For a slide without pollen, give 0 of any taxon.")
    return checked


def _fitting_edges_mm(slide: Slide, counts: Mapping[str, Sequence[int]]) -> list[float]:
    choices = {len(it) - 1: it for it in (stretch_edges_mm(slide, h) for h in STRETCHES_H)}
    lengths = {len(numbers) for numbers in counts.values()}
    if len(lengths) > 1 or not lengths <= set(choices):
        raise InputError(
            f"On {slide.name}, give every taxon {' or '.join(map(str, choices))} counts: for "
            f"stretches of 1, 2 or 3 hours, or the whole slide. You gave {sorted(lengths)}."
        )
    return choices[lengths.pop()]
