"""How the link to the server stands. Nothing here touches the network or writes."""

from dataclasses import dataclass

from exine.runtime.network.sync.settings import is_connected
from exine.runtime.store import outbox
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import slides_where
from exine.runtime.store.outbox import SiteDay
from exine.runtime.store.sites import site_by_id


@dataclass(frozen=True)
class SyncState:
    is_connected: bool
    """Whether the station has been given a server."""
    queued_days: int
    """Days of a site that the server has yet to get, the refused ones included."""
    refused_days: int
    held_days: int
    """Days for which the server keeps what it had before this station was restored."""
    last_success_s: int | None
    """By the station's clock, and only to be shown."""
    last_error: str | None
    """Why the last attempt failed or, if it did not, why a day was refused."""


def sync_state(store: Store) -> SyncState:
    with store.reading() as connection:
        link, waiting = outbox.read_link(connection), outbox.waiting_days(connection)
        refused = {day: text for day, text in waiting.items() if text is not None}
        error = link.last_error
        if refused and not error:
            (site_id, day), text = min(refused.items())
            error = f"{day} at {site_by_id(connection, site_id).name} was refused: {text}"
    return SyncState(
        is_connected=is_connected(store.data_dir),
        queued_days=len(waiting),
        refused_days=len(refused),
        held_days=link.held_days,
        last_success_s=link.last_success_s,
        last_error=error,
    )


def unsynced_slides(store: Store) -> set[int]:
    """The ids of the slides whose figures the server lacks. None, on a station without a server."""
    if not is_connected(store.data_dir):
        return set()
    with store.reading() as connection:
        link, waiting = outbox.read_link(connection), outbox.waiting_days(connection)
        slides = slides_where(connection)
    return {
        slide.id
        for slide in slides
        if link.needs_everything
        or link.was_restored
        or any(
            SiteDay(slide.site.id, day) in waiting
            for day in outbox.days_of_span(slide.site.clock, *slide.span)
        )
    }
