"""What is stored with a scan from files, and the correction of its placement."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sqlalchemy import bindparam, select, update

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.core.optics import Optics
from exine.core.settings import Settings
from exine.runtime.counts.tape import Piece
from exine.runtime.scan_files.placement import GivenPlacement, Placement, SlideFrame
from exine.runtime.store import journal, tables
from exine.runtime.store.audit.answers import CENTRE
from exine.runtime.store.database import Store, transaction
from exine.runtime.store.drums.slides import Slide, slide_by_id
from exine.runtime.store.scans.recording import RECT_TYPE
from exine.runtime.store.scans.scans import ScanRow, latest_scan
from exine.runtime.store.tables import audit_scans, candidates

_MOVE = update(candidates).where(candidates.c.id == bindparam("candidate_id"))


class FileConditions(Settings):
    """The settings of a scan from files. It resumes only with the same pictures and frame."""

    source: str
    fingerprint: str
    optics: Optics
    """Of the fields that are kept whole."""
    frame: SlideFrame
    size_px: tuple[int, int]
    overview_reduction: float
    is_movable: bool
    """False where the pictures' names or order placed them."""
    is_confirmed: bool
    """Whether a person gave the placement, or has checked the proposed one."""


@dataclass(frozen=True)
class StoredFileScan:
    row: ScanRow
    conditions: FileConditions
    placement: Placement
    overview_file: Path
    """A JPEG, unless it was purged."""


def overview_path(scan_id: int) -> str:
    return f"pictures/{scan_id}/overview.jpg"


def is_from_files(settings_json: str) -> bool:
    return "fingerprint" in json.loads(settings_json)


def stored_file_scan(store: Store, slide: Slide) -> StoredFileScan | None:
    """The slide's latest scan, if that is one from files."""
    row = latest_scan(store, slide.id)
    if row is None or not is_from_files(row.settings_json):
        return None
    conditions = FileConditions.model_validate_json(row.settings_json)
    placement = conditions.frame.placement(slide, conditions.optics.um_per_px)
    return StoredFileScan(row, conditions, placement, store.data_dir / overview_path(row.id))


def covered_share(fields: list[Rect], deposit: Rect) -> float:
    """How much of the deposit some fields on the slide cover."""
    inside = np.reshape(fields, (-1, 4)).clip(deposit[:2] * 2, deposit[2:] * 2)
    return min(1, float((inside[:, 2:] - inside[:, :2]).prod(axis=1).sum()) / deposit.area_mm2)


def place_deposit(
    store: Store, slide: Slide, given: GivenPlacement, *, by: journal.Signature
) -> tuple[Placement, float]:
    """Corrects the placement of a finished scan or, with nothing given, confirms it.

    No file is read: fields, grains and labels move together. Returns the placement, and the share
    of the deposit that the fields now cover. The rest is missing until the file is read again.
    """
    with transaction(store) as joined, joined.writing() as connection:
        stored = _correctable(joined, slide)
        then = stored.conditions
        placement = given.over(stored.placement, slide, then.optics.um_per_px)
        frame = SlideFrame.of(placement, slide, then.optics.um_per_px)
        frame = then.frame if frame.is_at(then.frame) else frame
        if not (share := covered_share(_fields(stored, frame), slide.deposit)):
            raise InputError(
                f"A deposit that {placement} lies outside all that was read of {then.source}.",
                command_hint="Check the corner and the direction, or scan with --again.",
            )
        if frame == then.frame and then.is_confirmed:
            return placement, share
        move_scan(joined, stored, frame, True)
        action = "confirm" if frame == then.frame else "correct"
        details = {"deposit": [str(stored.placement), str(placement)]}
        journal.log(connection, slide.site.id, by, action, f"slide {slide.name}", details)
        return placement, share


