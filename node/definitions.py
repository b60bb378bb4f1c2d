"""Creating, finding and dropping streams, tables and jobs while the node runs."""

from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.contents import Contents, Job
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.node.jobs import KINDS, define_job
from tickplant.node.pending import Pending, until_serving
from tickplant.node.roster import Roster
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.specs import check_name
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.query.parsed import pack
from tickplant.supervision.directory import Directory
from tickplant.transport.link import QUERIES
from tickplant.tuples.errors import DefinitionError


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

    def create_job(self, kind: str, name: str, settings: dict[str, Any], replace: bool) -> Pending:
        actor = f"{kind}/{check_name(name)}"
        if actor in self._directory.tree.by_name and actor not in self._catalogue.jobs:
            raise DefinitionError(f"{actor} is still being dropped; try again")
        define_job(draft := self._draft_for(*ALERT_TABLES), kind, name, settings, replace=replace)
        self._serve(draft.contents, [])
        self._roster.run(actor, self._roster.job_spec(self._catalogue.jobs[actor]))
        return until_serving([self._directory.find(actor)])

    def jobs(self, kind: str) -> list[dict[str, Any]]:
        return [
            {"name": job.name, **KINDS[kind].shown(job, self._catalogue.secrets)}
            | {"id": job.identity, "origin": job.origin, "created": job.created}
            for job in self._catalogue.jobs.values()
            if job.kind == kind and job.settings is not None
        ]

    def provide(self, names: list[str]) -> None:
        missing = [each for each in names if each in ALERT_TABLES and each not in self._catalogue.tables]
        if missing and not self._directory.tree.is_closing:
            (draft := self._draft_for(*missing)).provide(missing)
            self._serve(draft.contents, [])

    def drop(self, name: str) -> Pending:
        """A bare name means the table if there is one, and with it the stream that was made for it."""
        if job := self._catalogue.jobs.get(name):
            return self._drop_job(job)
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
        if job := self._catalogue.jobs.get(children[0].name):
            return self._drop_job(job)
        for child in children:
            self._refuse_if_the_projects(child.name)
        for job in self._catalogue.jobs.values():
            if set(job.needs) & set(names):
                raise DefinitionError(f"{job.actor} needs {bare}; drop it first")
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
            (draft := Draft(self._catalogue, self._inputs.compiler)).provide([str(name).rpartition("/")[2]])
            return draft.inputs.describe(name)
        tables_first = sorted(self._catalogue.by_actor(), key=lambda actor: actor.startswith("stream/"))
        return [self._inputs.describe(each) for each in tables_first]

    def route(self, sql: str) -> tuple[str, bytes]:
        self.provide([each.name for each in self._inputs.parse(sql).sources])
        return self._inputs.table_for(sql) or QUERIES, pack(self._inputs.parse(sql))

    def table_to_delete_from(self, sql: str) -> dict[str, Any]:
        return self._inputs.table_to_delete_from(sql)

    def tables_of(self, stream: str) -> dict[str, str]:
        """By identity, the actors that follow the stream of this identity."""
        elsewhere = [each for each in self._catalogue.tables_elsewhere() if stream in each["reads"]]
        return {each["identity"]: f"table/{each['name']}" for each in elsewhere} | {
            table.identity: f"table/{name}"
            for name, table in self._catalogue.tables.items()
            if any(each.identity == stream for each in self._catalogue.streams_of(table.spec))
        }

    def _drop_job(self, job: Job) -> Pending:
        self._refuse_if_the_projects(job.actor)
        del (rest := self._catalogue.copy()).jobs[job.actor]
        child = self._directory.tree.by_name.get(job.actor)
        return self._roster.retire([] if child is None else [child], self._catalogue.become(rest))

    def _refuse_if_the_projects(self, actor: str) -> None:
        if origin := self._roster.origins.get(actor):
            raise DefinitionError(f"{origin} defines {actor}; take it out of there, and reload the project")

    def _draft_for(self, *names: str) -> Draft:
        for name, actor in [(each, f"{kind}/{check_name(each)}") for each in names for kind in ("stream", "table")]:
            if actor in self._directory.tree.by_name and not self._catalogue.find(actor) and name not in SYSTEM_TABLES:
                raise DefinitionError(f"{actor} is still being dropped; try again")
        return Draft(self._catalogue, self._inputs.compiler)

    def _serve(self, contents: Contents, names: list[str]) -> Pending:
        self._catalogue.become(contents)
        self._inputs.cache_compiled()
        self._roster.run_what_is_new()
        return until_serving([self._directory.find(name) for name in names if self._catalogue.own().find(name)])
