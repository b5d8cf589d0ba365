"""Measures scans from files, with the shipped model.

deposit  Time, memory and kept pictures for a deposit in one plane of JPEG tiles at 0.25 um/px.
         It repeats a real, dirty field. --share is how much of the 14 mm is written.
day      A drawn day in three formats, also reversed and slanted, against the truth of each hour.
joined   The real test photographs, joined into one file, against what `exine count` finds.
"""

import argparse
import math
import resource
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile

import exine
from exine.core.geometry import Rect
from exine.core.optics import Optics
from exine.firmware_bridge.virtual.drawn_slide import DrawnSlide, SlideRecipe
from exine.runtime.pollen.legibility import RIM_UM
from exine.runtime.pollen.reading import picture_files, read_picture
from exine.runtime.reports.counts import stream_intervals
from exine.runtime.store import sites
from exine.runtime.store.database import Store
from exine.runtime.store.drums import drums, mounting
from measuring import run_exine

START = datetime(2026, 4, 6, tzinfo=timezone.utc)
TILE_PX, MIDDLE_MM = 256, (24, 7)
FLAT_TAPE = {"height_um": 0, "rise_along_um": 0, "rise_across_um": 0, "wave_um": 0}


def scan(source, scratch, *options):
    """Scans a day's slide into a new data folder. Returns its cost, its hours and that folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    with Store(folder) as store:
        sites.add_site(store, "roof", "UTC")
        drums.add_drum(store, "roof", START, START + timedelta(days=1), name="W", accept_odd=True)
        mounting.add_slide(store, "W", 0)
        cost = run_exine("scan", "W-0", "--from", source, "--data-dir", folder, *options)
        days = {"first_day": START.date(), "last_day": START.date()}
        hours = stream_intervals(store, "roof", "1h", **days, taxa=["total"])
        return cost, list(hours), folder


def write_tiff(path, levels, um_per_px):
    """`levels` holds, for each reduction, its shape and its pixels or encoded tiles."""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for reduction, (shape, data) in levels.items():
            tiff.write(
                data,
                shape=shape,
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                subfiletype=int(reduction > 1),
                resolution=(1e4 / um_per_px / reduction,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
    return path


def write_pyramid(path, picture, um_per_px):
    small = cv2.resize(picture, None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA)
    return write_tiff(path, {1: (picture.shape, picture), 16: (small.shape, small)}, um_per_px)


def repeated_tiles(patch, reduction, height_px, width_px):
    small = cv2.resize(
        patch, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA
    )
    count, shape = len(small) // TILE_PX, (height_px // reduction, width_px // reduction, 3)
    tiles = [
        [
            simplejpeg.encode_jpeg(it.copy(), 85, colorsubsampling="420")
            for it in np.hsplit(row, count)
        ]
        for row in np.vsplit(small, count)
    ]
    rows, columns = (math.ceil(px / TILE_PX) for px in shape[:2])
    return shape, (tiles[y % count][x % count] for y in range(rows) for x in range(columns))


def write_deposit(path, data, height_px, width_px):
    field = read_picture(picture_files(data / "pollen/stacks/fossil-9-planes")[4])
    patch = np.pad(field[:1024, :1024], ((0, 3072), (0, 3072), (0, 0)), "symmetric")
    levels = {it: repeated_tiles(patch, it, height_px, width_px) for it in (1, 4, 16)}
    write_tiff(path.with_suffix(".part"), levels, 0.25).rename(path)


def deposit(arguments, scratch):
    height_px, width_px = round(56_000 * arguments.share), 192_000
    path = (arguments.keep or scratch) / f"deposit-{height_px}.tif"
    if not path.exists():
        write_deposit(path, arguments.data, height_px, width_px)
    cost, hours, folder = scan(path, scratch, "--corner-px", "0,0", "--threads", 2)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    kept_mb = sum(it.stat().st_size for it in folder.glob("pictures/*/*")) / 1e6
    print(
        f"{height_px * width_px / 1e9:.2f} gigapixels in {path.stat().st_size / 1e6:.0f} MB, "
        f"{sum(it.area_mm2 for it in hours):.1f} mm2 read, {sum(it.count for it in hours)} grains\n"
        f"{cost.seconds:.0f} s on two threads, {used.ru_utime + used.ru_stime:.0f} s of processor "
        f"time, {cost.peak_mb:.0f} MB of memory, {kept_mb:.0f} MB of pictures kept, "
        f"database {(folder / 'exine.sqlite').stat().st_size / 1e6:.0f} MB"
    )


def drawn_planes(slide, optics, heights_um):
    """A strip through the middle of the deposit, drawn a millimetre at a time."""
    planes = np.empty((len(heights_um), optics.height_px, optics.width_px, 3), np.uint8)
    piece = replace(optics, width_px=round(1000 / optics.um_per_px))
    for left in range(0, optics.width_px, piece.width_px):
        middle_px = np.array([left + piece.width_px / 2, optics.height_px / 2])
        centre_mm = tuple(optics.to_slide_mm(middle_px, MIDDLE_MM).tolist())
        sprites = slide.sprites_near(Rect(*centre_mm, *centre_mm).grown(0.55))
        for plane, z_um in zip(planes, heights_um, strict=True):
            frame = np.full((piece.height_px, piece.width_px, 3), 205, np.uint8)
            for sprite in sprites:
                sprite.darken(frame, piece, centre_mm, z_um)
            plane[:, left : left + piece.width_px] = frame
    return planes


def write_fields(path, picture, um_per_px):
    """A row of fields that overlap by 100 um, as one OME-TIFF with their positions."""
    height_px, width_px = picture.shape[:2]
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for x in [*range(0, width_px - height_px, height_px - 200), width_px - height_px]:
            place = {"PositionX": [x * um_per_px], "PositionY": [0]}
            metadata = {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px, "Plane": place}
            tiff.write(picture[:, x : x + height_px], compression="jpeg", metadata=metadata)
    return path


def day(arguments, scratch):
    slide, um_per_px = DrawnSlide(SlideRecipe(seed=arguments.seed, tape=FLAT_TAPE)), 0.5
    grains_mm = np.array([(it.x_mm, it.y_mm) for it in slide.grains_in(Rect(0, 5, 48, 9))])
    for slant_deg, direction in (0, "forward"), (2, "reversed"):
        is_reversed = direction == "reversed"
        optics = Optics(100_000, 1200, um_per_px, 180 * is_reversed - slant_deg)
        planes = drawn_planes(slide, optics, (0, 4, 8))
        x_px, y_px = optics.to_picture_px(np.array([0, 14 * is_reversed]), MIDDLE_MM)
        placed = f"--corner-px={x_px:.1f},{y_px:.1f}", "--turn-deg", slant_deg
        stack = scratch / "stack.ome.tif"
        sizes = {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px, "PhysicalSizeZ": 4}
        layout = {"tile": (TILE_PX, TILE_PX), "compression": "jpeg"}
        tifffile.imwrite(stack, planes, **layout, metadata={"axes": "ZYXS", **sizes})
        for path, rim_um in {
            write_pyramid(scratch / "pyramid.tif", planes[1], um_per_px): 0,
            stack: 0,
            write_fields(scratch / "fields.ome.tif", planes[1], um_per_px): RIM_UM,
        }.items():
            rows_um = optics.to_picture_px(grains_mm, MIDDLE_MM)[:, 1] * um_per_px
            seen = grains_mm[(rows_um >= rim_um) & (rows_um < 600 - rim_um)]
            truth = np.bincount((seen[:, 0] // 2).astype(int), minlength=24)
            counted = np.array(
                [it.count for it in scan(path, scratch, *placed, "--direction", direction)[1]]
            )
            within = np.abs(counted - truth) <= np.maximum(1, 0.02 * truth)
            print(
                f"{path.name}, {direction}, {slant_deg} degrees: {counted.sum()} of {truth.sum()}, "
                f"{within.sum()} hours within one grain or 2 %: {(counted - truth).tolist()}",
                flush=True,
            )


def joined(arguments, scratch):
    files = picture_files(arguments.data / "pollen/fields/test")
    pictures = [read_picture(path) for path in files]
    counter = exine.GrainCounter(0.21)
    found = sum(len(counter.count([picture])) for picture in pictures)
    path = write_pyramid(scratch / "joined.tif", np.hstack(pictures), 0.21)
    _, hours, _ = scan(path, scratch, "--corner-px", "0,0")
    print(f"count finds {found}, and the scan {sum(it.count or 0 for it in hours)}")


if __name__ == "__main__":
    measures = {it.__name__: it for it in (deposit, day, joined)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--data", type=Path, help="the folder of real pictures")
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the deposit's file")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.data is None and given.measure != "day":
        parser.error("this measure needs --data")
    with tempfile.TemporaryDirectory() as folder:
        measures[given.measure](given, Path(folder))
