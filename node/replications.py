"""Replications as jobs. One with a single pair is that pair's process, and any other is its pairs' coordinator."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tickplant.node.contents import Job
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.project.alerts.kinds import MASK
from tickplant.project.replication.checking import replication_spec
from tickplant.project.replication.spec import SECRETS, ReplicationSpec
from tickplant.project.specs import blaming, check_name
from tickplant.supervision.specs import ChildSpec, Restart
from tickplant.transport.sockets import parse_url
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import SettingError

_PACKAGE = "tickplant.actors.replication"


class Replications:
    def define(self, name: str, settings: dict[str, Any], draft: Draft, warnings: list[str] | None) -> Job:
        spec = replication_spec(settings, draft.contents.folder)
        for setting in ("source_url", "target_url"):
            with blaming(setting):
                if (url := getattr(spec, setting)) is not None:
                    setattr(spec, setting, parse_url(url))
        for setting in ("source_key_file", "target_key_file"):
            with blaming(setting):
                if (path := getattr(spec, setting)) is not None:
                    setattr(spec, setting, str((draft.contents.folder / Path(path).expanduser()).absolute()))
        if spec.source_url == spec.target_url:
            _refuse_own_source(spec)
        job = Job("replication", check_name(name), asdict(spec))
        others = [each for each in draft.contents.jobs.values() if each.kind == job.kind and each.name != name]
        for other in [each for each in others if each.settings is not None]:
            theirs = spec_of(other)
            shared = {target for _, target in spec.pairs} & {target for _, target in theirs.pairs}
            if shared and theirs.target_url == spec.target_url:
                raise SettingError(f"{other.actor} fills {min(shared)} already; drop it, or choose another target")
        return job

    def child(self, job: Job, inputs: Inputs, state_path: Path) -> ChildSpec:
        if (spec := spec_of(job)).source_stream is not None:
            return pair_spec(job, *spec.pairs[0])
        return _child(job, "coordinator:CoordinatorActor")

    def shown(self, job: Job, secrets: set[str]) -> dict[str, Any]:
        return {name: MASK if name in SECRETS and value else value for name, value in (job.settings or {}).items()}


def spec_of(job: Job) -> ReplicationSpec:
    return ReplicationSpec(**job.settings or {})


def pair_spec(job: Job, source: str, target: str) -> ChildSpec:
    return _child(job, "pair:PairActor", job.created, source, target)


def verifier_spec(job: Job, pairs: list[tuple[str, str, str]] | None) -> ChildSpec:
    return replace(_child(job, "verifier:VerifierActor", job.actor, pairs), restart=Restart.TEMPORARY)


def _child(job: Job, actor_class: str, *arguments: Any) -> ChildSpec:
    settings = job.settings or {}
    secrets = [settings[name] for name in SECRETS if settings[name]]
    return ChildSpec(
        f"{_PACKAGE}.{actor_class}", pack_value([[settings, *arguments], {}]), Restart.TRANSIENT, secrets=secrets
    )


def _refuse_own_source(spec: ReplicationSpec) -> None:
    """Two addresses may still be one node, which only the pair can find out."""
    if spec.replicate_all_streams:
        raise SettingError("each stream would be its own target; give the source_url or target_url of another node")
    for source, target in spec.pairs:
        if source == target:
            raise SettingError(f"{source} would be its own target; give a target_stream, or another node's address")
