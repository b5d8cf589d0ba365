"""Reads annotation files, and pairs them with their slides."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely

from exine.core.errors import InputError
from exine.runtime.glomeruli.checksum_mark import is_untouched
from exine.runtime.glomeruli.classes import listing, names_under, of_classes
from exine.runtime.glomeruli.geojson import parse_geojson
from exine.runtime.glomeruli.imagescope import parse_imagescope
from exine.runtime.glomeruli.outlines import Outline, polygons
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide, slide_files

PARSERS = {".geojson": parse_geojson, ".json": parse_geojson, ".xml": parse_imagescope}
MAX_BYTES = 100_000_000
MAX_DIAMETER_UM = 1000.0
"""The widest outline allowed: three times as wide as a large glomerulus."""
_SPECK_UM = 50.0
_SAVED_TOGETHER_S = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnnotatedSlide:
    """A slide on which every glomerulus is outlined."""

    slide: WholeSlide
    glomeruli: list[Outline]


def read_outlines(path: Path) -> list[Outline]:
    """An object of several separate parts gives an outline for each, and its copies give none."""
    if path.suffix.lower() not in PARSERS:
        raise InputError(f"{path} is no annotation file: those end in {', '.join(PARSERS)}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB of annotations.")
    try:
        objects = list(PARSERS[path.suffix.lower()](path.read_bytes()))
    except KeyError as error:
        raise InputError(f"Cannot read the annotations in {path}: it lacks {error}.") from error
    except (ValueError, RecursionError, OverflowError, shapely.errors.ShapelyError) as error:
        raise InputError(f"Cannot read the annotations in {path}: {error}.") from error
    if marks := sum(not area.area for _, area in objects):
        if marks == len(objects):
            raise InputError(f"{path} holds only points and lines. Glomeruli need outlines.")
        log.warning("%s: %d points and lines enclose nothing, and are left out.", path, marks)
    outlines = (Outline(part, label) for label, area in objects for part in polygons(area))
    return list(dict.fromkeys(outlines))


def _annotation_files(slides: Sequence[Path], folder: Path) -> list[Path]:
    """For `a.svs`, the file `a.geojson` or `a.svs.geojson`, else the same in .json or .xml."""
    by_name = defaultdict(list)
    for suffix in PARSERS:
        for path in sorted(folder.iterdir()):
            if path.suffix.lower() == suffix:
                by_name[path.stem.casefold()].append(path)
    found: dict[Path, Path] = {}
    for slide in slides:
        stem = slide.stem.casefold()
        files = (
            by_name[slide.name.casefold()] or by_name[stem] or by_name[stem.removesuffix(".ome")]
        )
        if not files:
            raise InputError(
                f"{slide.name} has no annotations: {folder} lacks {slide.stem}.geojson or .xml. "
                "For a slide without glomeruli, write [] into that GeoJSON file."
            )
        if found.setdefault(files[0], slide) != slide:
            raise InputError(f"{files[0]} fits both {found[files[0]].name} and {slide.name}.")
        for other in files[1:]:
            if other.stat().st_mtime > files[0].stat().st_mtime + _SAVED_TOGETHER_S:
                log.warning("%s is read, although %s is newer.", files[0], other.name)
    return list(found)


def read_annotated_slides(
    folder: Path, um_per_px: float | None = None, classes: Sequence[str] = ()
) -> list[AnnotatedSlide]:
    """Reads a folder's slides with their outlines. Every file is checked before work begins."""
    paths = slide_files(folder)
    files = _annotation_files(paths, folder)
    slides = [WholeSlide(path, um_per_px) for path in paths]
    drawn = list(map(read_outlines, files))
    if missing := [name for name in classes if not names_under(name, drawn)]:
        raise InputError(f"No outline has the class {missing[0]!r}. There are: {listing(drawn)}.")
    annotated = []
    for slide, file, outlines in zip(slides, files, of_classes(drawn, classes), strict=True):
        glomeruli = list(_on_slide(outlines, slide, file))
        _check_sizes(glomeruli, slide, file)
        if glomeruli and is_untouched(file):
            log.warning("%s is just as exine wrote it. Were its corrections saved elsewhere?", file)
        annotated.append(AnnotatedSlide(slide, glomeruli))
    return annotated


def _check_sizes(glomeruli: Sequence[Outline], slide: WholeSlide, source: Path) -> None:
    """A region that was drawn around glomeruli must not pass for one."""
    advice = "Give regions and tufts another class, and choose with --class."
    widest_um = max((each.diameter_um(slide.um_per_px) for each in glomeruli), default=0)
    if widest_um > MAX_DIAMETER_UM:
        raise InputError(
            f"{source} has an outline {widest_um:.0f} um across, which is no glomerulus. "
            f"Check the slide's scale. {advice}"
        )
    areas = [each.polygon for each in glomeruli if each.diameter_um(slide.um_per_px) > _SPECK_UM]
    index = shapely.STRtree(areas)
    for area in areas:
        around = (it for it in index.geometries[index.query(area)] if it is not area)
        if any(it.intersection(area).area > 0.9 * area.area for it in around):
            raise InputError(
                f"{source} has an outline inside another, at ({area.centroid.x:.0f}, "
                f"{area.centroid.y:.0f}). Outline each glomerulus once. {advice}"
            )


def read_found(
    folder: Path, slides: Sequence[WholeSlide], classes: Sequence[str] = ()
) -> list[list[Outline]]:
    """What a program found on each slide. It may have its own name for a glomerulus."""
    files = _annotation_files([slide.path for slide in slides], folder)
    found = list(map(read_outlines, files))
    named = [name for name in classes if names_under(name, found)]
    return [
        list(_on_slide(*each)) for each in zip(of_classes(found, named), slides, files, strict=True)
    ]


def _on_slide(outlines: Sequence[Outline], slide: WholeSlide, source: Path) -> Iterator[Outline]:
    """A line may stray over the slide's edge, and is cut there. Half an outline may not."""
    frame = shapely.box(0, 0, slide.width_px, slide.height_px)
    for each in outlines:
        inside = each.polygon if frame.covers(each.polygon) else each.polygon.intersection(frame)
        if inside.area < each.polygon.area / 2:
            centre = each.polygon.centroid
            raise InputError(
                f"{source} has an outline at ({centre.x:.0f}, {centre.y:.0f}), outside "
                f"{slide.path.name}, which is {slide.width_px} x {slide.height_px} pixels. "
                "Annotations must be this slide's own, in pixels of its full resolution."
            )
        yield from (Outline(part, each.label) for part in polygons(inside))
