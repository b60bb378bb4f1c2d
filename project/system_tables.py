"""The tables in which a node describes itself. Their names, and those of LiveView's columns, are LiveView's."""

from typing import NamedTuple


class SystemTable(NamedTuple):
    fields: list[str]
    key: list[str]
    description: str


def _table(description: str, key: str, *fields: str) -> SystemTable:
    return SystemTable([field for line in fields for field in line.split(", ")], key.split(", "), description)


SYSTEM_TABLES: dict[str, SystemTable] = {
    "LVTables": _table(
        "Everything that a query can name, with its definition and its state",
        "Name",
        "Name string, TableGroup string, ShortDescription string, Description string, TableSpace string",
        "Capabilities string, QueryLanguages string, isEnabled bool, Indices string, StatusENUM string",
        "StatusMessage string, IsSystemTable bool, CreateTime timestamp",
        "Kind string, Fields string, PrimaryKey string, Sources string, Query string, Origin string",
    ),
    "LiveViewStatistics": _table(
        "The size, rate and lag of each table and stream",
        "TableName, Kind",
        "TableName string, Kind string, RecordCount long, InboundTuplesPerSec double, TotalQueuedTuples long",
        "MBMemoryUsed double, TotalTuplesPublished long",
        "MBDiskUsed double, SyncCount long, SyncSeconds double, ReaderCount int, WriterCount int, Restarts int",
        "IsStale bool",
    ),
    "LVSessions": _table(
        "The programs and actors that are connected",
        "SID",
        "SID string, User string, Host string, QueryCount int, LastRequestTime timestamp, LastRequest string",
        "ClientInfo string, Created timestamp, Type string",
        "ProcessID int, WriterCount int, ConnectionCount int",
    ),
    "LVSessionQueries": _table(
        "The open queries, and the other readers of tables and streams",
        "QID",
        "QID string, SID string, User string, TableName string, Type string, Query string, SharedID string",
        "SharedBy int, Lag long, Created timestamp, Actor string, IsStale bool",
    ),
    "LVSessionPublishers": _table(
        "The connected writers, and each named publisher's last sequence number",
        "TableName, PID",
        "PID string, SID string, User string, ClientInfo string, TableName string, Publisher string",
        "LastPublishedSN long, LastPersistedSN long, TotalPublished long, Created timestamp, LastPublish timestamp",
        "PublishedPerSecond double",
        "Kind string, IsStale bool",
    ),
    "LVAlertRulesStatus": _table(
        "Each alert rule's state, and what it has raised",
        "Name",
        "AlertRuleID string, Name string, LastFired timestamp, AlertsPerMinute long, Enabled bool, Status string",
        "StatusMessage string, Severity int, Raised long, Suppressed long, Undelivered long, IsStale bool",
    ),
    "LVActors": _table(
        "Each actor's status, memory and processor time",
        "Name",
        "Name string, Kind string, Node string, State string, PID int, Restarts int, Position long, Lag long",
        "Error string, MBMemoryUsed double, CPUSeconds double, CPUPercent double, Supervisor string",
    ),
}
