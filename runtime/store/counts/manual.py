"""Counts made by eye. A slide may have several, and at most one is in force instead of its scan."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from time import time
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from exine.core.errors import InputError
from exine.core.geometry import PIECE_LENGTH_MM
from exine.core.labels import NOT_POLLEN
from exine.runtime.counts.evidence import SlideEvidence
from exine.runtime.counts.tape import TAPE_MM_PER_H
from exine.runtime.store import journal
from exine.runtime.store.counts.looked_for import looked_for_on
from exine.runtime.store.counts.readers import EYE, MACHINE, ReaderChoice
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, slide_by_name
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.names import clean_name
from exine.runtime.store.tables import drums, manual_counts, scans, slides
from exine.runtime.store.typed_taxa import typed_taxon
from exine.runtime.taxa.spelling import spelling_key
from exine.runtime.taxa.taxon_list import TaxonList

STRETCHES_H = (1, 2, 3, 24)
_MOST_GRAINS = 1_000_000


@dataclass(frozen=True)
class ManualCount:
    """One person's reading of a slide."""

    id: int
    reader: str
    read_on: date | None
    is_in_force: bool
    area_mm2: float
    edges_mm: list[float]
    """The stretches' edges, from the piece's earlier end, whichever way it lies in the holder."""
    counts: dict[str, list[int]]
    """By the names as they were stored."""
    spore_area_mm2: float | None = None
    """None if the spores were counted on the same area as the pollen."""

    def pollen_and_spores(
        self, taxa: TaxonList
    ) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """The counts by their listed names. A kind that nobody counted is empty."""
        counts = _added((taxa.label(name), numbers) for name, numbers in self.counts.items())
        spores = {label: it for label, it in counts.items() if taxa.is_spore(label)}
        pollen = {label: it for label, it in counts.items() if label not in (NOT_POLLEN, *spores)}
        return pollen, spores

    @property
    def stretch_h(self) -> int:
        """One of STRETCHES_H."""
        return _stretch_h(self.edges_mm)


_OF_SLIDE = select(*(manual_counts.c[it.name] for it in fields(ManualCount))).where(
    manual_counts.c.slide_id == bindparam("slide")
)
_IN_FORCE = _OF_SLIDE.where(manual_counts.c.is_in_force)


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
    spore_area_mm2: float | None = None,
    stretch_h: int | None = None,
    reader: str | None = None,
    read_on: date | None = None,
    is_check: bool = False,
    corrects: int | None = None,
    by: Signature = UNEXPLAINED,
) -> ManualCount:
    """A count of pollen, of spores or of both.

    Pollen that is left out is zero, and a spore missing, unless the site lists what it looks for.

    Each taxon has one number for the whole slide, or one for each stretch of 1, 2 or 3 hours, in
    the order of time. `area_mm2` is all that was examined, spread evenly along the deposit.

    The count goes in force unless it is a check, and the slide's other readings are kept. With
    `corrects` it overwrites that reading instead, and is in force if that one was.
    """
    with store.writing() as connection:
        found = slide_by_name(connection, slide)
        former = None if corrects is None else _reading(connection, found, corrects)
        named = _checked(connection, counts)
        edges_mm = _fitting_edges_mm(connection, found, counts, stretch_h, former)
        checked = _added(named)
        if spore_area_mm2 is not None and not any(map(store.taxa.is_spore, checked)):
            raise InputError("The spores have an area, but no count. Give 0 of those looked for.")
        most_mm2 = (edges_mm[-1] - edges_mm[0]) * found.deposit.height_mm
        areas_mm2 = [area_mm2] if spore_area_mm2 is None else [area_mm2, spore_area_mm2]
        if not all(0.01 <= each <= most_mm2 + 1e-6 for each in areas_mm2):
            raise InputError(
                f"The examined area must be from 0.01 to {most_mm2:g} mm2, "
                f"the deposit of {found.name}."
            )
        values: dict[str, Any] = {
            "reader": _checked_reader(reader or (former.reader if former else by.name)),
            "read_on": _checked_day(found, read_on or (former.read_on if former else None)),
            "area_mm2": float(area_mm2),
            "edges_mm": edges_mm,
            "counts": checked,
            "spore_area_mm2": spore_area_mm2,
        }
        if former:
            by.require_reason()
            connection.execute(update(manual_counts).filter_by(id=former.id).values(values))
            count = ManualCount(id=former.id, is_in_force=former.is_in_force, **values)
        else:
            if not is_check:
                _keep_the_pollen(connection, found, checked)
            if not is_check and _take_out_of_force(connection, found):
                by.require_reason()
            values["is_in_force"] = not is_check
            row = insert(manual_counts).values(slide_id=found.id, **values)
            count = ManualCount(id=journal.inserted_id(connection, row), **values)
        details = vars(count) | {"read_on": str(count.read_on)}
        journal.log(connection, found.site.id, by, "count", f"slide {found.name}", details)
    return count


