"""Which file is to be read for a slide, and how far that has come. It outlives the process."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from exine.core.files import replace_durably
from exine.core.settings import Settings
from exine.runtime.scan_files.placement import Placement

Step = Literal["opening", "placing", "reading", "stopped"]


class DepositLayout(Settings):
    """What a person needs in order to place the deposit over an overview."""

    size_px: tuple[int, int]
    um_per_px: float
    placement: Placement
    doubt: str | None = None


class Order(Settings):
    slide_id: int
    file: str
    """Its name in the watched folder."""
    step: Step = "opening"
    version: str = ""
    """Of the file, when it was opened."""
    um_per_px: float | None = None
    insist: bool = False
    step_mm: float | None = None
    again: bool = False
    is_unattended: bool = False
    layout: DepositLayout | None = None
    is_confirmed: bool = False
    message: str = ""
    starts: int = 0
    """How often the step was begun without getting on. A file may crash its decoder."""

    @property
    def is_due(self) -> bool:
        return self.step in ("opening", "reading")

    def but(self, **changes: Any) -> "Order":
        return self.model_copy(update=changes)


class OrderBook:
    """One order for each slide, as small files in the data folder."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "file-scans"

    def of(self, slide_id: int) -> Order | None:
        with suppress(FileNotFoundError, ValidationError):
            return Order.model_validate_json((self._folder / f"{slide_id}.json").read_bytes())
        return None

    def all(self) -> list[Order]:
        ids = sorted(int(it.stem) for it in self._folder.glob("*.json") if it.stem.isdecimal())
        return [order for order in map(self.of, ids) if order]

    def save(self, order: Order) -> Order:
        self._folder.mkdir(exist_ok=True)
        replace_durably(self._folder / f"{order.slide_id}.json", order.model_dump_json())
        return order

    def remove(self, slide_id: int) -> None:
        (self._folder / f"{slide_id}.json").unlink(missing_ok=True)
        self.overview_file(slide_id).unlink(missing_ok=True)

    def overview_file(self, slide_id: int) -> Path:
        return self._folder / f"{slide_id}.jpg"
