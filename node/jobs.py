"""Jobs are the actors other than streams and tables whose definitions last, such as alert rules."""

from pathlib import Path
from typing import Any, Protocol

from tickplant.node.alerts import Alerts
from tickplant.node.contents import Job
from tickplant.node.draft import Draft
from tickplant.node.feeds import Feeds
from tickplant.node.inputs import Inputs
from tickplant.node.replications import Replications
from tickplant.node.spools import Spools
from tickplant.supervision.specs import ChildSpec
from tickplant.tuples.errors import DefinitionError

MAX_JOBS = 500


class JobKind(Protocol):
    def define(self, name: str, settings: dict[str, Any], draft: Draft, warnings: list[str] | None) -> Job:
        """Checks it, and gives it settings that are plain JSON, in a normal form that this takes again.

        With a list of warnings it exists already, and what the project no longer allows it is noted there.
        """

    def child(self, job: Job, inputs: Inputs, state_path: Path) -> ChildSpec:
        """It is restarted whenever this changes. The path is the job's own file or folder, and is deleted with it."""

    def shown(self, job: Job, secrets: set[str]) -> dict[str, Any]:
        """Its settings, with no secret."""


KINDS: dict[str, JobKind] = {"alert": Alerts(), "replication": Replications(), "feed": Feeds(), "spool": Spools()}


def define_job(
    draft: Draft,
    kind: str,
    name: str,
    settings: dict[str, Any],
    origin: str | None = None,
    replace: bool = False,
    warnings: list[str] | None = None,
) -> None:
    """Does nothing if the same is there already. One that is replaced keeps its identity."""
    jobs = draft.contents.jobs
    job = KINDS[kind].define(name, settings, draft, warnings)
    if (old := jobs.get(job.actor)) is None:
        if len(jobs) >= MAX_JOBS:
            raise DefinitionError(f"a node runs at most {MAX_JOBS} rules, replications, feeds and spools; drop some")
        job.origin, jobs[job.actor] = origin, job
    elif old.settings != job.settings:
        if old.origin is not None:
            raise DefinitionError(f"{old.origin} defines {old.actor}; change it there, and reload the project")
        if not replace:
            differs = next(
                each for each, value in (job.settings or {}).items() if (old.settings or {}).get(each) != value
            )
            raise DefinitionError(f"{old.actor} exists, and its {differs} differs; replace it, or choose another name")
        job.identity, job.created, jobs[job.actor] = old.identity, old.created, job
