"""An audit's pictures as files, for answering it without the web page."""

from pathlib import Path

from exine.runtime.store.audit.audits import drawn_audit
from exine.runtime.store.database import Store
from exine.runtime.store.scans import pictures


def save_audit_pictures(store: Store, drum: str, folder: Path) -> int:
    """Of what is left. A file's name does not give away the model's label."""
    audit = drawn_audit(store, drum)
    folder.mkdir(parents=True, exist_ok=True)
    saved = 0
    for grain_id in audit.unanswered:
        if crops := pictures.read_appearance(store, grain_id).crops:
            (folder / f"grain-{grain_id}.jpg").write_bytes(pictures.encode(crops))
            saved += 1
    for scan_id, number in audit.unchecked:
        if (picture := pictures.read_field_picture(store, scan_id, number)) is not None:
            (folder / f"field-{scan_id}-{number}.jpg").write_bytes(pictures.encode([picture]))
            saved += 1
    return saved
