"""`exine run`: the unattended station service."""

from contextlib import nullcontext
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, DEFAULT_DATA_DIR, ConfigFile, DataDir, ModelDir
from exine.cli.services import log_to_stderr


def run(
    config: ConfigFile = DEFAULT_CONFIG,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    model: ModelDir = None,
    once: Annotated[
        bool, typer.Option("--once", help="End when the holder is done, or at the first fault.")
    ] = False,
    picture_budget_gb: Annotated[
        float, typer.Option(envvar="EXINE_PICTURE_BUDGET_GB", help="Purge the oldest beyond it.")
    ] = 100,
    min_free_gb: Annotated[
        float, typer.Option(envvar="EXINE_MIN_FREE_GB", help="Pause when less is free.")
    ] = 1,
    hang_s: Annotated[
        float, typer.Option(envvar="EXINE_HANG_S", help="Restart after this long without a step.")
    ] = 120,
    metrics: Annotated[
        bool, typer.Option(envvar="EXINE_METRICS", help="Whether to serve Prometheus metrics.")
    ] = True,
    metrics_host: Annotated[str, typer.Option(envvar="EXINE_METRICS_HOST")] = "127.0.0.1",
    metrics_port: Annotated[
        int, typer.Option(min=0, max=65535, envvar="EXINE_METRICS_PORT")
    ] = 9470,
) -> None:
    """Work through the holder, and whatever is loaded later, until stopped."""
    from exine.core.systemd import Notifier, stop_on_signals
    from exine.runtime.station.control.ownership import owning_station

    log_to_stderr()
    with stop_on_signals() as stop, owning_station(data_dir):
        from exine.core.settings import validated
        from exine.runtime.station.service.metrics import serving_metrics
        from exine.runtime.station.service.settings import ServiceSettings
        from exine.runtime.station.service.supervisor import Supervisor

        values = {
            "config": config.expanduser(),
            "data_dir": data_dir.expanduser().absolute(),
            "model": model,
            "once": once,
            "picture_budget_gb": picture_budget_gb,
            "min_free_gb": min_free_gb,
            "hang_s": hang_s,
        }
        service = Supervisor(validated(ServiceSettings, values, "An option"), Notifier())
        served = serving_metrics(metrics_host, metrics_port, lambda: service.status)
        with served if metrics else nullcontext():
            service.run(stop)
