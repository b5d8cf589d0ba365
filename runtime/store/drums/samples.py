"""Timed samples: one deposit with its own start, end and volume of air."""

import time
from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, func, insert, select

from exine.core.errors import InputError
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.mounting import put_in_slot
from exine.runtime.store.drums.slides import Slide, slide_by_id, slide_by_name
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.names import free_name
from exine.runtime.store.sites import Site, check_sole_exposure, reference_site, site_by_name
from exine.runtime.store.tables import samples, slides

_POSSIBLE = {"air_m3": (1e-4, 1e5), "width_mm": (0.1, 100), "height_mm": (0.1, 100)}


def add_sample(
    store: Store,
    site: str,
    start: datetime,
    end: datetime,
    *,
    air_m3: float,
    width_mm: float,
    height_mm: float,
    name: str | None = None,
    slot: int | None = None,
    by: Signature = UNEXPLAINED,
) -> Slide:
    with store.writing() as connection:
        place = site_by_name(connection, site)
        sizes = _checked_sizes(air_m3=air_m3, width_mm=width_mm, height_mm=height_mm)
        values = {"start_s": place.clock.seconds(start), "end_s": place.clock.seconds(end), **sizes}
        if name is None:
            name = f"{place.name}-{place.clock.local(values['start_s']):%Y-%m-%dT%H%M%z}"
        return _insert_sample(connection, place, name, values, slot, by)


def add_reference_slide(
    store: Store,
    name: str,
    *,
    width_mm: float,
    height_mm: float,
    slot: int | None = None,
    by: Signature = UNEXPLAINED,
) -> Slide:
    """A slide that only teaches. It is scanned like a sample, but its time and air mean nothing."""
    sizes = _checked_sizes(air_m3=1, width_mm=width_mm, height_mm=height_mm)
    with store.writing() as connection:
        place = reference_site(connection)
        last_end_s = connection.scalar(
            select(func.max(samples.c.end_s)).filter_by(site_id=place.id)
        )
        # The review page finds grains by their time, so each slide has a minute of its own.
        start_s = max(int(time.time()) // 60 * 60, last_end_s or 0)
        values = {"start_s": start_s, "end_s": start_s + 60, **sizes}
        return _insert_sample(connection, place, name, values, slot, by)


def _insert_sample(
    connection: Connection,
    place: Site,
    name: str,
    values: Mapping[str, float],
    slot: int | None,
    by: Signature,
) -> Slide:
    name = free_name(connection, slides, name)
    sample = insert(samples).values(site_id=place.id, **values)
    sample_id = journal.inserted_id(connection, sample)
    slide = insert(slides).values(name=name, sample_id=sample_id, is_reversed=False)
    slide_id = journal.inserted_id(connection, slide)
    put_in_slot(connection, slide_id, slot)
    journal.log(connection, place.id, by, "add", f"sample {name}", {**values, "slot": slot})
    return _with_checked_times(connection, slide_id)


def correct_sample(
    store: Store,
    name: str,
    *,
    by: Signature,
    start: datetime | None = None,
    end: datetime | None = None,
    air_m3: float | None = None,
    width_mm: float | None = None,
    height_mm: float | None = None,
) -> Slide:
    with store.writing() as connection:
        slide = slide_by_name(connection, name)
        sample_id = connection.scalar(select(slides.c.sample_id).where(slides.c.id == slide.id))
        if sample_id is None:
            raise InputError(
                f"{slide.name} is a piece of tape.", command_hint="Use `exine slide correct`."
            )
        values = {
            "start_s": None if start is None else slide.site.clock.seconds(start),
            "end_s": None if end is None else slide.site.clock.seconds(end),
            **_checked_sizes(air_m3=air_m3, width_mm=width_mm, height_mm=height_mm),
        }
        changes = journal.apply_changes(connection, samples, sample_id, values)
        journal.log_correction(connection, slide.site.id, by, f"sample {slide.name}", changes)
        return _with_checked_times(connection, slide.id)


def _checked_sizes(**sizes: float | None) -> dict[str, float]:
    given = {key: size for key, size in sizes.items() if size is not None}
    for key, size in given.items():
        low, high = _POSSIBLE[key]
        if not low <= size <= high:
            raise InputError(f"A sample's {key} must be from {low:g} to {high:g}, not {size:g}.")
    return given


def _with_checked_times(connection: Connection, slide_id: int) -> Slide:
    slide = slide_by_id(connection, slide_id)
    check_sole_exposure(connection, slide.site, int(slide.span.start_s), int(slide.span.end_s))
    return slide
