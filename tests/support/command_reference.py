"""Run it to write docs/reference/commands.md from the commands themselves."""

from pathlib import Path

from typer.main import get_command

from exine.cli.main import app

PAGE = Path(__file__).parents[2] / "docs/reference/commands.md"
ROOT = get_command(app)

_SHARED = {"--data-dir", "--database-url", "--who"}
_HEAD = """\
# Commands

<!-- Do not edit. Written by: python tests/support/command_reference.py -->

`exine COMMAND --help` explains each option. The table leaves out `--data-dir`, the server's
`--database-url`, and `--who`, which signs a change: see
[Configuration](configuration.md#environment).
With `--json`, standard output holds one JSON value and nothing else. A failure exits non-zero, with
its cause on standard error.

| `exine ...` | Does | Options |
|---|---|---|
"""


def commands(group=ROOT, path=()):
    """Each one that can be run, after the words that name it."""
    for name, command in group.commands.items():
        is_group = hasattr(command, "commands")
        if not command.hidden and (not is_group or command.invoke_without_command):
            yield (*path, name), command
        if is_group:
            yield from commands(command, (*path, name))


def _row(path, command):
    usage, options = [*path], []
    for each in command.params:
        if each.param_type_name == "argument":
            name = each.name.upper() + "..." * (each.nargs == -1)
            usage.append(name if each.required else f"[{name}]")
        elif each.required:
            usage.append("/".join([each.opts[0], *each.secondary_opts]))
        elif each.opts[0] not in _SHARED:
            options.append(f"`{(each.secondary_opts if each.default is True else each.opts)[0]}`")
    summary = " ".join(command.help.partition("\n\n")[0].split())
    return f"| `{' '.join(usage)}` | {summary} | {' '.join(options)} |\n"


def page_text():
    return _HEAD + "".join(_row(path, command) for path, command in commands())


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
