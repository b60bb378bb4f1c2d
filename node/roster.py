"""Keeps the supervision tree in step with what is defined."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.contents import Entry, Job
from tickplant.node.halts import MEMBER_SEPARATOR, Halts
from tickplant.node.inputs import Inputs
from tickplant.node.jobs import KINDS
from tickplant.node.pending import Pending, is_down
from tickplant.project.specs import StreamSpec
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.supervision.directory import Directory
from tickplant.supervision.specs import ChildSpec
from tickplant.supervision.tree import Child, Worker
from tickplant.transport.values import pack_value

STREAM_ACTOR = "tickplant.actors.stream:StreamActor"
TABLE_ACTOR = "tickplant.actors.table:TableActor"
SYSTEM_TABLE_ACTOR = "tickplant.actors.system:SystemTableActor"


class Roster:
    def __init__(self, catalogue: Catalogue, inputs: Inputs, directory: Directory) -> None:
        self._catalogue, self._inputs, self._directory = catalogue, inputs, directory
        self._tree = directory.tree
        # By actor, the file that defines it in the project that the node runs.
        self.origins: dict[str, str] = {}
        self.halts = Halts(catalogue)

    def with_members(self, name: str) -> list[Child]:
        """An actor, and those that run for it under its name, as a replication's pairs do."""
        return [
            each for other, each in self._tree.by_name.items() if name in (other, other.partition(MEMBER_SEPARATOR)[0])
        ]

    def spec_of(self, entry: Entry[Any]) -> ChildSpec:
        if isinstance(spec := entry.spec, StreamSpec):
            return _child(STREAM_ACTOR, asdict(spec), str(self._catalogue.stream_path(entry)))
        inputs = self._inputs.to_wire(spec.inputs, self._inputs.relations_for(spec))
        settings, checkpoint = self._inputs.compiled(entry).settings, str(self._catalogue.checkpoint_path(entry))
        return _child(TABLE_ACTOR, entry.identity, inputs, settings, checkpoint)

    def job_spec(self, job: Job) -> ChildSpec:
        return KINDS[job.kind].child(job, self._inputs, self._catalogue.state_path(job))

    def run_what_is_new(self) -> None:
        for name, entry in (own := self._catalogue.own()).by_actor().items():
            if name not in self._tree.by_name:
                self.run(name, self.spec_of(entry))
        for name, job in own.jobs.items():
            if name not in self._tree.by_name and job.settings is not None:
                self.run(name, self.job_spec(job))

    def run_what_differs(self) -> list[str]:
        """Returns those that it has started or restarted."""
        own = self._catalogue.own()
        specs = {actor: self.spec_of(entry) for actor, entry in own.by_actor().items()}
        specs |= {actor: self.job_spec(job) for actor, job in own.jobs.items() if job.settings is not None}
        return [actor for actor, spec in specs.items() if self.run(actor, spec, starts_if_stopped=False)]

    def run_on_demand(self, actor: str) -> None:
        """A system table costs nothing until someone asks for it."""
        kind, _, name = actor.partition("/")
        if kind == "table" and name in SYSTEM_TABLES and actor not in self._tree.by_name and not self._tree.is_closing:
            self.run(actor, _child(SYSTEM_TABLE_ACTOR, name, self._inputs.relation(actor).to_wire()))

    def run(self, name: str, spec: ChildSpec, starts_if_stopped: bool = True) -> str | None:
        """Says whether it is `started` or `restarted`, unless it has this spec already."""
        self._directory.advance()
        if not isinstance(worker := self._tree.by_name.get(name), Worker):
            self._tree.add(worker := Worker(name, spec))
            if name in (halted := self.halts.of(name)):
                worker.is_wanted, worker.has_failed, worker.error = False, halted[name] is not None, halted[name]
            return "started"
        if worker.spec == spec:
            return None
        self.halts.clear(name)
        # They start again as they get their own new specs, which only an actor of the same class gives them.
        for member in (members := self.with_members(name)[1:]):
            self._tree.stop(member)
        if members and spec.actor_class != worker.spec.actor_class:
            retired = self.retire(members)
            self._directory.when(lambda: retired.is_due() and retired.result() is None)
        stays_stopped = not (starts_if_stopped or worker.is_wanted or worker.has_failed)
        self._tree.redefine(worker, spec)
        if stays_stopped:
            self._tree.stop(worker)
        return "restarted"

    def retire(self, children: Iterable[Child], files: Iterable[str] = ()) -> Pending:
        children = [each for child in children for each in self.with_members(child.name)]

        def finish() -> None:
            for child in children:
                if self._tree.by_name.get(child.name) is child:
                    self._directory.remove(child)
            for each in files:
                self._catalogue.delete_files(each)

        return Pending(self.stop(children).is_due, finish)

    def start(self, child: Child) -> None:
        self._tree.start(child)
        self._directory.advance()

    def stop(self, children: list[Child]) -> Pending:
        def have_stopped() -> bool:
            # Again each time, since someone may start one meanwhile.
            for child in children:
                if any(worker.is_wanted for worker in child.workers()):
                    self._tree.stop(child)
                    self._directory.advance()
            return all(map(is_down, children))

        have_stopped()
        return Pending(have_stopped)


def _child(actor_class: str, *arguments: Any) -> ChildSpec:
    return ChildSpec(actor_class, pack_value([arguments, {}]), reconnect_interval=0.05)
