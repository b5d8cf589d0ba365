"""Drawn tape as other instruments save it, and a detector that is never wrong about it."""

from dataclasses import dataclass, replace
from datetime import timedelta

import cv2
import numpy as np
import tifffile

from exine.core.labels import UNIDENTIFIED
from exine.runtime.pollen.interface import Classification, Detections
from exine.runtime.scan_files.opening import open_source
from exine.runtime.scan_files.placement import GivenPlacement
from exine.runtime.station.scan.from_files.file_scan import FileScan
from exine.runtime.store import sites
from exine.runtime.store.drums import drums, mounting
from support.bench import START
from support.commands import InProcess

GLASS, GRAIN, DUST = (214, 212, 216), (200, 40, 150), (70, 70, 70)
GRAIN_UM = 28


class PerfectModel:
    """Finds every patch of a grain's colour."""

    identity, embedding_network, taxa = "perfect", "perfect", ()

    def detect(self, picture, um_per_px):
        is_red = cv2.subtract(picture[..., 0], picture[..., 1]) > 80
        stats = cv2.connectedComponentsWithStats(is_red.view(np.uint8))[2][1:, :4].astype(float)
        return Detections(
            np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]), np.ones(len(stats))
        )

    def classify(self, pictures, candidates, um_per_px):
        return [Classification(UNIDENTIFIED, 1.0, np.zeros(2, np.float32)) for _ in pictures]

    def is_one_grain(self, pictures, groups, um_per_px):
        return [False] * len(pictures)


@dataclass(frozen=True)
class DrawnTape:
    """Some hours of deposit on glass. `seen_mm` is how much of its width the picture shows."""

    hours: int = 3
    seen_mm: float = 1.2
    um_per_px: float = 2.0
    corner_mm: tuple = (0.7, -5.0)
    turn_deg: float = 0.0
    is_reversed: bool = False
    seed: int = 0

    @property
    def size_px(self):
        return tuple(
            round(mm * 1000 / self.um_per_px) for mm in (2 * self.hours + 1.4, self.seen_mm)
        )

    @property
    def given(self):
        corner_px = self.to_px(np.zeros((1, 2)))[0].tolist()
        return GivenPlacement(tuple(corner_px), self.turn_deg, self.is_reversed)

    def to_px(self, tape_mm):
        """From millimetres since the start and across the deposit."""
        x, y = tape_mm.T
        x, turn = 2 * self.hours - x if self.is_reversed else x, np.radians(self.turn_deg)
        turned = np.column_stack(
            [x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn)]
        )
        return (turned + self.corner_mm) * 1000 / self.um_per_px

    def _scatter(self, per_mm2, rim_um, stream):
        """Places that lie apart, clear of the picture's edge and by 3 um of each full hour."""
        rng = np.random.default_rng([self.seed, stream])
        grid = np.mgrid[0 : 2 * self.hours : 0.05, 0:14:0.05].reshape(2, -1).T
        places = grid[rng.random(len(grid)) < per_mm2 * 0.0025 * (0.5 + grid[:, 0] // 2 % 3 / 2)]
        places = places + rng.uniform(0.003, 0.018, places.shape)
        at_px, rim_px = self.to_px(places), rim_um / self.um_per_px
        return places[((at_px > rim_px) & (at_px < np.subtract(self.size_px, rim_px))).all(axis=1)]

    @property
    def grains_mm(self):
        return self._scatter(20, 25, 0)

    def truth(self, is_counted=slice(None)):
        return np.bincount(
            (self.grains_mm[is_counted, 0] // 2).astype(int), minlength=self.hours
        ).tolist()

    def picture(self):
        picture = np.full((*self.size_px[::-1], 3), GLASS, np.uint8)
        things = (self._scatter(100, 0, 1), 8, DUST), (self.grains_mm, GRAIN_UM, GRAIN)
        for places_mm, size_um, colour in things:
            for centre in np.rint((self.to_px(places_mm) - 0.5) * 16).astype(int).tolist():
                cv2.circle(picture, centre, round(size_um * 8 / self.um_per_px), colour, -1, 8, 4)
        return picture

    def but(self, **changes):
        return replace(self, **changes)


def write_pyramid(path, picture, um_per_px, **options):
    layout = {"tile": (128, 128), "compression": "jpeg", "metadata": None, **options}
    scale = {"resolution": (1e4 / um_per_px,) * 2, "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(picture, **layout, **scale)
        small = cv2.resize(picture, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        tiff.write(small, subfiletype=1, **layout)
    return path


def ome_scale(um_per_px):
    return {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px}


def cut_fields(picture, um_per_px, side_px=300, step_px=255):
    """Overlapping pictures that cover all of one, each with its corner in micrometres."""
    height, width = picture.shape[:2]
    lefts, tops = ([*range(0, px - side_px, step_px), px - side_px] for px in (width, height))
    return [
        (picture[y : y + side_px, x : x + side_px], x * um_per_px, y * um_per_px)
        for y in tops
        for x in lefts
    ]


def log_slide(store, hours=3, start=START, is_reversed=False):
    sites.add_site(store, "roof", "UTC")
    stop = start + timedelta(hours=hours)
    drums.add_drum(store, "roof", start, stop, name="W1", flows_l_min=[10], accept_odd=True)
    return mounting.add_slide(store, "W1", 0, is_reversed=is_reversed)


def prepare(store, slide, path, given=(), *, threads=1, again=False, **opening):
    source, given = open_source(path, slide, **opening), GivenPlacement(*given)
    return FileScan(store, slide, source, PerfectModel(), given, again=again, threads=threads)


def hourly(store, step="1h"):
    """The total's rows from the slide's start to the last that has any status but `no-sample`."""
    day = START.date()
    report = f"report counts --site roof --step {step} --taxon total --from {day} --to {day}"
    rows = InProcess(store.data_dir).json(report)["intervals"]
    return [row for row in rows if row["status"] != "no-sample"]


def counts(store):
    return [row["count"] for row in hourly(store)]
