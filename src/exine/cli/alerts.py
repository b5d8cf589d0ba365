"""`exine alerts`: the addresses that get alerts."""

import typer

from exine.cli.options import DEFAULT_DATA_DIR, DataDir
from exine.cli.services import read_secret
from exine.cli.store_options import open_store
from exine.core.errors import ExineError, InputError

app = typer.Typer(help="Choose who is told of faults and finished holders.", no_args_is_help=True)


@app.command()
def add(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Add an apprise URL. It is asked for, or read from standard input, as it holds secrets."""
    from exine.runtime.station.service import alerts

    with open_store(data_dir) as store:
        address = read_secret("An apprise URL").strip()
        if not (shown := alerts.shown(address)):
            raise InputError("That is not an apprise URL, such as ntfys://TOPIC or mailtos://...")
        alerts.write_addresses(store.data_dir, [*alerts.read_addresses(store.data_dir), address])
    print(f"Alerts now go to {shown}. Try it with `exine alerts test`.")


@app.command("list")
def list_addresses(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show where alerts go."""
    from exine.runtime.station.service import alerts

    shown = [alerts.shown(x) or "Not an apprise URL" for x in alerts.read_addresses(data_dir)]
    print("\n".join(f"{number}  {text}" for number, text in enumerate(shown, 1)) or "None.")


@app.command()
def remove(number: int, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Remove an address, by its number in the list."""
    from exine.runtime.station.service import alerts

    addresses = alerts.read_addresses(data_dir)
    if not 1 <= number <= len(addresses):
        raise InputError(f"There is no address {number}. See `exine alerts list`.")
    alerts.write_addresses(data_dir, addresses[: number - 1] + addresses[number:])
    print(f"Address {number} is removed.")


@app.command("test")
def try_addresses(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Send a message to each address now."""
    from exine.runtime.station.service import alerts

    if not (addresses := alerts.read_addresses(data_dir)):
        raise InputError("There is no address yet. Use `exine alerts add`.")
    delivered = [alerts.deliver(each, ["This is a test. Alerts reach you."]) for each in addresses]
    if failed := [str(number) for number, is_sent in enumerate(delivered, 1) if not is_sent]:
        raise ExineError(f"Nothing could be delivered to address {', '.join(failed)}.")
    print("Delivered.")
