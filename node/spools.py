"""Spools as jobs."""

from pathlib import Path
from typing import Any

from tickplant.node.contents import Job
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.supervision.specs import ChildSpec
from tickplant.tuples.errors import DefinitionError


class Spools:
    def define(self, name: str, settings: dict[str, Any], draft: Draft, warnings: list[str] | None) -> Job:
        raise DefinitionError("spools are not built yet")

    def child(self, job: Job, inputs: Inputs, state_path: Path) -> ChildSpec:
        raise NotImplementedError

    def shown(self, job: Job, secrets: set[str]) -> dict[str, Any]:
        raise NotImplementedError
