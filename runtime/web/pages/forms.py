"""Reads what a person typed into a form."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from exine.core.errors import InputError
from exine.runtime.counts.clock import HOUR_S
from exine.runtime.store.database import Store, transaction
from exine.runtime.store.drums.doubts import future_doubts
from exine.runtime.store.journal import Signature
from exine.runtime.store.sites import Site
from exine.runtime.web.kit.guards import read_body
from exine.runtime.web.pages.context import user_name

MAX_FORM_BYTES = 300_000
# By the first word of pydantic's type of error.
_EXPECTED = {
    "date": "a day like 2026-03-23",
    "enum": "one of {expected}",
    "finite": "a number",
    "float": "a number",
    "int": "a whole number",
    "literal": "one of {expected}",
}
_LIMITS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


class DoubtsError(InputError):
    """Doubts that await a tick. `ticks` gives each one's sentence by the name of its tick."""

    def __init__(self, ticks: dict[str, str]) -> None:
        super().__init__(" ".join(ticks.values()))
        self.ticks = ticks


class Form:
    """One posted form: its fields as typed, and in `by` who sent it and why."""

    def __init__(self, fields: dict[str, str], who: str) -> None:
        self.fields = fields
        self.by = Signature(self.text("why"), who, self.text("browser_id")[:40])
        self.doubts: list[str] = []
        """What the person must accept before `changing` keeps the change."""

    @contextmanager
    def changing(self, store: Store) -> Iterator[Store]:
        """A transaction that is kept only if each of its doubts is ticked."""
        with transaction(store) as atomic:
            yield atomic
            self._confirm(self.doubts)

    @property
    def shown(self) -> dict[str, str]:
        """What was stored when the form's page was made, if the form says so."""
        return dict(parse_qsl(self.text("shown"), keep_blank_values=True))

    def merge(self, stored: Mapping[str, str]) -> None:
        """Gives each unedited field its stored value, which another browser may have changed."""
        for name, shown in self.shown.items():
            typed, now = self.text(name), stored.get(name, shown)
            if typed == shown:
                self.fields[name] = now
            elif now not in (shown, typed):
                self.doubts.append(
                    f"Since this page was opened, somebody changed the {name.replace('_', ' ')} "
                    f"from {shown} to {now}. This replaces it by {typed}."
                )

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def is_ticked(self, name: str) -> bool:
        return bool(self.text(name))

    def number(self, name: str) -> float:
        return parse_number(self._required(name))

    def optional_number(self, name: str) -> float | None:
        return self.number(name) if self.text(name) else None

    def numbers(self, *names: str) -> list[float]:
        """The numbers in those of the named fields that are filled in."""
        return [self.number(name) for name in names if self.text(name)]

    def integer(self, name: str) -> int:
        return parse_integer(self._required(name))

    def optional_integer(self, name: str) -> int | None:
        return self.integer(name) if self.text(name) else None

    def integers(self, name: str) -> list[int]:
        """The whole numbers in one field, such as ids, with spaces between them."""
        return [parse_integer(each) for each in self.text(name).split()]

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
            moment = moment.replace(tzinfo=site.clock.zone, fold=int(self.text("fold") == "after"))
        self._confirm(future_doubts(site, site.clock.seconds(moment), HOUR_S))
        return moment

    def new_time(self, name: str, site: Site, old_s: float | None) -> datetime | None:
        """A field's time, or None if it is unedited: the form shows no seconds and no offset."""
        shown = "" if old_s is None else field_time(old_s, site)
        return None if self.text(name) in ("", shown) else self.time(name, site)

    def _confirm(self, doubts: Sequence[str]) -> None:
        # A tick is named after its sentence, so it does not hold for a value typed later.
        ticks = {f"doubt_{hashlib.sha256(it.encode()).hexdigest()[:12]}": it for it in doubts}
        if not all(map(self.is_ticked, ticks)):
            raise DoubtsError(ticks)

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


def plain_fault(fault: Mapping[str, Any]) -> str:
    """Words for a part of an address that FastAPI has refused."""
    name = [part for part in fault["loc"] if isinstance(part, str)][-1].replace("_", " ")
    if fault["type"] == "missing" or fault["input"] == "":
        return f"Fill in: {name}."
    context, typed = fault.get("ctx", {}), str(fault["input"])[:40]
    limits = [f"{words} {context[key]}" for key, words in _LIMITS.items() if key in context]
    expected = _EXPECTED.get(fault["type"].split("_")[0], "").format(**context)
    if needed := expected or " and ".join(limits):
        return f"{name.capitalize()} must be {needed}, not {typed!r}."
    return f"{name.capitalize()} cannot be {typed!r}."


async def _form(request: Request) -> Form:
    body = (await read_body(request, MAX_FORM_BYTES)).decode(errors="replace")
    return Form(dict(parse_qsl(body)), user_name(request))


PostedForm = Annotated[Form, Depends(_form)]
