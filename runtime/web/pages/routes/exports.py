"""Tables to take away."""

from typing import Annotated

from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import BeforeValidator

from exine.runtime.counts.statuses import Step
from exine.runtime.exchange.exporting import Format, export_table
from exine.runtime.web.pages.context import ChosenSite, Db
from exine.runtime.web.pages.routes.reports import Asked, Day

router = APIRouter()


@router.get("/reports/export")
def export_form(asked: Asked) -> Response:
    return asked.page("export", period=asked.period(None, None, 366))


@router.get("/export")
def export(
    store: Db,
    site: ChosenSite,
    layout: Format = Format.TIDY,
    step: Annotated[Step | None, BeforeValidator(lambda text: text or None)] = None,
    first: Day = None,
    last: Day = None,
    checked: bool = False,
) -> Response:
    table = export_table(
        store, site.name, layout, step, first_day=first, last_day=last, only_checked=checked
    )
    saved_as = {"Content-Disposition": f'attachment; filename="{table.file_name}"'}
    return Response(table.content, headers=saved_as, media_type=table.media_type)
