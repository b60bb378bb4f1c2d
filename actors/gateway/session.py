"""Logging in and out, for a browser, and who the caller is."""

from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tickplant.actors.gateway.bodies import read_object
from tickplant.actors.gateway.caller import caller_of, services_of
from tickplant.actors.gateway.logins import COOKIE_SECONDS, refusal
from tickplant.actors.gateway.refusals import RequestError
from tickplant.project.access import ANYONE, Right, User


async def whoami(request: Request) -> Response:
    return JSONResponse(_described((await caller_of(request)).user))


async def login(request: Request) -> Response:
    logins = services_of(request).logins
    match await read_object(request):
        case {"name": str(name), "password": str(password)}:
            user = await logins.by_password(request, name, password) if logins.is_needed else ANYONE
        case {"token": str(token)}:
            user = logins.by_token(token) if logins.is_needed else ANYONE
        case _:
            raise RequestError(400, 'give {"name": ..., "password": ...} or {"token": ...}, as text')
    if user is None:
        raise refusal(request, "the name, password or token is wrong")
    response = JSONResponse(_described(user))
    if logins.is_needed:
        cookie, is_secure = logins.cookie_for(user), request.scope["scheme"] == "https"
        response.set_cookie(
            logins.cookie_name, cookie, COOKIE_SECONDS, secure=is_secure, httponly=True, samesite="strict"
        )
    return response


async def logout(request: Request) -> Response:
    response = Response(status_code=204)
    response.delete_cookie(services_of(request).logins.cookie_name, httponly=True, samesite="strict")
    return response


def _described(user: User) -> dict[str, Any]:
    rights = {right.value: user.rights.get(right, []) for right in Right}
    return {"name": user.name or None, "needs_login": user is not ANYONE, "rights": rights}