def follow_correction(store: Store, before: list[Slide]) -> list[str]:
    """Fits scans from files to their slides, which are given as they were before a correction.

    The logged direction becomes the picture's, between the same edges. Where the deposit now
    begins elsewhere on its piece, nobody has checked that edge. Returns a sentence for each such.
    """
    sentences = []
    for old in before:
        with store.reading() as connection:
            new = slide_by_id(connection, old.id)
        if not (old.piece and new.piece and (stored := stored_file_scan(store, old))):
            continue
        then, is_turned = stored.conditions, old.piece.is_reversed != new.piece.is_reversed
        frame, um_per_px = then.frame, then.optics.um_per_px
        # An unfinished scan may still be storing fields in its frame.
        if is_turned and stored.row.finished:
            given = GivenPlacement(is_reversed=new.piece.is_reversed if then.is_movable else None)
            frame = SlideFrame.of(given.over(stored.placement, old, um_per_px), new, um_per_px)
        is_shifted = not math.isclose(_lead_s(old.piece), _lead_s(new.piece), abs_tol=1)
        is_in_doubt = then.is_movable and (is_shifted or (is_turned and not stored.row.finished))
        if is_in_doubt or frame != then.frame:
            move_scan(store, stored, frame, then.is_confirmed and not is_in_doubt)
        if is_in_doubt:
            sentences.append(
                f"The deposit of {new.name} now {frame.placement(new, um_per_px)} in its file. "
                f"Confirm or correct that with `exine slide place {new.name}`."
            )
    return sentences


def move_scan(store: Store, stored: StoredFileScan, frame: SlideFrame, is_confirmed: bool) -> None:
    """Moves a scan's fields, grains and labels together."""
    then, scan_id = stored.conditions, stored.row.id
    optics = replace(then.optics, rotation_deg=frame.rotation_deg)
    now = then.model_copy(update={"frame": frame, "optics": optics, "is_confirmed": is_confirmed})
    rects = np.array(_fields(stored, frame), RECT_TYPE).tobytes()
    with transaction(store) as joined, joined.writing() as connection:
        scan = update(tables.scans).where(tables.scans.c.id == scan_id)
        connection.execute(scan.values(settings_json=now.model_dump_json(), field_rects=rects))
        if frame != then.frame:
            _move_candidates(joined, scan_id, then.frame, frame)


def _fields(stored: StoredFileScan, frame: SlideFrame) -> list[Rect]:
    return frame.fields_on_slide(json.loads(stored.row.plan_json)["fields"])


def _lead_s(piece: Piece) -> float:
    """The unexposed tape before the deposit."""
    return piece.span.start_s - piece.leading_edge_s


def _correctable(store: Store, slide: Slide) -> StoredFileScan:
    stored = stored_file_scan(store, slide)
    if stored is None:
        raise InputError(f"Slide {slide.name} was not scanned from a file.")
    if not stored.row.finished:
        raise InputError(f"The scan of slide {slide.name} is not finished yet.")
    if not stored.conditions.is_movable:
        raise InputError(f"The photographs of {slide.name} are placed by their folders or order.")
    return stored


def _move_candidates(store: Store, scan_id: int, then: SlideFrame, now: SlideFrame) -> None:
    columns = candidates.c["id", "x_mm", "y_mm", "width_um", "height_um"]
    with store.writing() as connection:
        rows = connection.execute(select(*columns).where(candidates.c.scan_id == scan_id)).all()
        table = np.array([tuple(row) for row in rows]).reshape(-1, 5)
        places_mm = now.to_slide_mm(then.to_source_mm(table[:, 1:3]))
        sizes_um = table[:, 3:][:, :: 1 if now.is_sideways == then.is_sideways else -1]
        moves = [
            {"candidate_id": row.id, **dict(zip(columns.keys()[1:], values, strict=True))}
            for row, values in zip(rows, np.hstack([places_mm, sizes_um]).tolist(), strict=True)
        ]
        if moves:
            connection.execute(_MOVE, moves)
        # An audit keeps its own copy of its candidates' places.
        audited = audit_scans.c.scan_id == scan_id
        for part in connection.execute(select(audit_scans).where(audited)).all():
            centres_mm = now.to_slide_mm(then.to_source_mm(np.frombuffer(part.centres_mm, CENTRE)))
            own = update(audit_scans).where(audited, audit_scans.c.audit_id == part.audit_id)
            connection.execute(own.values(centres_mm=centres_mm.astype(CENTRE.base).tobytes()))
