"""Fills the server's templates."""

from typing import Any

from fastapi import Request
from fastapi.responses import Response

from exine.runtime.network.server.day_table import days_if_old
from exine.runtime.network.server.wording import Translator
from exine.runtime.reports.amounts import amount
from exine.runtime.reports.levels import read_schemes
from exine.runtime.store.engine import Database
from exine.runtime.web.kit.pages import templates_of

_templates = templates_of("exine.runtime.network.server")
_templates.env.filters["amount"] = amount
_templates.env.globals["days_if_old"] = days_if_old


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    values["user"] = getattr(request.state, "user", None)
    values.setdefault("say", Translator("en", request.app.state.database.taxa))
    return _templates.TemplateResponse(request, template, values, status)


def scheme_choice(database: Database, name: str) -> dict[str, Any]:
    """The chosen scheme of levels, and what a form needs to offer the others."""
    known = read_schemes(database.data_dir)
    return {
        "scheme": known.named(name),
        "scheme_name": name or known.default,
        "scheme_titles": known.titles,
    }
