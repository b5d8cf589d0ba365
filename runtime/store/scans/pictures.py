"""The picture files beside the database. A row refers to one only after it is on the disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simplejpeg
from sqlalchemy import Connection, select, union

from exine.core.arrays import Floats, Picture
from exine.core.errors import InputError
from exine.core.files import flush, write_synced
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.tables import appearances, candidates, fields

_JPEG_QUALITY = 85
EMBEDDING_TYPE = np.dtype("<f2")


@dataclass(frozen=True)
class Appearance:
    crops: tuple[Picture, ...]
    sharpest_crop: int
    crop_um_per_px: float
    crop_spacing_um: float
    embedding: Floats


def encode(planes: Sequence[Picture]) -> bytes:
    """One JPEG with the planes one below the other, so that they share a header."""
    if not planes:
        return b""
    strip = np.ascontiguousarray(np.concatenate(planes))
    return bytes(simplejpeg.encode_jpeg(strip, _JPEG_QUALITY, colorsubsampling="420"))


def write_durably(store: Store, relative_path: str, data: bytes) -> None:
    path = store.data_dir / relative_path
    _make_folder(path.parent)
    write_synced(path, data)
    flush(path.parent)


def read_appearance(store: Store, candidate_id: int) -> Appearance:
    query = select(appearances).where(appearances.c.candidate_id == candidate_id)
    with store.reading() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise InputError(f"There is no grain {candidate_id}.")
    crops = []
    if row.crop_count:
        crops = np.split(_read(store, row.path, row.offset_bytes, row.size_bytes), row.crop_count)
    embedding = np.frombuffer(row.embedding, EMBEDDING_TYPE).astype(np.float32)
    return Appearance(
        tuple(crops), row.sharpest_crop, row.crop_um_per_px, row.crop_spacing_um, embedding
    )


def sharpest_crop(store: Store, grain_id: int) -> tuple[Picture, float]:
    """A grain's sharpest crop, and its scale in micrometres per pixel."""
    appearance = read_appearance(store, grain_id)
    if not appearance.crops:
        raise InputError(f"No picture of grain {grain_id} is kept.")
    return appearance.crops[appearance.sharpest_crop], appearance.crop_um_per_px


def read_field_picture(store: Store, scan_id: int, index: int) -> Picture | None:
    """The whole fused field, if it is one of those that were kept."""
    is_field = (fields.c.scan_id == scan_id) & (fields.c.number == index)
    with store.reading() as connection:
        path = connection.scalar(select(fields.c.picture_path).where(is_field))
    return None if path is None else _read(store, path)


def has_all_pictures(store: Store, connection: Connection, scan_id: int) -> bool:
    crops = select(appearances.c.path).join(candidates).where(appearances.c.size_bytes > 0)
    whole = select(fields.c.picture_path).where(fields.c.picture_path.is_not(None))
    paths = union(
        crops.where(candidates.c.scan_id == scan_id), whole.where(fields.c.scan_id == scan_id)
    )
    return all((store.data_dir / path).exists() for path in connection.scalars(paths).all())


def _read(store: Store, relative_path: str, offset: int = 0, size: int = -1) -> Picture:
    path = store.data_dir / relative_path
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return np.asarray(simplejpeg.decode_jpeg(file.read(size), strict=True))
    except (OSError, ValueError, IndexError) as error:
        raise StoreError(
            f"The picture {path} is missing or damaged, or was purged to make room. "
            "No count needs it."
        ) from error


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        flush(folder.parent)
