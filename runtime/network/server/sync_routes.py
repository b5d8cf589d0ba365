"""The two routes that stations call. The token is checked before the body is read."""

from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import ValidationError
from pydantic_core import from_json

from exine.runtime.network.server import intake
from exine.runtime.network.server.access import Db, Station
from exine.runtime.network.sync import protocol, versions
from exine.runtime.network.sync.protocol import Batch, Hello, Receipt, Welcome
from exine.runtime.web.kit.guards import decompressed, read_body

StationMessage = TypeVar("StationMessage", Hello, Batch)

router = APIRouter()


async def _body(request: Request, _: Station) -> bytes:
    return await read_body(request, protocol.MAX_BODY_BYTES)


Body = Annotated[bytes, Depends(_body)]


def _described(schema: str) -> dict[str, Any]:
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"requestBody": {"required": True, "content": content}}


@router.post(protocol.HELLO_PATH, openapi_extra=_described("Hello"))
def hello(request: Request, database: Db, station: Station, body: Body) -> Welcome:
    """A station asks where the server stands. It needs the station's token."""
    return intake.greet(database, station, _parsed(Hello, request, body))


@router.post(protocol.BATCH_PATH, openapi_extra=_described("Batch"))
def batch(request: Request, database: Db, station: Station, body: Body) -> Receipt:
    """A station sends whole days, compressed with gzip or not. It needs the station's token."""
    return intake.receive(database, station, _parsed(Batch, request, body))


def _parsed(model: type[StationMessage], request: Request, body: bytes) -> StationMessage:
    text = decompressed(body, request.headers.get("content-encoding", ""), protocol.MAX_JSON_BYTES)
    try:
        values = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
    if not isinstance(values, dict) or not versions.is_readable(values.get("format")):
        raise HTTPException(400, versions.format_refusal())
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise HTTPException(422, intake.first_fault(error)) from None
