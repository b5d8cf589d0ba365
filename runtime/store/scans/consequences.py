"""What follows from a correction that a person would not foresee, in sentences."""

import numpy as np
from sqlalchemy import select

from exine.runtime.counts.tape import TAPE_MM_PER_H
from exine.runtime.store.counts.evidence import sampled_span
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, list_slides, slide_by_id
from exine.runtime.store.scans.recording import RECT_TYPE
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import scans, slides

_LEAST_LOSS_MM = 0.5


def slides_in_reach(store: Store, slide: Slide, to_drum: str | None) -> list[Slide]:
    """A slide that is to be corrected, and those with which it could change places."""
    drum = to_drum or slide.drum
    others = list_slides(store, drum=drum) if drum else []
    return [slide, *(other for other in others if other.id != slide.id)]


def tape_left_unread(store: Store, before: list[Slide]) -> list[str]:
    """Of slides as they were before a correction, those whose scan now misses more of the tape."""
    sentences = []
    with store.reading() as connection:
        for old in before:
            query = select(scans.c.field_rects).join_from(scans, slides)
            rects = connection.scalar(
                query.where(slides.c.id == old.id, scans.c.id == scan_in_force())
            )
            if not (rects and old.piece):
                continue
            new, xs_mm = slide_by_id(connection, old.id), np.frombuffer(rects, RECT_TYPE)[::2]
            first_mm, last_mm = float(xs_mm.min()), float(xs_mm.max())
            was_mm, is_mm = (_unread_mm(it, first_mm, last_mm) for it in (old, new))
            if is_mm > was_mm + _LEAST_LOSS_MM:
                sentences.append(
                    f"Slide {new.name} was scanned from {first_mm:.1f} to {last_mm:.1f} mm, but "
                    f"with this correction its tape lies from {new.deposit.x0_mm:.1f} to "
                    f"{new.deposit.x1_mm:.1f} mm. So {is_mm / TAPE_MM_PER_H:.1f} h of it have no "
                    "values until it is scanned again."
                )
    return sentences


def times_read_anew(store: Store, old: Site, new: Site) -> list[str]:
    """What another time zone does to the times that are logged at a site."""
    with store.reading() as connection:
        sampled = sampled_span(connection, new)
    if sampled is None or old.timezone == new.timezone:
        return []
    # Two zones may agree in winter and differ in summer.
    for at_s in np.linspace(*sampled, 100).tolist():
        was, now = (f"{site.clock.local(at_s):%-d %B %Y, %H:%M}" for site in (old, new))
        if was != now:
            return [
                f"What is logged at {new.name} keeps its moment, so its clock times change: "
                f"{was} becomes {now}, and daily values change with the days' edges. If the "
                "logged clock times were right, correct each drum's times and import again."
            ]
    return []


def _unread_mm(slide: Slide, first_mm: float, last_mm: float) -> float:
    deposit = slide.deposit
    return deposit.width_mm - max(0, min(deposit.x1_mm, last_mm) - max(deposit.x0_mm, first_mm))
