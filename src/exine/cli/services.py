"""Logging, option checks and secret input for the commands that run as services."""

import logging
import os
import sys

import typer

_LONGEST_SECRET = 1000


class _JournalFormatter(logging.Formatter):
    """journald takes each line's priority from a number before it."""

    def format(self, record: logging.LogRecord) -> str:
        priority = {"DEBUG": 7, "INFO": 6, "WARNING": 4}.get(record.levelname, 3)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def log_to_stderr() -> None:
    """Logs to standard error without time stamps, since journald adds its own."""
    handler = logging.StreamHandler()
    if "JOURNAL_STREAM" in os.environ and not sys.stderr.isatty():
        handler.setFormatter(_JournalFormatter())
    logging.basicConfig(format="%(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("exine").setLevel(logging.INFO)


def has_subcommand(context: typer.Context) -> bool:
    """Whether a subcommand follows. Options before it are refused, as it would not get them."""
    if context.invoked_subcommand is None:
        return False
    sources = map(context.get_parameter_source, context.params)
    if any(source and source.name == "COMMANDLINE" for source in sources):
        raise typer.BadParameter("Give the options after the whole name of the command.")
    return True


def read_secret(what: str, *, twice: bool = False) -> str:
    """Reads a password or token from standard input: any user could see it in an argument."""
    if sys.stdin.isatty():
        return str(typer.prompt(what, hide_input=True, confirmation_prompt=twice, err=True))
    return sys.stdin.buffer.readline(_LONGEST_SECRET).decode("utf-8-sig", "replace").rstrip("\r\n")
