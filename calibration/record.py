"""What a calibration found, and its dated folders. The newest is in force; none is rewritten."""

import hashlib
import json
from collections.abc import Sequence
from datetime import timezone
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import AwareDatetime, Field

from exine.calibration.charts import EvidenceChart, save_charts
from exine.calibration.flat_field import FlatField
from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.core.files import write_synced
from exine.core.motion import Xyz
from exine.core.settings import MAX_SETTINGS_BYTES, Settings, validated

CALIBRATION_VERSION = 1
_VALUES, _FLAT = "calibration.json", "flat-field.png"
_AGAIN = "Run `exine calibrate`."


class OpticalSetup(Settings):
    """What a calibration holds for."""

    camera: str
    gain: int | None
    trigger: str
    objective: str
    lamp_brightness: float
    stage: str
    steps_per_mm: Xyz


class MeasuredSlot(Settings):
    guess_mm: Xyz
    """What the configuration said. If that changes, so has the holder."""
    origin_mm: Xyz


class Calibration(Settings):
    """A calibration's results. None is what the instrument cannot measure, or was not asked to."""

    version: int = CALIBRATION_VERSION
    measured_at: AwareDatetime
    setup: OpticalSetup
    um_per_px: float
    rotation_deg: float
    mirrored: bool
    frame_delay_ms: float | None
    readout_ms: float | None = None
    exposure_ms: float | None
    white_balance_k: int | None
    backlash_x_um: float
    backlash_y_um: float
    backlash_z_um: float
    settle_xy_ms: float
    settle_z_ms: float
    dust_specks: int
    clarity: float | None = None
    """The fine detail of a particle in focus, which each scan must come near."""
    flat_sha256: str
    micrometer_um_per_px: float | None = Field(None, gt=0)
    slots: dict[int, MeasuredSlot] = Field(default_factory=dict)


class SavedCalibration(NamedTuple):
    calibration: Calibration
    folder: Path

    def flat_field(self) -> FlatField:
        path = self.folder / _FLAT
        data = np.frombuffer(path.read_bytes() if path.exists() else b"", np.uint8)
        flat = cv2.imdecode(data, cv2.IMREAD_COLOR) if len(data) else None
        if flat is None or fingerprint(flat[..., ::-1]) != self.calibration.flat_sha256:
            raise InputError(f"{path} is missing or damaged. {_AGAIN}")
        return FlatField(cv2.cvtColor(flat, cv2.COLOR_BGR2RGB))


def fingerprint(flat: Picture) -> str:
    return hashlib.sha256(flat.tobytes()).hexdigest()


def read_latest(history_dir: Path) -> SavedCalibration | None:
    if not (folders := _numbered(history_dir)):
        return None
    path = folders[max(folders)] / _VALUES
    try:
        with path.open("rb") as file:
            values = json.loads(file.read(MAX_SETTINGS_BYTES))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}. {_AGAIN}") from None
    if isinstance(values, dict) and values.get("version") != CALIBRATION_VERSION:
        raise InputError(f"{path} is not of version {CALIBRATION_VERSION}. Upgrade exine.")
    return SavedCalibration(validated(Calibration, values, path), path.parent)


def save(
    history_dir: Path, calibration: Calibration, flat: FlatField, charts: Sequence[EvidenceChart]
) -> SavedCalibration:
    history_dir.mkdir(parents=True, exist_ok=True)
    # Numbered, since a Jetson without a battery may wake up in the past.
    number = max(_numbered(history_dir), default=0) + 1
    folder = (
        history_dir / f"{number:04}_{calibration.measured_at.astimezone(timezone.utc):%Y-%m-%d}"
    )
    with TemporaryDirectory(prefix=".", dir=history_dir) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        save_charts(charts, draft)
        contents = {
            _VALUES: calibration.model_dump_json(indent=2).encode(),
            _FLAT: cv2.imencode(".png", flat.flat[..., ::-1])[1].tobytes(),
        }
        for name, data in contents.items():
            write_synced(draft / name, data)
        draft.rename(folder)
    return SavedCalibration(calibration, folder)


def _numbered(history_dir: Path) -> dict[int, Path]:
    return {
        int(folder.name[:4]): folder for folder in sorted(history_dir.glob("[0-9]" * 4 + "_*/"))
    }
