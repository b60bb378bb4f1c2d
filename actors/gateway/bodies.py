"""What a request brings, within bounds and with every digit."""

import asyncio
import json
from decimal import Decimal, DecimalException
from typing import Any

from starlette.requests import ClientDisconnect, Request

from tickplant.actors.gateway.limits import MAX_SMALL_BODY_BYTES, PATIENCE_SECONDS
from tickplant.actors.gateway.refusals import RequestError


async def read_body(request: Request, limit: int = MAX_SMALL_BODY_BYTES) -> bytes:
    too_large = RequestError(413, f"this request's body is at most {limit >> 20} MiB; send less at a time")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise RequestError(408, f"the body did not arrive within {PATIENCE_SECONDS:.0f} s") from None
    return bytes(body)


def parse_json(text: bytes | str, exact: bool = True) -> Any:
    """If exact, a fraction is a Decimal, so that it never passes through a double. If not, it must fit one."""
    try:
        return json.loads(text, parse_float=Decimal if exact else _unrounded, object_hook=_let_others_run)
    except (ValueError, RecursionError) as error:
        raise RequestError(400, f"the body is not JSON: {error}") from None
    except DecimalException:
        raise RequestError(400, "the body has a number that is out of range") from None


def _unrounded(text: str) -> float:
    if Decimal(repr(double := float(text))) != Decimal(text):
        raise RequestError(400, f"{text:.60} would be rounded to {double!r}; give that, or for a decimal use quotes")
    return double


def _let_others_run(parsed: dict[str, Any]) -> dict[str, Any]:
    """The parser is in C, and holds the interpreter until it calls a function that is not."""
    return parsed


async def read_object(request: Request) -> dict[str, Any]:
    if not isinstance(given := parse_json(await read_body(request), exact=False), dict):
        raise RequestError(400, "the body is a JSON object, in { }")
    return given
