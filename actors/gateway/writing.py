"""Publishing and deleting rows."""

import base64
import math
import re
from collections.abc import Callable
from contextlib import nullcontext
from decimal import Decimal
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tickplant.actors.gateway.bodies import parse_json, read_body
from tickplant.actors.gateway.caller import Caller, caller_of
from tickplant.actors.gateway.limits import MAX_BODY_BYTES, MAX_LARGE_WRITES, SMALL_WRITE_BYTES
from tickplant.actors.gateway.options import Options
from tickplant.actors.gateway.refusals import RequestError
from tickplant.client.plant import Plant
from tickplant.project.access import Right
from tickplant.query.parsed import select_of
from tickplant.tuples.controls import DELETE
from tickplant.tuples.errors import RowError
from tickplant.tuples.types import Field, Kind, Type, parse_fields

Rows = list[dict[str, Any]]

_INTEGER = re.compile(r"-?[0-9]{1,30}")
# The writer takes these as JSON gives them.
_AS_GIVEN = (Kind.BOOL, Kind.INT, Kind.DECIMAL, Kind.WIDE_DECIMAL, Kind.TIMESTAMP, Kind.STRING)


async def publish(request: Request) -> Response:
    caller, name = await caller_of(request), request.path_params["name"]
    stream = await stream_to_write(caller, Right.PUBLISH, name)
    Options(request, ())

    def write(plant: Plant, rows: Rows) -> None:
        is_control = all(each.name != DELETE.name for each in parse_fields(stream["fields"]))
        if is_control and any(row.get(DELETE.name) for row in rows):
            _require(caller, Right.DELETE, name, stream["name"])
        plant.publish(name, rows)

    return JSONResponse({"rows_stored": await _write_body(caller, request, stream, write)})


async def delete(request: Request) -> Response:
    caller, name = await caller_of(request), request.path_params["name"]
    stream = await stream_to_write(caller, Right.DELETE, name)
    options = Options(request, ("query",))
    if not stream["key"]:
        raise RequestError(400, f"the stream of {name} has no key, so rows cannot be deleted; create it with a key")
    has_body = _length_of(request) > 0
    if has_body == ("query" in request.query_params):
        raise RequestError(400, "say what to delete in one way: a JSON list of keys as the body, or query=SELECT ...")
    if has_body:
        count = await _write_body(caller, request, stream, lambda plant, keys: plant.delete(name, keys))
        return JSONResponse({"rows_deleted": count})
    route = await caller.route(options.sql)
    if select_of(route.sql, route.parsed).source.name != name:
        raise RequestError(400, f"the query must be on {name}, the table in the path")
    count = await caller.run(lambda plant: plant.delete_where(route.sql, options.params), f"writes to {name}")
    return JSONResponse({"rows_deleted": count})


async def stream_to_write(caller: Caller, right: Right, name: str) -> dict[str, Any]:
    """The definition of the stream in which rows for this name land, if the user has the right on both."""
    caller.require(right, name)
    definition = await caller.describe(name)
    if definition["kind"] == "stream":
        return definition
    if (stream := definition.get("stream")) is None:
        what = "a system table" if definition.get("system") else "the result of a query"
        raise RequestError(400, f"{name} is {what}, and can only be queried")
    _require(caller, right, name, stream)
    return dict(await caller.plant.describe(f"stream/{stream}"))


def _require(caller: Caller, right: Right, name: str, stream: str) -> None:
    caller.require(right, name)
    if not caller.user.may(right, stream) and not caller.user.may(Right.LIST, stream):
        raise RequestError(403, f"{caller.user.name} lacks the right to {right} on the stream that {name} follows")
    caller.require(right, stream)


def _length_of(request: Request) -> float:
    return math.inf if "transfer-encoding" in request.headers else int(request.headers.get("content-length", 0))


async def _write_body(
    caller: Caller, request: Request, stream: dict[str, Any], write: Callable[[Plant, Rows], None]
) -> int:
    def parse_and_write(plant: Plant) -> int:
        write(plant, rows := _rows_of(parse_json(body), parse_fields(stream["fields"])))
        return len(rows)

    is_large = _length_of(request) > SMALL_WRITE_BYTES
    async with caller.services.turn("large writes", MAX_LARGE_WRITES) if is_large else nullcontext():
        body = await read_body(request, MAX_BODY_BYTES)
        return await caller.run(parse_and_write, f"writes to {request.path_params['name']}")


def _rows_of(given: Any, fields: tuple[Field, ...]) -> Rows:
    if not isinstance(given, list):
        raise RowError('the body is a JSON list of rows, such as [{"symbol": "EURUSD"}] (0 rows were stored)')
    special = [each for each in fields if each.type.kind not in _AS_GIVEN]
    for at, row in enumerate(given):
        if not isinstance(row, dict):
            raise RowError("a row is a JSON object, in { } (0 rows were stored)", at)
        for field in special:
            if field.name in row:
                try:
                    row[field.name] = _from_json(row[field.name], field.type)
                except ValueError:
                    raise RowError("a blob is text in base64 (0 rows were stored)", at, field.name) from None
    return given


def _from_json(value: Any, type_: Type) -> Any:
    """Undoes what JSON's few types made necessary. Whatever is wrong is left for the writer to refuse."""
    match type_.kind, value:
        case Kind.DOUBLE, Decimal() if math.isfinite(double := float(value)):
            return double
        case Kind.DOUBLE, "NaN" | "Infinity" | "-Infinity":
            return float(value)
        case Kind.LONG, str() if _INTEGER.fullmatch(value):
            return int(value)
        case Kind.BLOB, str():
            return base64.b64decode(value, validate=True)
        case Kind.LIST, list():
            return [_from_json(each, type_.members[0].type) for each in value]
        case Kind.TUPLE, dict():
            return value | {m.name: _from_json(value[m.name], m.type) for m in type_.members if m.name in value}
        case Kind.TUPLE, list() if len(value) == len(type_.members):
            return [_from_json(each, member.type) for each, member in zip(value, type_.members, strict=True)]
    return value
