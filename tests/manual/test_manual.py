"""The manual names only commands, options, settings, files and headings that exist."""

import re
import shlex
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from exine.runtime.station.config import StationConfig
from support import command_reference

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
CONFIGURATION = CHECKOUT / "docs/reference/configuration.md"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def setting_names(kind):
    if isinstance(kind, type) and not get_args(kind) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield name
            yield from setting_names(field.annotation)
    for inner in get_args(kind):
        yield from setting_names(inner)


def test_the_list_of_commands_is_current():
    is_current = text_of(command_reference.PAGE) == command_reference.page_text()
    assert is_current, "Run: python tests/support/command_reference.py"


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@each_page
def test_the_files_that_it_names_exist(page):
    folders = r"\.ci|benchmarks|calibration|export|firmware_bridge|runtime|src|tests"
    named = re.findall(rf"[` ]((?:{folders})/[\w/]+(?:\.py|/))[` \n]", text_of(page))
    assert not [name for name in named if not (CHECKOUT / name).exists()]


@each_page
def test_its_commands_and_their_options_exist(page):
    text = text_of(page).replace("\\\n", "")
    blocks = "".join(re.findall(r"^```.*?^```", text, re.MULTILINE | re.DOTALL))
    lines = re.findall(r"(?:^|&& |bin/)exine ([^&>\n]+)", blocks, re.MULTILINE)
    for line in lines + re.findall(r"`exine ([^`]+)`", text):
        command, words = command_reference.ROOT, shlex.split(line, comments=True)
        while words and words[0][0].islower() and hasattr(command, "commands"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        options = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert options <= known | {"--help"}, line


def test_every_setting_and_variable_is_in_the_reference():
    commands = (command for _, command in command_reference.commands())
    variables = {each.envvar for command in commands for each in command.params if each.envvar}
    words = set(re.findall(r"\w+", text_of(CONFIGURATION)))
    assert not {*setting_names(StationConfig), *variables} - words
