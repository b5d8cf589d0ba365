"""The public pollen pages. They show what a visitor may see, whoever is logged in."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response
from sqlalchemy import select
from starlette.exceptions import HTTPException

from exine.core.errors import InputError
from exine.runtime.counts.clock import YEARS
from exine.runtime.counts.values import or_none
from exine.runtime.network.server import outlook
from exine.runtime.network.server.access import Db
from exine.runtime.network.server.accounts import find
from exine.runtime.network.server.day_table import (
    PUBLISHES_ONLY_CHECKED,
    day_table,
    newest_day,
    severity,
)
from exine.runtime.network.server.received import ReadersView
from exine.runtime.network.server.rendering import page
from exine.runtime.network.server.site_report import as_site
from exine.runtime.network.server.tables import sites
from exine.runtime.network.server.visibility import Visibility
from exine.runtime.network.server.wording import Translator, preferred_language
from exine.runtime.reports.levels import read_schemes
from exine.runtime.store.engine import Database
from exine.runtime.taxa.taxon_list import LANGUAGES
from exine.runtime.web.kit.chart import Chart, Point, Tick, chart

_PLANTS_IN_THE_LIST = 6
# Any site may frame it. It has no form and no script, and never depends on a login.
_EMBEDDABLE = "default-src 'self'; script-src 'none'; base-uri 'none'; form-action 'none'"

router = APIRouter(include_in_schema=False)


def _wording(request: Request, database: Db, lang: str = "") -> Translator:
    wishes = f"{lang},{request.headers.get('accept-language', '')}"
    return Translator(preferred_language(wishes), database.taxa)


Say = Annotated[Translator, Depends(_wording)]


@router.get("/pollen")
def pollen(request: Request, database: Db, say: Say, site: str = "", taxon: str = "") -> Response:
    if site:
        return _page(request, "pollen.html", say, **_of_site(database, site, season_of=taxon))
    with database.reading() as connection:
        table = day_table(connection, None, read_schemes(database.data_dir).named(None))
    if len(table) == 1:
        return pollen(request, database, say, table[0].site.name, taxon)
    highest = [
        sorted(
            (
                it
                for it in row.means.items()
                if it[0] not in outlook.NO_PLANTS and it[1].grains_per_m3
            ),
            key=lambda it: severity(it[1]),
            reverse=True,
        )
        for row in table
    ]
    rows = list(zip(table, highest, strict=True))
    return _page(request, "pollen_sites.html", say, rows=rows, most=_PLANTS_IN_THE_LIST)


@router.get("/embed")
def embed(request: Request, database: Db, say: Say, site: str) -> Response:
    response = _page(request, "pollen_embed.html", say, **_of_site(database, site))
    response.headers["Content-Security-Policy"] = _EMBEDDABLE
    return response


def _of_site(database: Database, name: str, season_of: str | None = None) -> dict[str, Any]:
    """`season_of` is a taxon, or empty for the plant of the highest level."""
    scheme = read_schemes(database.data_dir).named(None)
    with database.reading() as connection:
        row = find(connection, sites, name)
        if row is None or row.visibility == Visibility.PRIVATE.value:
            raise HTTPException(404, "There is no public site of that name.")
        site, source = as_site(row), ReadersView(connection, database.data_dir, None)
        day = connection.scalar(
            select(newest_day(checked=PUBLISHES_ONLY_CHECKED))
            .select_from(sites)
            .where(sites.c.id == row.id)
        )
        values: dict[str, Any] = {"site": site, "day": day, "scheme": scheme}
        if day is None:
            return values
        # A plant that nobody counted this week is then named as not measured.
        since = date(max(day.year - 1, YEARS[0]), 1, 1)
        values["outlook"] = week = outlook.outlook(
            source, name, day, scheme, source.present_taxa(name, since, None)
        )
        if season_of is not None:
            taxon = season_of or week.first_taxon
            values["season"] = season = outlook.season_so_far(source, name, taxon, day)
            if season_of and season.taxon not in (*database.taxa, *season.year.present_taxa):
                raise InputError(f"{site.name} has no such taxon.")
    return values


def _page(request: Request, template: str, say: Translator, **values: Any) -> Response:
    def link(path: str, **query: str) -> str:
        """It keeps a language that was chosen by hand."""
        kept = {"lang": say.language} if "lang" in request.query_params else {}
        return f"{path}?{urlencode(kept | query)}".removesuffix("?")

    if "season" in values:
        values["charts"] = _season_charts(values["season"], values["day"], say)
    response = page(
        request,
        template,
        say=say,
        languages=[Translator(language, say.taxon_list) for language in LANGUAGES],
        link=link,
        **values,
    )
    response.headers["Vary"] = "Accept-Language"
    return response


def _season_charts(season: outlook.SeasonSoFar, day: date, say: Translator) -> tuple[Chart, Chart]:
    """This year's curve and the usual one, on one scale."""
    starts = [datetime.combine(each, time()) for each in season.year.days]
    series = season.year.numbers(0), or_none(season.usual)
    highest = max(value or 0 for values in series for value in values)
    year, usual = (
        chart(
            [
                Point(
                    at,
                    at + timedelta(days=1),
                    value,
                    0,
                    value,
                    say("not measured") * (at.date() <= day),
                )
                for at, value in zip(starts, values, strict=True)
            ],
            highest,
        )
        for values in series
    )
    months = [(place, at) for place, at in enumerate(starts) if at.day == 1 and at.month % 2]
    return replace(
        year,
        gaps=[gap for gap in year.gaps if gap.reason],  # The days to come are no gap.
        x_ticks=[
            Tick(round(100 * place / len(starts), 2), say.date(at, "LLL")) for place, at in months
        ],
        y_ticks=[Tick(tick.at, say.number(tick.text)) for tick in year.y_ticks],
    ), usual
