"""Which of a project's nodes a process is."""

from typing import Any, NamedTuple

from tickplant.project.model import Project
from tickplant.project.node import NodeSpec


class Place(NamedTuple):
    name: str
    spec: NodeSpec
    # As others reach it.
    url: str


def choose_node(project: Project | None, name: str | None) -> tuple[str, dict[str, Any]]:
    """Its name, and the settings that it has beyond those at the top of the project's file."""
    return name or "local", {}
