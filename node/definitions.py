"""Creating, finding and dropping streams and tables while the node runs."""

from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.contents import Contents
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.node.pending import Pending, until_serving
from tickplant.node.roster import Roster
from tickplant.project.specs import check_name
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.query.parsed import pack
from tickplant.query.planner import is_grouped
from tickplant.supervision.directory import Directory
from tickplant.transport.link import QUERIES
from tickplant.tuples.errors import DefinitionError, QueryError


class Definitions:
    def __init__(self, catalogue: Catalogue, inputs: Inputs, roster: Roster, directory: Directory) -> None:
        self._catalogue, self._inputs, self._roster, self._directory = catalogue, inputs, roster, directory

    def create_stream(self, name: str, settings: dict[str, Any]) -> Pending:
        (draft := self._draft_for(name)).define_stream(name, settings)
        return self._serve(draft.contents, [f"stream/{name}"])

    def create_table(self, name: str, settings: dict[str, Any]) -> Pending:
        (draft := self._draft_for(name)).define_table(name, settings)
        stream = getattr(draft.contents.tables[name].spec, "stream", None)
        return self._serve(draft.contents, [f"stream/{stream}"] * (stream is not None) + [f"table/{name}"])

    def drop(self, name: str) -> Pending:
        """A bare name means the table if there is one, and with it the stream that was made for it."""
        kind, _, bare = name.rpartition("/")
        table = self._catalogue.tables.get(bare) if kind in ("", "table") else None
        if table is None:
            stream = bare if kind in ("", "stream") and bare in self._catalogue.streams else None
        else:
            stream = bare if not kind and getattr(table.spec, "owns_stream", False) else None
        names = [f"table/{bare}"] * (table is not None) + [f"stream/{bare}"] * (stream is not None)
        if not names and not kind and not any(each.endswith(f"/{bare}") for each in self._directory.tree.by_name):
            raise self._inputs.unknown(name)
        children = [self._directory.find(each) for each in names or [name]]
        for child in children:
            if origin := self._roster.origins.get(child.name):
                raise DefinitionError(f"{origin} defines {child.name}; take it out of there, and reload the project")
        for other in self._catalogue.tables.values():
            names_it = table is not None and bare in getattr(other.spec, "sources", ())
            if other is not table and (names_it or set(other.spec.inputs) & set(names)):
                raise DefinitionError(f"the table {other.spec.name} needs {bare}; drop it first")
        rest = self._catalogue.copy()
        if table is not None:
            del rest.tables[bare]
        if stream is not None:
            del rest.streams[bare]
        return self._roster.retire(children, self._catalogue.become(rest))

    def describe(self, name: str | None) -> Any:
        if name is not None:
            return self._inputs.describe(name)
        tables_first = sorted(self._catalogue.by_actor(), key=lambda actor: actor.startswith("stream/"))
        return [self._inputs.describe(each) for each in tables_first]

    def route(self, sql: str) -> tuple[str, bytes]:
        return self._inputs.table_for(sql) or QUERIES, pack(self._inputs.parse(sql))

    def table_to_delete_from(self, sql: str) -> dict[str, Any]:
        select = self._inputs.parse(sql)
        stream = self._inputs.stream_for(name := select.source.name).spec
        if select.joins or is_grouped(select):
            raise QueryError("a query that says what to delete gives rows of one table, with no join or groups")
        if name not in self._catalogue.tables or not stream.key:
            raise DefinitionError(f"rows are deleted from a table whose stream has a key, and {name} is not one")
        return {"name": name, "key": stream.key}

    def tables_of(self, stream: str) -> dict[str, str]:
        """By identity, the actors that follow the stream of this identity."""
        return {
            table.identity: f"table/{name}"
            for name, table in self._catalogue.tables.items()
            if any(each.identity == stream for each in self._catalogue.streams_of(table.spec))
        }

    def _draft_for(self, name: str) -> Draft:
        for actor in (f"stream/{check_name(name)}", f"table/{name}"):
            if actor in self._directory.tree.by_name and not self._catalogue.find(actor) and name not in SYSTEM_TABLES:
                raise DefinitionError(f"{actor} is still being dropped; try again")
        return Draft(self._catalogue, self._inputs.compiler)

    def _serve(self, contents: Contents, names: list[str]) -> Pending:
        self._catalogue.become(contents)
        self._inputs.cache_compiled()
        self._roster.run_what_is_new()
        return until_serving([self._directory.find(name) for name in names])
