"""`exine web`: serve the station's pages, and manage their users."""

from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir
from exine.cli.printing import print_records
from exine.cli.services import has_subcommand, log_to_stderr, read_secret

DEFAULT_PORT = 8460

app = typer.Typer()
user_app = typer.Typer(help="Who may log in.", no_args_is_help=True)
app.add_typer(user_app, name="user")


@app.callback(invoke_without_command=True)
def web(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, envvar="EXINE_WEB_PORT")] = DEFAULT_PORT,
    host: Annotated[
        str,
        typer.Option(envvar="EXINE_WEB_HOST", help="Any address but loopback needs a user."),
    ] = "127.0.0.1",
    names: Annotated[
        list[str] | None,
        typer.Option("--name", envvar="EXINE_WEB_NAME", help="A further host name. Repeatable."),
    ] = None,
    certificate: Annotated[
        Path | None,
        typer.Option(envvar="EXINE_WEB_CERTIFICATE", exists=True, help="A PEM chain, for HTTPS."),
    ] = None,
    key: Annotated[
        Path | None, typer.Option(envvar="EXINE_WEB_KEY", exists=True, help="Its private key.")
    ] = None,
    watch: Annotated[
        Path | None,
        typer.Option(
            envvar="EXINE_WEB_WATCH",
            help="The folder of slide scanners' files. By default, inbox in the data folder.",
        ),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Serve the station's pages: log, review, audit, teach and report in a browser."""
    if has_subcommand(context):
        return
    from exine.core.systemd import Notifier
    from exine.runtime.station.config import read_config
    from exine.runtime.station.scan.from_files.in_background import scan_source
    from exine.runtime.web.kit.serving import Listening
    from exine.runtime.web.pages.app import web_service
    from exine.runtime.web.pages.file_scans.reader import FileSetup

    log_to_stderr()
    listening = Listening(port, host, names or (), certificate, key)
    files = FileSetup(scan_source, watch)
    pages = web_service(
        data_dir, lambda: len(read_config(config).slots), listening, Notifier(), files
    )
    with pages as service:
        service.run_until_signalled()


@user_app.command()
def add(name: str, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Add a user, or change a password. It is asked for, or read from standard input."""
    from exine.runtime.web.pages.users import set_password

    set_password(data_dir, name, read_secret("Password", twice=True))


@user_app.command()
def remove(name: str, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Remove a user, who is logged out at once."""
    from exine.runtime.web.pages.users import remove_user

    remove_user(data_dir, name)


@user_app.command("list")
def list_users(data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """List the users."""
    from exine.runtime.web.pages.users import password_hashes

    print_records([{"name": name} for name in password_hashes(data_dir)], as_json)
