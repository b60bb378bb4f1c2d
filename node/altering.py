"""Changing the schema of a stream that was made at run time. It takes effect as an edit to a project does."""

from dataclasses import replace
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import Build
from tickplant.node.contents import Contents, Entry
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.node.pending import Pending, has_settled, until_serving
from tickplant.node.queries import Queries
from tickplant.node.revision import Revision
from tickplant.node.roster import Roster
from tickplant.project.extending import extended
from tickplant.project.model import Project
from tickplant.project.settings import STREAM_SETTINGS, check_names
from tickplant.project.specs import StreamSpec
from tickplant.supervision.directory import Directory
from tickplant.tuples.errors import DefinitionError, Error
from tickplant.tuples.schema import Schema


class Altering:
    """Each call answers once the stream, and what follows it on this node, serve the new schema."""

    def __init__(
        self, catalogue: Catalogue, inputs: Inputs, roster: Roster, queries: Queries, directory: Directory
    ) -> None:
        self._catalogue, self._inputs, self._roster = catalogue, inputs, roster
        self._queries, self._directory = queries, directory

    def alter_stream(self, name: str, settings: dict[str, Any]) -> Pending:
        """To a whole schema, as `settings_of` gives it. How the stream is stored does not change."""
        old = self._inputs.stream_to_write(name)
        check_names("a stream", settings, STREAM_SETTINGS)
        return self._change(old, StreamSpec(old.spec.name, **settings).schema())

    def extend_stream(self, name: str, add: Any, widen: Any, add_classes: Any) -> Pending:
        old = self._inputs.stream_to_write(name)
        return self._change(old, extended(old.spec.schema(), add, widen, add_classes))

    def _change(self, old: Entry[StreamSpec], schema: Schema) -> Pending:
        name = old.spec.name
        stream = self._directory.find(f"stream/{name}")
        if schema == old.spec.schema():
            return until_serving([stream])
        if origin := old.origin or self._roster.origins.get(stream.name):
            raise DefinitionError(f"{origin} defines {stream.name}; change it there and reload the project")
        if objections := old.spec.schema().objections_to(schema):
            raise DefinitionError(f"{name} could not read its stored rows, since {' and '.join(objections)}")
        files = self._catalogue.become(self._revised(Entry(old.spec.with_schema(schema))))
        self._inputs.cache_compiled()
        restarted = self._roster.run_what_differs()
        self._queries.end_those_on(restarted)
        # A replication may be the caller, and cannot restart before it has its answer.
        awaited = [self._directory.find(each) for each in restarted if not each.startswith("replication/")]

        def finish() -> None:
            for each in files:
                self._catalogue.delete_files(each)
            until_serving([stream]).result()

        return Pending(lambda: all(map(has_settled, awaited)), finish)

    def _revised(self, stream: Entry[StreamSpec]) -> Contents:
        """The draft begins with the streams and what the project defines. The revision checks and adds the rest."""
        old = self._catalogue
        draft = Draft(old.only(lambda each: False), self._inputs.compiler)
        draft.contents.streams = old.streams | {stream.spec.name: stream}
        draft.contents.jobs = {actor: job for actor, job in old.jobs.items() if job.origin is not None}
        draft.provide(old.tables)
        for table in old.tables.values():
            if table.origin is not None and (table.node is None or f"table/{table.spec.name}" in old.placed):
                draft.add(replace(table, compiled=None))
        _Alteration(
            Build(Project(old.folder), draft), old, self._inputs, (), old.only(lambda each: each.node is not None)
        )
        return draft.contents


class _Alteration(Revision):
    """It has no files to blame and nothing to discard, so its first refusal is the caller's error."""

    minds_others = True

    def _refuse_misfit(self, actor: str, name: str, error: Error) -> None:
        raise DefinitionError(f"{actor} would not fit the changed stream: {error}\nDrop it first; nothing was changed")

    def _refuse(self, old: Entry[Any], reason: str) -> None:
        raise DefinitionError(
            f"the table {old.spec.name} alone holds rows that retention has removed from its stream, and could not "
            "keep them through this change. Drop it first; nothing was changed"
        )
