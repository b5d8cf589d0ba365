"""Writes a station's labelled crops, with their table, for another station to learn from."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
from sqlalchemy import func, select

from exine.core.errors import InputError
from exine.export.crop_table import TABLE_NAME, CropRow, write_crop_table
from exine.export.station_data import reference_labels
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.review.teachings import reviews
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.store.tables import candidates, journal, label_decisions, scans, slides


def export_crops(
    store: Store, out: Path, references: Sequence[tuple[str, str]] = ()
) -> tuple[list[CropRow], int]:
    """Writes a new folder or zip file, whole or not at all.

    It holds what people labelled, and the grains of each reference, a slide with its taxon.
    Returns the table's rows, and how many grains were left out because their pictures are gone.
    """
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists. Name a new folder or zip file.")
    labels = {row.id: row.person_label for row in reviews(store)}
    for slide, taxon in references:
        labels |= reference_labels(store, slide, taxon)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".exine-") as scratch:
        draft = Path(scratch, "crops")
        draft.mkdir()
        rows = _write_crops(store, labels, draft)
        if not rows:
            raise InputError(
                f"Nobody has labelled a grain whose picture is kept in {store.data_dir}."
            )
        write_crop_table(draft / TABLE_NAME, rows)
        if out.suffix.lower() == ".zip":
            draft = Path(shutil.make_archive(str(draft), "zip", draft))
        draft.replace(out.resolve())
    return rows, len(labels) - len(rows)


def _write_crops(store: Store, labels: Mapping[int, str], folder: Path) -> list[CropRow]:
    newest_decision = (
        select(func.max(label_decisions.c.journal_id))
        .where(label_decisions.c.candidate_id == candidates.c.id)
        .correlate(candidates)
        .scalar_subquery()
    )
    is_signed = (journal.c.id == newest_decision) & candidates.c.person_label.is_not(None)
    origin = select(slides.c.name, journal.c.who, scans.c.is_simulated).select_from(
        candidates.join(scans).join(slides).outerjoin(journal, is_signed)
    )
    rows = []
    for grain_id, label in sorted(labels.items()):
        try:
            crop, um_per_px = sharpest_crop(store, grain_id)
        except StoreError:
            continue
        with store.reading() as connection:
            slide, who, is_simulated = connection.execute(
                origin.where(candidates.c.id == grain_id)
            ).one()
        name = f"grain-{grain_id}.png"
        _, png = cv2.imencode(".png", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR))
        (folder / name).write_bytes(png.tobytes())
        rows.append(CropRow(name, label, um_per_px, slide, who or "", grain_id, is_simulated))
    return rows
