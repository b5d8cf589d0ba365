"""Options and helpers of the commands that read or change the station's store."""

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exine.core.errors import InputError

if TYPE_CHECKING:
    from exine.runtime.store.database import Store
    from exine.runtime.store.journal import Signature

_TIME_FORMATS = [
    f"%Y-%m-%d{between}%H:%M{seconds}{offset}"
    for between in "T "
    for seconds in ("", ":%S")
    for offset in ("", "%z")
]


def _parse_time(text: str) -> datetime:
    for time_format in _TIME_FORMATS:
        try:
            return datetime.strptime(text.strip(), time_format)  # noqa: DTZ007 (naive is local)
        except ValueError:
            continue
    raise typer.BadParameter(f"{text!r} is not a time like 2026-03-23T12:05 or 2026-03-23T11:05Z.")


def _parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a day like 2026-03-23.") from None


def time_option(*names: str) -> Any:
    description = "Like 2026-03-23T12:05; the site's local time unless it has an offset."
    return typer.Option(*names, parser=_parse_time, metavar="TIME", help=description)


def day_option(name: str, description: str) -> Any:
    return typer.Option(name, parser=_parse_day, metavar="YYYY-MM-DD", help=description)


FirstDay = Annotated[date | None, day_option("--from", "The first day.")]
LastDay = Annotated[date | None, day_option("--to", "The last day, included.")]
Taxa = Annotated[
    list[str] | None, typer.Option("--taxon", help="Only this taxon, or total. May be repeated.")
]
Time = Annotated[datetime, time_option()]
MaybeTime = Annotated[datetime | None, time_option()]
SiteName = Annotated[str, typer.Option(help="The site's name.")]
OnlySite = Annotated[str | None, typer.Option(help="Only this site's.")]
NewName = Annotated[str | None, typer.Option(help="Rename it.")]
Slot = Annotated[int | None, typer.Option(help="Its slot in the holder, from 1.")]
Why = Annotated[str, typer.Option(help="The reason, which is kept with the change.")]
Who = Annotated[
    str | None, typer.Option(envvar="EXINE_USER", help="Who does this, if not the login's user.")
]
References = Annotated[
    list[str] | None, typer.Option(metavar="SLIDE=TAXON", help="A scanned slide of one taxon.")
]


def slide_and_taxon(pair: str) -> tuple[str, str]:
    slide, _, taxon = pair.rpartition("=")
    if not (slide.strip() and taxon.strip()):
        raise InputError(f"Write --reference as SLIDE=TAXON, such as R1=Betula, not {pair!r}.")
    return slide, taxon


def open_store(data_dir: Path) -> "Store":
    """Opens an existing store, and creates none, so that a mistyped folder is noticed."""
    from exine.runtime.store.database import Store

    return Store(data_dir, create=False)


def signed(who: str | None, why: str = "") -> "Signature":
    from exine.runtime.store.journal import Signature

    return Signature(why, who)
