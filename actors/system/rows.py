"""Each system table's rows, from a survey. A column that a row leaves out is null."""

import socket
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from time import monotonic
from typing import Any, NamedTuple

from tickplant.actors.system.survey import Needs, Survey
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.supervision.reports import usage_of
from tickplant.transport.link import NODE

Row = dict[str, Any]

_MB = 1 << 20
# Just under the time between polls.
_SHORTEST_RATE_SECONDS = 0.8


class Rates:
    def __init__(self) -> None:
        self._samples: dict[Hashable, tuple[float, float, float | None]] = {}
        self._used: set[Hashable] = set()

    def of(self, key: Hashable, total: float | None, at: float) -> float | None:
        """Per second since the last sample. None until there are two."""
        if total is None:
            return None
        self._used.add(key)
        earlier, since, rate = self._samples.setdefault(key, (total, at, None))
        if at - since >= _SHORTEST_RATE_SECONDS:
            rate = (total - earlier) / (at - since) if total >= earlier else None
            self._samples[key] = total, at, rate
        return rate

    def forget_unused(self) -> None:
        self._samples, self._used = {key: self._samples[key] for key in self._used}, set()


def _tables(survey: Survey, rates: Rates) -> Iterator[Row]:
    system = [{"name": name, "kind": "table", **table._asdict()} for name, table in SYSTEM_TABLES.items()]
    streams = {each["name"]: each for each in survey.definitions if each["kind"] == "stream"}
    tables = {each["name"]: each for each in [*survey.definitions, *system] if each["kind"] == "table"}
    for name, each in (streams | tables).items():
        status = survey.status.get(f"{each['kind']}/{name}", {"state": "idle", "error": None})
        stream = each if each["kind"] == "stream" else streams.get(each.get("stream"))
        writes = [] if stream is None else ["PUBLISH", "DELETE"] if stream["key"] else ["PUBLISH"]
        yield {
            "Name": name,
            "TableGroup": each.get("group") or None,
            "ShortDescription": each.get("short_description") or None,
            "Description": each.get("description") or None,
            "TableSpace": each.get("table_space") or None,
            "Capabilities": ",".join(["SNAPSHOT", "LIVE", *writes]),
            "QueryLanguages": "LiveQL",
            "isEnabled": status["state"] not in ("stopping", "stopped", "failed"),
            "Indices": "; ".join(", ".join(index) for index in each.get("indices", ())) or None,
            "StatusENUM": status["state"],
            "StatusMessage": status["error"],
            "IsSystemTable": name in SYSTEM_TABLES or "system" in each,
            "CreateTime": each.get("created"),
            "Kind": each["kind"],
            "Fields": ", ".join(each["fields"]),
            "PrimaryKey": ", ".join(each["key"]) or None,
            "Sources": ", ".join(each.get("sources", ())) or each.get("stream"),
            "Query": each.get("query"),
            "Origin": each.get("origin"),
        }


def _statistics(survey: Survey, rates: Rates) -> Iterator[Row]:
    for each in survey.definitions:
        if (status := survey.status.get(actor := f"{each['kind']}/{each['name']}")) is None:
            continue
        report, sessions = survey.reports.get(actor, {}), _sessions_at(survey, actor)
        run, position = (actor, report.get("pid")), report.get("position")
        yield {
            "TableName": each["name"],
            "Kind": each["kind"],
            "RecordCount": report.get("rows"),
            "InboundTuplesPerSec": rates.of(run, position, report.get("at", 0)),
            "TotalQueuedTuples": status["lag"],
            "MBMemoryUsed": report["memory_bytes"] / _MB if "memory_bytes" in report else None,
            "TotalTuplesPublished": position,
            "MBDiskUsed": report["disk_bytes"] / _MB if "disk_bytes" in report else None,
            "SyncCount": report.get("syncs"),
            "SyncSeconds": report.get("sync_seconds"),
            "ReaderCount": sum("reader" in session for session in sessions) if report else None,
            "WriterCount": sum("writer" in session for session in sessions) if "producers" in report else None,
            "Restarts": status["restarts"],
            "IsStale": actor not in survey.fresh,
        }


def _sessions(survey: Survey, rates: Rates) -> Iterator[Row]:
    by_who: dict[str, list[Row]] = defaultdict(list)
    for actor in [NODE, *survey.reports]:
        for session in survey.node_sessions if actor == NODE else _sessions_at(survey, actor):
            by_who[session["who"]].append(session | {"actor": actor})
    for who, sessions in by_who.items():
        last = max(sessions, key=lambda each: each["last_request"])
        host, _, pid = who.rpartition(":")
        if "origin" in last:  # A client of the gateway.
            origin = last["origin"]
        elif host and pid.isdecimal() and len(pid) < 10:
            origin = {"Type": "client", "Host": host.rpartition("@")[2], "ProcessID": int(pid)}
        elif who in survey.status:
            origin = {"Type": "actor", "ProcessID": survey.status[who]["pid"]}
            origin |= {} if survey.status[who]["node"] in survey.usage_elsewhere else {"Host": socket.gethostname()}
        else:
            origin = {"Type": "actor"}
        yield (
            {"User": last.get("user")}
            | origin
            | {
                "SID": who,
                "ClientInfo": who,
                "QueryCount": sum("sql" in each.get("reader", ()) for each in sessions),
                "WriterCount": sum("writer" in each for each in sessions),
                "ConnectionCount": len(sessions),
                "Created": min(each["opened"] for each in sessions),
                "LastRequestTime": last["last_request"],
                "LastRequest": f"{last['conversation']} {last['actor']}",
            }
        )


