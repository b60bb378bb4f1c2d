"""A set of streams, tables and jobs, and how they depend on each other."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import time_ns
from typing import Any, Generic, TypeVar

from tickplant.node.compiler import Compiled
from tickplant.project.alerts.alerting import Alerting
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.storage.state import new_identity

Spec = TypeVar("Spec", bound=StreamSpec | TableSpec | DerivedSpec)

# The identity of what another node has, until that node has said.
UNKNOWN = "unknown"

# What is stored of an entry beside its spec, and what its absence means.
_ENTRY_KEYS = {"origin": None, "created": None, "revision": 0, "node": None}


@dataclass
class Entry(Generic[Spec]):
    spec: Spec
    # The project's file that defines it, unless it was made at run time.
    origin: str | None = None
    # New each time that the name is created, or is defined so that its stored state no longer serves.
    identity: str = field(default_factory=new_identity)
    created: int | None = field(default_factory=time_ns)
    # Counts the edits that a table's identity has outlived, and its checkpoint has not.
    revision: int = 0
    compiled: Compiled | None = None
    # The other node that has it, unless this one does.
    node: str | None = None

    @property
    def file_name(self) -> str:
        return f"{self.spec.name[:40]}-{self.identity}"


@dataclass
class Job:
    """An actor of one of the kinds in node/jobs.py."""

    kind: str
    name: str
    # Those from a project's files are not stored, since they may hold its secrets.
    settings: dict[str, Any] | None
    origin: str | None = None
    # New each time that the name is created.
    identity: str = field(default_factory=new_identity)
    created: int = field(default_factory=time_ns)
    # The streams and tables that cannot be dropped before it.
    needs: list[str] = field(default_factory=list)
    # Rows in the first streams may make it write rows to the second.
    woken_by: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    node: str | None = None

    @property
    def actor(self) -> str:
        return f"{self.kind}/{self.name}"


@dataclass
class Contents:
    """Each table comes after those that it is made from."""

    streams: dict[str, Entry[StreamSpec]] = field(default_factory=dict)
    tables: dict[str, Entry[TableSpec | DerivedSpec]] = field(default_factory=dict)
    # By actor.
    jobs: dict[str, Job] = field(default_factory=dict)
    # These are the running project's, and are never stored.
    folder: Path = field(default_factory=Path)
    alerting: Alerting = field(default_factory=Alerting)
    secrets: set[str] = field(default_factory=set)
    # By actor, the other node on which the project puts it; and the default node, if that is another.
    placed: dict[str, str] = field(default_factory=dict)
    system_node: str | None = None

    def copy(self) -> Contents:
        return self.only(lambda each: True)

    def own(self) -> Contents:
        return self.only(lambda each: each.node is None)

    def only(self, is_wanted: Callable[[Entry[Any] | Job], bool]) -> Contents:
        def kept(named: dict[str, Any]) -> dict[str, Any]:
            return {name: each for name, each in named.items() if is_wanted(each)}

        of_project = self.folder, self.alerting, self.secrets, self.placed, self.system_node
        return Contents(kept(self.streams), kept(self.tables), kept(self.jobs), *of_project)

    def lasting(self) -> dict[str, Entry[Any] | Job]:
        """By actor."""
        return {**self.by_actor(), **self.jobs}

    def by_actor(self) -> dict[str, Entry[Any]]:
        streams: dict[str, Entry[Any]] = {f"stream/{name}": entry for name, entry in self.streams.items()}
        return streams | {f"table/{name}": entry for name, entry in self.tables.items()}

    def find(self, actor: str) -> Entry[Any] | None:
        kind, _, name = actor.partition("/")
        return self.streams.get(name) if kind == "stream" else self.tables.get(name) if kind == "table" else None

    def clashes_with(self, actor: str, stream: str | None) -> bool:
        """A table and a stream share a name only if the one follows the other. The actor follows `stream`."""
        kind, _, name = actor.partition("/")
        if kind == "table":
            return name in self.streams and stream != name
        return name in self.tables and getattr(self.tables[name].spec, "stream", None) != name

    def upstream_of(self, name: str) -> set[str]:
        """The names of all that a derived table is made from, at any remove."""
        found, waiting = set[str](), [name]
        while waiting:
            table = self.tables.get(waiting.pop())
            more = set(getattr(table and table.spec, "sources", ())) - found
            found |= more
            waiting += more
        return found

    def roots_of(self, table: str) -> set[str]:
        """The actors of the streams that a table's rows come from."""
        tables = [self.tables[each].spec for each in {table, *self.upstream_of(table)} if each in self.tables]
        return {actor for each in tables for actor in each.inputs if actor.startswith("stream/")}

    def streams_of(self, table: TableSpec | DerivedSpec) -> list[Entry[StreamSpec]]:
        """Those that it follows itself."""
        return [self.streams[each.partition("/")[2]] for each in table.inputs if each.startswith("stream/")]


def listed(contents: Contents) -> dict[str, list[dict[str, Any]]]:
    """As they are stored, and as they are told to other nodes."""

    def stored(entry: Entry[Any]) -> dict[str, Any]:
        return {key: getattr(entry, key) for key in ("identity", *_ENTRY_KEYS)} | asdict(entry.spec)

    def without_own_node(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{key: value for key, value in row.items() if (key, value) != ("node", None)} for row in rows]

    jobs = [asdict(job) | ({"settings": None} if job.origin else {}) for job in contents.jobs.values()]
    return {
        "streams": without_own_node(map(stored, contents.streams.values())),
        "tables": without_own_node(map(stored, contents.tables.values())),
        "jobs": without_own_node(jobs),
    }


def contents_of(stored: dict[str, Any], node: str | None = None) -> Contents:
    """From what `listed` gave, here or on that node."""

    def entry(kind: type, row: dict[str, Any]) -> Entry[Any]:
        row = {"node": node} | row
        own = {key: row.pop(key, default) for key, default in _ENTRY_KEYS.items()}
        return Entry(identity=row.pop("identity"), spec=kind(**row), **own)

    return Contents(
        {each["name"]: entry(StreamSpec, each) for each in stored["streams"]},
        {each["name"]: entry(DerivedSpec if "query" in each else TableSpec, each) for each in stored["tables"]},
        {job.actor: job for job in (Job(**{"node": node} | each) for each in stored.get("jobs", ()))},
    )
