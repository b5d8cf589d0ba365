"""One HTML file on which a slide's glomeruli are checked by eye, the least certain first."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import simplejpeg
from jinja2 import Environment, PackageLoader, StrictUndefined

from exine.core.arrays import Picture
from exine.runtime.glomeruli.detector import FoundGlomeruli
from exine.runtime.glomeruli.outlines import COLOUR, Outline
from exine.runtime.glomeruli.pictures import close_up, overview
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.pollen.slide_files.view import Colour

SURE_SCORE = 0.9
MAX_NEAR_MISSES = 100
_NEAR_MISS_COLOUR = (0, 110, 255)
_MANY_GLOMERULI, _FINE_PX, _COARSE_PX = 100, 320, 200
"""Coarse pictures come from a slide's level of 2 um/px, which is many times quicker to read."""


def check_page(
    tissue: Tissue, findings: FoundGlomeruli, summary: Mapping[str, object]
) -> Iterator[str]:
    """The page in pieces. A picture is made only as its turn comes, which bounds the memory."""
    is_large = len(findings.glomeruli) > _MANY_GLOMERULI
    side_px = _COARSE_PX if is_large else _FINE_PX

    def picture(outline: Outline, colour: Colour) -> str:
        return _embedded(close_up(tissue, outline, colour, side_px))

    def cards(named: Sequence[tuple[str, Outline]], colour: Colour) -> list[dict[str, object]]:
        return [
            {
                "name": name,
                "picture": partial(picture, each, colour),
                "diameter_um": round(each.diameter_um(tissue.slide.um_per_px)),
                "score": _score(each),
                "centre": each.polygon.centroid,
            }
            for name, each in named
        ]

    counted = [(f"No. {number}", each) for number, each in enumerate(findings.glomeruli, 1)]
    counted.sort(key=lambda each: _score(each[1]))
    near = sorted(findings.near_misses, key=_score, reverse=True)[:MAX_NEAR_MISSES]
    loader = PackageLoader("exine.runtime.glomeruli")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return templates.get_template("check.html").generate(
        summary=summary,
        overview=_embedded(overview(tissue, findings.glomeruli)),
        doubtful=cards([each for each in counted if _score(each[1]) < SURE_SCORE], COLOUR),
        near_misses=cards([("Not counted", each) for each in near], _NEAR_MISS_COLOUR),
        all_near_misses=len(findings.near_misses),
        sure=cards([each for each in counted if _score(each[1]) >= SURE_SCORE], COLOUR),
        sure_score=SURE_SCORE,
    )


def _score(outline: Outline) -> float:
    return outline.score or 0


def _embedded(picture: Picture) -> str:
    content = simplejpeg.encode_jpeg(picture, quality=80, colorsubsampling="420")
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
