"""Puts the server's application together."""

import logging
from collections.abc import Collection, Mapping
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles

from exine.core.errors import InputError
from exine.runtime.network.server import (
    page_routes,
    public_routes,
    read_routes,
    report_routes,
    sync_routes,
)
from exine.runtime.network.server.accounts import password_hash_of
from exine.runtime.network.server.rendering import page
from exine.runtime.network.sync.protocol import MAX_BODY_BYTES, Batch, Hello
from exine.runtime.store.engine import Database, StoreError
from exine.runtime.web.kit.guards import RequestGuard
from exine.runtime.web.kit.logins import Logins
from exine.runtime.web.kit.pages import mount_kit

ROUTERS = [
    it.router for it in (sync_routes, read_routes, page_routes, public_routes, report_routes)
]

log = logging.getLogger(__name__)


class _Server(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """FastAPI does not see the bodies that the sync routes read for themselves."""
        description = super().openapi()
        _, schemas = models_json_schema(
            [(Hello, "validation"), (Batch, "validation")],
            ref_template="#/components/schemas/{model}",
        )
        known = description["components"]["schemas"]
        known |= schemas["$defs"]
        # Every refusal has one form, which is not FastAPI's own.
        known["HTTPValidationError"] = {"properties": {"detail": {"type": "string"}}}
        known.pop("ValidationError", None)
        return description


def create_app(database: Database, host_names: Collection[str] | None = ()) -> FastAPI:
    # FastAPI's own viewers load their scripts from the internet.
    app = _Server(title="exine server", version=version("exine"), docs_url=None, redoc_url=None)
    app.state.database = database
    app.state.logins = Logins("exine_server", partial(password_hash_of, database))
    for router in ROUTERS:
        app.include_router(router)
    mount_kit(app)
    folders = [(f"exine.runtime.{it}", "static") for it in ("network.server", "printouts")]
    app.mount("/static", StaticFiles(packages=[*folders]))
    for kind in (HTTPException, RequestValidationError, InputError, StoreError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(RequestGuard, host_names=host_names, max_body_bytes=MAX_BODY_BYTES)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] | None = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        status, detail = 422, f"{fault['loc'][-1]}: {fault['msg']}."
    elif isinstance(error, StoreError):
        log.error("%s", error)
        status, detail = 503, "The server cannot use its database just now."
        headers = {"Retry-After": "30"}
    else:
        status, detail = 400, str(error)
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"detail": detail}, status, headers)
    if status == HTTPStatus.UNAUTHORIZED:
        asked_for = f"{request.url.path}?{request.url.query}".removesuffix("?")
        return page(request, "login.html", status, fault=detail, next=asked_for)
    return page(request, "refusal.html", status, detail=detail)
