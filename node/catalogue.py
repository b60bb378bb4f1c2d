"""The streams and tables that a data folder holds, and where their files are."""

from __future__ import annotations

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.storage.files import NO_ROOM, make_folder, unfinished, write_whole
from tickplant.storage.log import Log
from tickplant.storage.state import new_identity
from tickplant.tuples.errors import DamageError, DiskFullError, Error

FORMAT_VERSION = 1

Spec = TypeVar("Spec", bound=StreamSpec | TableSpec | DerivedSpec)


@dataclass
class Entry(Generic[Spec]):
    """The identity is new each time that the name is created."""

    identity: str
    spec: Spec

    @property
    def file_name(self) -> str:
        return f"{self.spec.name[:40]}-{self.identity}"


class Catalogue:
    """A change is on disk before it is in memory. It deletes only files that it has recorded as dropped."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "catalogue.json"
        self.streams: dict[str, Entry[StreamSpec]] = {}
        self.tables: dict[str, Entry[TableSpec | DerivedSpec]] = {}
        self._dropped: list[str] = []
        if self._path.exists():
            self._load()
        elif any(folder.glob("streams/*/*.log")):
            raise DamageError(f"{self._path} is missing, though {folder} holds streams; restore it from a copy")
        else:
            self._save(self.streams, self.tables, [])
        make_folder(folder / "tables")
        for path in list(self._dropped):
            self.delete_files(path)

    def entry(self, actor: str) -> Entry[Any]:
        kind, _, name = actor.partition("/")
        return self.streams[name] if kind == "stream" else self.tables[name]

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

    def stream_path(self, entry: Entry[StreamSpec]) -> Path:
        return self._folder / "streams" / entry.file_name

    def checkpoint_path(self, entry: Entry[TableSpec | DerivedSpec]) -> Path:
        return self._folder / "tables" / f"{entry.file_name}.checkpoint"

    def add(self, stream: StreamSpec | None, table: TableSpec | DerivedSpec | None) -> None:
        streams, tables = dict(self.streams), dict(self.tables)
        if stream is not None:
            entry = streams[stream.name] = Entry(new_identity(), stream)
            # The log comes first, so that a stream whose log is missing has lost it, and is not merely new.
            try:
                Log.create(self.stream_path(entry), entry.identity, stream.schema())
            except OSError as error:
                shutil.rmtree(self.stream_path(entry), ignore_errors=True)
                raise self._cannot_write(error) from None
        if table is not None:
            tables[table.name] = Entry(new_identity(), table)
        self._save(streams, tables, self._dropped)

    def remove(self, stream: str | None, table: str | None) -> list[str]:
        """Returns what to give to `delete_files` once the actors have stopped."""
        streams, tables = dict(self.streams), dict(self.tables)
        paths = [self.stream_path(streams.pop(stream))] if stream is not None else []
        paths += [self.checkpoint_path(tables.pop(table))] if table is not None else []
        dropped = [str(path.relative_to(self._folder)) for path in paths]
        self._save(streams, tables, self._dropped + dropped)
        return dropped

    def delete_files(self, dropped: str) -> None:
        kind, name = Path(dropped).parts[-2:]
        if kind == "streams" and name != "..":
            shutil.rmtree(self._folder / kind / name, ignore_errors=True)
        elif kind == "tables":
            (self._folder / kind / name).unlink(missing_ok=True)
            unfinished(self._folder / kind / name).unlink(missing_ok=True)
        self._dropped.remove(dropped)

    def _load(self) -> None:
        try:
            stored = json.loads(self._path.read_text("utf-8"))
            if (version := stored["format"]) == FORMAT_VERSION:
                self.streams = {
                    each["name"]: Entry(each.pop("identity"), StreamSpec(**each)) for each in stored["streams"]
                }
                self.tables = {
                    each["name"]: Entry(each.pop("identity"), (DerivedSpec if "query" in each else TableSpec)(**each))
                    for each in stored["tables"]
                }
                self._dropped = list(stored["dropped"])
        except (ValueError, TypeError, KeyError, Error) as error:
            raise DamageError(f"{self._path} is damaged ({error}); restore it from a copy") from None
        if version != FORMAT_VERSION:
            raise DamageError(f"{self._path} has format version {version}, which needs a newer tickplant")

    def _save(
        self,
        streams: dict[str, Entry[StreamSpec]],
        tables: dict[str, Entry[TableSpec | DerivedSpec]],
        dropped: list[str],
    ) -> None:
        def listed(entries: dict[str, Entry[Any]]) -> list[dict[str, Any]]:
            return [{"identity": entry.identity, **asdict(entry.spec)} for entry in entries.values()]

        stored = {"format": FORMAT_VERSION, "streams": listed(streams), "tables": listed(tables), "dropped": dropped}
        try:
            write_whole(self._path, json.dumps(stored, indent=1).encode())
        except OSError as error:
            raise self._cannot_write(error) from None
        self.streams, self.tables, self._dropped = streams, tables, dropped

    def _cannot_write(self, error: OSError) -> Error:
        return (DiskFullError if error.errno in NO_ROOM else Error)(f"cannot write in {self._folder}: {error.strerror}")
