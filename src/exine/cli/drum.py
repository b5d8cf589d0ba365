"""`exine drum`: when each drum ran, and its flow readings and incidents."""

from typing import Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_json, print_record, print_records, print_table
from exine.cli.store_options import (
    MaybeTime,
    NewName,
    OnlySite,
    SiteName,
    Time,
    Who,
    Why,
    open_store,
    signed,
)
from exine.runtime.counts.statuses import Meter

app = typer.Typer(help="Drums: their times, flows and incidents.", no_args_is_help=True)

AcceptOdd = Annotated[
    bool, typer.Option("--accept-odd", help="Accept an odd flow, or a run of over 168 h.")
]
Flows = Annotated[
    list[float] | None,
    typer.Option("--flow", help="L/min on the trap's own meter. May be repeated."),
]
_START_MARK = typer.Option(help="How far into piece 0 the exposure begins.")


@app.command()
def add(
    site: SiteName,
    start: Time,
    stop: MaybeTime = None,
    name: Annotated[str | None, typer.Option(help="By default, the site and the date.")] = None,
    flows: Flows = None,
    start_mark_mm: Annotated[float, _START_MARK] = 0.0,
    cut: Annotated[
        bool, typer.Option("--cut", help="Add its slides too, as `drum cut` does.")
    ] = False,
    accept_odd: AcceptOdd = False,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Log a drum. Without --stop it is still on the trap."""
    from exine.runtime.reports.listings import drum_record
    from exine.runtime.store.database import transaction
    from exine.runtime.store.drums.drums import add_drum
    from exine.runtime.store.drums.mounting import cut_drum

    with open_store(data_dir) as opened, transaction(opened) as store:
        drum = add_drum(
            store,
            site,
            start,
            stop,
            name=name,
            flows_l_min=flows or (),
            start_mark_mm=start_mark_mm,
            accept_odd=accept_odd,
            by=signed(who),
        )
        if cut:
            cut_drum(store, drum.name, by=signed(who))
    print_record(drum_record(drum), as_json)


@app.command("stop")
def stop_(
    name: str,
    at: Time,
    flows: Flows = None,
    accept_odd: AcceptOdd = False,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Log that a drum came off the trap."""
    from exine.runtime.reports.listings import drum_record
    from exine.runtime.store.drums.drums import stop_drum

    with open_store(data_dir) as store:
        drum = stop_drum(
            store, name, at, flows_l_min=flows or (), accept_odd=accept_odd, by=signed(who)
        )
    print_record(drum_record(drum), as_json)


@app.command()
def cut(
    name: str,
    first_slot: Annotated[
        int | None, typer.Option(help="Load them in order, from this slot on.")
    ] = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Add a slide for every piece of the drum's tape."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.mounting import cut_drum

    with open_store(data_dir) as store:
        slides = cut_drum(store, name, first_slot=first_slot, by=signed(who))
        print_records([slide_record(store, slide) for slide in slides], as_json)


@app.command("list")
def list_(
    site: OnlySite = None, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False
) -> None:
    """List the drums."""
    from exine.runtime.reports.listings import drum_record
    from exine.runtime.store.drums.drums import list_drums

    with open_store(data_dir) as store:
        print_records([drum_record(drum) for drum in list_drums(store, site)], as_json)


@app.command()
def show(name: str, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """Show a drum with its pieces, flow readings and incidents."""
    from exine.runtime.reports.listings import drum_details
    from exine.runtime.store.drums.drum_log import get_drum_log

    with open_store(data_dir) as store:
        details = drum_details(get_drum_log(store, name))
    if as_json:
        print_json(details | {"drum": details["drum"][0]})
        return
    for title, records in details.items():
        print(title.capitalize())
        print_table(records)
        print()


@app.command()
def correct(
    name: str,
    why: Why,
    start: MaybeTime = None,
    stop: MaybeTime = None,
    start_mark_mm: Annotated[float | None, _START_MARK] = None,
    site: Annotated[str | None, typer.Option(help="Move it to this site.")] = None,
    new_name: NewName = None,
    accept_odd: AcceptOdd = False,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Correct a drum. Every figure follows, without a new scan."""
    from exine.runtime.reports.listings import drum_record
    from exine.runtime.scan_files.stored import follow_correction
    from exine.runtime.store.database import transaction
    from exine.runtime.store.drums.drums import correct_drum
    from exine.runtime.store.drums.slides import list_slides

    with open_store(data_dir) as opened, transaction(opened) as store:
        before = list_slides(store, drum=name)
        drum = correct_drum(
            store,
            name,
            by=signed(who, why),
            new_name=new_name,
            site=site,
            start=start,
            stop=stop,
            start_mark_mm=start_mark_mm,
            accept_odd=accept_odd,
        )
        sentences = follow_correction(store, before)
    print_record(drum_record(drum), as_json)
    for sentence in sentences:
        typer.echo(sentence, err=True)


@app.command("put-back")
def put_back(name: str, why: Why, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Take away the stop time of a drum that was taken off by mistake and has no slides."""
    from exine.runtime.store.drums.drums import put_drum_back

    with open_store(data_dir) as store:
        drum = put_drum_back(store, name, by=signed(who, why))
    print(f"Drum {drum.name} is on the trap again.")


@app.command()
def remove(name: str, why: Why, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Remove a drum that was logged by mistake and has no slides."""
    from exine.runtime.store.drums.drums import remove_drum

    with open_store(data_dir) as store:
        remove_drum(store, name, by=signed(who, why))
    print(f"Removed drum {name}.")


@app.command()
def flow(
    drum: str,
    l_min: float,
    meter: Annotated[Meter, typer.Option(help="The meter that was read.")] = Meter.TRAP,
    at: MaybeTime = None,
    accept_odd: AcceptOdd = False,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Log a flow reading. A resistance-free one adds the corrected series."""
    from exine.runtime.store.drums.drum_log import add_flow

    with open_store(data_dir) as store:
        reading = add_flow(
            store, drum, l_min, meter=meter, at=at, accept_odd=accept_odd, by=signed(who)
        )
    print(f"Logged flow {reading.id}: {l_min:g} L/min on the {meter.value} meter.")


@app.command()
def incident(
    drum: str,
    start: Time,
    end: Time,
    pump_off: Annotated[
        bool, typer.Option("--pump-off/--pump-on", help="Whether the pump stood still meanwhile.")
    ],
    note: Annotated[str, typer.Option(help="What happened.")] = "",
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Log an incident. With the pump off its time has no values; otherwise they are flagged."""
    from exine.runtime.store.drums.drum_log import add_incident

    with open_store(data_dir) as store:
        added = add_incident(store, drum, start, end, pump_off=pump_off, note=note, by=signed(who))
    print(f"Logged incident {added.id}.")


@app.command()
def retract_flow(
    drum: str, flow_id: int, why: Why, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR
) -> None:
    """Take back a wrong flow reading. `drum show` gives the ids."""
    from exine.runtime.store.drums import drum_log

    with open_store(data_dir) as store:
        drum_log.retract_flow(store, drum, flow_id, by=signed(who, why))
    print(f"Retracted flow {flow_id}.")


@app.command()
def retract_incident(
    drum: str, incident_id: int, why: Why, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR
) -> None:
    """Take back a wrong incident. `drum show` gives the ids."""
    from exine.runtime.store.drums import drum_log

    with open_store(data_dir) as store:
        drum_log.retract_incident(store, drum, incident_id, by=signed(who, why))
    print(f"Retracted incident {incident_id}.")
