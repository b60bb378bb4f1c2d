"""Health checks, and metrics for Prometheus."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tickplant.actors.gateway.caller import caller_of, services_of
from tickplant.actors.gateway.hub import Hub
from tickplant.actors.gateway.page.results import Results
from tickplant.tuples.errors import Error

_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_READY_SECONDS = 2
_MB = 1 << 20


class _Measure(NamedTuple):
    column: str
    # A counter's ends in _total.
    name: str
    help: str
    unit: int = 1


_OF_TABLES = [
    _Measure("RecordCount", "rows", "Rows held"),
    _Measure("TotalTuplesPublished", "rows_taken_total", "Rows taken in"),
    _Measure("InboundTuplesPerSec", "rows_per_second", "Rows taken in each second, since the last survey"),
    _Measure("TotalQueuedTuples", "lag_rows", "Rows that a table has yet to apply"),
    _Measure("MBMemoryUsed", "rows_memory_bytes", "Memory that its rows take", _MB),
    _Measure("MBDiskUsed", "disk_bytes", "The size of its files", _MB),
    _Measure("SyncCount", "fsyncs_total", "Syncs of a stream's log"),
    _Measure("SyncSeconds", "fsync_seconds_total", "Time spent in syncs of a stream's log"),
    _Measure("ReaderCount", "readers", "Connected readers"),
    _Measure("WriterCount", "writers", "Connected writers"),
    _Measure("IsStale", "report_stale", "1 if it did not report in time, so that these figures are older"),
]
_OF_ACTORS = [
    _Measure("IsUp", "actor_up", "1 if it is running"),
    _Measure("IsFailed", "actor_failed", "1 if it has failed, and will not be restarted"),
    _Measure("Lag", "actor_lag_rows", "Rows by which a table, feed or replication is behind its source"),
    _Measure("Restarts", "actor_restarts_total", "Restarts by its supervisor"),
    _Measure("MBMemoryUsed", "actor_memory_bytes", "Its resident memory", _MB),
    _Measure("CPUSeconds", "actor_cpu_seconds_total", "Its processor time"),
]


async def healthz(request: Request) -> Response:
    return JSONResponse({"ok": True})


async def readyz(request: Request) -> Response:
    """One failed adapter must not take every table out of a load balancer, so only tables and streams count."""
    try:
        async with asyncio.timeout(_READY_SECONDS):
            rows = await services_of(request).plant.status()
        states = {row["state"] for row in rows if row["kind"] in ("stream", "table")}
        is_ready = not states & {"starting", "restarting", "failed"}
    except (Error, TimeoutError):
        is_ready = False
    return JSONResponse({"ok": is_ready}, 200 if is_ready else 503)


async def metrics(request: Request) -> Response:
    caller = await caller_of(request)
    tables = await caller.query("SELECT * FROM LiveViewStatistics")
    actors = await caller.query("SELECT *, State = 'running' AS IsUp, State = 'failed' AS IsFailed FROM LVActors")
    survey = _Survey(tables.to_dicts(), actors.to_dicts(), caller.services.hub, caller.services.results)
    return Response(generate_latest(survey), media_type=_MEDIA_TYPE)


@dataclass
class _Survey(Collector):
    tables: list[dict[str, Any]]
    actors: list[dict[str, Any]]
    hub: Hub
    pages: Results

    def collect(self) -> Iterator[Metric]:
        for measure in _OF_TABLES:
            yield _family(measure, self.tables, {"kind": "Kind", "name": "TableName"})
        for measure in _OF_ACTORS:
            yield _family(measure, self.actors, {"actor": "Name"})
        readers = sum(len(feed.subscriptions) for feed in self.hub.feeds)
        yield GaugeMetricFamily("tickplant_http_live_queries", "Different live queries", len(self.hub.feeds))
        yield GaugeMetricFamily("tickplant_http_live_readers", "Readers of live queries", readers)
        yield GaugeMetricFamily("tickplant_http_held_bytes", "What waits for slow readers", self.hub.bytes_held)
        yield GaugeMetricFamily("tickplant_http_page_queries", "Different queries that pages show", len(self.pages))
        yield GaugeMetricFamily("tickplant_http_page_cells", "Cells held of their results", self.pages.cells)
        yield GaugeMetricFamily("tickplant_http_page_windows", "Pages' windows onto them", len(self.pages.windows))
        yield GaugeMetricFamily("tickplant_http_page_window_bytes", "What the windows keep", self.pages.window_bytes)


def _family(measure: _Measure, rows: list[dict[str, Any]], labels: dict[str, str]) -> Metric:
    kind = CounterMetricFamily if measure.name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tickplant_{measure.name}", measure.help, labels=list(labels))
    for row in rows:
        if row[measure.column] is not None:
            family.add_metric([row[each] for each in labels.values()], row[measure.column] * measure.unit)
    return family
