"""Builds the station's FastAPI application, and turns its errors into responses."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse, Response
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles

from exine.core.errors import ExineError, InputError
from exine.core.systemd import Notifier
from exine.runtime.station.control.commands import RefusedError
from exine.runtime.web.kit.guards import RequestGuard
from exine.runtime.web.kit.pages import mount_kit
from exine.runtime.web.kit.serving import Listening, Service
from exine.runtime.web.pages import access
from exine.runtime.web.pages.context import AppContext
from exine.runtime.web.pages.file_scans.folder import MAX_UPLOAD_BYTES
from exine.runtime.web.pages.file_scans.reader import FileSetup
from exine.runtime.web.pages.forms import plain_fault
from exine.runtime.web.pages.precompute import precomputing
from exine.runtime.web.pages.responses import refusal
from exine.runtime.web.pages.routes import (
    audit,
    comparison,
    counts_by_eye,
    drums,
    holder,
    importing,
    naming,
    reports,
    review,
    sites,
    slide_files,
    slides,
    station,
    taxa,
    teach,
    whole_fields,
)

_ROUTES = (
    station,
    sites,
    taxa,
    drums,
    holder,
    slides,
    slide_files,
    counts_by_eye,
    review,
    naming,
    audit,
    whole_fields,
    teach,
    reports,
    comparison,
    importing,
)
PAGES = [module.router for module in _ROUTES]

log = logging.getLogger(__name__)


def create_app(context: AppContext, hosts: access.AllowedHosts) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.context, app.state.hosts = context, hosts
    app.state.logins = access.logins_of(context.data_dir)
    app.include_router(access.router)
    for router in PAGES:
        app.include_router(router, dependencies=[Depends(access.require_login)])
    mount_kit(app)
    folders = [(f"exine.runtime.{package}", "static") for package in ("web.pages", "printouts")]
    app.mount("/static", StaticFiles(packages=[*folders]))
    for kind in (HTTPException, RequestValidationError, ExineError, OSError):
        app.add_exception_handler(kind, _error_response)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    uploads = {slide_files.UPLOAD_PATH: MAX_UPLOAD_BYTES}
    app.add_middleware(
        RequestGuard,
        host_names=hosts,
        max_body_bytes=importing.MAX_UPLOAD_BYTES,
        max_bytes_by_path=uploads,
    )
    return app


@contextmanager
def web_service(
    data_dir: Path,
    count_slots: Callable[[], int],
    listening: Listening,
    notifier: Notifier,
    files: FileSetup,
) -> Iterator[Service]:
    hosts = access.allowed_hosts(listening, data_dir)
    if hosts.is_open and not listening.certificate and not listening.names:
        log.warning("Without --certificate, passwords cross the network unencrypted.")
    context = AppContext(data_dir, count_slots, files)
    with closing(context), precomputing(data_dir), context.files.watching():
        yield Service(create_app(context, hosts), listening, notifier)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        headers = dict(error.headers or {})
        if "Location" in headers:
            return RedirectResponse(headers["Location"], error.status_code)
        response = refusal(request, error.status_code, error.detail)
        response.headers.update(headers)
        return response
    if isinstance(error, RequestValidationError):
        return refusal(request, 422, plain_fault(error.errors()[0]))
    if isinstance(error, InputError | RefusedError):
        return refusal(request, 400 if isinstance(error, InputError) else 409, error)
    log.error("%s", error)
    return refusal(request, 503, error)
