"""What the node does for replications: it runs their pairs and verifiers, and says how they stand."""

from itertools import count
from time import time_ns
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.contents import Job
from tickplant.node.definitions import Definitions
from tickplant.node.halts import MEMBER_SEPARATOR
from tickplant.node.operations import Operations
from tickplant.node.pending import Pending, has_settled, is_down
from tickplant.node.replications import pair_spec, spec_of, verifier_spec
from tickplant.node.roster import Roster
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.replication.spec import MAX_PAIRS
from tickplant.project.specs import check_name
from tickplant.supervision.directory import Directory
from tickplant.tuples.errors import DefinitionError, NotFoundError, suggest

_KIND = "replication"


class Pairs:
    def __init__(
        self,
        catalogue: Catalogue,
        roster: Roster,
        directory: Directory,
        definitions: Definitions,
        operations: Operations,
    ) -> None:
        self._catalogue, self._roster, self._directory = catalogue, roster, directory
        self._definitions, self._operations = definitions, operations
        # By a coordinator's pair, its source and target.
        self._streams: dict[str, tuple[str, str]] = {}
        self._verifiers = count(1)

    def replicate(self, name: str, settings: dict[str, Any], replace: bool) -> Pending:
        """Asking again for a single run starts another. A pair that fails says so in its status."""
        existed = f"{_KIND}/{name}" in self._catalogue.jobs
        self._definitions.create_job(_KIND, name, settings, replace)
        job = self._job(name)
        if existed and spec_of(job).runs_once:
            self._operations.start(job.actor)
        return Pending(lambda: all(map(has_settled, self._roster.with_members(job.actor))), lambda: job.actor)

    def stream_names(self) -> list[str]:
        return [name for name in self._catalogue.streams if name not in ALERT_TABLES]

    def run_pairs(self, name: str, pairs: list[tuple[str, str]]) -> Pending:
        """These and no others. It answers false, and does nothing, for a coordinator that is stopping or suspended."""
        job, coordinator = self._job(name), self._directory.find(name)
        if len(pairs) > MAX_PAIRS:
            raise DefinitionError(f"a replication has at most {MAX_PAIRS:,} pairs, and this would have {len(pairs):,}")
        if coordinator.state != "running":
            return Pending(lambda: True, lambda: False)
        wanted = {f"{name}{MEMBER_SEPARATOR}{check_name(target)}": (source, target) for source, target in pairs}
        self._streams |= wanted
        for actor, streams in wanted.items():
            self._roster.run(actor, pair_spec(job, *streams))
        retired = self._roster.retire(each for each in self._roster.with_members(name)[1:] if each.name not in wanted)
        return Pending(retired.is_due, lambda: retired.result() is None)

    def pairs(self, name: str | None = None) -> list[dict[str, Any]]:
        jobs = [each for each in self._catalogue.jobs.values() if each.kind == _KIND and each.settings is not None]
        named = [pair for job in jobs for pair in self._pairs_of(job)] if name is None else self._named(name)[1]
        return [self._describe(*each) for each in named]

    def verify(self, name: str) -> str:
        """Starts a verifier, which the caller asks for its findings."""
        actor = f"verify/{next(self._verifiers)}"
        job, pairs = self._named(name)
        is_all_of_several = MEMBER_SEPARATOR not in name and spec_of(job).source_stream is None
        self._roster.run(actor, verifier_spec(job, None if is_all_of_several else pairs))
        verifier = self._directory.find(actor)

        def remove_once_ended() -> bool:
            if has_ended := is_down(verifier) and verifier.state in ("stopped", "failed"):
                self._roster.retire([verifier]).result()
            return has_ended

        self._directory.when(remove_once_ended)
        return actor

    def _named(self, name: str) -> tuple[Job, list[tuple[str, str, str]]]:
        """By the name of a replication, or of one of its pairs."""
        own, separator, target = name.partition(MEMBER_SEPARATOR)
        pairs = self._pairs_of(job := self._job(own))
        if separator and not (chosen := [each for each in pairs if each[2] == target]):
            raise NotFoundError(f"{job.actor} has no target {target!r}{suggest(target, [each[2] for each in pairs])}")
        return job, chosen if separator else pairs

    def _job(self, name: str) -> Job:
        name = name.removeprefix(f"{_KIND}/")
        if (job := self._catalogue.jobs.get(f"{_KIND}/{name}")) is None or job.settings is None:
            known = [each.name for each in self._catalogue.jobs.values() if each.kind == _KIND]
            raise NotFoundError(f"there is no replication {name!r}{suggest(name, known)}")
        return job

    def _pairs_of(self, job: Job) -> list[tuple[str, str, str]]:
        """Each one's actor, source and target."""
        if (spec := spec_of(job)).source_stream is not None:
            return [(job.actor, *spec.pairs[0])] * (job.actor in self._directory.tree.by_name)
        return [(each.name, *self._streams[each.name]) for each in self._roster.with_members(job.actor)[1:]]

    def _describe(self, actor: str, source: str, target: str) -> dict[str, Any]:
        child = self._directory.find(actor)
        status, process = self._operations.status_of(child), self._directory.latest.get(child.workers()[0])
        since = process and process.pulse.behind_since
        seconds = None if status["lag"] is None else max(time_ns() - since, 0) / 1e9 if since else 0.0
        told = {name: status[name] for name in ("state", "position", "lag")}
        if told["state"] == "stopped" and actor in self._roster.halts.of(actor):
            told["state"] = "finished"
        return {
            "name": actor,
            "source": source,
            "target": target,
            **told,
            "lag_seconds": seconds,
            "error": status["error"],
        }
