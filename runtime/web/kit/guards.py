"""Refuses foreign Host headers, requests that another site made, and bodies over a limit."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Container, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from exine.core.hosts import is_loopback

BODY_SILENCE_S = 60
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass
class RequestGuard:
    """ASGI middleware that checks each request, and adds security headers to each response."""

    app: ASGIApp
    host_names: Container[str] | None
    """The allowed host names besides loopback's, in lower case. None allows any."""
    max_body_bytes: int
    max_bytes_by_path: Mapping[str, int] = field(default_factory=dict)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                # Back shows a stored page without asking, even after a logout. Files have an ETag.
                caching = "private, no-cache" if "etag" in headers else "no-store"
                headers.setdefault("Cache-Control", caching)
            await send(message)

        try:
            self._check(scope["method"], scope["path"], Headers(scope=scope))
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code)
            return await response(scope, receive, send_with_headers)
        return await self.app(scope, receive, send_with_headers)

    def _check(self, method: str, path: str, headers: Headers) -> None:
        host = _host_name(headers.get("host", ""))
        if not (self.host_names is None or host in self.host_names or is_loopback(host)):
            raise HTTPException(400, f"{host[:100]} is not among this server's host names.")
        if method not in ("GET", "HEAD", "OPTIONS") and _is_cross_site(headers):
            raise HTTPException(403, "Another site may not send requests here.")
        _check_length(headers, self.max_bytes_by_path.get(path, self.max_body_bytes))


async def read_body(request: Request, max_bytes: int) -> bytes:
    return b"".join([chunk async for chunk in body_chunks(request, max_bytes)])


async def body_chunks(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    """Reads a body up to a limit. Every route uses it, since a chunked body states no length."""
    _check_length(request.headers, max_bytes)
    size, chunks = 0, request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), BODY_SILENCE_S):
            if (size := size + len(chunk)) > max_bytes:
                raise _too_large(max_bytes)
            yield chunk
    except (ClientDisconnect, asyncio.TimeoutError):
        raise HTTPException(408, "The body stopped before its end.") from None


def decompressed(body: bytes, encoding: str, max_bytes: int) -> bytes:
    """Inflates a gzip body, and stops at the limit, however much more it would give."""
    if encoding.lower() in ("", "identity"):
        return body
    if encoding.lower() != "gzip":
        raise HTTPException(415, "The only Content-Encoding is gzip.")
    inflater = zlib.decompressobj(wbits=31)
    try:
        text = inflater.decompress(body, max_bytes + 1)
    except zlib.error as error:
        raise HTTPException(400, f"The body is not gzip: {error}.") from None
    if len(text) > max_bytes:
        raise HTTPException(413, f"Decompressed, the body is over {max_bytes:,} bytes.")
    if not inflater.eof or inflater.unused_data:
        raise HTTPException(400, "The body is not one whole gzip stream.")
    return text


def _check_length(headers: Headers, max_bytes: int) -> None:
    if int(headers.get("content-length", 0)) > max_bytes:
        raise _too_large(max_bytes)


def _too_large(max_bytes: int) -> HTTPException:
    return HTTPException(413, f"The body is over {max_bytes:,} bytes.")


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_cross_site(headers: Headers) -> bool:
    """A browser sends at least one of the two headers. A script sends neither, and no cookie."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
