"""Pictures of a scan's last fields, by which it finds its place after the stage has homed again.

Limit switches repeat only to tens of micrometres, which would double or lose grains at the seam.
The scan's footing is kept beside them.
"""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from exine.calibration.flat_field import FlatField
from exine.calibration.landmarks import Landmark, correlation, detail, reduction, small_grey
from exine.calibration.light import defocused
from exine.calibration.rig import Rig, spiral
from exine.core.arrays import Floats, Picture
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.runtime.station.scan.proof import Footing
from exine.runtime.station.scan.views import StackView

_KEPT = 3
_DAMAGED = BadZipFile, EOFError, ValueError, KeyError
_REACH_UM = 60.0
_SPACING_UM = 3.0
_LEAST_CONTRAST = 3.5
_SAME_PLACE_SHARE = 0.9
_CLOSE_MM = 0.02
_UNLIT_SHARE = 0.5
_MARGIN = 0.15
# Under this, the stage's own scatter is larger than what a correction would gain.
_NEGLIGIBLE_MM = 0.001


class PlaceLostError(DeviceError):
    """No bookmark was found again."""


class Bookmark(NamedTuple):
    grey: Picture
    x_mm: float
    y_mm: float
    """On the slide."""
    z_um: float


class Bookmarks:
    def __init__(self, data_dir: Path, scan_id: int) -> None:
        self._folder = data_dir / "bookmarks" / str(scan_id)
        self._written = 0

    def keep(self, anchor: StackView) -> None:
        """Saves a bookmark, unsynced: if a power cut spoils the newest, the others serve."""
        place = *anchor.centre_mm, anchor.spots[0, 2]
        self._save(str(self._written % _KEPT), {"grey": anchor.grey, "place": place})
        self._written += 1

    def keep_footing(self, footing: Footing) -> None:
        facts = {"fields": footing.fields, "clarities": footing.clarities}
        self._save("footing", footing.anchor._asdict() | facts)

    def footing(self) -> Footing | None:
        with suppress(FileNotFoundError, *_DAMAGED), np.load(self._folder / "footing.npz") as saved:
            anchor = StackView(*(saved[name][()] for name in StackView._fields))
            return Footing(anchor, saved["fields"], tuple(saved["clarities"].tolist()))
        return None

    def go_back_to(self, footing: Footing) -> None:
        """Forgets the later bookmarks, whose places may be wrong."""
        for path in self._folder.glob("[0-9].npz"):
            path.unlink()
        self.keep(footing.anchor)

    def _save(self, name: str, arrays: dict[str, Any]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / "draft.npz"
        np.savez(draft, **arrays)
        draft.replace(self._folder / f"{name}.npz")

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def find_origin_mm(
        self, rig: Rig, flat: FlatField | None, origin_mm: Xyz, slide_name: str
    ) -> Xyz:
        """Where the slide's corner now is. With nothing to go by, it is where it was."""
        is_lost = False
        for bookmark in self._read():
            x_mm, y_mm = origin_mm.x + bookmark.x_mm, origin_mm.y + bookmark.y_mm
            was_mm = Xyz(x_mm, y_mm, bookmark.z_um / 1000)
            if (then := _legible_view(rig, flat, bookmark.grey, was_mm)) is None:
                continue
            if (shift_mm := _shift_mm(rig, then, was_mm)) is not None:
                if np.hypot(*shift_mm) < _NEGLIGIBLE_MM:
                    return origin_mm
                return Xyz(*np.add(origin_mm, (*shift_mm, 0)).tolist())
            is_lost = True
        if is_lost:
            raise PlaceLostError(
                f"The last fields of {slide_name} are not where they were, so its scan cannot go "
                "on. Check the lamp, that the optics are clean, that each motor moves its "
                "carriage, and that this slide is in its slot. If it has been moved, scan it "
                "anew.",
                command_hint=f"`exine scan --again {slide_name}` starts over.",
            )
        return origin_mm

    def _read(self) -> Iterator[Bookmark]:
        paths = self._folder.glob("[0-9].npz")
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
            with suppress(*_DAMAGED), np.load(path) as arrays:
                yield Bookmark(arrays["grey"], *arrays["place"].tolist())


def _legible_view(rig: Rig, flat: FlatField | None, grey: Picture, was_mm: Xyz) -> Floats | None:
    """The old picture without the instrument's marks, unless it shows little more than noise."""
    rig.move(defocused(rig, was_mm))
    blank = rig.still()
    rig.blank = small_grey(blank)
    then = detail(grey, small_grey(flat.corrected(blank)) if flat else rig.blank)
    contrast = Landmark.richest(then, _MARGIN).patch.std()
    is_unlit = blank.mean() < _UNLIT_SHARE * grey.mean()
    # Without light nothing can be judged, and the search must fail rather than be skipped.
    return then if is_unlit or contrast > _LEAST_CONTRAST * rig.view().std() else None


def _shift_mm(rig: Rig, then: Floats, was_mm: Xyz) -> Floats | None:
    optics, landmark = rig.settings.optics, Landmark.richest(then, _MARGIN)

    def look(from_mm: Xyz) -> tuple[Xyz, bool] | None:
        """Where the old picture's middle seems to be, and whether the whole view agrees."""
        from_mm = rig.within_travel(from_mm)
        planes = rig.stack(from_mm, _REACH_UM, _SPACING_UM)
        views = [rig.detail(small_grey(plane.picture)) for plane in planes]
        found = [(match, at) for at, view in enumerate(views) if (match := landmark.find(view))]
        if not found:
            return None
        match, at = max(found, key=lambda each: each[0].score)
        moved_px = match.at_px - landmark.at_px
        moved_mm = optics.px_to_mm @ moved_px * reduction(optics.width_px)
        # Noise and defocus keep even the next plane from being quite alike.
        attainable = correlation(views[at], views[at - 1 if at else 1])
        is_same = _overlap_correlation(then, views[at], moved_px) > _SAME_PLACE_SHARE * attainable
        middle_mm = Xyz(*np.add(from_mm, (*moved_mm, 0)).tolist())
        return middle_mm, is_same and bool(np.hypot(*moved_mm) < _CLOSE_MM)

    width_mm, height_mm = optics.window_mm
    for from_mm in spiral(was_mm, (width_mm / 2, height_mm / 2), 1):
        # One round grain is much like another, so the whole picture must agree from up close.
        if (glimpse := look(from_mm)) and (close := look(glimpse[0])) and close[1]:
            return np.asarray(np.subtract(close[0], was_mm)[:2])
    return None


def _overlap_correlation(then: Floats, now: Floats, moved_px: Floats) -> float:
    (x, y), (height, width) = moved_px.round().astype(int), then.shape
    before = then[max(0, -y) : height - max(0, y), max(0, -x) : width - max(0, x)]
    return correlation(before, now[max(0, y) : height + min(0, y), max(0, x) : width + min(0, x)])
