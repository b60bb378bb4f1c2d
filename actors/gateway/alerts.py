"""Listing, defining and removing alert rules. A rule may do only what the user who defines it may."""

import asyncio
from dataclasses import asdict
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tickplant.actors.gateway.bodies import read_body, read_object
from tickplant.actors.gateway.caller import Caller, caller_of, names_read_by
from tickplant.actors.gateway.refusals import RequestError
from tickplant.actors.gateway.writing import stream_to_write
from tickplant.project.access import EVERY_TABLE, Right, User
from tickplant.project.alerts.kinds import kind_of
from tickplant.project.alerts.rights import may_manage
from tickplant.project.alerts.spec import AlertSpec, alert_spec
from tickplant.project.alerts.templates import BoundQuery
from tickplant.tuples.errors import suggest
from tickplant.tuples.times import format_timestamp

Rule = dict[str, Any]

# What a rule is shown with besides its settings. They are passed over, so that it can be edited and sent back.
_NOT_SETTINGS = ("name", "id", "origin", "created")


async def list_alerts(request: Request) -> Response:
    rules = await _rules(await caller_of(request))
    return JSONResponse([each for each in rules.values() if each is not None])


async def describe_alert(request: Request) -> Response:
    return JSONResponse(await _rule(await caller_of(request), request.path_params["name"]))


async def delete_alert(request: Request) -> Response:
    await _rule(caller := await caller_of(request), name := request.path_params["name"])
    await caller.run(lambda plant: plant.drop(f"alert/{name}"), "changes to alerts")
    return Response(status_code=204)


async def put_alert(request: Request) -> Response:
    caller, name = await caller_of(request), request.path_params["name"]
    if exists := name in await _rules(caller):
        await _rule(caller, name)
    spec = await asyncio.to_thread(alert_spec, name, await _settings_in(request))
    await _check_rights(spec, caller)
    # In their normal form, so that what is created is just what was checked.
    await caller.run(lambda plant: plant.create_alert(**asdict(spec), replace=exists), "changes to alerts")
    rule = (await _rules(caller)).get(name)
    return JSONResponse(rule or {"name": name}, 200 if exists else 201)


async def _settings_in(request: Request) -> dict[str, Any]:
    if "xml" not in request.headers.get("content-type", "").lower():
        return {each: value for each, value in (await read_object(request)).items() if each not in _NOT_SETTINGS}
    try:
        return {"xml": (await read_body(request)).decode()}
    except UnicodeDecodeError:
        raise RequestError(400, "the XML is not UTF-8; save it as that") from None


async def _check_rights(spec: AlertSpec, caller: Caller) -> None:
    for name in [EVERY_TABLE] if spec.query is None else names_read_by(await caller.route(spec.query)):
        caller.require(Right.ALERT, name)
    for action in spec.actions:
        if kind_of(action) == "publish":
            await stream_to_write(caller, Right.PUBLISH, action["publish"])
        elif kind_of(action) == "delete":
            for name in names_read_by(await caller.route(BoundQuery(action["delete"]).sql)):
                await stream_to_write(caller, Right.DELETE, name)
        else:
            caller.require(Right.ADMIN)


async def _rules(caller: Caller) -> dict[str, Rule | None]:
    """By name, with None for each that is not this user's to see."""
    caller.require_somewhere(Right.ALERT)
    return await caller.run(
        lambda plant: {each["name"]: _shown(each, caller.user) for each in plant.alerts()}, "listings of alerts"
    )


async def _rule(caller: Caller, name: str) -> Rule:
    if name not in (rules := await _rules(caller)):
        hint = suggest(name[:200], [each for each, rule in rules.items() if rule is not None])
        raise RequestError(404, f"there is no alert {name!r}{hint}")
    if (rule := rules[name]) is None:
        raise RequestError(403, f"{caller.user.name} lacks rights on the tables of {name!r}; a role can grant them")
    return rule


def _shown(rule: Rule, user: User) -> Rule | None:
    return rule | {"created": format_timestamp(rule["created"])} if may_manage(user, rule) else None
