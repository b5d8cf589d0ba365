"""The list of drums, one drum's week, and its labels."""

import time
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.runtime.counts.tape import Piece
from exine.runtime.printouts.html import curve_chart
from exine.runtime.store.audit.audits import get_audit
from exine.runtime.store.drums.drum_log import get_drum_log
from exine.runtime.store.drums.drums import Drum, get_drum
from exine.runtime.store.scans import progress
from exine.runtime.store.sites import list_sites
from exine.runtime.web.pages.context import ChosenSite, Db, Id
from exine.runtime.web.pages.figures import drum_curves, drum_days
from exine.runtime.web.pages.responses import page

_DRUMS = 15

router = APIRouter()


@router.get("/drums")
def drum_list(request: Request, store: Db, site: ChosenSite, skip: Id = 0) -> Response:
    drums = progress.recent_drums(store, site, _DRUMS, skip)
    return page(
        request,
        "drums.html",
        site=site,
        sites=list_sites(store),
        drums=drums,
        running=next((drum for drum in drums if drum.stop_s is None), None),
        slides=progress.slides_of_drums(store, drums),
        audited=progress.drums_with_an_audit(store, drums),
        samples=progress.recent_samples(store, site, _DRUMS),
        now_s=time.time(),
        skip=skip,
        older=skip + _DRUMS if len(drums) == _DRUMS else None,
    )


@router.get("/drum")
def drum_page(request: Request, store: Db, name: str) -> Response:
    log = get_drum_log(store, name)
    drum, slides = log.drum, progress.slides_of_drums(store, [log.drum])
    counted: dict[str, Any] = {"chart": None, "days": [], "audit": None}
    if any(each.is_begun or each.is_counted_by_eye for each in slides):
        counted = {
            "chart": curve_chart(drum_curves(store, drum, "2h")),
            **drum_days(store, drum),
            "audit": get_audit(store, drum.name),
        }
    mounted = {each.slide.piece.number: each for each in slides if each.slide.piece}
    return page(
        request,
        "drum.html",
        drum=drum,
        site=drum.site,
        sites=list_sites(store),
        log=log,
        slides=slides,
        pieces=[(piece, mounted.get(piece.number)) for piece in _pieces(drum, mounted)],
        **counted,
    )


@router.get("/drum/labels")
def labels(request: Request, store: Db, name: str) -> Response:
    drum = get_drum(store, name)
    slides = [each.slide for each in progress.slides_of_drums(store, [drum])]
    return page(request, "labels.html", drum=drum, site=drum.site, slides=slides)


def _pieces(drum: Drum, mounted: dict[int, Any]) -> list[Piece]:
    """A correction of its times may have left a slide beyond the drum's end."""
    if drum.stop_s is None:
        return []
    return [Piece(drum.tape, it) for it in sorted({*range(drum.tape.piece_count), *mounted})]
