"""A live query as server-sent events."""

import json
from collections.abc import AsyncGenerator
from functools import partial
from itertools import takewhile
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from tickplant.actors.gateway.caller import Caller, caller_of
from tickplant.actors.gateway.events import Event
from tickplant.actors.gateway.options import Options
from tickplant.actors.gateway.streaming import streamed
from tickplant.actors.gateway.tables import schema_of
from tickplant.tuples.errors import Error
from tickplant.tuples.rendering import json_keys, json_rows

KEEP_ALIVE_SECONDS = 10.0
_CHUNK_BYTES = 64 << 10


async def live(request: Request) -> Response:
    chunks = _chunks(await caller_of(request), Options(request, ("query", "quote_numbers")))
    # The header asks nginx not to hold events back.
    return await streamed(chunks, "text/event-stream", {"X-Accel-Buffering": "no"})


async def _chunks(caller: Caller, options: Options) -> AsyncGenerator[bytes, None]:
    encode = _ENCODERS[options.quote_numbers]
    async with await caller.live(options.sql, options.params) as subscription:
        yield b""
        try:
            while True:
                if (event := await subscription.next(KEEP_ALIVE_SECONDS)) is None:
                    yield b":\n\n"
                    continue
                chunk = event.encoded(encode)
                while event.has_more and len(chunk) < _CHUNK_BYTES and (event := subscription.poll()) is not None:
                    chunk += event.encoded(encode)
                yield chunk
        except Error as error:
            yield _framed("error", {"error": caller.explain(error)})


def _encode(event: Event, quote_numbers: bool) -> bytes:
    layout, (position, is_stale) = event.layout, event.moment
    fields = layout.fields[: layout.visible]
    if event.kind == "begin_snapshot":
        order = takewhile(lambda each: each[0] < layout.visible, layout.order)
        listed = [{"column": fields[at].name, "descending": is_descending} for at, is_descending in order]
        return _framed(event.kind, {"schema": schema_of(fields), "order": listed})
    if not event.columns:
        return _framed(event.kind, {"position": position, "stale": is_stale})
    keys = json_keys([event.columns[at] for at in layout.key], layout.key_fields)
    rows = json_rows(event.columns, fields, quote_numbers)
    ending = "" if event.has_more else f',"position":"{position}"'
    return b'event: %b\ndata: {"keys":[%b],"data":[%b]%b}\n\n' % (event.kind.encode(), keys, rows, ending.encode())


def _framed(kind: str, data: dict[str, Any]) -> bytes:
    return f"event: {kind}\ndata: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


_ENCODERS = {each: partial(_encode, quote_numbers=each) for each in (False, True)}
