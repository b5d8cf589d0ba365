"""The responses that routes return: a page, a part of one, a redirect, a refusal or a JPEG."""

from typing import Any
from urllib.parse import quote, unquote, urlencode

from fastapi import Request
from fastapi.responses import JSONResponse, RedirectResponse, Response

from exine.core.errors import ClockChangeError, OddValueError
from exine.core.labels import NOT_POLLEN, TOTAL_SPORES
from exine.runtime.counts.statuses import TOTAL
from exine.runtime.printouts.html import amount
from exine.runtime.station.control.status import STOPPING_FAULTS
from exine.runtime.store.sites import Site
from exine.runtime.taxa.taxon_list import UnknownTaxonError
from exine.runtime.web.kit.pages import templates_of
from exine.runtime.web.pages import shown
from exine.runtime.web.pages.context import user_name
from exine.runtime.web.pages.forms import DoubtsError, field_time

_NOTICE_COOKIE = "exine_said"
_LABELS_IN_WORDS = {TOTAL: "All pollen", TOTAL_SPORES: "All spores", NOT_POLLEN: "Not pollen"}
# The errors that a form can settle: the hidden control to reveal, and how to use it.
_REMEDIES: dict[type, tuple[str, str]] = {
    OddValueError: ("odd", "If it is right, tick the box below."),
    ClockChangeError: ("fold", "Choose below whether it was before or after the change."),
}

_templates = templates_of("exine.runtime.web.pages")


def url(path: str, **query: object) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    notice = unquote(request.cookies.get(_NOTICE_COOKIE, ""))
    frame = {
        "who": user_name(request),
        "user": getattr(request.state, "user", None),
        "notice": notice,
    }
    response = _templates.TemplateResponse(request, template, frame | values, status)
    if notice:
        response.delete_cookie(_NOTICE_COOKIE)
    return response


def page_part(request: Request, template: str, /, **values: Any) -> Response:
    """Renders a piece of HTML, which a script puts into a page."""
    return _templates.TemplateResponse(request, template, values)


def redirect(request: Request, to: str, message: str = "") -> Response:
    """Sends the browser on after a form. The next page shows the message."""
    response = JSONResponse({"to": to}) if is_script(request) else RedirectResponse(to, 303)
    if message:
        response.set_cookie(_NOTICE_COOKIE, quote(message[:300]), max_age=30, httponly=True)
    return response


def refusal(request: Request, status: int, reason: str | Exception) -> Response:
    """Says why a request failed. A script shows that in the form, which keeps what was typed."""
    if not is_script(request):
        return page(request, "refusal.html", status, detail=str(reason))
    reveal, remedy = _REMEDIES.get(type(reason), (None, ""))
    answer: dict[str, object] = {"detail": f"{reason} {remedy}".rstrip(), "reveal": reveal}
    if isinstance(reason, UnknownTaxonError):
        answer["add_url"] = url("/taxa", add=reason.name)
    if isinstance(reason, DoubtsError):
        answer["doubts"] = reason.ticks
    return JSONResponse(answer, status)


def jpeg(data: bytes | None, *, is_immutable: bool) -> Response:
    if not data:
        return Response("The picture is not kept.", 404, media_type="text/plain")
    cache_control = "private, max-age=604800, immutable" if is_immutable else "no-store"
    # It is compressed already, which the encoding tells the middleware.
    headers = {"Cache-Control": cache_control, "Content-Encoding": "identity"}
    return Response(data, media_type="image/jpeg", headers=headers)


def is_script(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


def _when(seconds: float, site: Site, style: str = "%a %-d %b %Y, %H:%M") -> str:
    return site.clock.local(seconds).strftime(style)


def _duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours:
        return f"{hours} h {minutes:02} min" if minutes else f"{hours} h"
    return f"{minutes} min" if seconds >= 60 else f"{seconds:.0f} s"


def _has_microscope(request: Request) -> bool:
    return request.app.state.context.why_no_microscope is None


_templates.env.globals.update(
    url=url, shown=shown, has_microscope=_has_microscope, stopping_faults=STOPPING_FAULTS
)
_templates.env.filters.update(
    amount=amount,
    duration=_duration,
    field_time=field_time,
    in_words=lambda label: _LABELS_IN_WORDS.get(label, label),
    when=_when,
)
