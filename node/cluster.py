"""The nodes of one plant. Each tells every other, once a second, what it has and how its actors are."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import Build
from tickplant.node.contents import listed
from tickplant.node.manifests import Manifest, Membership
from tickplant.node.merging import Merging
from tickplant.node.peers import Peer, objection_to
from tickplant.node.pending import Pending
from tickplant.node.place import Place
from tickplant.project.files import FileError
from tickplant.project.nodes import digests_of, movable_nodes, read_addresses, urls_of
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.supervision.directory import Directory
from tickplant.supervision.processes import Process
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import DefinitionError, Error, FencedError

_BEAT_SECONDS = 1.0
_ON_EVERY_NODE = ("gateway", "query", "verify")
_MOST_NAMED = 5

log = logging.getLogger(__name__)


def is_on_every_node(actor: str) -> bool:
    """Whether each node may have its own of this name."""
    kind, _, name = actor.partition("/")
    return kind in _ON_EVERY_NODE or (kind == "table" and name in SYSTEM_TABLES)


class Cluster:
    """A node's word on what it has is final, so there is nothing to agree on."""

    def __init__(
        self,
        place: Place,
        reactor: Reactor,
        directory: Directory,
        catalogue: Catalogue,
        merging: Merging,
        own_rows: Callable[[], list[dict[str, Any]]],
        give_up: Callable[[Error], None],
    ) -> None:
        self.name, self._place, self._reactor, self._directory = place.name, place, reactor, directory
        self._catalogue, self._merging, self._own_rows, self._give_up = catalogue, merging, own_rows, give_up
        self.peers: dict[str, Peer] = {}
        self.default_node, self.may_move = place.name, False
        # Those that were started before the node had taken up an earlier copy's identities, and so must reach nothing.
        self.outdated: set[Process] = set()
        self._built: Build | None = None
        self._digests: dict[str, str] = {}
        self._discard: Sequence[str] = ()
        self._addresses: dict[str, str] = {}
        self._stamps, self._run = count(1), os.urandom(8)
        # By what they are about.
        self._troubles: dict[str, str | None] = {}
        self._said: dict[str, str | None] = {}
        self._last_manifest: Manifest | None = None

    @property
    def membership(self) -> Membership:
        assert self._catalogue.membership is not None
        return self._catalogue.membership

    @property
    def is_cut_off(self) -> bool:
        return not all(each.is_reachable for each in self.peers.values())

    def follow(self, built: Build, discard: Sequence[str]) -> None:
        """With each project that is applied, as it was before its revision."""
        if self._built is None:
            self._discard = discard
            self._reactor.every(_BEAT_SECONDS, self._beat)
        project, self._built = built.project, built
        self._digests, self._troubles["merge"] = digests_of(project), None
        self.default_node = project.default_node or self.name
        self.may_move = self._place.spec.generation > 0 and self.name in movable_nodes(project)
        for name in self.peers.keys() - project.nodes.keys():
            self.peers.pop(name).hang_up()
        self._reactor.soon(self._beat)
        self._find_peers()

    def exchange(self, to: str, report: dict[str, Any]) -> dict[str, Any]:
        """Another node's heartbeat, which is answered with this one's."""
        if to != self.name:
            raise DefinitionError(f"that address is the node {self.name}'s, not {to}'s")
        if (peer := self.peers.get(report["node"])) is None:
            raise DefinitionError(f"the project on {self.name} has no other node {report['node']!r}; reload it there")
        self._hear(peer, report)
        return self._report_for(peer)

    def sync(self, peers: list[Peer] | None = None, seconds: float | None = None) -> Pending:
        """Due once each of these, or each reachable node, has heard all that this one now has, and has answered."""
        waiting = set([each for each in self.peers.values() if each.is_reachable] if peers is None else peers)
        for peer in list(waiting):
            self._exchange_with(peer, partial(waiting.discard, peer))
        if seconds is not None and waiting:
            self._reactor.after(seconds, lambda: (waiting.clear(), self._directory.advance()))  # type: ignore[func-returns-value]
        return Pending(lambda: not waiting)

    def trouble_of(self, name: str) -> str | None:
        """What the node's row in the status says."""
        if name == self.name:
            return "; ".join(filter(None, self._troubles.values())) or None
        if not (peer := self.peers[name]).is_reachable:
            return peer.trouble
        if (theirs := self.membership.manifests.get(name)) is None:
            return None
        if differing := [
            each for each in self._digests | theirs.project if self._digests.get(each) != theirs.project.get(each)
        ]:
            return (
                f"the projects on {self.name} and {name} differ in {_some(differing)}; give both the same, and reload"
            )
        own = self._catalogue.own().lasting()
        if twice := [each for each in theirs.actors if each in own]:
            return f"{self.name} and {name} each have {_some(twice)}; drop one, as {twice[0]}@{name}"
        return None

    def _beat(self) -> None:
        self._find_peers()
        for peer in list(self.peers.values()):
            peer.count_beat()
            if not peer.is_beating:
                peer.is_beating = True
                self._exchange_with(peer, partial(setattr, peer, "is_beating", False))
        self._log_changes()
        self._directory.advance()

    def _find_peers(self) -> None:
        assert self._built is not None
        if (path := self._place.spec.addresses) is not None:
            try:
                self._addresses = read_addresses(Path(path)) if os.path.lexists(path) else {}
                self._troubles["addresses"] = None
            except FileError as error:
                self._troubles["addresses"] = f"it keeps the addresses that it had, because of {error}"
        for name, url in urls_of(self._built.project).items():
            if name != self.name:
                self.peers.setdefault(name, Peer(self._reactor, name, url)).move_to(self._addresses.get(name, url))

    def _exchange_with(self, peer: Peer, on_done: Callable[[], object], tries: int = 3) -> None:
        def on_answer(report: Any, error: Exception | None) -> None:
            self._directory.advance()
            if error is not None:
                peer.objection = objection_to(peer, error)
            elif self.peers.get(peer.name) is peer:
                peer.objection = None
                self._hear(peer, report, is_answer=True)
                # Its answer may show that it lacks a manifest, or have changed this node's own.
                if tries > 1 and peer.is_reachable and peer.knows.get(self.name) != self._manifest().digest:
                    return self._exchange_with(peer, on_done, tries - 1)
            on_done()
            return None

        peer.ask("exchange", {"to": peer.name, "report": self._report_for(peer)}, on_answer)

    def _report_for(self, peer: Peer) -> dict[str, Any]:
        own, kept = self._manifest(), self.membership.manifests
        # Its own goes back to it if it seems to be another copy, and a third node's if it has none.
        sent = {
            name: each
            for name, each in kept.items()
            if peer.knows.get(name) != each.digest and (name == peer.name or name not in peer.knows)
        }
        sent |= {self.name: own} if peer.knows.get(self.name) != own.digest else {}
        return {
            "node": self.name,
            "stamp": [self._run, next(self._stamps)],
            "for": peer.stamp[0],
            "copy": [own.folder, own.generation],
            "pid": os.getpid(),
            "rows": self._own_rows(),
            "knows": {name: each.digest for name, each in (kept | {self.name: own}).items()},
            "manifests": {name: each.to_wire() for name, each in sent.items()},
        }

    def _manifest(self) -> Manifest:
        catalogue, membership, own = self._catalogue, self.membership, self._catalogue.own()
        assert self._built is not None
        bases = {
            table.identity
            for table in catalogue.tables.values()
            for stream in catalogue.streams_of(table.spec)
            if table.node and not stream.node and catalogue.has_base(stream, table)
        }
        spawned = [name for name in self._directory.tree.by_name if not is_on_every_node(name)]
        manifest = Manifest(
            membership.folder,
            membership.generation,
            membership.replaces,
            self._digests,
            **listed(own),
            reads={
                name: [each.identity for each in catalogue.streams_of(table.spec)] for name, table in own.tables.items()
            },
            bases=sorted(bases),
            actors=sorted({*own.lasting(), *self._built.children, *spawned}),
        )
        # The last has its digest worked out already.
        self._last_manifest = self._last_manifest if manifest == self._last_manifest else manifest
        return self._last_manifest or manifest

    def _hear(self, peer: Peer, report: dict[str, Any], is_answer: bool = False) -> None:
        (run, number), (folder, generation) = report["stamp"], report["copy"]
        # Its heartbeats and its answers come by different connections, so one may overtake another.
        if self._directory.tree.is_closing or (run == peer.stamp[0] and number < peer.stamp[1]):
            return
        peer.stamp, peer.knows = report["stamp"], report["knows"]
        # What was chosen for another run of this node is only a part of what this one needs.
        is_whole = report["for"] in (None, self._run)
        sent = {name: Manifest.from_wire(wire) for name, wire in report["manifests"].items() if is_whole}
        known = self.membership.manifests.get(peer.name)
        if known is not None and (generation < known.generation or known.has_replaced(folder, generation)):
            # The answer, or the next heartbeat, tells it so.
            peer.knows = peer.knows | {peer.name: ""}
            if is_answer:
                peer.objection = f"what answers at {peer.url} is an earlier copy of the node {peer.name}"
            return
        peer.rows, peer.pid = report["rows"], report["pid"]
        try:
            self._learn(peer.name, sent)
            self._troubles["storing"] = None
        except Error as error:
            self._troubles["storing"] = f"it cannot keep what {peer.name} has told it: {error}"

    def _learn(self, teller: str, sent: dict[str, Manifest]) -> None:
        assert self._built is not None
        kept, mine = self.membership.manifests, sent.pop(self.name, None)
        if mine is not None and (error := self._reason_to_stop(teller, mine)) is not None:
            return self._give_up(error)
        new = {
            name: each
            for name, each in sent.items()
            if name in self.peers
            and (name not in kept or (name == teller and each != kept[name] and each.may_follow(kept[name])))
        }
        if new:
            self._catalogue.become(self._catalogue, replace(self.membership, manifests=kept | new))
        membership = self.membership
        is_earlier = (
            mine is not None
            and mine.folder != membership.folder
            and [mine.folder, mine.generation, mine.digest] not in membership.replaces
        )
        if mine is not None and is_earlier:
            log.info("taking up what an earlier copy of this node had, as %s remembers it", teller)
            self._merging.take_up(mine, self._built)
        if new or is_earlier or self._troubles["merge"]:
            try:
                self._merging.merge(self._built)
                self._troubles["merge"] = None
            except DefinitionError as error:
                if is_earlier:
                    return self._give_up(DefinitionError(f"this node cannot go on from its earlier copy: {error}"))
                self._troubles["merge"] = f"it cannot follow a change on another node: {error}"
        if is_earlier:
            self.outdated |= {process for worker, process in self._directory.latest.items() if worker.is_doomed}
        return self._directory.advance()

    def _reason_to_stop(self, teller: str, remembered: Manifest) -> Error | None:
        own = self.membership
        if remembered.generation > own.generation or remembered.has_replaced(own.folder, own.generation):
            return FencedError(
                f"a later copy of the node {self.name} has taken over, as {teller} reports, so this one stops. "
                f"To take over from it in turn, give --generation {remembered.generation + 1}"
            )
        is_accepted = f"node/{self.name}" in self._discard or any(each[0] == remembered.folder for each in own.replaces)
        if remembered.folder != own.folder and remembered.streams and not is_accepted:
            streams = _some([each["name"] for each in remembered.streams])
            return DefinitionError(
                f"the node {self.name} has kept {streams} in another data folder, as {teller} reports. Run it on that "
                f"folder or a backup of it; or, if those rows are lost for good, pass --discard node/{self.name}"
            )
        return None

    def _log_changes(self) -> None:
        for name in (self.name, *self.peers):
            # One that has not been heard from yet is given the time to answer.
            if name not in self._said:
                self._said[name] = "" if name != self.name else None
            elif (trouble := self.trouble_of(name)) != self._said[name]:
                self._said[name] = trouble
                if trouble is not None:
                    log.warning("%s", trouble if name != self.name else f"this node is in trouble: {trouble}")
                elif name != self.name:
                    log.info("the node %s answers at %s", name, self.peers[name].url)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
