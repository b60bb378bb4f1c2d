"""The description of the routes. tests/gateway/test_openapi.py holds them to it."""

from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tickplant.actors.gateway.caller import caller_of
from tickplant.actors.gateway.control import ACTIONS
from tickplant.actors.gateway.snapshots import MEDIA_TYPES
from tickplant.project.access import Right

BASE = "/lv/api/v1"

Json = dict[str, Any]

_TEXT, _WHOLE, _FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def _optional(schema: Json) -> Json:
    return {"type": [schema["type"], "null"]}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _object(*optional: str, **properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": [each for each in properties if each not in optional],
    }


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _in_path(name: str, description: str, schema: Json = _TEXT) -> Json:
    return {"name": name, "in": "path", "required": True, "description": description, "schema": schema}


def _in_query(name: str, description: str, schema: Json = _FLAG) -> Json:
    return {"name": name, "in": "query", "description": description, "schema": schema}


def _operation(
    summary: str, gives: Json | None, *parameters: Json, body: Json | None = None, also: Json | None = None, **more: Any
) -> Json:
    responses: Json = (
        {"204": {"description": "Done"}} if gives is None else {"200": {"description": "Done", "content": gives}}
    )
    refused = {"description": "Refused, or failed", "content": _json(_named("Error"))}
    responses |= {status: responses["200"] | {"description": meaning} for status, meaning in (also or {}).items()}
    operation = {"summary": summary, "parameters": list(parameters), "responses": responses | {"default": refused}}
    return operation | ({} if body is None else {"requestBody": {"content": body}}) | more


