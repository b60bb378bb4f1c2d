"""Spools as the node sees them: checked against its tables, and turned into actors."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tickplant.node.contents import Job
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.project.files import FileError
from tickplant.project.spool.mapping import mapping_of
from tickplant.project.spool.settings import spool_spec
from tickplant.project.spool.subscriptions import subscribers_in
from tickplant.supervision.specs import ChildSpec, Restart
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import NotFoundError, SettingError

_ACTOR = "tickplant.actors.spool.actor:SpoolActor"


class Spools:
    def define(self, name: str, settings: dict[str, Any], draft: Draft, warnings: list[str] | None) -> Job:
        """Subscribers' own files are not checked here, since one that is bad must hold back only its subscriber."""
        spec = spool_spec(settings, draft.contents.folder)
        job = Job("spool", name, asdict(spec))
        try:
            job.needs = [
                f"{draft.inputs.describe(spec.source)['kind']}/{mapping_of(spec, draft.inputs.describe).source}"
            ]
        except NotFoundError as error:
            raise SettingError(str(error), "source") from None
        try:
            subscribers_in(Path(spec.config))
        except FileError as error:
            if warnings is None:
                raise SettingError(str(error), "config") from None
            warnings.append(str(error))
        for other in draft.contents.jobs.values():
            folder = other.kind == "spool" and other.name != name and other.settings and other.settings["spool"]
            if folder and os.path.realpath(folder) == os.path.realpath(spec.spool):
                raise SettingError(f"{other.actor} is writing to {spec.spool}; choose another spool folder", "spool")
        return job

    def child(self, job: Job, inputs: Inputs, state_path: Path) -> ChildSpec:
        """Its positions are kept in the spool folder, with the files that they answer for."""
        restart = Restart.TEMPORARY if (job.settings or {})["once"] else Restart.PERMANENT
        return ChildSpec(_ACTOR, pack_value([[job.settings], {}]), restart)

    def shown(self, job: Job, secrets: set[str]) -> dict[str, Any]:
        return dict(job.settings or {})
