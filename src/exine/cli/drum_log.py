"""`exine drum`: what was noted while a drum ran."""

from typing import Annotated

import typer

from exine.cli.ledger_options import MaybeTime, Time, Who, Why, open_store, signed
from exine.cli.options import DEFAULT_DATA_DIR, DataDir
from exine.runtime.counts.statuses import Meter

app = typer.Typer()

AcceptOdd = Annotated[
    bool, typer.Option("--accept-odd", help="Accept an odd flow, or a run of over 168 h.")
]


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