def put_in_force(store: Store, slide: str, reading: int | None, *, by: Signature) -> None:
    """Chooses the count by eye on which the slide's figures rest, or with None its scan."""
    by.require_reason()
    with store.writing() as connection:
        found = slide_by_name(connection, slide)
        if reading is not None:
            _reading(connection, found, reading)
        elif not connection.execute(select(scans.c.id).filter_by(slide_id=found.id)).first():
            raise InputError(f"Slide {found.name} has not been scanned.")
        former = _take_out_of_force(connection, found)
        if former == reading:
            raise InputError(f"That reading of {found.name} is in force already.")
        connection.execute(update(manual_counts).filter_by(id=reading).values(is_in_force=True))
        change = {"reading in force": [former or "scan", reading or "scan"]}
        journal.log_correction(connection, found.site.id, by, f"slide {found.name}", change)


def retract_manual_count(
    store: Store, slide: str, *, reading: int | None = None, by: Signature
) -> None:
    """Removes a count, by default the one in force. No other count takes its place by itself."""
    by.require_reason()
    with store.writing() as connection:
        found = slide_by_name(connection, slide)
        retracted = _reading(connection, found, reading)
        connection.execute(delete(manual_counts).filter_by(id=retracted.id))
        details = {"id": retracted.id, "reader": retracted.reader}
        journal.log(
            connection, found.site.id, by, "retract", f"count of slide {found.name}", details
        )


def get_manual_count(store: Store, slide: str, reading: int | None = None) -> ManualCount | None:
    """One of the slide's counts, by default the one in force."""
    with store.reading() as connection:
        found = slide_by_name(connection, slide)
        if reading is not None:
            return _reading(connection, found, reading)
        row = connection.execute(_IN_FORCE, {"slide": found.id}).first()
    return None if row is None else ManualCount(*row)


def manual_counts_of(connection: Connection, slide: Slide) -> list[ManualCount]:
    rows = connection.execute(_OF_SLIDE.order_by(manual_counts.c.id), {"slide": slide.id})
    return [ManualCount(*row) for row in rows]


def manual_evidence(
    connection: Connection, slide: Slide, choice: ReaderChoice | None = None
) -> tuple[SlideEvidence | None, SlideEvidence | None]:
    """The pollen and the spores of the count in force, or of the chosen reader's.

    Of a reader's counts of each kind, that is the one in force, or else the newest.
    """
    query = _IN_FORCE
    if choice is not None:
        best_first = manual_counts.c.is_in_force.desc(), manual_counts.c.id.desc()
        query = _OF_SLIDE.where(choice.is_count).order_by(*best_first)
    pollen = spores = None
    for row in connection.execute(query, {"slide": slide.id}).all():
        its_pollen, its_spores = _pollen_and_spores(connection, slide, ManualCount(*row))
        pollen, spores = pollen or its_pollen, spores or its_spores
    return pollen, spores


def _pollen_and_spores(
    connection: Connection, slide: Slide, count: ManualCount
) -> tuple[SlideEvidence | None, SlideEvidence | None]:
    taxa = taxa_of(connection)
    pollen, spores = count.pollen_and_spores(taxa)
    listed = set(map(taxa.label, looked_for_on(connection, slide)))
    listed_spores = set(filter(taxa.is_spore, listed))
    known_pollen = frozenset(listed.difference(listed_spores).union(pollen)) if listed else None
    spore_area_mm2 = count.spore_area_mm2 or count.area_mm2
    return (
        _evidence(slide, count, count.area_mm2, pollen, known_pollen) if pollen else None,
        _evidence(slide, count, spore_area_mm2, spores, frozenset(listed_spores.union(spores)))
        if spores
        else None,
    )


def _evidence(
    slide: Slide,
    count: ManualCount,
    area_mm2: float,
    counts: Mapping[str, Sequence[int]],
    known_taxa: frozenset[str] | None,
) -> SlideEvidence:
    edges_mm = np.array(count.edges_mm, float)
    height_mm = area_mm2 / (edges_mm[-1] - edges_mm[0])
    if slide.piece and slide.piece.is_reversed:
        edges_mm = PIECE_LENGTH_MM - edges_mm
    x0_mm, x1_mm = np.sort([edges_mm[:-1], edges_mm[1:]], axis=0)
    rects = np.column_stack([x0_mm, 0 * x0_mm, x1_mm, np.full_like(x0_mm, height_mm)])
    by_eye = {label: np.array(numbers, float) for label, numbers in counts.items()}
    is_read = np.ones(len(rects), bool)
    return SlideEvidence(
        "sweeps", rects, is_read, ~is_read, {}, np.empty((0, 2)), known_taxa, counts_by_eye=by_eye
    )


def _checked(
    connection: Connection, counts: Mapping[str, Sequence[int]]
) -> list[tuple[str, Sequence[int]]]:
    """The counts by listed name. Two species of one type are both kept, to be added."""
    if not counts:
        raise InputError("Give a count. For a slide without pollen, give 0 of any pollen taxon.")
    if len(set(map(spelling_key, counts))) < len(counts):
        raise InputError("List each taxon once.")
    for name, numbers in counts.items():
        if not all(0 <= number <= _MOST_GRAINS and number == int(number) for number in numbers):
            raise InputError(f"The counts of {name} must be whole, from 0 to {_MOST_GRAINS}.")
    return [(typed_taxon(connection, name), numbers) for name, numbers in counts.items()]