def _queries(survey: Survey, rates: Rates) -> Iterator[Row]:
    for actor, report in survey.reports.items():
        readers = [(each, each["reader"]) for each in _sessions_at(survey, actor) if "reader" in each]
        sharers = Counter(reader.get("view") for _, reader in readers)
        # All the readers of a query's own process share that query.
        is_one_query = actor.startswith("query/")
        for session, reader in readers:
            row = {
                "QID": f"{actor}:{report['pid']}:{session['serial']}",
                "SID": session["who"],
                "User": session.get("user"),
                "TableName": ", ".join(map(_bare, report["inputs"])) if is_one_query else _bare(actor),
                "Type": reader["type"],
                "Query": reader.get("sql"),
                "Lag": reader["lag"],
                "Created": session["opened"],
                "Actor": actor,
                "IsStale": actor not in survey.fresh,
            }
            if is_one_query:
                row |= {"SharedID": actor, "SharedBy": len(readers)}
            elif view := reader.get("view"):
                row |= {"SharedID": f"{actor}:{report['pid']}:q{view}", "SharedBy": sharers[view]}
            yield row


def _publishers(survey: Survey, rates: Rates) -> Iterator[Row]:
    for actor in (name for name, row in survey.status.items() if row["kind"] == "stream"):
        common = {"TableName": _bare(actor), "IsStale": actor not in survey.fresh}
        if (report := survey.reports.get(actor)) is None:
            # Or a publisher would take the lack of its row to mean that nothing of its is stored.
            yield common | {"PID": "unknown", "Kind": "unknown"}
            continue
        rows = _publishers_of(report, _sessions_at(survey, actor))
        for identity, row in rows.items():
            counter = actor, identity, row.get("Created")
            yield (
                common
                | row
                | {
                    "PID": identity,
                    "Kind": identity.partition(":")[0],
                    "ClientInfo": row.get("SID"),
                    "LastPersistedSN": row.get("LastPublishedSN") if report["fsync"] else None,
                    "PublishedPerSecond": rates.of(counter, row.get("TotalPublished"), report["at"]),
                }
            )


def _publishers_of(report: dict[str, Any], sessions: list[dict[str, Any]]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for name, sequence, total, first, last in report["publishers"]:
        counts = {"TotalPublished": total, "Created": first, "LastPublish": last}
        rows[f"publisher:{name}"] = {"Publisher": name, "LastPublishedSN": sequence} | counts
    for name, number, last in report["producers"]:
        rows[f"producer:{name}"] = {
            "Publisher": name,
            "LastPublishedSN": number,
            "LastPublish": last if number else None,
        }
    for session in sessions:
        if writer := session.get("writer"):
            name = writer["producer"]
            row = rows.setdefault(f"producer:{name}" if name else f"writer:{report['pid']}:{session['serial']}", {})
            row |= {"SID": session["who"], "User": session.get("user"), "Created": session["opened"]}
            row |= {"TotalPublished": writer["rows"], "LastPublish": writer["last_write"]}
    return rows


def _actors(survey: Survey, rates: Rates) -> Iterator[Row]:
    for status in survey.status.values():
        row = {name.capitalize(): status[name] for name in ("name", "kind", "node", "state", "restarts", "error")}
        row |= {"PID": status["pid"], "Position": status["position"], "Lag": status["lag"]}
        row["Supervisor"] = survey.supervisors.get(status["name"])
        node, pid = status["node"], status["pid"]
        usage = survey.usage_elsewhere[node].get(pid) if node in survey.usage_elsewhere else pid and usage_of(pid)
        if usage:
            seconds, memory = usage
            percent = rates.of((node, pid), 100 * seconds, monotonic())
            row |= {"MBMemoryUsed": memory / _MB, "CPUSeconds": seconds, "CPUPercent": percent}
        yield row


def _alert_rules(survey: Survey, rates: Rates) -> Iterator[Row]:
    for rule in survey.definitions:
        if (status := survey.status.get(actor := f"alert/{rule['name']}")) is not None:
            yield survey.reports.get(actor, {}).get("rule", {}) | {
                "AlertRuleID": rule["id"],
                "Name": rule["name"],
                "Enabled": rule["enabled"],
                "Severity": rule["severity"],
                "Status": status["state"],
                "StatusMessage": status["error"],
                "IsStale": actor not in survey.fresh,
            }


def _sessions_at(survey: Survey, actor: str) -> list[dict[str, Any]]:
    """They end with the process that reported them."""
    report = survey.reports.get(actor)
    return report["sessions"] if report and report["pid"] == survey.status[actor]["pid"] else []


def _bare(actor: str) -> str:
    return actor.partition("/")[2]


class View(NamedTuple):
    rows: Callable[[Survey, Rates], Iterator[Row]]
    needs: Needs


VIEWS = {
    "LVTables": View(_tables, Needs(("describe",))),
    "LiveViewStatistics": View(_statistics, Needs(("describe",), ("stream/", "table/"), catches_up=True)),
    "LVSessions": View(_sessions, Needs(("sessions", "usage_elsewhere"), ("",))),
    "LVSessionQueries": View(_queries, Needs(reporters=("stream/", "table/", "query/"))),
    "LVSessionPublishers": View(_publishers, Needs(reporters=("stream/",))),
    "LVAlertRulesStatus": View(_alert_rules, Needs(("jobs",), ("alert/",))),
    "LVActors": View(_actors, Needs(("supervisors", "usage_elsewhere"))),
}
