"""Creating, finding and dropping streams and tables."""

from dataclasses import asdict, replace
from typing import Any

from tickplant.node.catalogue import Catalogue, Entry
from tickplant.node.pending import Pending, is_down, until_serving
from tickplant.project.specs import StreamSpec, TableSpec
from tickplant.supervision.directory import Directory
from tickplant.supervision.specs import ChildSpec
from tickplant.supervision.tree import Child, Worker
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import DefinitionError, NotFoundError, QueryError, suggest

STREAM_ACTOR = "tickplant.actors.stream:StreamActor"
TABLE_ACTOR = "tickplant.actors.table:TableActor"


class Definitions:
    def __init__(self, catalogue: Catalogue, directory: Directory) -> None:
        self._catalogue, self._directory = catalogue, directory
        self._run_what_is_new()

    def create_stream(self, spec: dict[str, Any]) -> Pending:
        stream = StreamSpec(**spec)
        self._check_free(stream.name)
        table = self._catalogue.tables.get(stream.name)
        if table is not None and table.spec.stream != stream.name:
            raise DefinitionError(f"{stream.name} is a table over the stream {table.spec.stream}; choose another name")
        if _is_new(stream, self._catalogue.streams.get(stream.name)):
            self._catalogue.add(stream, None)
        return self._serve(f"stream/{stream.name}")

    def create_table(self, name: str, stream: str | dict[str, Any], key: list[str] | None) -> Pending:
        self._check_free(name)
        source = self.stream_for(stream).spec if isinstance(stream, str) else StreamSpec(**stream)
        stream_is_new = _is_new(source, self._catalogue.streams.get(source.name))
        if name != source.name and name in self._catalogue.streams:
            raise DefinitionError(f"{name} is another stream's name; choose another")
        table = TableSpec(name, source.name, source.key if key is None else key, owns_stream=stream_is_new)
        if source.key and table.key != source.key:
            raise DefinitionError(
                f"the stream {source.name} has the key {', '.join(source.key)}, and so must its tables"
            )
        replace(source.schema(), key=tuple(table.key))  # A schema checks its key.
        existing = self._catalogue.tables.get(name)
        if _is_new(table if existing is None else replace(table, owns_stream=existing.spec.owns_stream), existing):
            self._catalogue.add(source if stream_is_new else None, table)
        return self._serve(f"stream/{source.name}", f"table/{name}")

    def drop(self, name: str) -> Pending:
        """A bare name means the table if there is one, and with it the stream that was made for it."""
        kind, _, bare = name.rpartition("/")
        table = self._catalogue.tables.get(bare) if kind in ("", "table") else None
        if table is None:
            stream = bare if kind in ("", "stream") and bare in self._catalogue.streams else None
        else:
            stream = bare if not kind and table.spec.owns_stream else None
        if table is None and stream is None:
            child = self._directory.find(name)
            return self._retire([child], [])
        if needing := [
            each for each in self._catalogue.tables.values() if each.spec.stream == stream and each is not table
        ]:
            raise DefinitionError(f"the table {needing[0].spec.name} follows the stream {stream}; drop it first")
        names = [f"table/{bare}"] * (table is not None) + [f"stream/{bare}"] * (stream is not None)
        files = self._catalogue.remove(stream, None if table is None else bare)
        return self._retire([self._directory.find(each) for each in names], files)

    def describe(self, name: str | None) -> Any:
        streams, tables = self._catalogue.streams, self._catalogue.tables
        described = [
            asdict(streams[each.spec.stream].spec)
            | {"kind": "table", "name": name_, "key": each.spec.key, "stream": each.spec.stream}
            for name_, each in tables.items()
        ] + [asdict(each.spec) | {"kind": "stream"} for each in streams.values()]
        if name is None:
            return described
        for each in described:
            if name in (each["name"], f"{each['kind']}/{each['name']}"):
                return each
        raise self._unknown(name)

    def route(self, sql: str) -> str:
        # The parser takes a while to load, and a node may never need it.
        from tickplant.query.parser import parse

        name = parse(sql).source
        if name in self._catalogue.tables:
            return f"table/{name}"
        if name in self._catalogue.streams:
            raise QueryError(
                f"{name} is a stream; read it, or query a table made with create_table(..., stream={name!r})"
            )
        raise self._unknown(name)

    def tables_of(self, stream: str) -> dict[str, str]:
        """By identity, the actors that follow the stream of this identity."""
        streams = self._catalogue.streams
        tables = self._catalogue.tables.values()
        return {
            each.identity: f"table/{each.spec.name}" for each in tables if streams[each.spec.stream].identity == stream
        }

    def stream_for(self, name: str) -> Entry[StreamSpec]:
        """The stream of this name, or the one that the table of this name follows."""
        table = self._catalogue.tables.get(name)
        if (entry := self._catalogue.streams.get(table.spec.stream if table else name)) is None:
            raise self._unknown(name)
        return entry

    def _unknown(self, name: str) -> NotFoundError:
        known = [*self._catalogue.tables, *self._catalogue.streams]
        return NotFoundError(f"there is no table or stream {name!r}{suggest(name, known) or '; create one first'}")

    def _check_free(self, name: str) -> None:
        for kind, entries in (("stream", self._catalogue.streams), ("table", self._catalogue.tables)):
            if name not in entries and f"{kind}/{name}" in self._directory.tree.by_name:
                raise DefinitionError(f"{kind}/{name} is still being dropped; try again")

    def _serve(self, *names: str) -> Pending:
        self._run_what_is_new()
        return until_serving([self._directory.find(name) for name in names])

    def _run_what_is_new(self) -> None:
        catalogue, running = self._catalogue, self._directory.tree.by_name
        for name, stream in catalogue.streams.items():
            if f"stream/{name}" not in running:
                self._run(f"stream/{name}", STREAM_ACTOR, asdict(stream.spec), str(catalogue.stream_path(stream)))
        for name, table in catalogue.tables.items():
            if f"table/{name}" not in running:
                source, checkpoint = catalogue.streams[table.spec.stream].spec, str(catalogue.checkpoint_path(table))
                upstream = f"stream/{source.name}", source.schema().to_wire()
                self._run(f"table/{name}", TABLE_ACTOR, table.identity, *upstream, table.spec.key, checkpoint)

    def _run(self, name: str, actor_class: str, *arguments: Any) -> None:
        self._directory.tree.add(
            Worker(name, ChildSpec(actor_class, pack_value([arguments, {}]), reconnect_interval=0.05))
        )
        self._directory.advance()

    def _retire(self, children: list[Child], files: list[str]) -> Pending:
        def finish() -> None:
            for child in children:
                if self._directory.tree.by_name.get(child.name) is child:
                    self._directory.remove(child)
            for each in files:
                self._catalogue.delete_files(each)

        for child in children:
            self._directory.tree.stop(child)
        return Pending(lambda: all(map(is_down, children)), finish)


def _is_new(wanted: StreamSpec | TableSpec, existing: Entry[Any] | None) -> bool:
    if existing is None:
        return True
    have, want = asdict(existing.spec), asdict(wanted)
    for setting in have:
        if have[setting] != want[setting]:
            raise DefinitionError(
                f"{wanted.name} exists with {setting} = {have[setting]}, not {want[setting]}; "
                "drop it, or choose another name"
            )
    return False