_SCHEMAS = {
    "Error": _object(
        error=_object("rows_stored", "row", status=_WHOLE, kind=_TEXT, message=_TEXT, rows_stored=_WHOLE, row=_WHOLE)
    ),
    "Schema": {"type": "object", "additionalProperties": _TEXT, "description": "Each column's type, in order"},
    "Rows": _list({"type": "object"})
    | {"description": "Numbers have every digit. A timestamp is ISO 8601 text, and a blob is base64."},
    "Table": _object(
        name=_TEXT,
        kind={"enum": ["table", "stream"]},
        system=_FLAG,
        schema=_named("Schema"),
        classes={"type": "object", "additionalProperties": _named("Schema")},
        key=_list(_TEXT),
        rights=_list({"enum": list(Right)}),
        **dict.fromkeys(("description", "time", "stream", "query"), _optional(_TEXT)),
    ),
    "Actor": _object(
        **dict.fromkeys(("name", "kind", "node", "state"), _TEXT),
        **dict.fromkeys(("pid", "position", "lag"), _optional(_WHOLE)),
        restarts=_WHOLE,
        error=_optional(_TEXT),
    ),
    "Alert": {
        "type": "object",
        "description": "A rule's settings. It is shown with its name, id, origin and created too, and secrets masked.",
        "properties": dict.fromkeys(("query", "cron", "tz", "title", "owner"), _optional(_TEXT))
        | {"message": _TEXT, "recipient": _TEXT, "severity": _WHOLE, "enabled": _FLAG}
        | {"quiet_for": _optional({"type": "number"}), "actions": _list({"type": "object"})},
    },
    "User": _object(
        name=_optional(_TEXT), needs_login=_FLAG, rights=_object(**{each.value: _list(_TEXT) for each in Right})
    ),
}
_TABLE = _in_path("name", "A table or a stream")
_ACTOR = _in_path("kind", "Such as table, stream or adapter"), _in_path("name", "What follows the slash in its name")
_QUERY = (
    _in_query("query", "A whole SELECT", _TEXT),
    _in_query(
        "parameters",
        "The query's parameters, each as $NAME=VALUE",
        {"type": "object", "patternProperties": {r"^\$": _TEXT}, "additionalProperties": False},
    ),
)
_QUOTE = _in_query("quote_numbers", "Longs and decimals as JSON strings. Default: false.")
_ROWS, _OK = _json(_named("Rows")), _json(_object(ok=_FLAG))
_RULE, _ALERT = _in_path("name", "The rule's name"), _json(_named("Alert"))
_PATHS = {
    "/tables": {"get": _operation("The tables and streams that the user may list", _json(_list(_named("Table"))))},
    "/tables/{name}": {"get": _operation("A table or a stream", _json(_named("Table")), _TABLE)},
    "/tables/{name}/tuples": {
        "get": _operation(
            "A snapshot of a query, or with none of the whole table",
            _json(_object(schema=_named("Schema"), data=_named("Rows")))
            | {MEDIA_TYPES["csv"]: {}, MEDIA_TYPES["arrow"]: {}},
            _TABLE,
            *_QUERY,
            _QUOTE,
            _in_query("format", "It comes before Accept. Default: json.", {"enum": list(MEDIA_TYPES)}),
            _in_query("guard_formulas", "In CSV, an apostrophe before what a spreadsheet would run. Default: true."),
            _in_query("allow_stale", "Take what a table has when its source is out of reach. Default: false."),
        ),
        "post": _operation(
            "Upsert rows, and answer once they are on disk", _json(_object(rows_stored=_WHOLE)), _TABLE, body=_ROWS
        ),
        "delete": _operation(
            "Delete the keys in the body, or the rows of a query",
            _json(_object(rows_deleted=_WHOLE)),
            _TABLE,
            *_QUERY,
            body=_ROWS,
        ),
    },
    "/tables/{name}/tuples/live": {
        "get": _operation(
            "A snapshot and then its changes, without end",
            {"text/event-stream": {}},
            _TABLE,
            *_QUERY,
            _QUOTE,
            description="Each event's data is one JSON object. begin_snapshot has schema and order. add, update and "
            "remove have keys and data, two lists of one length; the last event of a change also has position. "
            "end_snapshot and status have position and stale. error has error, and is the last.",
        )
    },
    "/actors": {"get": _operation("The actors that the user may administer", _json(_list(_named("Actor"))))},
    "/actors/{kind}/{name}": {"get": _operation("An actor's status", _json(_named("Actor")), *_ACTOR)},
    "/actors/{kind}/{name}/{action}": {
        "post": _operation(
            "Control an actor, and give its status afterwards",
            _json(_named("Actor")),
            *_ACTOR,
            _in_path("action", "What to do", {"enum": list(ACTIONS)}),
            also={"202": "The gateway itself is about to restart"},
        )
    },
    "/alerts": {"get": _operation("The rules on tables where the user may alert", _json(_list(_named("Alert"))))},
    "/alerts/{name}": {
        "get": _operation("A rule", _ALERT, _RULE),
        "put": _operation(
            "Create or replace a rule, from JSON or LiveView's alert-rule XML",
            _ALERT,
            _RULE,
            body=_ALERT | {"application/xml": {"schema": _TEXT}},
            also={"201": "Created"},
        ),
        "delete": _operation("Remove a rule", None, _RULE),
    },
    "/me": {"get": _operation("Who the user is, and on which tables it has each right", _json(_named("User")))},
    "/login": {
        "post": _operation(
            "Get a cookie",
            _json(_named("User")),
            body=_json({"anyOf": [_object(name=_TEXT, password=_TEXT), _object(token=_TEXT)]}),
            security=[],
        )
    },
    "/logout": {"post": _operation("Have the browser forget its cookie", None, security=[])},
    "/healthz": {"get": _operation("Whether the gateway answers", _OK, security=[])},
    "/readyz": {
        "get": _operation("Whether the node's tables and streams serve", _OK, also={"503": "Not all do"}, security=[])
    },
    "/metrics": {"get": _operation("Metrics for Prometheus", {"text/plain": {}})},
    "/openapi.json": {"get": _operation("This description", _json({"type": "object"}))},
}


async def openapi(request: Request) -> Response:
    logins = (await caller_of(request)).services.logins
    schemes = {each: {"type": "http", "scheme": each} for each in ("basic", "bearer")}
    schemes["cookie"] = {"type": "apiKey", "in": "cookie", "name": logins.cookie_name}
    return JSONResponse(
        {
            "openapi": "3.1.0",
            "info": {"title": "tickplant", "version": "1"},
            "servers": [{"url": BASE}],
            "security": [{each: []} for each in schemes if logins.is_needed],
            "paths": _PATHS,
            "components": {"schemas": _SCHEMAS, "securitySchemes": schemes},
        }
    )
