"""The taxa that a site's readers look for. A count by eye says nothing of the others."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from exine.runtime.counts.clock import check_year
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, slides_where
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.sites import Site, site_by_name
from exine.runtime.store.tables import looked_for, manual_counts, sites, slides
from exine.runtime.store.triggers import renew_all_figures
from exine.runtime.store.typed_taxa import typed_taxon

_ALWAYS_S = -(2**40)
_OF_SITE = select(*looked_for.c["start_s", "taxa"]).where(looked_for.c.site_id == bindparam("site"))
_NEWEST_FIRST = _OF_SITE.order_by(looked_for.c.start_s.desc())
_AT = _NEWEST_FIRST.where(looked_for.c.start_s <= bindparam("at_s")).limit(1)


class LookedFor(NamedTuple):
    first_day: date | None
    """None for a list that holds from the site's beginning."""
    taxa: list[str]
    """Empty if the readers name all pollen."""


def set_looked_for(
    store: Store,
    site: str,
    taxa: Sequence[str],
    *,
    first_day: date | None = None,
    by: Signature = UNEXPLAINED,
) -> None:
    """Sets the list for the slides that begin on `first_day` or later.

    By default a site's first list holds for all its slides. A later one begins after the last
    count by eye, so that a taxon that is added does not become a zero on the earlier slides.
    """
    with store.writing() as connection:
        place = site_by_name(connection, site)
        listed = sorted({typed_taxon(connection, name) for name in taxa})
        start_s = _ALWAYS_S
        if first_day is not None:
            check_year(first_day)
            start_s = round(place.clock.day_start_s(first_day))
        elif lists_of(connection, place):
            is_counted = slides.c.id.in_(select(manual_counts.c.slide_id))
            counted = slides_where(connection, sites.c.id == place.id, is_counted)
            start_s = max((round(slide.span.end_s) for slide in counted), default=_ALWAYS_S)
        later = delete(looked_for).filter_by(site_id=place.id)
        connection.execute(later.where(looked_for.c.start_s >= start_s))
        connection.execute(
            insert(looked_for), {"site_id": place.id, "start_s": start_s, "taxa": listed}
        )
        details = {"taxa": listed} | ({} if start_s == _ALWAYS_S else {"start_s": start_s})
        journal.log(connection, place.id, by, "set", "taxa looked for", details)
        renew_all_figures(connection)


def lists_of(connection: Connection, site: Site) -> list[LookedFor]:
    """The site's lists, the newest first."""
    return [
        LookedFor(None if start_s == _ALWAYS_S else site.clock.day_of(start_s), taxa)
        for start_s, taxa in connection.execute(_NEWEST_FIRST, {"site": site.id})
    ]


def looked_for_on(connection: Connection, slide: Slide) -> list[str]:
    at = {"site": slide.site.id, "at_s": round(slide.span.start_s)}
    row = connection.execute(_AT, at).first()
    return [] if row is None else list(row.taxa)
