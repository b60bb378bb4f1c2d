"""Listing and describing tables and streams."""

from collections.abc import Iterable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tickplant.actors.gateway.caller import caller_of
from tickplant.project.access import Right, User
from tickplant.tuples.types import Field, parse_fields


def schema_of(fields: Iterable[Field]) -> dict[str, str]:
    return {each.name: str(each.type) for each in fields}


async def list_tables(request: Request) -> Response:
    (caller := await caller_of(request)).require_somewhere(Right.LIST)
    by_name: dict[str, dict[str, Any]] = {}
    # Tables come first, and where a stream has the same name it means the table.
    for each in await caller.tables():
        by_name.setdefault(each["name"], each)
    return JSONResponse([_described(each, caller.user) for each in by_name.values()])


async def describe_table(request: Request) -> Response:
    (caller := await caller_of(request)).require(Right.LIST, name := request.path_params["name"])
    return JSONResponse(_described(await caller.describe(name), caller.user))


def _described(definition: dict[str, Any], user: User) -> dict[str, Any]:
    name, stream = definition["name"], definition.get("stream")
    may_see_query = all(user.may(Right.LIST, each) for each in definition.get("sources", ()))
    return {
        "name": name,
        "kind": definition["kind"],
        "system": definition.get("system", False),
        "description": definition.get("description") or None,
        "schema": schema_of(parse_fields(definition["fields"])),
        "classes": {each: schema_of(parse_fields(fields)) for each, fields in definition.get("classes", {}).items()},
        "key": definition["key"],
        "time": definition.get("time"),
        "stream": stream if stream and user.may(Right.LIST, stream) else None,
        "query": definition.get("query") if may_see_query else None,
        "rights": [right.value for right in Right if user.may(right, name)],
    }
