"""Reads what a person typed into a form."""

import math
from datetime import date, datetime
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from exine.core.errors import InputError
from exine.runtime.store.journal import Signature
from exine.runtime.store.sites import Site
from exine.runtime.web.kit.guards import read_body
from exine.runtime.web.pages.context import user_name

MAX_FORM_BYTES = 300_000


class Form:
    """One posted form: its fields as typed, and in `by` who sent it and why."""

    def __init__(self, fields: dict[str, str], who: str) -> None:
        self.fields = fields
        self.by = Signature(self.text("why"), who, self.text("browser_id")[:40])

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def is_ticked(self, name: str) -> bool:
        return bool(self.text(name))

    def number(self, name: str) -> float:
        return parse_number(self._required(name))

    def numbers(self, *names: str) -> list[float]:
        """The numbers in those of the named fields that are filled in."""
        return [self.number(name) for name in names if self.text(name)]

    def integer(self, name: str) -> int:
        return parse_integer(self._required(name))

    def day(self, name: str) -> date | None:
        """None for an empty field."""
        try:
            return date.fromisoformat(self.text(name)) if self.text(name) else None
        except ValueError:
            raise InputError(f"{self.text(name)[:40]!r} is not a day like 2026-03-23.") from None

    def time(self, name: str, site: Site) -> datetime:
        """A field's time, local to the site. The field `fold` settles one at a clock change."""
        text = self._required(name)
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise InputError(f"{text[:40]!r} is not a time like 2026-03-23 12:05.") from None
        if self.text("fold") and moment.tzinfo is None:
            return moment.replace(tzinfo=site.clock.zone, fold=int(self.text("fold") == "after"))
        return moment

    def new_time(self, name: str, site: Site, old_s: float | None) -> datetime | None:
        """A field's time, or None if it is unedited: the form shows no seconds and no offset."""
        shown = "" if old_s is None else field_time(old_s, site)
        return None if self.text(name) in ("", shown) else self.time(name, site)

    def _required(self, name: str) -> str:
        if not self.text(name):
            raise InputError(f"Fill in: {name.replace('_', ' ')}.")
        return self.text(name)


def field_time(seconds: float, site: Site) -> str:
    return f"{site.clock.local(seconds):%Y-%m-%dT%H:%M}"


def parse_number(text: str) -> float:
    """Reads a finite number. A decimal comma is accepted, as many phones offer no point."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{text[:40]!r} is not a number.")
    return number


def parse_integer(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise InputError(f"{text[:40]!r} is not a whole number.")
    return int(text)


async def _form(request: Request) -> Form:
    body = (await read_body(request, MAX_FORM_BYTES)).decode(errors="replace")
    return Form(dict(parse_qsl(body)), user_name(request))


PostedForm = Annotated[Form, Depends(_form)]
