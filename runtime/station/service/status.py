"""Puts what is on the desk into the state that others read."""

import logging
import time

from exine.runtime.station.control.status import STOPPING_FAULTS, Fault, Phase, StationStatus
from exine.runtime.station.service.service_state import ScanTask, ServiceState

log = logging.getLogger(__name__)


def station_status(desk: ServiceState) -> StationStatus:
    task, retry_at_s, position_mm = desk.task, desk.retry_at_s, desk.position_mm
    with desk.memory.notes() as notes:
        faults = list(notes.faults.values())
    waiting = [each.name for each in desk.holder.waiting if not task or each.id != task.slide.id]
    slide_left_s = holder_left_s = None
    if task and task.field_s and task.total and task.done:
        slide_left_s = task.field_s * (task.total - task.done)
        holder_left_s = slide_left_s + task.field_s * task.total * len(waiting)
    phase, detail = _phase(desk, task, faults)
    return StationStatus(
        phase=phase,
        detail=detail,
        slide=task.slide.name if task else None,
        slot=task.slide.slot if task else None,
        fields_done=task.done if task else None,
        fields_total=task.total if task else None,
        slide_left_s=slide_left_s,
        holder_left_s=holder_left_s,
        waiting=waiting,
        set_aside=desk.holder.set_aside,
        faults=faults,
        retry_in_s=None if retry_at_s is None else max(0, retry_at_s - time.monotonic()),
        position_mm=list(position_mm) if position_mm else None,
        is_simulated=desk.is_simulated,
    )


def holder_finished_news(desk: ServiceState, state: StationStatus) -> dict[str, str]:
    """News for the alerts, once for each holder that is finished."""
    with desk.memory.notes() as notes:
        is_finished = desk.holder.loaded and not (state.slide or desk.holder.waiting)
        if not (notes.owes_word_of_holder and is_finished):
            return {}
        notes.owes_word_of_holder = False
    aside = [each.slide for each in state.set_aside]
    done = [slide.name for slide in desk.holder.loaded if slide.name not in aside]
    text = f"The holder is finished. Scanned: {', '.join(done) or 'none'}."
    text += f" Set aside: {', '.join(aside)}." if aside else ""
    log.info(text)
    return {text: text}


def _phase(desk: ServiceState, task: ScanTask | None, faults: list[Fault]) -> tuple[Phase, str]:
    # A station is called paused only once it has come to rest, since hands go in next.
    if (hold := desk.hold) and not task:
        return hold.phase, f"{hold.why} The station waits for the Start command."
    if desk.lacks_room and not task:
        return "paused", "The disk is nearly full."
    for fault in reversed(faults):
        if fault.kind in STOPPING_FAULTS:
            return "fault", fault.what
    if task:
        return "scanning", f"Slide {task.slide.name} in slot {task.slide.slot}."
    if not desk.bench:
        return "idle", "Starting."
    if desk.holder.waiting:
        return "idle", "The holder has changed. The scan is about to begin."
    return "idle", "The holder is finished." if desk.holder.loaded else "The holder is empty."
