"""The published status, for Prometheus. What is not known is left out, and never given as zero."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from exine.runtime.station.control.status import OTHER_FAULTS, STOPPING_FAULTS, Phase, StationStatus

log = logging.getLogger(__name__)


class _StatusCollector(Collector):
    def __init__(self, status: Callable[[], StationStatus]) -> None:
        self._status = status

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status()
        fault_kinds = {fault.kind for fault in status.faults}
        for name, label, known, present in (
            ("phase", "phase", get_args(Phase), {status.phase}),
            ("fault", "kind", STOPPING_FAULTS + OTHER_FAULTS, fault_kinds),
        ):
            family = GaugeMetricFamily(f"exine_{name}", f"1 for a present {name}", labels=[label])
            for each in known:
                family.add_metric([each], each in present)
            yield family
        for name, meaning, value in (
            ("slide_fields_done", "Stored fields of the slide in hand", status.fields_done),
            ("slide_fields", "Planned fields of the slide in hand", status.fields_total),
            ("holder_left_seconds", "Until the holder is finished", status.holder_left_s),
            ("slides_waiting", "Slides that are yet to be scanned", len(status.waiting)),
            ("slides_set_aside", "Slides that need a person", len(status.set_aside)),
            ("disk_free_bytes", "Room in the data folder", status.free_bytes),
            ("pictures_bytes", "Room that the pictures take", status.picture_bytes),
            ("sync_queued_days", "Days that the server lacks", status.sync_queued_days),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"exine_{name}", meaning, value)


@contextmanager
def serving_metrics(
    host: str, port: int, status: Callable[[], StationStatus]
) -> Iterator[int | None]:
    """Serves the metrics and yields their port, or None: a taken port must not stop scans."""
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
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
