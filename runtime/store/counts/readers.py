"""Whose reading of a slide a figure rests on: the one in force, the machine's or a person's."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, select, true

from exine.runtime.store.sites import Site
from exine.runtime.store.tables import drums, manual_counts, samples, scans, slides

MACHINE = "machine"
"""Names the reader of a scan."""
EYE = "eye"
"""Names any person: the count in force if there is one, or else the newest."""


class ReaderChoice(NamedTuple):
    """One side of a comparison. It holds only the slides that `beside` has read too."""

    reader: str
    beside: str | None = None

    @property
    def is_count(self) -> ColumnElement[bool]:
        """For a query on counts by eye. Nobody is compared with their own count."""
        if self.reader != EYE:
            return manual_counts.c.reader == self.reader
        return manual_counts.c.reader != (self.beside or EYE)

    @property
    def is_slide(self) -> ColumnElement[bool]:
        """For a query on slides."""
        other = ReaderChoice(self.beside, self.reader)._has_read if self.beside else true()
        return self._has_read & other

    @property
    def _has_read(self) -> ColumnElement[bool]:
        if self.reader == MACHINE:
            return exists().where(scans.c.slide_id == slides.c.id)
        return exists().where(manual_counts.c.slide_id == slides.c.id, self.is_count)


def readers_of(connection: Connection, site: Site) -> list[str]:
    """The people who have counted a slide of the site."""
    query = select(manual_counts.c.reader).distinct().order_by(manual_counts.c.reader)
    query = query.select_from(manual_counts.join(slides).outerjoin(drums).outerjoin(samples))
    is_here = func.coalesce(drums.c.site_id, samples.c.site_id) == site.id
    return list(connection.scalars(query.where(is_here)))
