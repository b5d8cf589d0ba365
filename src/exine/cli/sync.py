"""`exine sync`: send figures to the network's server."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_record
from exine.cli.services import has_subcommand, log_to_stderr, read_secret
from exine.cli.store_options import open_store
from exine.core.errors import ExineError

app = typer.Typer()


@app.callback(invoke_without_command=True)
def sync(
    context: typer.Context,
    watch: Annotated[bool, typer.Option("--watch", help="Keep running, as a service.")] = False,
    every_s: Annotated[
        int, typer.Option(min=1, max=86400, help="With --watch, the pause between syncs.")
    ] = 300,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Send the figures that have changed to the station's server."""
    if has_subcommand(context):
        return
    from exine.core.systemd import Notifier, stop_on_signals
    from exine.runtime.network.sync import service
    from exine.runtime.network.sync.state import sync_state

    with open_store(data_dir) as store:
        if watch:
            log_to_stderr()
            with stop_on_signals() as stop:
                service.watch(store, every_s, stop, Notifier())
            return
        sent_days, state = service.sync_once(store), sync_state(store)
    if as_json:
        print_record({"sent_days": sent_days, **asdict(state)}, as_json)
    else:
        print(f"Sent {sent_days} days. {state.queued_days} are queued.")
    if state.held_days:
        typer.echo(
            f"The server holds back this station's version of {state.held_days} days, because it "
            "has a newer one. Its administrator decides with `exine server site settle`.",
            err=True,
        )
    if state.refused_days:
        raise ExineError(f"{state.refused_days} days were not accepted. {state.last_error}")


@app.command()
def connect(
    url: Annotated[str, typer.Argument(help="Like https://pollen.example.org.")],
    ca_file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, resolve_path=True, help="Trust this PEM file."),
    ] = None,
    allow_http: Annotated[
        bool, typer.Option("--allow-http", help="Allow plain HTTP to another machine.")
    ] = False,
    send_simulated: Annotated[
        bool, typer.Option("--send-simulated", help="Send the virtual microscope's counts too.")
    ] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Give the station its server. The token is asked for, or read from standard input."""
    from exine.core.settings import validated
    from exine.runtime.network.sync import service
    from exine.runtime.network.sync.settings import SyncSettings

    values = {"ca_file": ca_file, "allow_http": allow_http, "send_simulated": send_simulated}
    with open_store(data_dir) as store:
        token = read_secret("The station's token").strip()
        settings = validated(SyncSettings, {"url": url, "token": token, **values}, "That server")
        service.connect(store, settings)
    print(f"`exine sync` now sends to {settings.address}.")


@app.command()
def status(data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """Show the queue, the last success and the last error."""
    from datetime import datetime, timezone

    from exine.runtime.network.sync.state import sync_state

    with open_store(data_dir) as store:
        state = sync_state(store)
    if as_json:
        print_record(asdict(state), as_json)
        return
    if not state.is_connected:
        print("This station has no server yet. Run `exine sync connect URL`.")
        return
    success = state.last_success_s and datetime.fromtimestamp(state.last_success_s, timezone.utc)
    print(f"Days: {state.queued_days} queued, {state.refused_days} refused, {state.held_days} held")
    print(f"Last success: {success or 'never'}\nLast error: {state.last_error or 'none'}")


@app.command()
def rejoin(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Say that this machine was restored from a copy, or replaces the one that had its token."""
    from exine.runtime.store.outbox import note_restored

    with open_store(data_dir) as store:
        note_restored(store)
    print("The next sync takes over. The server keeps what it has that is newer.")
