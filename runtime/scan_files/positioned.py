"""Fields whose files hold their stage positions: OME-TIFF, and what Micro-Manager writes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tifffile import TiffFile

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.runtime.pollen.formats.limits import check_size
from exine.runtime.pollen.formats.tiff import is_tiff
from exine.runtime.pollen.slide_files.damage import check_whole, naming_damage
from exine.runtime.pollen.slide_files.ome import ome_images
from exine.runtime.pollen.slide_files.tiff_planes import TiffPlanes, TiffSamples
from exine.runtime.scan_files.picture_set import PlacedPicture

_FRAME_TAG = "MicroManagerMetadata"
_Frame = tuple[dict[str, Any], Path, TiffSamples]


def positioned_pictures(files: Sequence[Path]) -> list[PlacedPicture]:
    """The fields in some files, or none unless the first file states a position."""
    found: dict[tuple[float, float], PlacedPicture] = {}
    frames: list[_Frame] = []
    described: set[Path] = set()
    for path in files:
        if path.resolve() in described:
            continue
        with naming_damage(path):
            own_frames, pictures = _contents(path, described) if is_tiff(path) else ([], [])
        if not (own_frames or pictures):
            if found or frames:
                raise InputError(f"{path} states no stage position, as the files before it do.")
            return []
        frames += own_frames
        for picture in pictures:
            if found.setdefault(picture.centre_um, picture) is not picture:
                return _refuse_repeats(picture, len(found))
    with naming_damage(files[0]):
        return [*found.values(), *_stacks(frames)]


def _refuse_repeats(picture: PlacedPicture, distinct: int) -> list[PlacedPicture]:
    """A camera without a stage may state one position for every picture."""
    if distinct == 1:
        return []
    x_um, y_um = picture.centre_um
    raise InputError(f"{picture.path} repeats another field's position, {x_um:g}, {y_um:g} um.")


def _contents(path: Path, described: set[Path]) -> tuple[list[_Frame], list[PlacedPicture]]:
    """Micro-Manager's frames, or else OME's images. Adds all their files to `described`."""
    with TiffFile(path) as tiff:
        check_whole(tiff)
        if _FRAME_TAG in tiff.pages.first.tags:
            pages = [it.aspage() for it in tiff.pages]
            return [(it.tags[_FRAME_TAG].value, path, TiffSamples(it)) for it in pages], []
        if "XPositionUm" in (info := (tiff.imagej_metadata or {}).get("Info", "")):
            return [(json.loads(info), path, TiffSamples(tiff.pages.first))], []
        images, pictures = ome_images(tiff), []
        if not any(image.position_um for image in images):
            return [], []
        if len(images) != len(tiff.series):
            raise InputError(f"Some of the files that {path} belongs with are missing.")
        largest = max(series.keyframe.size for series in tiff.series)
        for image, series in zip(images, tiff.series, strict=True):
            if series.keyframe.size == largest:
                if image.position_um is None:
                    raise InputError(f"Field {series.name} of {path} states no stage position.")
                planes = TiffPlanes.of_series(series)
                described.update(it.resolve() for it in planes.files)
                read = partial(_read, planes.files[0], planes)
                pictures.append(
                    PlacedPicture(planes.files[0], read, image.position_um, image.plane_spacing_um)
                )
        return [], pictures


def _stacks(frames: Sequence[_Frame]) -> list[PlacedPicture]:
    """Micro-Manager's frames, joined into one stack for each position."""
    if len({_labels(notes, "Channel", "channel") for notes, *_ in frames}) > 1:
        raise InputError(f"{frames[0][1]} holds several channels. Save the bright field by itself.")
    # By name where there is one, since an encoder's reading wavers between a position's planes.
    by_name: dict[str, list[_Frame]] = defaultdict(list)
    for frame in frames:
        name = _labels(frame[0], "PositionIndex", "PositionName", "position", "row", "column")
        by_name[name or repr(_place_um(frame[0]))].append(frame)
    pictures = []
    for stack in by_name.values():
        stack.sort(key=lambda frame: _stage_um(frame[0], "Z") or 0)
        (lowest, path, _), highest = stack[0], stack[-1][0]
        if (place_um := _place_um(lowest)) is None:
            if len(by_name) == 1:
                return []
            raise InputError(f"{path} holds several fields, and not the stage position of each.")
        depth_um = (_stage_um(highest, "Z") or 0) - (_stage_um(lowest, "Z") or 0)
        read = partial(_read, path, TiffPlanes([[samples] for *_, samples in stack]))
        spacing_um = depth_um / (len(stack) - 1) if depth_um else None
        pictures.append(PlacedPicture(path, read, place_um, spacing_um))
    return pictures


def _labels(notes: dict[str, Any], *keys: str) -> str:
    """NDTiff files keep a frame's indices under Axes, and leave the older keys at 0."""
    known = notes | notes.get("Axes", {})
    return " ".join(str(known[key]) for key in keys if key in known)


def _stage_um(notes: dict[str, Any], axis: str) -> float | None:
    stated = notes.get(f"{axis}PositionUm", notes.get(f"{axis}Position_um_Intended"))
    return None if stated is None else float(stated)


def _place_um(notes: dict[str, Any]) -> tuple[float, float] | None:
    x_um, y_um = _stage_um(notes, "X"), _stage_um(notes, "Y")
    return None if x_um is None or y_um is None else (x_um, y_um)


def _read(path: Path, planes: TiffPlanes) -> list[Picture]:
    size_px = planes.width_px, planes.height_px
    with naming_damage(path):
        check_size(*size_px, planes.count)
        return [planes.read(plane, 0, 0, *size_px).pixels for plane in range(planes.count)]
