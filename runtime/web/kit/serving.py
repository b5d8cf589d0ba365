"""Serves an application under uvicorn, as a service of systemd."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp

from exine.core.errors import InputError
from exine.core.hosts import is_loopback
from exine.core.systemd import Notifier, stop_on_signals

_MAX_CONNECTIONS = 500
_GRACE_S = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listening:
    """Where a web service listens, and with which certificate."""

    port: int
    host: str | None = None
    """The address to bind. By default loopback or, with a certificate, every address."""
    names: Sequence[str] = ()
    """The host names by which the service is reached."""
    certificate: Path | None = None
    key: Path | None = None

    @property
    def address(self) -> str:
        return self.host or ("0.0.0.0" if self.certificate else "127.0.0.1")

    @property
    def host_names(self) -> set[str] | None:
        """The names for RequestGuard. None, for any, if it is open to a network and has none."""
        if self.names or is_loopback(self.address):
            return {name.lower() for name in (*self.names, self.address)}
        return None


class Service(uvicorn.Server):
    """A uvicorn server that reports to systemd. It owns its socket, which is bound at once.

    Any one thread may call `run`; only the main thread may call `run_until_signalled`.
    """

    def __init__(self, app: ASGIApp, listening: Listening, notifier: Notifier) -> None:
        if listening.key and not listening.certificate:
            raise InputError("--key needs --certificate.")
        config = uvicorn.Config(
            app,
            ssl_certfile=listening.certificate,
            ssl_keyfile=listening.key,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_S,
        )
        try:
            config.load()
        except ssl.SSLError as error:
            raise InputError(
                f"{listening.certificate} and its key are not a matching pair in PEM: {error}"
            ) from None
        super().__init__(config)
        self._notifier = notifier
        self._check: asyncio.Task[None] | None = None
        self._socket = _listen(listening.address, listening.port)
        host = f"[{listening.address}]" if ":" in listening.address else listening.address
        scheme = "https" if listening.certificate else "http"
        self.url = f"{scheme}://{host}:{self._socket.getsockname()[1]}"

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with self._socket:
            super().run([self._socket])

    def run_until_signalled(self) -> None:
        # uvicorn raises the signal again when it has stopped, which would be a failure to systemd.
        with stop_on_signals():
            self.run()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info("Listening on %s", self.url)
        self._notifier.ready()

    async def on_tick(self, counter: int) -> bool:
        # By way of a worker thread, so that the watchdog starves if the loop or all workers hang.
        if counter % 5 == 0 and (self._check is None or self._check.done()):
            self._check = asyncio.create_task(run_in_threadpool(self._notifier.advanced))
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._notifier.stopping()
        await super().shutdown(sockets)


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {address}, port {port}: {error.strerror}.") from None
    # Connections inherit it. Without it, a small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
