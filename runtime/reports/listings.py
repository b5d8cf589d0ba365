"""What the store holds, as flat records with local times, for tables and JSON."""

from dataclasses import asdict
from typing import Any, TypeAlias

from exine.core.errors import InputError
from exine.runtime.counts.clock import HOUR_S
from exine.runtime.counts.tape import Piece
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drum_log import DrumLog
from exine.runtime.store.drums.drums import Drum
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.scans.rescans import scan_progress
from exine.runtime.store.scans.scans import CandidateRow, recorded_fields, scan_candidates
from exine.runtime.store.sites import Site

Record: TypeAlias = dict[str, Any]


def site_record(site: Site) -> Record:
    return {key: value for key, value in vars(site).items() if key != "id"}


def drum_record(drum: Drum) -> Record:
    return {
        "name": drum.name,
        "site": drum.site.name,
        "start": _time(drum.site, drum.start_s),
        "stop": _time(drum.site, drum.stop_s),
        "hours": None if drum.stop_s is None else round((drum.stop_s - drum.start_s) / HOUR_S, 2),
        "start_mark_mm": drum.start_mark_mm,
    }


def drum_details(log: DrumLog) -> dict[str, list[Record]]:
    drum, site = log.drum, log.drum.site
    numbers = range(0 if drum.stop_s is None else drum.tape.piece_count)
    return {
        "drum": [drum_record(drum)],
        "pieces": [
            {"piece": piece.number, **_times(site, *piece.span), "mm": piece.deposit.width_mm}
            for piece in (Piece(drum.tape, number) for number in numbers)
        ],
        "flows": [_log_record(site, flow) for flow in log.flows],
        "incidents": [_log_record(site, incident) for incident in log.incidents],
    }


def grain_records(store: Store, slide: Slide) -> list[Record]:
    """The candidates behind the slide's figures, rejected ones too."""
    progress = scan_progress(store, slide.id)
    if progress is None:
        raise InputError(f"Slide {slide.name} has not been scanned.")
    fields = recorded_fields(store, progress.scan_id)
    read = {field.index for field in fields if field.unreadable_because is None}
    found = scan_candidates(store, progress.scan_id)
    return [_grain_record(slide, each) for each in found if each.owner_field in read]


def history_records(store: Store, site: Site) -> list[Record]:
    return [with_local_times(site, asdict(entry)) for entry in journal.history(store, site.id)]


def slide_record(store: Store, slide: Slide) -> Record:
    """The record of a slide of tape, or of a timed sample."""
    progress = scan_progress(store, slide.id)
    record: Record = {"name": slide.name, "site": slide.site.name}
    if slide.piece is None:
        record |= {"air_m3": slide.air_m3 if slide.site.is_real else None}
        record |= {"width_mm": slide.deposit.width_mm, "height_mm": slide.deposit.height_mm}
    else:
        record |= {"drum": slide.drum, "piece": slide.piece.number}
        record |= {"direction": "reversed" if slide.piece.is_reversed else "forward"}
    scan = "none" if progress is None else "finished" if progress.finished else "unfinished"
    return record | _times(slide.site, *slide.span) | {"slot": slide.slot, "scan": scan}


def _grain_record(slide: Slide, grain: CandidateRow) -> Record:
    return {
        "id": grain.id,
        "label": grain.label,
        "by": "person" if grain.is_reviewed else "model",
        "score": round(grain.score, 3),
        "x_mm": round(grain.x_mm, 4),
        "y_mm": round(grain.y_mm, 4),
        "size_um": round(max(grain.width_um, grain.height_um), 1),
        "time": _time(slide.site, slide.piece.time_s(grain.x_mm) if slide.piece else None),
    }


def _log_record(site: Site, entry: object) -> Record:
    return with_local_times(site, {key: it for key, it in vars(entry).items() if key != "drum_id"})


def with_local_times(site: Site, record: Record) -> Record:
    readable: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            value = with_local_times(site, value)
        elif key.endswith("_s"):
            value = (
                [_time(site, s) for s in value] if isinstance(value, list) else _time(site, value)
            )
        readable[key.removesuffix("_s")] = value
    return readable


def _times(site: Site, start_s: float, end_s: float) -> Record:
    return {"start": _time(site, start_s), "end": _time(site, end_s)}


def _time(site: Site, seconds: float | None) -> str | None:
    return None if seconds is None else site.clock.local(seconds).isoformat(timespec="minutes")
