"""What was found on one slide, as outlines, a table, a picture and a page."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TypeAlias

from PIL import Image

from exine.core.errors import InputError
from exine.core.spreadsheets import as_text
from exine.runtime.glomeruli.check_page import check_page
from exine.runtime.glomeruli.checksum_mark import is_untouched, write_marked
from exine.runtime.glomeruli.detector import FoundGlomeruli
from exine.runtime.glomeruli.geojson import as_geojson
from exine.runtime.glomeruli.imagescope import as_imagescope
from exine.runtime.glomeruli.outlines import INFORMATIVE_DIAMETER_UM, Outline
from exine.runtime.glomeruli.pictures import overview
from exine.runtime.glomeruli.settings import GlomerulusSettings
from exine.runtime.glomeruli.tissue import Tissue

Row: TypeAlias = dict[str, str | float | None]

SUMMARY_COLUMNS = (
    "slide",
    "count",
    "count_100um",
    "tissue_mm2",
    "density_per_mm2",
    "mean_area_um2",
    "mean_diameter_um",
    "um_per_px",
    "model",
    "least_score",
    "least_diameter_um",
    "familiar_share",
    "warning",
)
_LOST = "This slide is unlike what the model has learnt. Do not rely on the count."
_GLOMERULUS_COLUMNS = ("slide", "number", "x_px", "y_px", "area_um2", "diameter_um", "score")


@dataclass(frozen=True)
class SlideResult:
    tissue: Tissue
    findings: FoundGlomeruli
    model: str
    settings: GlomerulusSettings

    @property
    def glomeruli(self) -> list[Outline]:
        return self.findings.glomeruli

    def summary(self) -> Row:
        """Without glomeruli there is no mean."""
        slide, tissue_mm2, count = self.tissue.slide, self.tissue.area_mm2, len(self.glomeruli)
        areas = [each.area_um2(slide.um_per_px) for each in self.glomeruli]
        diameters = [each.diameter_um(slide.um_per_px) for each in self.glomeruli]
        values: tuple[str | float | None, ...] = (
            slide.path.name,
            count,
            sum(each >= INFORMATIVE_DIAMETER_UM for each in diameters),
            round(tissue_mm2, 3),
            round(count / tissue_mm2, 3),
            round(fmean(areas)) if count else None,
            round(fmean(diameters), 1) if count else None,
            round(slide.um_per_px, 5),
            self.model,
            self.settings.least_score,
            self.settings.least_diameter_um,
            self.findings.familiar_share,
            _LOST if self.findings.is_lost else None,
        )
        return dict(zip(SUMMARY_COLUMNS, values, strict=True))

    def rows(self) -> list[Row]:
        slide, rows = self.tissue.slide, []
        for number, each in enumerate(self.glomeruli, 1):
            values: tuple[str | float | None, ...] = (
                slide.path.name,
                number,
                round(each.polygon.centroid.x),
                round(each.polygon.centroid.y),
                round(each.area_um2(slide.um_per_px)),
                round(each.diameter_um(slide.um_per_px), 1),
                each.score and round(each.score, 3),
            )
            rows.append(dict(zip(_GLOMERULUS_COLUMNS, values, strict=True)))
        return rows


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {key: as_text(it) if isinstance(it, str) else it for key, it in row.items()}
        )
    # A file's name need not be valid UTF-8.
    path.write_bytes(text.getvalue().encode("utf-8", "replace"))


def write_glomeruli_csv(path: Path, result: SlideResult) -> None:
    write_csv(path, _GLOMERULUS_COLUMNS, result.rows())


def _write_summary(path: Path, result: SlideResult) -> None:
    write_csv(path, SUMMARY_COLUMNS, [result.summary()])


def _write_geojson(path: Path, result: SlideResult) -> None:
    write_marked(path, as_geojson(result.glomeruli, result.tissue.slide.um_per_px))


def _write_xml(path: Path, result: SlideResult) -> None:
    write_marked(path, as_imagescope(result.glomeruli, result.tissue.slide.um_per_px))


def _write_overview(path: Path, result: SlideResult) -> None:
    Image.fromarray(overview(result.tissue, result.glomeruli)).save(path)


def _write_page(path: Path, result: SlideResult) -> None:
    """Whole or not at all, since the slide is read on the way and may be damaged."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(check_page(result.tissue, result.findings, result.summary()))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


WRITERS: Mapping[str, Callable[[Path, SlideResult], None]] = {
    ".geojson": _write_geojson,
    ".json": _write_geojson,
    ".xml": _write_xml,
    ".csv": _write_summary,
    ".jpg": _write_overview,
    ".png": _write_overview,
    ".html": _write_page,
}


def check_destination(path: Path, slide: Path) -> None:
    """Outlines that somebody drew or corrected are never replaced, and neither is the slide."""
    if not path.exists():
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name another file for the result.")
    if slide.exists() and path.samefile(slide):
        raise InputError(f"{path} is the slide itself. Name another file for the result.")
    if WRITERS[path.suffix.lower()] in (_write_geojson, _write_xml) and not is_untouched(path):
        raise InputError(
            f"{path} holds annotations that exine did not write, or that were changed since. "
            "Move it away, or name another --out."
        )
