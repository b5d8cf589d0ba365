"""Where a jog, a step of focus or a stored grain puts the stage."""

from sqlalchemy import select

from exine.core.errors import InputError
from exine.core.motion import Xyz
from exine.runtime.scan_files.stored import is_from_files
from exine.runtime.station.control.commands import Command
from exine.runtime.station.instrument import Instrument
from exine.runtime.station.scan.slide_scan import ScanConditions
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import slide_by_id
from exine.runtime.store.tables import candidates, scans


def target_mm(command: Command, at_mm: Xyz | None, instrument: Instrument, store: Store) -> Xyz:
    """Where a command puts the stage, if in reach. The first jog starts mid-way in slot 1."""
    if command.action == "show-grain":
        target = _grain_mm(command.grain_id, instrument, store)
    else:
        x_mm, y_mm, z_mm = at_mm or instrument.config.slot(1).middle_mm
        target = Xyz(x_mm + command.x_mm, y_mm + command.y_mm, z_mm + command.z_um / 1000)
    instrument.positioner.check_reach(target, "That")
    return target


def _grain_mm(grain_id: int, instrument: Instrument, store: Store) -> Xyz:
    query = select(*candidates.c["x_mm", "y_mm", "z_um"], *scans.c["slide_id", "settings_json"])
    with store.reading() as connection:
        found = query.join_from(candidates, scans).where(candidates.c.id == grain_id)
        if not (grain := connection.execute(found).first()):
            raise InputError(f"There is no grain {grain_id}.")
        slide = slide_by_id(connection, grain.slide_id)
    if is_from_files(grain.settings_json):
        raise InputError("That grain was read from a file, so its place on the stage is unknown.")
    if slide.slot is None:
        raise InputError(f"That grain is on slide {slide.name}, which is not in the holder.")
    now = instrument.config.slot(slide.slot)
    then = ScanConditions.model_validate_json(grain.settings_json).slot
    z_mm = grain.z_um / 1000 + now.z_mm - then.z_mm
    return Xyz(now.x_mm + grain.x_mm, now.y_mm + grain.y_mm, z_mm)
