"""Puts the journal's entries into words."""

from typing import Any, NamedTuple

from exine.runtime.store.journal import JournalEntry
from exine.runtime.store.sites import Site

_VERBS = {
    "add": "Added",
    "audit": "Drew an audit of",
    "cancel": "Cancelled the",
    "check": "Looked through a",
    "confirm": "Confirmed where the tape lies on",
    "correct": "Corrected",
    "count": "Entered a count by eye of",
    "import": "Imported",
    "label": "Labelled grains of",
    "load": "Moved",
    "remove": "Removed",
    "rename": "Had the model name anew the",
    "restore": "Restored",
    "retract": "Retracted a",
    "scan": "Began a scan of",
    "set": "Set the",
    "stop": "Took off",
    "uncheck": "Opened again a",
    "undo": "Undid labels on",
    "withdraw": "Withdrew",
}
# The details that tell a reader something, each with its words and unit. The rest are bookkeeping.
_DETAILS = {
    "added": ("New values", ""),
    "air_m3": ("Air", " m³"),
    "area_mm2": ("Area", " mm²"),
    "at_s": ("Read", ""),
    "candidates": ("Candidates", ""),
    "day_start_hour": ("Days' start", " h"),
    "deposit": ("Place of the tape", ""),
    "description": ("Description", ""),
    "drawn": ("Drawn", ""),
    "end_s": ("End", ""),
    "flow_l_min": ("Flow", " L/min"),
    "flows_l_min": ("Flow", " L/min"),
    "grains": ("Grains", ""),
    "height_m": ("Height", " m"),
    "height_mm": ("Height", " mm"),
    "is_reversed": ("Direction", ""),
    "label": ("Label", ""),
    "latitude": ("Latitude", "°"),
    "longitude": ("Longitude", "°"),
    "meter": ("Meter", ""),
    "model_identity": ("Model", ""),
    "more_of": ("More of the day", ""),
    "name": ("Name", ""),
    "note": ("Note", ""),
    "piece": ("Piece", ""),
    "reader": ("Reader", ""),
    "reading in force": ("Reading in force", ""),
    "replaced": ("Replaced values", ""),
    "start_mark_mm": ("Start mark", " mm"),
    "start_s": ("Start", ""),
    "stop_s": ("Stop", ""),
    "taxa": ("Taxa", ""),
    "timezone": ("Time zone", ""),
    "values": ("Values", ""),
    "width_mm": ("Width", " mm"),
}
_WITH_OLD_AND_NEW = "correct", "load", "rename"


class Wording(NamedTuple):
    deed: str
    details: str


def in_words(entry: JournalEntry, site: Site) -> Wording:
    has_pairs = entry.action in _WITH_OLD_AND_NEW
    sentences = [
        _change(key, value[0], value[1], site) if has_pairs else _fact(key, value, site)
        for key, value in entry.details.items()
        if entry.action != "confirm"
    ]
    verb = _VERBS.get(entry.action, entry.action.capitalize())
    return Wording(f"{verb} {entry.subject}", " ".join(filter(None, sentences)))


def _fact(key: str, value: Any, site: Site) -> str:
    if key == "label" and value is None:
        return "Handed back to the model."
    if value in (None, "", []) or (key in ("start_mark_mm", "replaced") and not value):
        return ""
    if key == "slot":
        return f"Put in slot {value}."
    if key == "pump_off":
        return "The pump was off." if value else ""
    return f"{_DETAILS[key][0]}: {_value(key, value, site)}." if key in _DETAILS else ""


def _change(key: str, old: Any, new: Any, site: Site) -> str:
    if key == "slot":
        if new is None:
            return "Taken out of the holder." if old is None else f"Taken out of slot {old}."
        return f"Put in slot {new}." if old in (None, new) else f"From slot {old} to slot {new}."
    if key in ("site_id", "drum_id"):
        return f"Assigned to another {key.removesuffix('_id')}."
    if key == "stop_s" and new is None:
        return f"Put back on the trap, as if not stopped on {_value(key, old, site)}."
    if key not in _DETAILS:
        return ""
    if old in (None, "", []):
        return _fact(key, new, site)
    words, was = _DETAILS[key][0], _value(key, old, site)
    if new in (None, "", []):
        return f"{words} removed: it was {was}."
    return f"{words} changed from {was} to {_value(key, new, site)}."


def _value(key: str, value: Any, site: Site) -> str:
    if key.endswith("_s"):
        return f"{site.clock.local(value):%-d %b %Y, %H:%M}"
    if key == "is_reversed":
        return "reversed" if value else "forward"
    if key == "grains":
        return str(len(value))
    items = value if isinstance(value, list) else [value]
    text = ", ".join(f"{it:.10g}" if isinstance(it, float) else str(it) for it in items)
    return text + _DETAILS[key][1]
