"""What a name or a query stands for: actors, and the shapes of their rows."""

from dataclasses import asdict, replace
from typing import Any

from tickplant.node.compiler import Compiled, Compiler
from tickplant.node.contents import Contents, Entry
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.specs import LATE_SUFFIX, DerivedSpec, StreamSpec, TableSpec
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.query.layout import Relation, stored_layout
from tickplant.query.planner import is_grouped
from tickplant.query.syntax import Select
from tickplant.tuples.errors import DefinitionError, NotFoundError, QueryError, suggest
from tickplant.tuples.types import find_field, parse_fields

# An actor's name, its identity and its relation, as a table's process takes them.
Input = tuple[str, str, list[Any]]


class Inputs:
    def __init__(self, contents: Contents, compiler: Compiler) -> None:
        self.contents, self.compiler = contents, compiler

    def parse(self, sql: str) -> Select:
        if not isinstance(sql, str):
            raise QueryError(f"a query is text; got {type(sql).__name__}")
        return self.compiler.parse(sql)

    def table_for(self, sql: str) -> str | None:
        """The actor that answers the query, unless it needs a process of its own."""
        select, tables = self.parse(sql), self.contents.tables
        name = select.source.name
        owner = tables.get(name.removesuffix(LATE_SUFFIX)) if name not in self.contents.streams else None
        is_table = name in tables or name in SYSTEM_TABLES
        if select.joins or not (is_table or (owner and getattr(owner.spec, "lateness", None) is not None)):
            self.resolve(sql)
            return None
        return f"table/{name if is_table else name.removesuffix(LATE_SUFFIX)}"

    def resolve(self, sql: str) -> list[str]:
        """A table that only collects the whole of its stream stands for that stream, whose rows need not be kept."""
        actors = []
        for source in self.parse(sql).sources:
            actor = self.actor_named(source.name)
            table = self.contents.tables.get(source.name)
            is_stream = table and isinstance(table.spec, TableSpec) and self.is_whole_stream(table.spec)
            actors.append(table.spec.inputs[0] if table and is_stream else actor)
        return actors

    def knows(self, name: str) -> bool:
        return any(name in each for each in (self.contents.tables, self.contents.streams, SYSTEM_TABLES, ALERT_TABLES))

    def actor_named(self, name: str) -> str:
        """Where a table and a stream both bear it, the table."""
        if name in self.contents.tables or name in SYSTEM_TABLES:
            return f"table/{name}"
        if name not in self.contents.streams:
            raise self.unknown(name)
        return f"stream/{name}"

    def stream_for(self, name: str) -> Entry[StreamSpec]:
        """The stream of this name, or the one that the table of this name follows."""
        if name in SYSTEM_TABLES:
            raise DefinitionError(f"{name} is a system table, which the node fills; it can only be queried")
        if table := self.contents.tables.get(name):
            if isinstance(table.spec, DerivedSpec):
                raise DefinitionError(
                    f"{name} is the result of a query on {' and '.join(table.spec.sources)}, and has no stream of "
                    "its own; query it, or use what it is made from"
                )
            name = table.spec.stream
        if (entry := self.contents.streams.get(name)) is None:
            raise self.unknown(name)
        return entry

    def stream_to_write(self, name: str) -> Entry[StreamSpec]:
        if name in ALERT_TABLES or (name := self.stream_for(name).spec.name) in ALERT_TABLES:
            raise DefinitionError(f"{name} is a system table, which alert rules fill; it can only be read")
        return self.contents.streams[name]

    def table_to_delete_from(self, sql: str) -> dict[str, Any]:
        select = self.parse(sql)
        stream = self.stream_to_write(name := select.source.name).spec
        if select.joins or is_grouped(select):
            raise QueryError("a query that says what to delete gives rows of one table, with no join or groups")
        if name not in self.contents.tables or not stream.key:
            raise DefinitionError(f"rows are deleted from a table whose stream has a key, and {name} is not one")
        return {"name": name, "key": stream.key}

    def relation(self, actor: str) -> Relation:
        if (entry := self.contents.find(actor)) is not None:
            is_stream = isinstance(entry.spec, StreamSpec)
            return Relation.of_stream(entry.spec.schema()) if is_stream else self.compiled(entry).relation
        kind, _, name = actor.partition("/")
        if kind != "table" or name not in SYSTEM_TABLES:
            raise NotFoundError(f"there is no {kind} {name!r}")
        fields = parse_fields(SYSTEM_TABLES[name].fields)
        return Relation(
            stored_layout(fields, tuple(find_field(fields, each, "key") for each in SYSTEM_TABLES[name].key))
        )

    def relations_for(self, table: TableSpec | DerivedSpec) -> list[Relation]:
        if isinstance(table, DerivedSpec):
            return [self.relation(each) for each in table.inputs]
        # Under the table's key, which a stream with none leaves open.
        schema = self.contents.streams[table.stream].spec.schema()
        return [Relation.of_stream(replace(schema, key=tuple(table.key)))]

    def compiled(self, table: Entry[TableSpec | DerivedSpec]) -> Compiled:
        if table.compiled is None:
            spec, relations = table.spec, self.relations_for(table.spec)
            found = [self.contents.find(each) for each in spec.inputs if each.startswith("table/")]
            upstream = [self.compiled(each) for each in found if each is not None]
            table.compiled = self.compiler.compile(spec.name, spec.settings(), relations, upstream)
        return table.compiled

    def cache_compiled(self) -> list[str]:
        """Returns the tables that had to be compiled, since the cache lacked them."""
        return self.compiler.keep({name: self.compiled(table) for name, table in self.contents.tables.items()})

    def to_wire(self, actors: list[str], relations: list[Relation]) -> list[Input]:
        """A system table's identity is its name."""
        identities = [getattr(self.contents.find(each), "identity", each.partition("/")[2]) for each in actors]
        return list(zip(actors, identities, map(Relation.to_wire, relations), strict=True))

    def describe(self, name: str) -> dict[str, Any]:
        """By a bare name, or by an actor's."""
        actor = name if self.contents.find(name) else self.actor_named(name.removeprefix("table/"))
        kind, _, name = actor.partition("/")
        if (entry := self.contents.find(actor)) is None:
            return {"name": name, "kind": kind, "system": True, "time": None, **SYSTEM_TABLES[name]._asdict()}
        spec = entry.spec
        described = asdict(spec) | {"kind": kind, "origin": entry.origin, "created": entry.created}
        described |= {"system": True} if name in ALERT_TABLES else {}
        if isinstance(spec, TableSpec):
            del described["owns_stream"]
            return asdict(self.contents.streams[spec.stream].spec) | described
        if isinstance(spec, DerivedSpec):
            layout = self.relation(actor).layout
            key = [field.name for field in layout.key_fields] if max(layout.key) < layout.visible else []
            del described["inputs"]
            described |= {"fields": [str(field) for field in layout.fields[: layout.visible]], "key": key}
        return described

    def unknown(self, name: str) -> NotFoundError:
        known = [*self.contents.tables, *self.contents.streams]
        hint = suggest(name, [*SYSTEM_TABLES, *ALERT_TABLES] if name.lower().startswith(("lv", "liveview")) else known)
        return NotFoundError(f"there is no table or stream {name!r}{hint or '; create one first'}")

    def is_whole_stream(self, table: TableSpec) -> bool:
        stream = self.contents.streams[table.stream].spec
        is_bounded = table.keep_rows or table.keep_for or stream.retain_for or stream.retain_bytes
        return not (table.key or table.has_rules or is_bounded)
