"""A query's result as JSON, CSV or Arrow, a page at a time."""

import asyncio
import importlib
import json
import re
from collections.abc import AsyncGenerator, Iterator

from starlette.requests import Request
from starlette.responses import Response

from tickplant.actors.gateway.caller import Services, caller_of
from tickplant.actors.gateway.events import pages_of
from tickplant.actors.gateway.limits import MAX_HELD_BYTES, PATIENCE_SECONDS
from tickplant.actors.gateway.options import Options
from tickplant.actors.gateway.refusals import RequestError, busy
from tickplant.actors.gateway.streaming import streamed
from tickplant.actors.gateway.tables import schema_of
from tickplant.client.result import Result
from tickplant.tuples.encoding import weigh
from tickplant.tuples.rendering import as_csv, csv_rows, json_rows
from tickplant.tuples.types import STRING

MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "arrow": "application/vnd.apache.arrow.stream"}
_ARROW_END = b"\xff\xff\xff\xff\0\0\0\0"
_QUALITY = re.compile(r";\s*q=([01](?:\.[0-9]*)?)")


async def snapshot(request: Request) -> Response:
    caller = await caller_of(request)
    options = Options(request, ("query", "format", "quote_numbers", "guard_formulas", "allow_stale"))
    accepted = "json" if "format" in request.query_params else _accepted(request.headers.get("accept") or "*/*")
    format_ = options.choice("format", list(MEDIA_TYPES), accepted)
    quote_numbers, guard_formulas = options.quote_numbers, options.flag("guard_formulas", True)
    result = await caller.query(options.sql, options.params, options.flag("allow_stale", False))
    headers = {"Tickplant-Position": result.position, "Tickplant-Stale": json.dumps(result.stale), "Vary": "Accept"}
    if format_ == "json":
        pages = _as_json(result, quote_numbers)
    elif format_ == "csv":
        pages = _as_csv(result, guard_formulas)
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", request.path_params["name"])
        headers["Content-Disposition"] = f'attachment; filename="{name}.csv"'
    else:
        await asyncio.to_thread(importlib.import_module, "tickplant.tuples.arrow")
        pages = _as_arrow(result)
    chunks = _paced(pages, weigh(result._batch()), caller.services)
    return await streamed(chunks, MEDIA_TYPES[format_], headers, PATIENCE_SECONDS)


def _accepted(accept: str) -> str:
    def quality(entry: str) -> tuple[float, bool]:
        return float(found[1]) if (found := _QUALITY.search(entry)) else 1.0, "*" not in entry

    for entry in sorted(accept.lower().split(","), key=quality, reverse=True):
        wanted = entry.partition(";")[0].strip()
        for format_, media_type in MEDIA_TYPES.items():
            if quality(entry)[0] and wanted in (media_type, f"{media_type.partition('/')[0]}/*", "*/*"):
                return format_
    raise RequestError(406, f"a snapshot is {' or '.join(MEDIA_TYPES.values())}; accept one, or give format=")


async def _paced(pages: Iterator[bytes], weight: int, services: Services) -> AsyncGenerator[bytes, None]:
    if services.snapshot_bytes > MAX_HELD_BYTES and weight > 1 << 16:
        raise busy("the gateway holds as much as it may for readers of snapshots")
    services.snapshot_bytes += weight
    try:
        yield b""
        for page in pages:
            yield page
            await asyncio.sleep(0)
    finally:
        services.snapshot_bytes -= weight


def _as_json(result: Result, quote_numbers: bool) -> Iterator[bytes]:
    yield f'{{"schema":{json.dumps(schema_of(result._fields), separators=(",", ":"))},"data":['.encode()
    for at, page in enumerate(pages_of(result._batch())):
        yield (b"," if at else b"") + json_rows(page, result._fields, quote_numbers)
    yield b"]}"


def _as_csv(result: Result, guard_formulas: bool) -> Iterator[bytes]:
    yield (",".join(as_csv(name, STRING, guard_formulas) for name in result.columns) + "\n").encode()
    for page in pages_of(result._batch()):
        yield csv_rows(page, result._fields, guard_formulas)


def _as_arrow(result: Result) -> Iterator[bytes]:
    from tickplant.tuples.arrow import to_table

    yield result._slice(0, 0).to_arrow().schema.serialize().to_pybytes()
    for page in pages_of(result._batch()):
        for batch in to_table(page, result._fields).to_batches():
            yield batch.serialize().to_pybytes()
    yield _ARROW_END
