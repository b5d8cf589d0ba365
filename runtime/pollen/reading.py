"""Reads microscopes' picture files. Each is read whole, or refused with its name and the cause."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from natsort import natsorted, ns

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.runtime.pollen.formats import tiff, video
from exine.runtime.pollen.formats.limits import MAX_STACK_BYTES, RawPlane, check_size
from exine.runtime.pollen.formats.ome_sets import one_of_each_set
from exine.runtime.pollen.formats.still import decode_still

STILL_SUFFIXES = {".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
SUFFIXES = video.SUFFIXES | STILL_SUFFIXES
_CAMERA_BITS = (8, 10, 12, 14, 16)
_MOST_DRAWN = 0.25
_UNLIT_PEAK, _BLOCK_PX, _LEAST_CONTRAST = 2**12 - 1, 8, 0.15

Job = TypeVar("Job")
Loaded = TypeVar("Loaded")


def picture_files(folder: Path, suffixes: Container[str] = SUFFIXES) -> list[Path]:
    """The pictures and videos directly in a folder, `2z` before `10z`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    found = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()
    )
    return natsorted(found, key=lambda path: path.stem, alg=ns.IGNORECASE)


def subfolders(path: Path) -> list[Path]:
    """The folders in one, `2` before `10`, without those that an operating system adds."""
    inside = path.iterdir() if path.is_dir() else ()
    found = sorted(it for it in inside if it.is_dir() and not it.name.startswith((".", "__")))
    return natsorted(found, key=lambda it: it.name, alg=ns.IGNORECASE)


def read_picture(path: Path) -> Picture:
    planes = read_stack(path)
    if len(planes) > 1:
        raise InputError(f"{path} holds {len(planes)} planes, where one picture is wanted.")
    return planes[0]


def read_stack(path: Path) -> list[Picture]:
    """The planes of a picture, a multi-page TIFF, a video or a folder, all of one size."""
    files = one_of_each_set(picture_files(path)) if path.is_dir() else [path]
    planes: list[RawPlane] = []
    for file in files:
        try:
            for index, plane in enumerate(_decode(file)):
                if index and len(files) > 1:
                    raise ValueError("it is a stack by itself, not one plane of its folder")
                planes.append(plane)
                _check_newest(planes)
        except Exception as error:  # Decoders raise every kind of error at a damaged file.
            cause = error.strerror if isinstance(error, OSError) and error.strerror else error
            raise InputError(f"Cannot read {file}: {str(cause).rstrip('.')}.") from error
    if not planes:
        raise InputError(f"{path} holds no picture.")
    return _as_pictures(planes, path)


def read_ahead(read: Callable[[Job], Loaded], jobs: Sequence[Job]) -> Iterator[tuple[Job, Loaded]]:
    """Yields each job with `read(job)`. A thread reads the next while the caller works."""
    with ThreadPoolExecutor(1, "reader") as reader:
        coming = [reader.submit(read, job) for job in jobs[:1]]
        for index, job in enumerate(jobs):
            coming += [reader.submit(read, later) for later in jobs[index + 1 : index + 2]]
            yield job, coming.pop(0).result()


def _decode(path: Path) -> Iterable[RawPlane]:
    size = path.stat().st_size
    if not size:
        raise ValueError("the file is empty")
    if size > MAX_STACK_BYTES:
        raise ValueError(f"it is over the limit of {MAX_STACK_BYTES / 1e9:g} GB a stack")
    if path.suffix.lower() in video.SUFFIXES:
        return video.decode_video(path)
    if tiff.is_tiff(path):
        return tiff.decode_tiff(path)
    return [decode_still(path.read_bytes())]


def _check_newest(planes: list[RawPlane]) -> None:
    (height, width), (first_height, first_width) = planes[-1].shape[:2], planes[0].shape[:2]
    if (height, width) != (first_height, first_width):
        raise ValueError(
            f"plane {len(planes)} is {width} x {height} pixels, "
            f"but the stack's first is {first_width} x {first_height}"
        )
    check_size(width, height, len(planes))


def _as_pictures(planes: list[RawPlane], path: Path) -> list[Picture]:
    colours = [without_alpha(plane) for plane in planes]
    peaks = [_peak(plane) for plane in colours if plane.dtype != np.uint8]
    peak = float(np.max(peaks, initial=0))
    if not peak < 2 ** _CAMERA_BITS[-1]:
        raise InputError(
            f"Cannot read {path}: its values reach {peak:g}, which is no 16-bit number."
        )
    peak = lit_peak(peak, colours)
    return [as_rgb(as_8_bits(plane, peak)) for plane in colours]


def _peak(plane: RawPlane) -> float:
    """How bright the picture is, without hot pixels, or a scale bar drawn in 16-bit white."""
    values = plane[::4, ::4] * 1.0
    is_drawn = values == 2 ** _CAMERA_BITS[-1] - 1
    return float(np.quantile(values[~is_drawn] if is_drawn.mean() < _MOST_DRAWN else values, 0.99))


def lit_peak(peak: float, planes: Sequence[RawPlane]) -> float:
    """Values under 256 in a 16-bit file are 8-bit data only if they show something.

    Otherwise they are an unlit camera's offset and noise, and the peak of a lit one is returned.
    """
    if peak >= 2**8 or any(plane.dtype != np.uint16 for plane in planes):
        return peak
    blocks = (cv2.blur(plane, (_BLOCK_PX, _BLOCK_PX)) for plane in planes)
    shows = any(np.ptp(it, axis=(0, 1)).max() > _LEAST_CONTRAST * peak for it in blocks)
    return peak if shows else _UNLIT_PEAK


def without_alpha(plane: RawPlane) -> RawPlane:
    if plane.ndim == 2:
        return plane
    colour = plane[..., :3] if plane.shape[2] >= 3 else plane[..., :1]
    # Cameras fill an unused fourth channel with one value. A cut-out's varies, and hides black.
    if plane.shape[2] in (2, 4) and np.ptp(alpha := plane[..., -1:].astype(np.float32)):
        white = alpha.max()
        colour = (white + (colour - white) * alpha / white).astype(plane.dtype)
    return colour if colour.shape[2] == 3 else colour[..., 0]


def as_8_bits(plane: RawPlane, stack_peak: float) -> RawPlane:
    """Files seldom state the camera's depth, but a bright field fills over a quarter of it."""
    if plane.dtype == np.uint8:
        return plane
    if plane.dtype.kind in "bf" and stack_peak < 4:  # White is 1, which flat-fielding overshoots.
        return np.asarray(np.rint((plane * 255.0).clip(0, 255)), np.uint8)
    bits = next(bits for bits in _CAMERA_BITS if stack_peak < 2**bits)
    return np.asarray((plane.astype(np.int32) >> (bits - 8)).clip(0, 255), np.uint8)


def as_rgb(plane: RawPlane) -> Picture:
    plane = np.ascontiguousarray(plane)
    return cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB) if plane.ndim == 2 else plane
