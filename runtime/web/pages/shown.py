"""What a form that corrects something shows of it, by the fields' names.

The form sends this back, so that `Form.merge` can tell an edit from a value that has gone stale.
"""

from collections.abc import Iterable
from dataclasses import asdict

from exine.runtime.store.drums.drums import Drum
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.sites import Site
from exine.runtime.web.pages.forms import field_time


def drum_fields(drum: Drum) -> dict[str, str]:
    return _as_typed(
        name=drum.name,
        site=drum.site.name,
        start=field_time(drum.start_s, drum.site),
        stop=drum.stop_s and field_time(drum.stop_s, drum.site),
        start_mark_mm=drum.start_mark_mm,
    )


def slide_fields(slide: Slide) -> dict[str, str]:
    if slide.piece:
        return _as_typed(
            name=slide.name, drum=slide.drum, piece=slide.piece.number, direction=direction(slide)
        )
    return _as_typed(
        start=field_time(slide.span.start_s, slide.site),
        end=field_time(slide.span.end_s, slide.site),
        air_m3=slide.air_m3,
        width_mm=slide.deposit.width_mm,
        height_mm=slide.deposit.height_mm,
    )


def site_fields(site: Site) -> dict[str, str]:
    return _as_typed(**{name: value for name, value in asdict(site).items() if name != "id"})


def holder_fields(slides: Iterable[Slide]) -> dict[str, str]:
    """By each slide's id, where and how it lies."""
    return {str(slide.id): f"{slide.slot or ''} {direction(slide)}" for slide in slides}


def direction(slide: Slide) -> str:
    return "reversed" if slide.piece and slide.piece.is_reversed else "forward"


def _as_typed(**values: object) -> dict[str, str]:
    return {
        name: f"{value:.10g}" if isinstance(value, float) else "" if value is None else str(value)
        for name, value in values.items()
    }
