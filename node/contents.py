"""A set of streams, tables and jobs, and how they depend on each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from time import time_ns
from typing import Any, Generic, TypeVar

from tickplant.node.compiler import Compiled
from tickplant.project.alerts.alerting import Alerting
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.storage.state import new_identity

Spec = TypeVar("Spec", bound=StreamSpec | TableSpec | DerivedSpec)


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

    def copy(self) -> Contents:
        return Contents(
            dict(self.streams), dict(self.tables), dict(self.jobs), self.folder, self.alerting, self.secrets
        )

    def by_actor(self) -> dict[str, Entry[Any]]:
        streams: dict[str, Entry[Any]] = {f"stream/{name}": entry for name, entry in self.streams.items()}
        return streams | {f"table/{name}": entry for name, entry in self.tables.items()}

    def find(self, actor: str) -> Entry[Any] | None:
        kind, _, name = actor.partition("/")
        return self.streams.get(name) if kind == "stream" else self.tables.get(name) if kind == "table" else None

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
