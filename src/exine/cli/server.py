"""`exine server`: serve a network's figures."""

from pathlib import Path
from typing import Annotated

import typer

from exine.cli import server_admin
from exine.cli.options import DEFAULT_DATA_DIR, DataDir
from exine.cli.services import has_subcommand, log_to_stderr

app = typer.Typer()
app.add_typer(server_admin.station_app, name="station")
app.add_typer(server_admin.site_app, name="site")
app.add_typer(server_admin.user_app, name="user")


@app.callback(invoke_without_command=True)
def server(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, envvar="EXINE_SERVER_PORT")] = 8470,
    host: Annotated[
        str | None,
        typer.Option(
            envvar="EXINE_SERVER_HOST",
            help="The address to listen on: loopback or, with a certificate, every one.",
        ),
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--name", envvar="EXINE_SERVER_NAME", help="A host name it is reached by. Repeatable."
        ),
    ] = None,
    certificate: Annotated[
        Path | None,
        typer.Option(
            envvar="EXINE_SERVER_CERTIFICATE", exists=True, help="A PEM chain, for HTTPS."
        ),
    ] = None,
    key: Annotated[
        Path | None, typer.Option(envvar="EXINE_SERVER_KEY", exists=True, help="Its private key.")
    ] = None,
    database_url: server_admin.DatabaseUrl = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Collect the figures of a network's stations, and serve them."""
    if has_subcommand(context):
        return
    import gc

    from exine.core.systemd import Notifier
    from exine.runtime.network.server.app import create_app
    from exine.runtime.network.server.database import open_database
    from exine.runtime.web.kit.serving import Listening, Service

    log_to_stderr()
    listening = Listening(port, host, names or (), certificate, key)
    with open_database(data_dir, database_url) as database:
        application = create_app(database, listening.host_names)
        gc.freeze()  # Sweeping the libraries' objects would stall a page for 0.1 s or more.
        Service(application, listening, Notifier()).run_until_signalled()
