"""What a query reads: its sources' names as actors, and the shapes of their rows."""

from dataclasses import replace
from time import time_ns
from typing import Any

from tickplant.node.catalogue import Catalogue, Entry
from tickplant.project.specs import LATE_SUFFIX, DerivedSpec, TableSpec
from tickplant.query.layout import Relation, stored_layout
from tickplant.query.parsed import pack, select_of
from tickplant.query.syntax import Select
from tickplant.tuples.errors import NotFoundError, QueryError, suggest
from tickplant.tuples.types import find_field


class Inputs:
    """The planner takes a while to load, and a node may never need it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._derived_relations: dict[str, Relation] = {}

    def parse(self, sql: str) -> Select:
        if not isinstance(sql, str):
            raise QueryError(f"a query is text; got {type(sql).__name__}")
        return select_of(sql)

    def with_parsed(self, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"parsed": pack(self.parse(settings["sql"]))} if "sql" in settings else settings

    def is_grouped(self, select: Select) -> bool:
        from tickplant.query.planner import is_grouped

        return is_grouped(select)

    def table_for(self, sql: str) -> str | None:
        """The actor that answers the query, unless it needs a process of its own."""
        select, tables = self.parse(sql), self._catalogue.tables
        name = select.source.name
        owner = tables.get(name.removesuffix(LATE_SUFFIX)) if name not in self._catalogue.streams else None
        if select.joins or (name not in tables and not (owner and getattr(owner.spec, "lateness", None) is not None)):
            self.resolve(sql)
            return None
        return f"table/{name if name in tables else name.removesuffix(LATE_SUFFIX)}"

    def resolve(self, sql: str) -> list[str]:
        """A table that only collects the whole of its stream stands for that stream, whose rows need not be kept."""
        actors = []
        for source in self.parse(sql).sources:
            if (table := self._catalogue.tables.get(source.name)) is None:
                if source.name not in self._catalogue.streams:
                    raise self.unknown(source.name)
                actors.append(f"stream/{source.name}")
            elif isinstance(table.spec, TableSpec) and self._is_whole_stream(table.spec):
                actors.append(table.spec.inputs[0])
            else:
                actors.append(f"table/{source.name}")
        return actors

    def relation(self, actor: str) -> Relation:
        entry = self._catalogue.entry(actor)
        if isinstance(spec := entry.spec, DerivedSpec):
            if entry.identity not in self._derived_relations:
                self._derived_relations[entry.identity] = self.check(spec.inputs, spec.settings())
            return self._derived_relations[entry.identity]
        return (
            Relation(self._stream_of(spec).layout) if isinstance(spec, TableSpec) else Relation.of_stream(spec.schema())
        )

    def check(self, actors: list[str], settings: dict[str, Any]) -> Relation:
        """Plans a query, and returns the shape of its result."""
        from tickplant.query.derived import DerivedEngine
        from tickplant.query.recipe import Recipe

        recipe = Recipe(relations=[self.relation(each) for each in actors], **settings)
        return Relation(DerivedEngine(recipe, time_ns()).table.layout)

    def describe(self, actors: list[str]) -> list[tuple[str, str, list[Any]]]:
        """As a table's process takes them."""
        return [(each, self._catalogue.entry(each).identity, self.relation(each).to_wire()) for each in actors]

    def describe_for(self, table: Entry[TableSpec | DerivedSpec]) -> list[tuple[str, str, list[Any]]]:
        if isinstance(spec := table.spec, DerivedSpec):
            return self.describe(spec.inputs)
        return [(spec.inputs[0], self._catalogue.streams[spec.stream].identity, self._stream_of(spec).to_wire())]

    def unknown(self, name: str) -> NotFoundError:
        known = [*self._catalogue.tables, *self._catalogue.streams]
        return NotFoundError(f"there is no table or stream {name!r}{suggest(name, known) or '; create one first'}")

    def _stream_of(self, table: TableSpec) -> Relation:
        """Under the table's key, which a stream with none leaves open."""
        schema = self._catalogue.streams[table.stream].spec.schema()
        key = tuple(find_field(schema.fields, name, "key") for name in table.key)
        return replace(Relation.of_stream(schema), layout=stored_layout(schema.fields, key))

    def _is_whole_stream(self, table: TableSpec) -> bool:
        stream = self._catalogue.streams[table.stream].spec
        return not (
            table.key
            or table.has_rules
            or table.keep_rows
            or table.keep_for
            or stream.retain_for
            or stream.retain_bytes
        )
