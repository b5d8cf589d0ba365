"""Talks to the server, and sorts its failures into those that pass and those that stay."""

import gzip
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, TypeVar

import requests
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from exine.core.errors import ExineError
from exine.runtime.network.sync import versions
from exine.runtime.network.sync.protocol import MAX_BODY_BYTES, MAX_JSON_BYTES
from exine.runtime.network.sync.settings import SyncSettings

_TIMEOUT_S = 45
_LONGEST_RETRY_AFTER_S = 24 * 3600
_MAX_REPLY_BYTES = 1_000_000
# Of a batch, 412 says that a delayed one of our own got in first. The next hello sorts that out.
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.PRECONDITION_FAILED, 429)

Reply = TypeVar("Reply", bound=BaseModel)


class SyncError(ExineError):
    """A failure to sync that lasts until a person acts. What is queued stays queued."""


class UnavailableError(SyncError):
    """A failure to sync that may pass by itself."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class DivergedError(SyncError):
    """The server has batches under this token that this station did not send."""


class TooLargeError(SyncError):
    """The server, or a proxy before it, takes only smaller bodies."""


class ServerTooOldError(SyncError):
    """The server cannot read the sync format of this station."""

    def __init__(self, address: str, server_format: int) -> None:
        super().__init__(
            f"The server at {address} is too old for this station: it reads sync format "
            f"{server_format}, and this exine sends format {versions.FORMAT}. Ask its "
            "administrator to upgrade exine there. Nothing is lost: the days wait in the queue."
        )


class Client(requests.Session):
    """Posts messages to one server with the station's token. One thread uses it."""

    def __init__(self, settings: SyncSettings) -> None:
        super().__init__()
        self._settings = settings
        self.trust_env = not settings.is_local  # A proxy would see a token in plain HTTP.
        self.auth = self._sign  # As a header, it would give way to ~/.netrc.

    def call(self, path: str, message: Any, reply: type[Reply]) -> Reply:
        # A bare NaN is not JSON, and would have the whole batch refused for one record.
        text = to_json(message, inf_nan_mode="strings")
        body = gzip.compress(text, compresslevel=4, mtime=0)
        if len(text) > MAX_JSON_BYTES or len(body) > MAX_BODY_BYTES:
            raise TooLargeError(f"{len(text):,} bytes are more than a batch may hold.")
        address, ca_file = self._settings.address, self._settings.ca_file
        try:
            with self.post(
                address + path,
                data=body,
                headers={"Content-Type": "application/json", "Content-Encoding": "gzip"},
                timeout=_TIMEOUT_S,
                verify=str(ca_file) if ca_file else True,
                allow_redirects=False,
                stream=True,
            ) as response:
                content = _start_of(response)
        except requests.exceptions.SSLError as error:
            raise UnavailableError(
                f"No trusted connection to {address}: {_root_cause(error)}. Check the station's "
                "clock and, for a private certificate, --ca-file."
            ) from None
        except OSError as error:
            raise UnavailableError(f"Cannot reach {address}: {_root_cause(error)}.") from None
        if response.status_code != HTTPStatus.OK:
            raise _failure(address, response, content)
        try:
            return reply.model_validate_json(content)
        except ValidationError:
            raise UnavailableError(f"{address} did not answer as an exine server does.") from None

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._settings.token.get_secret_value()}"
        return request


class _Refusal(BaseModel):
    detail: str


def _start_of(response: requests.Response) -> bytes:
    content = b""
    for chunk in response.iter_content(65536):
        content += chunk
        if len(content) > _MAX_REPLY_BYTES:
            break
    return content


def _failure(address: str, response: requests.Response, content: bytes) -> SyncError:
    try:
        detail = _Refusal.model_validate_json(content).detail
    except ValidationError:
        moved_to = response.headers.get("Location")
        detail = f"it has moved to {moved_to}" if moved_to else response.reason
    status, server_format = response.status_code, versions.format_of_server(detail)
    if status == HTTPStatus.BAD_REQUEST and server_format and server_format < versions.FORMAT:
        return ServerTooOldError(address, server_format)
    message = f"{address} answered {status}: {printable(detail)}"
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return TooLargeError(message)
    if status == HTTPStatus.CONFLICT:
        return DivergedError(message)
    if status in _PASSING or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return UnavailableError(message, _retry_after_s(response))
    return SyncError(message)


def printable(text: str) -> str:
    """The server's words end up on terminals and in logs."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:500])


def _retry_after_s(response: requests.Response) -> float:
    """A date is measured against the server's clock, because the station's may be wrong."""
    text = response.headers.get("Retry-After", "0").strip()
    try:
        if text.isdigit():
            wait_s = float(text)
        else:
            now = parsedate_to_datetime(response.headers.get("Date", ""))
            wait_s = (parsedate_to_datetime(text) - now).total_seconds()
    except (TypeError, ValueError):
        return 0
    return min(max(wait_s, 0), _LONGEST_RETRY_AFTER_S)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return printable(str(error))
