"""Decodes a focus sweep that was saved as a video."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from exine.runtime.pollen.formats.limits import RawPlane, check_size
from exine.runtime.pollen.formats.still import decode_still

_RAW_SUFFIXES = frozenset({".mjpeg", ".mjpg"})
SUFFIXES = _RAW_SUFFIXES | {".avi", ".mkv", ".mov", ".mp4"}
_UNDECODED = -1

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Quiet: our errors name the file.


def decode_video(path: Path) -> Iterator[RawPlane]:
    with path.open("rb") as file:
        header = os.pread(file.fileno(), 8, 0)
        if header[:4] == b"RIFF" and int.from_bytes(header[4:], "little") > path.stat().st_size:
            raise ValueError("the video is cut short")
        # By descriptor, because FFmpeg reads protocols and patterns into a file's name.
        video = cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        try:
            yield from _frames(video, has_header=path.suffix.lower() not in _RAW_SUFFIXES)
        finally:
            video.release()


def _frames(video: cv2.VideoCapture, *, has_header: bool) -> Iterator[RawPlane]:
    if not video.isOpened():
        raise ValueError("it is damaged, or is no video")
    promised = int(video.get(cv2.CAP_PROP_FRAME_COUNT)) if has_header else 1
    width, height = video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT)
    check_size(int(width), int(height), promised)
    codec = int(video.get(cv2.CAP_PROP_FOURCC)).to_bytes(4, "little", signed=True).upper()
    # FFmpeg paints over a damaged JPEG frame, so those are decoded as stills.
    is_mjpeg = codec in (b"MJPG", b"JPEG") or not has_header
    if is_mjpeg:
        video.set(cv2.CAP_PROP_FORMAT, _UNDECODED)
    count = 0
    while (frame := video.read()[1]) is not None:
        yield decode_still(frame.tobytes()) if is_mjpeg else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        count += 1
    if count < promised:
        raise ValueError(f"the video is cut short: {count} of {promised} frames are there")
