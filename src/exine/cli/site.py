"""`exine site`: the places where traps stand."""

from datetime import date
from typing import Annotated, Any

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_record, print_records
from exine.cli.store_options import NewName, Who, Why, day_option, open_store, signed

app = typer.Typer(help="The places where traps stand.", no_args_is_help=True)

_ZONE = typer.Option(help="Like Europe/Madrid, or UTC.")
_DAY_START = typer.Option(help="The local hour at which a day begins.")
Latitude = Annotated[float | None, typer.Option(help="Degrees north, like 48.1645.")]
Longitude = Annotated[float | None, typer.Option(help="Degrees east, like -3.7038.")]
Height = Annotated[float | None, typer.Option(help="The trap's height above sea level.")]
Description = Annotated[str | None, typer.Option(help="A line for exports and the public page.")]


def _given(**details: Any) -> dict[str, Any]:
    return {name: value for name, value in details.items() if value is not None}


@app.command()
def add(
    name: str,
    timezone: Annotated[str, _ZONE],
    day_start_hour: Annotated[int, _DAY_START] = 0,
    latitude: Latitude = None,
    longitude: Longitude = None,
    height_m: Height = None,
    description: Description = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Add a site. A site has one trap."""
    from exine.runtime.reports.listings import site_record
    from exine.runtime.store.database import Store
    from exine.runtime.store.sites import add_site

    details = _given(
        latitude=latitude, longitude=longitude, height_m=height_m, description=description
    )
    with Store(data_dir) as store:
        site = add_site(
            store, name, timezone, day_start_hour=day_start_hour, details=details, by=signed(who)
        )
    print_record(site_record(site), as_json)


@app.command("list")
def list_(data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """List the sites."""
    from exine.runtime.reports.listings import site_record
    from exine.runtime.store.sites import list_sites

    with open_store(data_dir) as store:
        print_records([site_record(site) for site in list_sites(store)], as_json)


@app.command()
def correct(
    name: str,
    why: Why,
    new_name: NewName = None,
    timezone: Annotated[str | None, _ZONE] = None,
    day_start_hour: Annotated[int | None, _DAY_START] = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    height_m: Height = None,
    description: Description = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Correct a site. A new zone moves the days' edges, not the instants that were logged."""
    from exine.runtime.reports.listings import site_record
    from exine.runtime.store.scans.consequences import times_read_anew
    from exine.runtime.store.sites import correct_site, get_site

    with open_store(data_dir) as store:
        old = get_site(store, name)
        site = correct_site(
            store,
            name,
            by=signed(who, why),
            new_name=new_name,
            timezone=timezone,
            day_start_hour=day_start_hour,
            details=_given(
                latitude=latitude, longitude=longitude, height_m=height_m, description=description
            ),
        )
        for sentence in times_read_anew(store, old, site):
            typer.echo(sentence, err=True)
    print_record(site_record(site), as_json)


@app.command()
def taxa(
    name: str,
    taxa: Annotated[list[str] | None, typer.Argument(help="The whole new list.")] = None,
    all_pollen: Annotated[bool, typer.Option("--all-pollen", help="End the list.")] = False,
    first_day: Annotated[date | None, day_option("--from", "For slides from this day.")] = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Show or set the taxa that the site's readers look for. Others are missing, not zero.

    Without --from, the first list holds for all slides, and a later one after the last count.
    """
    from exine.runtime.reports.taxa import looked_for_records
    from exine.runtime.store.counts.looked_for import set_looked_for

    if (taxa and all_pollen) or (first_day and not (taxa or all_pollen)):
        raise typer.BadParameter("Give either the taxa or --all-pollen.")
    with open_store(data_dir) as store:
        if taxa or all_pollen:
            set_looked_for(store, name, taxa or (), first_day=first_day, by=signed(who))
        records = looked_for_records(store, name)
    lines = [
        {"from": it["first_day"] or "the beginning", "taxa": ", ".join(it["taxa"]) or "all pollen"}
        for it in records or [{"first_day": None, "taxa": []}]
    ]
    print_records(records if as_json else lines, as_json)


@app.command()
def history(name: str, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """Show who changed what, when and why."""
    from exine.runtime.reports.listings import history_records
    from exine.runtime.store.sites import get_site

    with open_store(data_dir) as store:
        print_records(history_records(store, get_site(store, name)), as_json)
