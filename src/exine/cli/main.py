"""The `exine` command."""

import sys
from typing import Annotated

import typer

from exine.cli import (
    alerts,
    audit,
    backup,
    calibrate,
    check,
    count,
    decisions,
    demo,
    drum,
    exchange,
    glomeruli,
    init,
    install,
    manual,
    model,
    report,
    report_compare,
    run,
    sample,
    scan,
    server,
    site,
    slide,
    status,
    sync,
    taxon,
    web,
)
from exine.core.errors import ClockChangeError, ExineError, OddValueError

app = typer.Typer(
    help="Count pollen on trap tape with a motorised microscope.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(init.init)
app.command()(calibrate.calibrate)
app.command()(check.check)
app.command()(scan.scan)
app.command()(run.run)
app.command()(status.status)
app.add_typer(status.app, name="control")
app.add_typer(alerts.app, name="alerts")
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(install.install)
app.command()(count.count)
app.add_typer(web.app, name="web")
app.add_typer(site.app, name="site")
app.add_typer(taxon.app, name="taxon")
app.add_typer(drum.app, name="drum")
app.add_typer(slide.app, name="slide")
app.add_typer(sample.app, name="sample")
app.add_typer(decisions.grain_app, name="grain")
app.add_typer(decisions.hours_app, name="hours")
app.add_typer(model.app, name="model")
app.add_typer(audit.app, name="audit")
app.add_typer(manual.app, name="manual")
app.command("import")(exchange.import_)
app.command()(exchange.unimport)
app.command()(exchange.export)
report.app.command()(report_compare.compare)
app.add_typer(report.app, name="report")
app.add_typer(sync.app, name="sync")
app.add_typer(server.app, name="server")
app.add_typer(glomeruli.app, name="glomeruli")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"exine {version('exine')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def error_text(error: ExineError) -> str:
    """The error's message, followed by its remedy on the command line."""
    remedy = error.command_hint
    if isinstance(error, OddValueError):
        remedy = remedy or "If it is right, add --accept-odd."
    elif isinstance(error, ClockChangeError):
        before, after = (it.isoformat(timespec="minutes") for it in (error.before, error.after))
        remedy = f"Give its offset: {before} (the clock before the change) or {after} (after it)."
    return f"{error} {remedy}".rstrip()


def main() -> None:
    try:
        app()
    except ExineError as error:
        sys.exit(f"Error: {error_text(error)}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else error
        sys.exit(f"Error: {cause}")