def _keep_the_pollen(connection: Connection, slide: Slide, labels: Iterable[str]) -> None:
    """Refuses a count of spores alone that would take a count of pollen out of force."""
    taxa, row = taxa_of(connection), connection.execute(_IN_FORCE, {"slide": slide.id}).first()
    if row and all(map(taxa.is_spore, labels)) and ManualCount(*row).pollen_and_spores(taxa)[0]:
        raise InputError(
            f"Spores alone would displace the pollen of reading {row.id}, which is in force on "
            f"{slide.name}. Correct that reading, and add the spores to it.",
            command_hint=f"Give its pollen and the spores, with --corrects {row.id}.",
        )


def _added(counts: Iterable[tuple[str, Sequence[int]]]) -> dict[str, list[int]]:
    sums: dict[str, list[int]] = {}
    for label, numbers in counts:
        so_far = sums.get(label, [0] * len(numbers))
        sums[label] = [before + int(more) for before, more in zip(so_far, numbers, strict=True)]
    return sums


def _fitting_edges_mm(
    connection: Connection,
    slide: Slide,
    counts: Mapping[str, Sequence[int]],
    stretch_h: int | None,
    former: ManualCount | None,
) -> list[float]:
    lengths = {len(numbers) for numbers in counts.values()}
    # A correction keeps its places on the tape, even if the drum's times have changed since.
    if former and stretch_h in (None, former.stretch_h) and lengths == {len(former.edges_mm) - 1}:
        return former.edges_mm
    if stretch_h not in (None, *STRETCHES_H):
        raise InputError("A stretch is 1, 2 or 3 hours long, or 24 for the whole slide.")
    if not slide.deposit.area_mm2:
        raise InputError(f"Slide {slide.name} lies outside its drum's time. Correct that first.")
    choices = {h: stretch_edges_mm(slide, h) for h in ([stretch_h] if stretch_h else STRETCHES_H)}
    fitting = {h: edges_mm for h, edges_mm in choices.items() if lengths == {len(edges_mm) - 1}}
    if not fitting:
        sizes = " or ".join(dict.fromkeys(str(len(it) - 1) for it in choices.values()))
        stretches = f"{stretch_h} h" if stretch_h else "1, 2 or 3 hours, or the whole slide"
        raise InputError(
            f"On {slide.name}, give every taxon {sizes} counts: for stretches of {stretches}. "
            f"You gave {sorted(lengths)}."
        )
    # A piece of 4 h has two stretches, whether they are of 2 h or of 3 h.
    return fitting.get(usual_stretch_h(connection, slide)) or fitting[min(fitting)]


def usual_stretch_h(connection: Connection, slide: Slide) -> int:
    """The stretch of the newest count on the slide's drum, or else 2 h."""
    query = select(manual_counts.c.edges_mm).select_from(manual_counts.join(slides).join(drums))
    query = query.where(drums.c.name == slide.drum).order_by(manual_counts.c.id.desc())
    edges_mm = connection.scalar(query)
    return 2 if edges_mm is None else _stretch_h(edges_mm)


def _stretch_h(edges_mm: Sequence[float]) -> int:
    return 24 if len(edges_mm) == 2 else round((edges_mm[1] - edges_mm[0]) / TAPE_MM_PER_H)


def _checked_reader(name: str) -> str:
    if (name := clean_name(name)).casefold() in (MACHINE, EYE):
        raise InputError(f"Give the reader's own name: {name!r} has a meaning in comparisons.")
    return name


def _checked_day(slide: Slide, read_on: date | None) -> date:
    clock = slide.site.clock
    today, exposed = clock.local(time()).date(), clock.local(slide.span.start_s).date()
    if read_on is not None and not min(exposed, today) <= read_on <= today:
        raise InputError(
            f"Slide {slide.name} cannot have been read on {read_on}: "
            f"it was exposed on {exposed}, and today is {today}."
        )
    return read_on or today


def _reading(connection: Connection, slide: Slide, number: int | None) -> ManualCount:
    """The slide's count with this id, or with None the one in force."""
    counts = manual_counts_of(connection, slide)
    for count in counts:
        if count.is_in_force if number is None else count.id == number:
            return count
    if not counts:
        raise InputError(f"Slide {slide.name} has no manual count.")
    lacks = "no count in force" if number is None else f"no reading {number}"
    known = ", ".join(f"{count.id} by {count.reader}" for count in counts)
    raise InputError(f"Slide {slide.name} has {lacks}. Name one of its readings: {known}.")


def _take_out_of_force(connection: Connection, slide: Slide) -> int | None:
    """Returns the id of the count that was in force."""
    former = connection.scalar(_IN_FORCE, {"slide": slide.id})
    connection.execute(update(manual_counts).filter_by(id=former).values(is_in_force=False))
    return None if former is None else int(former)
