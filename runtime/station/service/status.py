"""Puts what is on the state into the status that others read."""

import logging
import time

from exine.runtime.station.control.status import STOPPING_FAULTS, Fault, Phase, StationStatus
from exine.runtime.station.service.service_state import ServiceSnapshot, ServiceState

log = logging.getLogger(__name__)


def station_status(state: ServiceState) -> StationStatus:
    now = state.now
    task, retry_at_s = now.task, now.retry_at_s
    with state.persistent.locked() as saved:
        faults = list(saved.faults.values())
    waiting = [each.name for each in state.holder.waiting if not task or each.id != task.slide.id]
    slide_left_s = holder_left_s = None
    if task and task.field_s and task.total and task.done:
        slide_left_s = task.field_s * (task.total - task.done)
        holder_left_s = slide_left_s + task.field_s * task.total * len(waiting)
    phase, detail = _phase(state, now, faults)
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
        set_aside=state.holder.set_aside,
        faults=faults,
        retry_in_s=None if retry_at_s is None else max(0, retry_at_s - time.monotonic()),
        position_mm=list(now.position_mm) if now.position_mm else None,
        is_simulated=now.is_simulated,
    )


def holder_finished_news(state: ServiceState, status: StationStatus) -> dict[str, str]:
    """News for the alerts, once for each holder that is finished."""
    with state.persistent.locked() as saved:
        is_finished = state.holder.loaded and not (status.slide or state.holder.waiting)
        if not (saved.is_holder_news_due and is_finished):
            return {}
        saved.is_holder_news_due = False
    aside = [each.slide for each in status.set_aside]
    done = [slide.name for slide in state.holder.loaded if slide.name not in aside]
    text = f"The holder is finished. Scanned: {', '.join(done) or 'none'}."
    text += f" Set aside: {', '.join(aside)}." if aside else ""
    log.info(text)
    return {text: text}


def _phase(state: ServiceState, now: ServiceSnapshot, faults: list[Fault]) -> tuple[Phase, str]:
    # A station is called paused only once it has come to rest, since hands go in next.
    if (hold := state.hold) and not now.task:
        return hold.phase, f"{hold.why} The station waits for the Start command."
    if now.lacks_room and not now.task:
        return "paused", "The disk is nearly full."
    for fault in reversed(faults):
        if fault.kind in STOPPING_FAULTS:
            return "fault", fault.what
    if task := now.task:
        return "scanning", f"Slide {task.slide.name} in slot {task.slide.slot}."
    if not now.station:
        return "idle", "Starting."
    if state.holder.waiting:
        return "idle", "The holder has changed. The scan is about to begin."
    return "idle", "The holder is finished." if state.holder.loaded else "The holder is empty."
