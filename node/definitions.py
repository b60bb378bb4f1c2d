"""Creating, finding and dropping streams and tables."""

from dataclasses import asdict, replace
from typing import Any

from tickplant.node.catalogue import Catalogue, Entry
from tickplant.node.inputs import Inputs
from tickplant.node.pending import Pending, is_down, until_serving
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.query.compiling import new_engine, with_parsed
from tickplant.query.layout import Relation
from tickplant.query.parsed import pack
from tickplant.supervision.directory import Directory
from tickplant.supervision.specs import ChildSpec
from tickplant.supervision.tree import Child, Worker
from tickplant.transport.link import QUERIES
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import DefinitionError, QueryError

STREAM_ACTOR = "tickplant.actors.stream:StreamActor"
TABLE_ACTOR = "tickplant.actors.table:TableActor"


class Definitions:
    def __init__(self, catalogue: Catalogue, inputs: Inputs, directory: Directory) -> None:
        self._catalogue, self._inputs, self._directory = catalogue, inputs, directory
        self._run_what_is_new()

    def create_stream(self, spec: dict[str, Any]) -> Pending:
        stream = StreamSpec(**spec)
        self._check_free(stream.name)
        table = self._catalogue.tables.get(stream.name)
        if table is not None and getattr(table.spec, "stream", None) != stream.name:
            raise DefinitionError(f"{stream.name} is a table over {', '.join(table.spec.inputs)}; choose another name")
        if _is_new(stream, self._catalogue.streams.get(stream.name)):
            self._catalogue.add(stream, None)
        return self._serve(f"stream/{stream.name}")

    def create_table(self, name: str, stream: str | dict[str, Any], key: list[str] | None, **keep: Any) -> Pending:
        self._check_free(name)
        source = self.stream_for(stream).spec if isinstance(stream, str) else StreamSpec(**stream)
        stream_is_new = _is_new(source, self._catalogue.streams.get(source.name))
        if name != source.name and name in self._catalogue.streams:
            raise DefinitionError(f"{name} is another stream's name; choose another")
        existing = self._catalogue.tables.get(name)
        owns_stream = stream_is_new if existing is None else getattr(existing.spec, "owns_stream", False)
        table = TableSpec(name, source.name, source.key if key is None else key, owns_stream, **keep)
        if source.key and table.key != source.key:
            raise DefinitionError(
                f"the stream {source.name} has the key {', '.join(source.key)}, and so must its tables"
            )
        if table.keep_for is not None and source.time is None:
            raise DefinitionError("keep_for goes by the time field; name one with time=")
        replace(source.schema(), key=tuple(table.key))  # A schema checks its key.
        if _is_new(table, existing):
            relation = replace(Relation.of_stream(replace(source.schema(), key=tuple(table.key))))
            new_engine([relation], table.settings(), 0)
            self._catalogue.add(source if stream_is_new else None, table)
        return self._serve(f"stream/{source.name}", f"table/{name}")

    def create_derived(self, name: str, query: str, **settings: Any) -> Pending:
        self._check_free(name)
        select, existing = self._inputs.parse(query), self._catalogue.tables.get(name)
        sources = [each.name for each in select.sources]
        # A query can name only what exists, so this is the one way to ask for a cycle.
        if any(name == each or name in self._catalogue.upstream_of(each) for each in sources):
            raise DefinitionError(f"{name} cannot be made from itself: that is a cycle; choose another name")
        if name in self._catalogue.streams:
            raise DefinitionError(f"{name} is a stream's name; choose another")
        table = DerivedSpec(name, query, sources, self._inputs.resolve(query), **settings)
        if existing and isinstance(existing.spec, DerivedSpec) and self._inputs.parse(existing.spec.query) == select:
            table = replace(table, query=existing.spec.query, inputs=existing.spec.inputs)
        if _is_new(table, existing):
            self._inputs.check(table.inputs, table.settings())
            self._catalogue.add(None, table)
        return self._serve(f"table/{name}")

    def drop(self, name: str) -> Pending:
        """A bare name means the table if there is one, and with it the stream that was made for it."""
        kind, _, bare = name.rpartition("/")
        table = self._catalogue.tables.get(bare) if kind in ("", "table") else None
        if table is None:
            stream = bare if kind in ("", "stream") and bare in self._catalogue.streams else None
        else:
            stream = bare if not kind and getattr(table.spec, "owns_stream", False) else None
        if table is None and stream is None:
            if not kind and not any(each.endswith(f"/{bare}") for each in self._directory.tree.by_name):
                raise self._inputs.unknown(name)
            return self._retire([self._directory.find(name)], [])
        names = [f"table/{bare}"] * (table is not None) + [f"stream/{bare}"] * (stream is not None)
        for other in self._catalogue.tables.values():
            names_it = table is not None and bare in getattr(other.spec, "sources", ())
            if other is not table and (names_it or set(other.spec.inputs) & set(names)):
                raise DefinitionError(f"the table {other.spec.name} needs {bare}; drop it first")
        files = self._catalogue.remove(stream, None if table is None else bare)
        return self._retire([self._directory.find(each) for each in names], files)

    def describe(self, name: str | None) -> Any:
        tables, streams = self._catalogue.tables, self._catalogue.streams
        actors = [*(f"table/{each}" for each in tables), *(f"stream/{each}" for each in streams)]
        if name is None:
            return [self._describe(each) for each in actors]
        for actor in actors:
            if name in (actor, actor.partition("/")[2]):
                return self._describe(actor)
        raise self._inputs.unknown(name)

    def route(self, sql: str) -> tuple[str, bytes]:
        return self._inputs.table_for(sql) or QUERIES, pack(self._inputs.parse(sql))

    def table_to_delete_from(self, sql: str) -> dict[str, Any]:
        select = self._inputs.parse(sql)
        stream = self.stream_for(name := select.source.name).spec
        if select.joins or self._inputs.is_grouped(select):
            raise QueryError("a query that says what to delete gives rows of one table, with no join or groups")
        if name not in self._catalogue.tables or not stream.key:
            raise DefinitionError(f"rows are deleted from a table whose stream has a key, and {name} is not one")
        return {"name": name, "key": stream.key}

    def tables_of(self, stream: str) -> dict[str, str]:
        """By identity, the actors that follow the stream of this identity."""
        catalogue = self._catalogue
        return {
            table.identity: f"table/{name}"
            for name, table in catalogue.tables.items()
            if any(catalogue.entry(each).identity == stream for each in table.spec.inputs)
        }

    def stream_for(self, name: str) -> Entry[StreamSpec]:
        """The stream of this name, or the one that the table of this name follows."""
        if table := self._catalogue.tables.get(name):
            if isinstance(table.spec, DerivedSpec):
                raise DefinitionError(
                    f"{name} is the result of a query on {' and '.join(table.spec.sources)}, and has no stream of "
                    "its own; query it, or use what it is made from"
                )
            name = table.spec.stream
        if (entry := self._catalogue.streams.get(name)) is None:
            raise self._inputs.unknown(name)
        return entry

    def _describe(self, actor: str) -> dict[str, Any]:
        spec = self._catalogue.entry(actor).spec
        described = asdict(spec) | {"kind": actor.partition("/")[0]}
        if isinstance(spec, TableSpec):
            del described["owns_stream"]
            return asdict(self._catalogue.streams[spec.stream].spec) | described
        if isinstance(spec, DerivedSpec):
            layout = self._inputs.relation(actor).layout
            key = [field.name for field in layout.key_fields] if max(layout.key) < layout.visible else []
            del described["inputs"]
            described |= {"fields": [str(field) for field in layout.fields[: layout.visible]], "key": key}
        return described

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
                settings = with_parsed(table.spec.settings())
                inputs, checkpoint = self._inputs.describe_for(table), str(catalogue.checkpoint_path(table))
                self._run(f"table/{name}", TABLE_ACTOR, table.identity, inputs, settings, checkpoint)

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

        def have_stopped() -> bool:
            # Again each time, since someone may start one meanwhile.
            for child in children:
                if any(worker.is_wanted for worker in child.workers()):
                    self._directory.tree.stop(child)
                    self._directory.advance()
            return all(map(is_down, children))

        have_stopped()
        return Pending(have_stopped, finish)


def _is_new(wanted: StreamSpec | TableSpec | DerivedSpec, existing: Entry[Any] | None) -> bool:
    if existing is None:
        return True
    have, want = asdict(existing.spec), asdict(wanted)
    for setting in have:
        if have[setting] != want.get(setting):
            raise DefinitionError(
                f"{wanted.name} exists with {setting} = {have[setting]}, not {want.get(setting)}; "
                "drop it, or choose another name"
            )
    return False
