"""Applying a project to the node, as it starts and on a reload. An edit takes effect whole or not at all."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import Build, build, node_settings
from tickplant.node.cluster import Cluster
from tickplant.node.contents import Contents
from tickplant.node.inputs import Inputs
from tickplant.node.manifests import Membership
from tickplant.node.pending import Pending, has_settled
from tickplant.node.place import Place
from tickplant.node.queries import Queries
from tickplant.node.revision import Revision, others_in
from tickplant.node.roster import Roster
from tickplant.project.access import Access
from tickplant.project.model import Project
from tickplant.project.problems import Level
from tickplant.project.reading import read_project
from tickplant.supervision.directory import Directory, describe_state
from tickplant.supervision.specs import ChildSpec
from tickplant.tuples.errors import DefinitionError, Error, UnavailableError
from tickplant.tuples.wording import counted

# The node's own actors, such as the gateway, by name. It raises an error if they cannot run with these users.
Services = Callable[[Access], dict[str, ChildSpec]]

log = logging.getLogger(__name__)


class _Checked(NamedTuple):
    built: Build
    unrevised: Build
    taken_for_empty: list[str]


class Projects:
    def __init__(
        self,
        catalogue: Catalogue,
        inputs: Inputs,
        roster: Roster,
        queries: Queries,
        directory: Directory,
        services: Services,
        place: Place,
        cluster: Cluster | None,
    ) -> None:
        self._catalogue, self._inputs, self._roster = catalogue, inputs, roster
        self._queries, self._tree = queries, directory.tree
        self._services, self._place, self._cluster = services, place, cluster
        self._here = None if cluster is None else place.name
        self._folder: Path | None = None
        self._node_settings: dict[str, Any] = {}
        self.is_applying = False
        # The actors that are yet to be run, since they wait for those before them.
        self.coming: set[str] = set()
        self.access = Access()
        # It reads the keys too, and gives their faults, or None if the node has none.
        self.on_access: Callable[[Access], list[str] | None] = lambda _: None

    def start(self, project: Project, discard: Sequence[str]) -> Pending:
        self._folder, self._node_settings = project.folder, node_settings(project, self._here)
        return self._apply(self._check(project, discard, "it cannot run"), discard)

    def reload(self, discard: list[str]) -> Pending:
        # A key is revoked even if the project's edits are then refused.
        faults = self.on_access(self.access)
        if self._folder is None and faults is not None:
            nothing = ("compiled", "started", "restarted", "stopped", "failures")
            return Pending(lambda: True, lambda: {each: [] for each in nothing} | {"warnings": faults})
        if self._folder is None:
            raise DefinitionError("this node has no project to reload; start it with one, as in `tickplant run FOLDER`")
        if self.is_applying:
            raise UnavailableError("the project is still being applied; try again")
        checked = self._check_edit(self._folder, discard)
        if not (empty := checked.taken_for_empty):
            return self._apply(checked, discard)
        # A row could arrive at any moment, so they are stopped, and then looked at again.
        streams = [self._tree.by_name[each] for each in empty]
        were_wanted = [each for each in streams if each.workers()[0].is_wanted]

        def check_again(folder: Path = self._folder) -> Pending:
            self.is_applying = False
            try:
                checked = self._check_edit(folder, discard)
                if set(checked.taken_for_empty) - set(empty):
                    raise UnavailableError("the project was edited while it was being applied; try again")
                return self._apply(checked, discard)
            except Error:
                for stream in were_wanted:
                    self._roster.start(stream)
                raise

        self.is_applying = True
        return Pending(self._roster.stop(streams).is_due, check_again)

    def _check_edit(self, folder: Path, discard: list[str]) -> _Checked:
        project = read_project(folder)
        if self._here is not None and self._here not in project.nodes and not project.problems.of(Level.ERROR):
            raise DefinitionError(f"the project no longer has the node {self._here}, so nothing was changed; stop it")
        settings = node_settings(project, self._here)
        for name in sorted({*settings, *self._node_settings}):
            if settings.get(name) != self._node_settings.get(name):
                reason = f"a change to {name.replace('_', '-')} takes effect only when the node is next started"
                project.problems.warn(project.node.place_of(name), reason)
        return self._check(project, discard, "nothing was changed")

    def _check(self, project: Project, discard: Sequence[str], outcome: str) -> _Checked:
        built = build(project, self._inputs.compiler, self._here)
        project.problems.raise_errors(outcome)
        self._services(built.access)
        unrevised = replace(built, draft=built.draft.duplicate())
        others = Contents() if self._here is None else others_in(self._catalogue, project)
        revision = Revision(built, self._catalogue, self._inputs, discard, others)
        for actor in [*built.draft.contents.own().by_actor(), *built.children]:
            if actor in self._tree.by_name and actor not in self._roster.origins and not self._catalogue.find(actor):
                reason = f"{actor} was spawned, or is still being dropped; drop it, or choose another name"
                project.problems.error(project.place_of(actor), reason)
        project.problems.raise_errors(outcome)
        return _Checked(built, unrevised, revision.taken_for_empty)

    def _apply(self, checked: _Checked, discard: Sequence[str]) -> Pending:
        """Streams and tables come first, then jobs, and once those serve the actors that feed them."""
        built, project, roster = checked.built, checked.built.project, self._roster
        had = [*self._catalogue.own().lasting(), *roster.origins]
        files = self._catalogue.become(built.draft.contents, self._membership(project))
        entries, jobs = self._catalogue.own().by_actor(), self._catalogue.own().jobs
        if self._cluster is not None:
            self._cluster.follow(checked.unrevised, discard)
        report: dict[str, list[str]] = {"compiled": self._inputs.cache_compiled(), "started": [], "restarted": []}
        kept = {*entries, *jobs, *built.children}
        report["stopped"] = [name for name in dict.fromkeys(had) if name not in kept]
        report["warnings"] = list(map(str, project.problems.of(Level.WARNING)))
        self._log(project, report["compiled"])
        roster.origins, self.access = built.origins, built.access
        report["warnings"] += self.on_access(built.access) or []

        def run(specs: dict[str, ChildSpec]) -> None:
            self.coming.difference_update(specs)
            for name, spec in specs.items():
                if (outcome := roster.run(name, spec)) is not None:
                    report[outcome].append(name)

        def touched() -> list[Any]:
            return [
                self._tree.by_name[name]
                for name in report["started"] + report["restarted"]
                if name in self._tree.by_name
            ]

        def have_settled() -> bool:
            # One may be waiting for another node, and this node must not.
            return all(map(has_settled, touched())) or (self._cluster is not None and self._cluster.is_cut_off)

        def run_jobs() -> Pending:
            retired.result()
            specs = {name: roster.job_spec(job) for name, job in self._catalogue.own().jobs.items()}
            run({} if self._tree.is_closing else specs)
            return Pending(have_settled, run_children)

        def run_children() -> Pending:
            run({} if self._tree.is_closing else built.children)
            return Pending(have_settled, finish)

        def finish() -> dict[str, list[str]]:
            self.is_applying = False
            return report | {"failures": [describe_state(each) for each in touched() if each.state == "failed"]}

        retired = roster.retire(
            [self._tree.by_name[name] for name in report["stopped"] if name in self._tree.by_name], files
        )
        run({name: roster.spec_of(entry) for name, entry in entries.items()} | self._services(built.access))
        self._queries.end_those_on({*report["started"], *report["restarted"], *report["stopped"]})
        self.is_applying, self.coming = True, {*jobs, *built.children} - self._tree.by_name.keys()
        return Pending(lambda: retired.is_due() and all(map(has_settled, touched())), run_jobs)

    def _membership(self, project: Project) -> Membership | None:
        had, generation = self._catalogue.membership, self._place.spec.generation
        if self._here is None:
            return had and had.renewed(had.generation, ())
        return (had or Membership(self._here)).renewed(generation, project.nodes)

    def _log(self, project: Project, compiled: list[str]) -> None:
        for problem in project.problems.of(Level.WARNING, Level.NOTE):
            log.log(
                logging.WARNING if problem.level is Level.WARNING else logging.INFO,
                "%s: %s",
                problem.place,
                problem.text,
            )
        cached = counted(len(self._catalogue.tables) - len(compiled), "table", zero="no")
        log.info("compiled %s; took %s from the cache", ", ".join(compiled) or "nothing", cached)
