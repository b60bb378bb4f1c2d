"""What a node tells the others of all that it has. Each keeps the others' last, and so starts without them."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from time import time_ns
from typing import Any

from tickplant.node.contents import contents_of
from tickplant.storage.state import new_identity


@dataclass(frozen=True)
class Manifest:
    """All of it is plain JSON."""

    # The identity of its data folder.
    folder: str
    generation: int
    # `[folder, generation, digest]` for each manifest of an earlier copy of the node that it has taken up.
    replaces: list[list[Any]]
    # A digest of each of its project's definitions.
    project: dict[str, str]
    # As its catalogue lists them.
    streams: list[dict[str, Any]]
    tables: list[dict[str, Any]]
    jobs: list[dict[str, Any]]
    # By table, the identities of the streams that it follows.
    reads: dict[str, list[str]]
    # The identities of the tables for which its streams hold bases.
    bases: list[str]
    # Every actor whose name holds throughout the plant.
    actors: list[str]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.to_wire(), sort_keys=True).encode()).hexdigest()[:16]

    def to_wire(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> "Manifest":
        """A later release may say more, but a definition that cannot be read here must never be stored."""
        contents_of(wire)
        return Manifest(**{name: wire[name] for name in Manifest.__dataclass_fields__})

    def supersedes(self, folder: str, generation: int) -> bool:
        return generation < self.generation or any(each[:2] == [folder, generation] for each in self.replaces)

    def may_follow(self, old: "Manifest") -> bool:
        """A copy in another folder must first take up what the old one had, or the identities in it would be lost."""
        is_same = self.folder == old.folder
        has_taken_up = [old.folder, old.generation, old.digest] in self.replaces
        return self.generation >= old.generation and (is_same or has_taken_up)


@dataclass
class Membership:
    """What a data folder knows of its plant. It is stored in the catalogue."""

    node: str
    folder: str = field(default_factory=new_identity)
    generation: int = 0
    # When the folder was first run at that generation, and whether it has since taken up an earlier copy's manifest.
    since: int = field(default_factory=time_ns)
    has_taken_up: bool = False
    replaces: list[list[Any]] = field(default_factory=list)
    # By node, the others'.
    manifests: dict[str, Manifest] = field(default_factory=dict)

    def renewed(self, generation: int, nodes: Collection[str]) -> "Membership":
        kept = replace(self, manifests={name: each for name, each in self.manifests.items() if name in nodes})
        if generation == self.generation:
            return kept
        return replace(kept, generation=generation, since=time_ns(), has_taken_up=False)

    def to_stored(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> "Membership":
        manifests = {name: Manifest.from_wire(each) for name, each in stored["manifests"].items()}
        return replace(Membership(**stored), manifests=manifests)

    def has_yet_to_take_up(self, remembered: Manifest) -> bool:
        copy = [remembered.folder, remembered.generation, remembered.digest]
        return remembered.folder != self.folder and copy not in self.replaces

    def holder_of(self, actor: str, preferred: str | None = None) -> str | None:
        holders = [name for name, each in self.manifests.items() if actor in each.actors]
        return preferred if preferred in holders else min(holders, default=None)
