"""The holder's page: which slide lies in which slot, and which way round."""

from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.core.errors import ExineError, InputError
from exine.runtime.store.database import Store, transaction
from exine.runtime.store.drums import mounting
from exine.runtime.store.drums.drums import get_drum
from exine.runtime.store.drums.slides import Slide, get_slide
from exine.runtime.store.scans import progress
from exine.runtime.web.pages import shown
from exine.runtime.web.pages.context import Context, OpenStore
from exine.runtime.web.pages.forms import Form, PostedForm, parse_integer
from exine.runtime.web.pages.responses import page, redirect

_SLOTS_OF_A_WEEK = 8

router = APIRouter()


@router.get("/holder")
def holder(request: Request, context: Context, store: OpenStore, drum: str = "") -> Response:
    """Shows the holder. With a drum, its unscanned slides are proposed for the free slots."""
    loaded, slots = progress.slides_in_holder(store), _SLOTS_OF_A_WEEK
    with suppress(ExineError, OSError):  # The station's page reports that.
        slots = context.count_slots()
    chosen = {each.slide.slot or 0: each for each in loaded}
    of_drum = progress.slides_of_drums(store, [get_drum(store, drum)]) if drum else []
    due = [each for each in of_drum if not each.is_scanned and each.slide.slot is None]
    free = [slot for slot in range(1, slots + 1) if slot not in chosen or chosen[slot].is_scanned]
    proposed = dict(zip(free, due, strict=False))
    offered = {each.slide.id: each for each in (*of_drum, *progress.slides_to_load(store))}
    return page(
        request,
        "holder.html",
        slots=sorted({*range(1, slots + 1), *chosen}),
        chosen=chosen | proposed,
        proposed=proposed,
        offered=sorted(offered.values(), key=lambda each: each.is_scanned),
    )


@router.post("/holder")
def load(request: Request, store: OpenStore, form: PostedForm) -> Response:
    """Logs the whole holder at once: a slot that the form leaves out is empty."""
    with transaction(store) as atomic:
        wanted: dict[int, tuple[Slide, int]] = {}
        for key, name in form.fields.items():
            if key.startswith("slide_"):
                slide = get_slide(atomic, name)
                if slide.id in wanted:
                    raise InputError(f"Slide {slide.name} cannot lie in two slots.")
                wanted[slide.id] = slide, parse_integer(key.removeprefix("slide_"))
        _check_is_current(atomic, form, [slide for slide, _ in wanted.values()])
        for each in progress.slides_in_holder(atomic):
            if each.slide.id not in wanted:
                mounting.load_slide(atomic, each.slide.name, None, by=form.by)
        for slide, slot in wanted.values():
            was_reversed = slide.piece.is_reversed if slide.piece else None
            direction = form.text(f"direction_{slot}") or shown.direction(slide)
            is_reversed = direction == "reversed" if slide.piece else None
            if (slide.slot, was_reversed) != (slot, is_reversed):
                mounting.load_slide(atomic, slide.name, slot, is_reversed=is_reversed, by=form.by)
    return redirect(request, "/", "The holder is logged. Stay until the first fields are read.")


def _check_is_current(store: Store, form: Form, wanted: list[Slide]) -> None:
    """The form logs every slot, so a stale one would undo what was logged meanwhile."""
    as_shown = form.shown
    if not as_shown:
        return
    loaded = [each.slide for each in progress.slides_in_holder(store)]
    for slide in (*wanted, *loaded):
        if not shown.holder_fields([slide]).items() <= as_shown.items():
            place = f"in slot {slide.slot}" if slide.slot else "out of the holder"
            raise InputError(
                f"Since this page was opened, somebody logged {slide.name} as "
                f"{shown.direction(slide)} and {place}. Load the page again."
            )
