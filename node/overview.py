"""The whole plant as one of its nodes sees it: the status, and the lists that the system tables are made from."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.cluster import PATIENCE_SECONDS, Cluster
from tickplant.node.operations import Operations, lag_of
from tickplant.node.pending import Pending
from tickplant.node.records import is_on_every_node
from tickplant.node.routing import AT, Routing
from tickplant.supervision.directory import Directory
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import Error

Row = dict[str, Any]


class Overview:
    def __init__(
        self,
        cluster: Cluster,
        routing: Routing,
        operations: Operations,
        catalogue: Catalogue,
        directory: Directory,
        reactor: Reactor,
    ) -> None:
        self._cluster, self._routing, self._operations = cluster, routing, operations
        self._catalogue, self._directory, self._reactor = catalogue, directory, reactor

    def status(self) -> Pending:
        return Pending(self._cluster.sync(is_hasty=True).is_due, self._rows)

    def with_others(self, method: str, own: list[Row]) -> Pending:
        return self._gather(method, lambda answers: own + [row for each in answers.values() for row in each])

    def pairs(self, own: list[Row]) -> Pending:
        """A list that left some out would pass for the whole, so it waits for a slow node, and marks a silent one."""

        def combine(answers: dict[str, Any]) -> list[Row]:
            unknown = dict.fromkeys(("source", "target", "state", "position", "lag", "lag_seconds"))
            silent = [
                {"name": actor, **unknown, "state": "unreachable", "error": peer.trouble}
                for name, peer in self._cluster.peers.items()
                if name not in answers
                for actor in self._routing.actors_of(name)
                if actor.startswith("replication/")
            ]
            return own + [row for each in answers.values() for row in each] + silent

        return self._gather("pairs", combine, is_hasty=False)

    def supervisors(self) -> Pending:
        own = self._operations.supervisors()
        return self._gather(
            "supervisors", lambda answers: {k: v for each in [*answers.values(), own] for k, v in each.items()}
        )

    def usage_elsewhere(self) -> Pending:
        """By node and then by process, since a process's id means nothing on another host."""
        return self._gather("usage", lambda answers: {name: answers.get(name, {}) for name in self._cluster.peers})

    def _gather(self, method: str, combine: Callable[[dict[str, Any]], Any], is_hasty: bool = True) -> Pending:
        peers = [each for each in self._cluster.peers.values() if each.is_reachable]
        asked = {each.name: self._routing.ask(each, method, {}) for each in peers}
        is_late = False

        def give_up() -> None:
            nonlocal is_late
            is_late = True
            self._directory.advance()

        def result() -> Any:
            answers: dict[str, Any] = {}
            for name, answer in asked.items():
                with suppress(Error):
                    answers |= {name: answer.result()} if answer.is_due() else {}
            return combine(answers)

        if is_hasty:
            self._reactor.after(PATIENCE_SECONDS, give_up)
        return Pending(lambda: is_late or all(each.is_due() for each in asked.values()), result)

    def _rows(self) -> list[Row]:
        cluster, own = self._cluster, self._operations.status()
        nodes = [_row(f"node/{cluster.name}", cluster.name, "running", cluster.trouble_of(cluster.name), os.getpid())]
        others: list[Row] = []
        for name, peer in cluster.peers.items():
            if peer.is_reachable:
                nodes.append(_row(f"node/{name}", name, "running", cluster.trouble_of(name), peer.pid))
                others += map(dict, peer.rows)
            else:
                nodes.append(_row(f"node/{name}", name, "unreachable", peer.trouble))
                others += [_row(each, name, "unreachable", peer.trouble) for each in self._routing.actors_of(name)]
        named = Counter(row["name"] for row in own + others)
        for row in others:
            if is_on_every_node(row["name"]) or named[row["name"]] > 1:
                row["name"] += f"{AT}{row['node']}"
        positions = {row["name"]: row["position"] for row in own + others}
        for row in own + others:
            if row["kind"] == "table" and self._catalogue.find(row["name"]):
                row["lag"] = lag_of(self._catalogue, row["name"], positions.get)
        return nodes + own + others


def _row(name: str, node: str, state: str, error: str | None, pid: int | None = None) -> Row:
    row = {"name": name, "kind": name.partition("/")[0], "node": node, "state": state, "pid": pid}
    return row | {"restarts": None, "position": None, "lag": None, "error": error}
