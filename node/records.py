"""This node's manifest, and what it makes of those that it is sent."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import Build
from tickplant.node.contents import listed
from tickplant.node.manifests import Manifest, Membership
from tickplant.node.merging import Merging
from tickplant.project.nodes import digests_of, secrets_of
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.supervision.directory import Directory
from tickplant.supervision.processes import Process
from tickplant.tuples.errors import DefinitionError, Error, FencedError

# Among the seals, which are otherwise by definition, that of the listed keys.
KEYS = "keys"

_ON_EVERY_NODE = ("gateway", "query", "verify")
_MOST_NAMED = 5

log = logging.getLogger(__name__)


def is_on_every_node(actor: str) -> bool:
    """Whether each node may have its own of this name."""
    kind, _, name = actor.partition("/")
    return kind in _ON_EVERY_NODE or (kind == "table" and name in SYSTEM_TABLES)


class Records:
    """A node's word on what it has is final, so there is nothing to agree on. `follow` comes before all else."""

    def __init__(
        self, name: str, catalogue: Catalogue, directory: Directory, merging: Merging, give_up: Callable[[Error], None]
    ) -> None:
        self._name, self._catalogue, self._directory = name, catalogue, directory
        self._merging, self._give_up = merging, give_up
        # Those that were started before the node had taken up an earlier copy's identities, and so must reach nothing.
        self.outdated: set[Process] = set()
        # Why the catalogue is behind what it has been told.
        self.trouble: str | None = None
        # It is `Door.seal`.
        self.seal: Callable[[dict[str, str]], dict[str, bytes]] = lambda _: {}
        self._last: Manifest | None = None
        self._must_merge = False

    @property
    def membership(self) -> Membership:
        assert self._catalogue.membership is not None
        return self._catalogue.membership

    def follow(self, built: Build, discard: Sequence[str]) -> None:
        self._built, self._digests, self.trouble = built, digests_of(built.project), None
        self._secrets = secrets_of(built.project)
        self._may_lose_streams = f"node/{self._name}" in discard

    def note_drop(self) -> None:
        """It may have freed a name that another node has too."""
        self._must_merge = True

    def own(self) -> Manifest:
        catalogue, membership, own = self._catalogue, self.membership, self._catalogue.own()
        reads = {name: [each.identity for each in catalogue.streams_of(own.tables[name].spec)] for name in own.tables}
        bases = {
            table.identity
            for table in catalogue.tables.values()
            for stream in catalogue.streams_of(table.spec)
            if table.node and not stream.node and catalogue.has_base(stream, table)
        }
        running = [name for name in self._directory.tree.by_name if not is_on_every_node(name)]
        actors = sorted({*own.lasting(), *self._built.children, *running})
        manifest = Manifest(
            membership.folder,
            membership.generation,
            membership.replaces,
            self._digests,
            **listed(own),
            reads=reads,
            bases=sorted(bases),
            actors=actors,
        )
        # The last has its digest worked out already.
        if self._last is None or manifest != self._last:
            self._last = manifest
        return self._last

    def seals(self) -> dict[str, bytes]:
        """They are no part of the manifest, which is stored, and so ends up in backups."""
        return self.seal(self._secrets)

    def is_superseded(self, node: str, folder: str, generation: int) -> bool:
        known = self.membership.manifests.get(node)
        return known is not None and known.supersedes(folder, generation)

    def disagreement_with(self, node: str, seals: dict[str, bytes]) -> str | None:
        if (theirs := self.membership.manifests.get(node)) is None:
            return None
        ours, both = self._digests, f"{self._name} and {node}"
        if differing := [each for each in ours | theirs.project if ours.get(each) != theirs.project.get(each)]:
            return f"the projects on {both} differ in {_some(differing)}; give both the same, and reload"
        own_seals = self.seals()
        if own_seals.get(KEYS) != seals.get(KEYS):
            return f"{both} list different keys; give both the same .key files, and reload"
        if differing := [each for each in own_seals | seals if own_seals.get(each) != seals.get(each)]:
            return f"the projects on {both} differ in the secrets of {_some(differing)}; give both the same, and reload"
        if twice := sorted(set(theirs.actors) & set(self.own().actors), reverse=True):
            return f"{both} each have {_some(twice)}; drop one, as in {twice[0]}@{node}"
        own = self._catalogue.own()
        for kind, each in [*product(["table"], theirs.tables), *product(["stream"], theirs.streams)]:
            if own.clashes_with(actor := f"{kind}/{each['name']}", each.get("stream")):
                return f"{both} each have something named {each['name']}; drop one, as in {actor}@{node}"
        return None

    def learn(self, teller: str, sent: dict[str, Manifest]) -> None:
        """They are by node: the teller's own, and what it remembers of this node and of others."""
        if (mine := sent.get(self._name)) is not None and (error := self._reason_to_stop(teller, mine)) is not None:
            self._give_up(error)
            return
        kept, others = self.membership.manifests, self._built.project.nodes.keys() - {self._name}
        new = {name: each for name, each in sent.items() if name in others and name not in kept}
        if teller in sent and teller in kept and sent[teller] != kept[teller] and sent[teller].may_follow(kept[teller]):
            new[teller] = sent[teller]
        earlier = mine if mine is not None and self.membership.has_yet_to_take_up(mine) else None
        if not (new or earlier or self._must_merge):
            return
        self._must_merge = True
        try:
            self._catalogue.become(self._catalogue, replace(self.membership, manifests=kept | new))
            if earlier is not None:
                log.info("taking up what an earlier copy of this node had, as %s remembers it", teller)
                self._merging.take_up(earlier, self._built)
            self._merging.merge(self._built)
            self.trouble, self._must_merge = None, False
        except Error as error:
            self.trouble = f"it cannot follow a change on another node: {error}"
            if earlier is not None:
                self._give_up(DefinitionError(f"this node cannot go on from its earlier copy: {error}"))
        if earlier is not None:
            self.outdated |= {process for worker, process in self._directory.latest.items() if worker.is_doomed}
        self._directory.advance()

    def _reason_to_stop(self, teller: str, remembered: Manifest) -> Error | None:
        own, name = self.membership, self._name
        if remembered.supersedes(own.folder, own.generation):
            return FencedError(
                f"a later copy of the node {name} has taken over, as {teller} reports, so this one stops. "
                f"To take over from it in turn, give --generation {remembered.generation + 1}"
            )
        is_known = remembered.folder in (own.folder, *(each[0] for each in own.replaces))
        if remembered.streams and not is_known and not self._may_lose_streams:
            streams = _some([each["name"] for each in remembered.streams])
            return DefinitionError(
                f"the node {name} has kept {streams} in another data folder, as {teller} reports. Run it on that "
                f"folder or a backup of it; or, if those rows are lost for good, pass --discard node/{name}"
            )
        return None


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
