"""Listing and controlling actors."""

import threading
from typing import Any

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tickplant.actors.gateway.caller import Caller, caller_of
from tickplant.actors.gateway.refusals import RequestError
from tickplant.project.access import Right, table_of
from tickplant.supervision import host
from tickplant.tuples.errors import suggest

ACTIONS = ("start", "stop", "restart", "suspend", "resume")


async def list_actors(request: Request) -> Response:
    (caller := await caller_of(request)).require_somewhere(Right.ADMIN)
    return JSONResponse(list((await _statuses(caller)).values()))


async def describe_actor(request: Request) -> Response:
    caller = await caller_of(request)
    return JSONResponse(await _status(caller, _named_in(request, caller)))


async def control_actor(request: Request) -> Response:
    caller, action = await caller_of(request), request.path_params["action"]
    name = _named_in(request, caller)
    if action not in ACTIONS:
        raise RequestError(404, f"there is no action {action!r}{suggest(action[:100], ACTIONS)}")
    if name == host.current().name and action == "restart":
        # It cannot wait for its own end.
        restart = threading.Thread(target=caller.plant._plant.restart_actor, args=[name], daemon=True)
        return JSONResponse(await _status(caller, name), 202, background=BackgroundTask(restart.start))
    if name == host.current().name and action in ("stop", "suspend"):
        raise RequestError(409, f"the gateway could not undo that; use `tickplant {action} {name}`")
    await caller.run(lambda plant: getattr(plant, f"{action}_actor")(name), f"orders for {name}")
    return JSONResponse(await _status(caller, name))


def _named_in(request: Request, caller: Caller) -> str:
    name = "{kind}/{name}".format_map(request.path_params)
    caller.require(Right.ADMIN, table_of(name))
    return name


async def _statuses(caller: Caller) -> dict[str, dict[str, Any]]:
    return {
        row["name"]: row | {"error": row["error"] and caller.censor(row["error"])}
        for row in await caller.plant.status()
        if caller.user.may(Right.ADMIN, table_of(row["name"]))
    }


async def _status(caller: Caller, name: str) -> dict[str, Any]:
    if name not in (statuses := await _statuses(caller)):
        raise RequestError(404, f"there is no actor {name!r}{suggest(name[:200], statuses)}")
    return statuses[name]
