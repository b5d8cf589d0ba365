"""The published state, for Prometheus. What is not known is left out, and never given as zero."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from exine.runtime.station.control.status import OTHER_FAULTS, STOPPING_FAULTS, Phase, StationStatus

log = logging.getLogger(__name__)


class _StateCollector(Collector):
    def __init__(self, state: Callable[[], StationStatus]) -> None:
        self._state = state

    def collect(self) -> Iterator[GaugeMetricFamily]:
        state = self._state()
        for name, label, known, present in (
            ("phase", "phase", get_args(Phase), {state.phase}),
            (
                "fault",
                "kind",
                STOPPING_FAULTS + OTHER_FAULTS,
                {fault.kind for fault in state.faults},
            ),
        ):
            family = GaugeMetricFamily(f"exine_{name}", f"1 for a present {name}", labels=[label])
            for each in known:
                family.add_metric([each], each in present)
            yield family
        for name, meaning, value in (
            ("slide_fields_done", "Stored fields of the slide in hand", state.fields_done),
            ("slide_fields", "Planned fields of the slide in hand", state.fields_total),
            ("holder_left_seconds", "Until the holder is finished", state.holder_left_s),
            ("slides_waiting", "Slides that are yet to be scanned", len(state.waiting)),
            ("slides_set_aside", "Slides that need a person", len(state.set_aside)),
            ("disk_free_bytes", "Room in the data folder", state.free_bytes),
            ("pictures_bytes", "Room that the pictures take", state.picture_bytes),
            ("sync_queued_days", "Days that the server lacks", state.sync_queued_days),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"exine_{name}", meaning, value)


@contextmanager
def serving_metrics(
    host: str, port: int, state: Callable[[], StationStatus]
) -> Iterator[int | None]:
    """Yields the port. One that is taken is no reason not to scan."""
    registry = CollectorRegistry()
    registry.register(_StateCollector(state))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        log.warning("There are no metrics, as %s port %d cannot be used: %s", host, port, error)
        server = None
    if server is None:
        yield None
        return
    log.info("Metrics are on %s port %d.", host, server.server_port)
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()
