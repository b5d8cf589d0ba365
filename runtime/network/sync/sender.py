"""One pass over the queue. It may be killed at any point: a day leaves only on a receipt."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from exine.runtime.counts import method
from exine.runtime.network.sync import protocol, versions
from exine.runtime.network.sync.client import (
    Client,
    DivergedError,
    TooLargeError,
    UnavailableError,
    printable,
)
from exine.runtime.network.sync.protocol import Hello, Position, Receipt, Welcome
from exine.runtime.network.sync.records import Record, day_records
from exine.runtime.network.sync.station_facts import VERSION, station_facts
from exine.runtime.store import outbox
from exine.runtime.store.database import Store
from exine.runtime.store.names import name_key
from exine.runtime.store.outbox import SiteDay, change_link, read_link
from exine.runtime.store.sites import list_sites, site_by_id

DAYS_PER_BATCH = 28


@dataclass
class Sender:
    """Greets the server and sends it the queued days in batches.

    It owns nothing lasting: its state is in the outbox. One thread uses it, in the one process
    that holds the data folder's `sync.lock`.
    """

    store: Store
    client: Client
    with_simulated: bool = False
    on_progress: Callable[[], None] = lambda: None
    """Called after each exchange. It may raise to end the pass."""
    sent_days: int = 0

    def send_queue(self, *, retry_refused: bool) -> None:
        welcome = self._greet()
        with self.store.writing() as connection:
            outbox.queue_changed_days(connection)
            waiting = outbox.waiting_days(connection)
            # A link may be too slow for a full batch, so they shrink while none is answered.
            batch_days = max(1, DAYS_PER_BATCH >> (len(read_link(connection).unanswered) // 2))
        allowed = set(map(name_key, welcome.sites))
        for site in list_sites(self.store):
            days = sorted(each.day for each in waiting if each.site_id == site.id)
            if name_key(site.name) not in allowed:
                refusal = f"Station {printable(welcome.station)} may not write site {site.name}."
                with self.store.writing() as connection:
                    outbox.settle(connection, {SiteDay(site.id, day): refusal for day in days})
                continue
            due = [day for day in days if retry_refused or not waiting[SiteDay(site.id, day)]]
            for group in _close_together(due, batch_days):
                with self.store.reading() as connection:
                    current = site_by_id(connection, site.id)
                    records = day_records(
                        connection, current, group, with_simulated=self.with_simulated
                    )
                self._send(site.id, records)

    def _greet(self) -> Welcome:
        with self.store.writing() as connection:
            outbox.note_versions(connection, method.METHOD_VERSION, versions.FORMAT)
            link = read_link(connection)
        with self.store.reading() as connection:
            facts = station_facts(connection)
        sites = list_sites(self.store)[: protocol.MAX_SITES]
        hello = Hello.model_validate(
            {**vars(link), **facts, "format": versions.FORMAT, "sites": list(map(vars, sites))}
        )
        try:
            welcome = self.client.call(protocol.HELLO_PATH, hello, Welcome)
        except DivergedError:
            hello = hello.model_copy(update={"insists": True})
            welcome = self.client.call(protocol.HELLO_PATH, hello, Welcome)
        with self.store.writing() as connection:
            head = welcome.head
            change_link(
                connection,
                acknowledged=head and head.model_dump(),
                batch_number=max(link.batch_number, head.number if head else 0),
                held_days=welcome.held_days,
            )
            if link.was_restored or welcome.needs_everything:
                change_link(connection, needs_everything=True, was_restored=False)
        self.on_progress()
        return welcome

    def _send(self, site_id: int, records: Sequence[Record]) -> None:
        days = [SiteDay(site_id, record["day"]) for record in records]
        try:
            self._post(days, records)
        except TooLargeError as error:
            if half := len(records) // 2:
                self._send(site_id, records[:half])
                self._send(site_id, records[half:])
            else:
                with self.store.writing() as connection:
                    outbox.settle(connection, dict.fromkeys(days, str(error)))
        self.on_progress()

    def _post(self, days: Sequence[SiteDay], records: Sequence[Record]) -> None:
        # The id goes to the disk first, or our own batch could look like a clone's.
        with self.store.writing() as connection:
            link = read_link(connection)
            position = Position(number=link.batch_number + 1, id=secrets.token_hex(16))
            unanswered = [*link.unanswered, position.id][-protocol.MAX_UNANSWERED :]
            change_link(connection, batch_number=position.number, unanswered=unanswered)
        batch = {
            "format": versions.FORMAT,
            "method_version": method.METHOD_VERSION,
            "software": VERSION,
            **position.model_dump(),
            "after": link.acknowledged and link.acknowledged["id"],
            "records": records,
        }
        receipt = self.client.call(protocol.BATCH_PATH, batch, Receipt)
        if len(receipt.refusals) != len(days):
            raise UnavailableError("The server's receipt does not match the batch.")
        refusals = [text if text is None else printable(text) for text in receipt.refusals]
        with self.store.writing() as connection:
            outbox.settle(connection, dict(zip(days, refusals, strict=True)))
            change_link(
                connection,
                acknowledged=position.model_dump(),
                unanswered=[],
                held_days=receipt.held_days,
            )
        self.sent_days += refusals.count(None)


def _close_together(days: Sequence[date], span_days: int) -> Iterator[list[date]]:
    for _, group in groupby(days, lambda day: (day - days[0]).days // span_days):
        yield list(group)
