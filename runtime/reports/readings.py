"""A slide's readings side by side, and which grains of a count by eye reach no figure."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
from sqlalchemy import Connection, select

from exine.runtime.counts.statuses import TOTAL, Status
from exine.runtime.counts.timeline import Timeline
from exine.runtime.store.counts.evidence import load_evidence
from exine.runtime.store.counts.manual import ManualCount, manual_counts_of
from exine.runtime.store.counts.readers import MACHINE
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.scans.progress import slide_map
from exine.runtime.store.tables import scans

_REASONS = {
    Status.TRAP_OFF.value: "the pump was off",
    Status.WITHDRAWN.value: "their hours are withdrawn",
    Status.TWICE_EXPOSED.value: "their tape was exposed twice",
    Status.NO_SAMPLE.value: "their tape lies outside the drum's time",
}


@dataclass(frozen=True)
class Reading:
    """A count by eye, or the slide's scan."""

    id: int | None
    """None for the scan."""
    reader: str
    read_on: date | None
    area_mm2: float
    grains: int
    is_in_force: bool
    withheld: dict[str, int] = field(default_factory=dict)
    """Of a count by eye in force: the grains that no figure holds, by the status of their time."""
    has_pollen: bool = True
    spores: int | None = None
    """None if nobody counted them."""

    @property
    def amount(self) -> str:
        numbers = {"grain": self.grains if self.has_pollen else None, "spore": self.spores}
        return " and ".join(
            f"{number} {word}{'s' * (number != 1)}"
            for word, number in numbers.items()
            if number is not None
        )

    @property
    def title(self) -> str:
        name = "the scan" if self.id is None else f"reading {self.id} by {self.reader}"
        return f"{name} ({self.amount} in {self.area_mm2:g} mm²)"

    @property
    def withheld_text(self) -> str:
        return " ".join(
            f"{grains} of the {self.grains} grains are withheld: {_REASONS.get(status, status)}."
            for status, grains in self.withheld.items()
        )


def slide_readings(store: Store, slide: Slide) -> list[Reading]:
    """The scan if there is one, and then the counts by eye in the order of their entry."""
    with store.reading() as connection:
        counts = manual_counts_of(connection, slide)
        readings = [_by_eye(store, connection, slide, count) for count in counts]
    is_scan_in_force = not any(it.is_in_force and it.has_pollen for it in readings)
    return [*_scan(store, slide, is_scan_in_force), *readings]


def reading_in_force(store: Store, slide: Slide) -> Reading | None:
    return next((it for it in slide_readings(store, slide) if it.is_in_force), None)


def state_text(store: Store, slide: Slide) -> str:
    if (reading := reading_in_force(store, slide)) is None:
        return f"{slide.name} has no reading in force, and so no figures."
    return f"The figures of {slide.name} rest on {reading.title}. {reading.withheld_text}".rstrip()


def outcome(store: Store, slide: Slide, count: ManualCount, former: Reading | None) -> str:
    """Says what storing the count has done. `former` was in force before it."""
    stored = next(it for it in slide_readings(store, slide) if it.id == count.id)
    by = "" if count.stretch_h == 24 else f", by {count.stretch_h} h"
    said = f"Stored {stored.amount} for {slide.name}{by}, as reading {count.id}."
    if not count.is_in_force:
        return f"{said} It is a check count, and changes no figure."
    if not stored.has_pollen:
        kept = (
            "" if not former or former.id in (None, count.id) else f" It displaces {former.title}."
        )
        return f"{said} It has no pollen, so only a scan gives the slide's pollen.{kept}"
    if former is None or former.id == count.id:
        return f"{said} It is in force. {stored.withheld_text}".rstrip()
    displaced = f"It is in force instead of {former.title}, which is kept."
    if former.id is None and count.stretch_h > 1:
        displaced += " The slide has no hourly values now."
    return f"{said} {displaced} {stored.withheld_text}".rstrip()


def _scan(store: Store, slide: Slide, is_in_force: bool) -> list[Reading]:
    if (found := slide_map(store, slide, newest=False)) is None:
        return []
    with store.reading() as connection:
        started_s = connection.scalar(select(scans.c.started_s).filter_by(id=found.area.scan.id))
    day, area_mm2 = slide.site.clock.local(started_s).date(), round(found.area.read_mm2, 1)
    return [Reading(None, MACHINE, day, area_mm2, len(found.grains), is_in_force)]


def _by_eye(store: Store, connection: Connection, slide: Slide, count: ManualCount) -> Reading:
    pollen, spores = count.pollen_and_spores(store.taxa)
    grains = sum(map(sum, pollen.values()))
    withheld = _withheld(connection, slide, grains) if count.is_in_force and pollen else {}
    return Reading(
        count.id,
        count.reader,
        count.read_on,
        count.area_mm2,
        grains,
        count.is_in_force,
        withheld,
        has_pollen=bool(pollen),
        spores=sum(map(sum, spores.values())) if spores else None,
    )


def _withheld(connection: Connection, slide: Slide, entered: int) -> dict[str, int]:
    """Follows the grains through the timeline from which the figures are made."""
    edges_s = np.array(slide.span, float)
    evidence = load_evidence(connection, slide.site, slide.span)
    timeline = Timeline(evidence, [TOTAL], edges_s, edges_s, None)
    grains = (timeline.counts + timeline.rounding)[:, 0] * (timeline.interval == 0)
    by_status = np.bincount(timeline.status, grains, len(Status)).round().astype(int).tolist()
    found = dict(zip(Status, by_status, strict=True))
    found[Status.NO_SAMPLE] += entered - sum(by_status)
    return {it.value: number for it, number in found.items() if number > 0 and it != Status.COUNTED}
