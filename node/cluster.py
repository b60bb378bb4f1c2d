"""The nodes of one plant. Each tells every other, once a second, what it has and how its actors are."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from tickplant.node.checking import Build
from tickplant.node.manifests import Manifest
from tickplant.node.peers import Peer
from tickplant.node.pending import Pending
from tickplant.node.place import Place
from tickplant.node.records import Records
from tickplant.project.files import FileError
from tickplant.project.nodes import movable_nodes, read_addresses, urls_of
from tickplant.supervision.directory import Directory
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import DefinitionError, Error

# How long an answer waits for a node that it can do without.
PATIENCE_SECONDS = 0.5

_BEAT_SECONDS = 1.0

log = logging.getLogger(__name__)


class Cluster:
    def __init__(
        self,
        place: Place,
        reactor: Reactor,
        directory: Directory,
        records: Records,
        own_rows: Callable[[], list[dict[str, Any]]],
    ) -> None:
        self.name, self._spec, self._reactor, self._directory = place.name, place.spec, reactor, directory
        self.records, self._own_rows = records, own_rows
        self.peers: dict[str, Peer] = {}
        self.default_node, self.may_move = place.name, False
        # By node, the project's urls and those that come before them.
        self._urls: dict[str, str] = {}
        self._addresses: dict[str, str] = {}
        self._addresses_trouble: str | None = None
        self._stamps, self._run = count(1), os.urandom(8)
        # By node, the trouble that was last logged.
        self._said: dict[str, str | None] = {self.name: None}

    @property
    def is_cut_off(self) -> bool:
        return not all(each.is_reachable for each in self.peers.values())

    def follow(self, built: Build, discard: Sequence[str]) -> None:
        """With each project that is applied, as it was before its revision."""
        if not self._urls:
            self._reactor.every(_BEAT_SECONDS, self._beat)
        self.records.follow(built, discard)
        self._urls, self.default_node = urls_of(built.project), built.project.default_node or self.name
        self.may_move = self._spec.generation > 0 and self.name in movable_nodes(built.project)
        for name in self.peers.keys() - self._urls.keys():
            self.peers.pop(name).hang_up()
        self._find_peers()
        self._reactor.soon(self._beat)

    def exchange(self, to: str, report: dict[str, Any]) -> dict[str, Any]:
        """Another node's heartbeat, which is answered with this one's."""
        if to != self.name:
            raise DefinitionError(f"that address is the node {self.name}'s, not {to}'s")
        if (peer := self.peers.get(report["node"])) is None:
            raise DefinitionError(f"the project on {self.name} has no other node {report['node']!r}; reload it there")
        self._hear(peer, report)
        peer.expect()
        return self._report_for(peer)

    def sync(self, is_hasty: bool = False) -> Pending:
        """Due once each node that can be reached has heard all that this one now has, and has answered."""
        waiting = {each for each in self.peers.values() if each.is_reachable or each.is_expected}
        for peer in list(waiting):
            self._exchange_with(peer, partial(waiting.discard, peer))

        def lose_patience() -> None:
            waiting.difference_update([each for each in waiting if is_hasty or not each.is_reachable])
            self._directory.advance()

        if waiting:
            self._reactor.after(PATIENCE_SECONDS, lose_patience)
        return Pending(lambda: not waiting)

    def trouble_of(self, name: str) -> str | None:
        """What the node's row in the status says."""
        if name == self.name:
            return self.records.trouble or self._addresses_trouble
        peer = self.peers[name]
        return self.records.disagreement_with(name, peer.seals) if peer.is_reachable else peer.trouble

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
        if (path := self._spec.addresses) is not None:
            try:
                self._addresses = read_addresses(Path(path)) if os.path.lexists(path) else {}
                self._addresses_trouble = None
            except FileError as error:
                self._addresses_trouble = f"it keeps the addresses that it had, because of {error}"
        for name, url in self._urls.items():
            if name != self.name:
                self.peers.setdefault(name, Peer(self._reactor, name, url)).move_to(self._addresses.get(name, url))

    def _exchange_with(self, peer: Peer, on_done: Callable[[], object], tries: int = 3) -> None:
        def on_answer(report: Any, error: Exception | None) -> None:
            self._directory.advance()
            if error is not None:
                peer.note_failure(error)
            elif self.peers.get(peer.name) is peer:
                peer.objection = self._hear(peer, report)
                # Its answer may show that it lacks a manifest, or have changed this node's own.
                if tries > 1 and peer.is_reachable and peer.knows.get(self.name) != self.records.own().digest:
                    self._exchange_with(peer, on_done, tries - 1)
                    return
            on_done()

        peer.ask("exchange", {"to": peer.name, "report": self._report_for(peer)}, on_answer)

    def _report_for(self, peer: Peer) -> dict[str, Any]:
        manifests = self.records.membership.manifests | {self.name: (own := self.records.own())}
        # What it has of a third node is for that node to bring up to date.
        differing = [name for name, each in manifests.items() if peer.knows.get(name) != each.digest]
        sent = [name for name in differing if name in (self.name, peer.name) or name not in peer.knows]
        return {
            "node": self.name,
            "stamp": [self._run, next(self._stamps)],
            "for": peer.stamp[0],
            "copy": [own.folder, own.generation],
            "pid": os.getpid(),
            "rows": self._own_rows(),
            "seals": self.records.seals(),
            "knows": {name: each.digest for name, each in manifests.items()},
            "manifests": {name: manifests[name].to_wire() for name in sent},
        }

    def _hear(self, peer: Peer, report: dict[str, Any]) -> str | None:
        """Returns why the report counts for nothing, if it does."""
        try:
            (run, number), (folder, generation) = report["stamp"], report["copy"]
            rows, pid, knows = list(report["rows"]), report["pid"], dict(report["knows"])
            seals = dict(report["seals"])
            # What was chosen for another run of this node is only a part of what this one needs.
            wires = report["manifests"] if report["for"] in (None, self._run) else {}
            sent = {name: Manifest.from_wire(wire) for name, wire in wires.items()}
        except (Error, LookupError, TypeError, ValueError) as error:
            return f"what the node {peer.name} says cannot be read ({error}); run the same release on every node"
        # Its heartbeats and its answers come by different connections, so one may overtake another.
        if self._directory.tree.is_closing or (run == peer.stamp[0] and number < peer.stamp[1]):
            return None
        peer.stamp, peer.knows = [run, number], knows
        if self.records.is_superseded(peer.name, folder, generation):
            # It learns as much from its successor's manifest, which the next report to it holds.
            return f"what answers at {peer.url} is an earlier copy of the node {peer.name}"
        peer.rows, peer.pid, peer.seals = rows, pid, seals
        self.records.learn(peer.name, sent)
        return None

    def _log_changes(self) -> None:
        for name in (self.name, *self.peers):
            if name not in self._said and self.peers[name].is_expected and not self.peers[name].is_reachable:
                continue
            if (trouble := self.trouble_of(name)) != self._said.get(name, ""):
                self._said[name] = trouble
                if trouble is not None:
                    log.warning("%s", trouble if name != self.name else f"this node is in trouble: {trouble}")
                elif name != self.name:
                    log.info("the node %s answers at %s", name, self.peers[name].url)
