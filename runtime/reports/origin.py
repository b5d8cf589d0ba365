"""Where a site's values come from: its place, and the software and models that made them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache
from importlib.metadata import version

from sqlalchemy import Connection

from exine.runtime.counts.tape import Span
from exine.runtime.store.scans.models_used import models_by_day
from exine.runtime.store.sites import Site

SOFTWARE = f"exine {version('exine')}"
ORIGIN_COLUMNS = ("latitude", "longitude", "height_m", "site_description", "software", "model")

OriginCells = Callable[[datetime], tuple[float | str | None, ...]]
"""Gives a value for each of ORIGIN_COLUMNS, for the interval that starts then."""


@dataclass(frozen=True)
class Makers:
    """The models and the software behind each day."""

    models: Mapping[date, Sequence[str]] = field(default_factory=dict)
    software: Mapping[date, str] | None = None
    """As a server was told. A station works out all of its days with its own."""

    def cells(self, site: Site) -> OriginCells:
        place = site.latitude, site.longitude, site.height_m, site.description

        @lru_cache(maxsize=1)
        def of_interval(start: datetime) -> tuple[float | str | None, ...]:
            day = site.clock.day_of(start.timestamp())
            software = SOFTWARE if self.software is None else self.software.get(day, "")
            return *place, software, " ".join(self.models.get(day, ()))

        return of_interval

    def models_between(self, first_day: date, last_day: date) -> list[str]:
        of_days = (its for day, its in self.models.items() if first_day <= day <= last_day)
        return sorted({model for its in of_days for model in its})

    def sentence(self, first_day: date, last_day: date) -> str:
        sent = {it for day, it in (self.software or {}).items() if first_day <= day <= last_day}
        models = self.models_between(first_day, last_day)
        counted = f", from counts by the model{'s' * (len(models) > 1)} {', '.join(models)}"
        return f"Calculated by {' and '.join(sorted(sent)) or SOFTWARE}{counted * bool(models)}."


def load_makers(connection: Connection, site: Site, first_day: date, last_day: date) -> Makers:
    return Makers(models_by_day(connection, site, Span(*site.clock.period_s(first_day, last_day))))


def place_of(site: Site) -> str:
    """Like `48.1645° N, 11.5930° E, 510 m above sea level`. Empty if neither is known."""
    parts = [
        f"{abs(degrees):.4f}° {sides[degrees < 0]}"
        for degrees, sides in ((site.latitude, "NS"), (site.longitude, "EW"))
        if degrees is not None
    ]
    if site.height_m is not None:
        parts.append(f"{site.height_m:g} m above sea level")
    return ", ".join(parts)
