"""Processes for the queries that no table can answer alone. Readers of the same live query share one."""

from collections.abc import Collection
from itertools import count
from time import time_ns
from typing import Any

from tickplant.node.inputs import Inputs
from tickplant.node.pending import is_down
from tickplant.query.compiling import new_engine, with_parsed
from tickplant.supervision.directory import Directory
from tickplant.supervision.specs import ChildSpec, Restart
from tickplant.supervision.tree import Worker
from tickplant.transport.reactor import Reactor
from tickplant.transport.values import pack_value, unpack_value
from tickplant.tuples.errors import QueryError

QUERY_ACTOR = "tickplant.actors.table:QueryActor"
MAX_QUERY_PROCESSES = 128

# A query that has failed stays in the status for this long, and its readers are told so.
_FAILED_SECONDS = 30.0


class Queries:
    def __init__(self, inputs: Inputs, directory: Directory, reactor: Reactor) -> None:
        self._inputs, self._directory, self._reactor = inputs, directory, reactor
        self._workers: dict[bytes, Worker] = {}
        self._reads: dict[Worker, list[str]] = {}
        self._numbers = count(1)

    def actor_for(self, hello: dict[str, Any]) -> str:
        sql, tree = hello.get("sql"), self._directory.tree
        if table := self._inputs.table_for(sql):  # type: ignore[arg-type]
            return table
        actors = self._inputs.resolve(str(sql))
        inputs = self._inputs.to_wire(actors, relations := [self._inputs.relation(each) for each in actors])
        settings = with_parsed({"sql": sql, "once": bool(hello["once"]), "max_rows": int(hello["max_rows"])})
        arguments = pack_value([["+".join(each[1] for each in inputs), inputs, settings, hello["params"]], {}])
        key = arguments + bytes(hello["ticket"])
        worker = self._workers.get(key)
        if worker is None or tree.by_name.get(worker.name) is not worker or worker.state in ("stopping", "stopped"):
            new_engine(relations, settings | {"parameters": dict(unpack_value(hello["params"]))}, time_ns())
            if len(self._workers) >= MAX_QUERY_PROCESSES:
                raise QueryError(
                    f"{MAX_QUERY_PROCESSES} joins and queries on streams are running already; "
                    "make tables of those that last, with create_table(name, query=...)"
                )
            spec = ChildSpec(QUERY_ACTOR, arguments, Restart.TRANSIENT)
            worker = self._workers[key] = Worker(f"query/{next(self._numbers)}", spec)
            # The tables that it names, too, since one may cease to stand for its stream, or take its name.
            self._reads[worker] = [*actors, *(f"table/{each.name}" for each in self._inputs.parse(str(sql)).sources)]
            tree.add(worker)
            self._directory.when(lambda: self._has_ended(key, worker))
        return worker.name

    def end_those_on(self, actors: Collection[str]) -> None:
        """Their readers ask again, and so get a process that is planned for the new definitions."""
        for worker, inputs in self._reads.items():
            if any(each in actors for each in inputs):
                self._directory.tree.stop(worker)

    def _has_ended(self, key: bytes, worker: Worker) -> bool:
        def forget() -> None:
            if self._workers.get(key) is worker:
                del self._workers[key]
            if self._directory.tree.by_name.get(worker.name) is worker:
                self._directory.tree.stop(worker)
                self._directory.when(lambda: is_down(worker) and self._remove(worker))

        if worker.state not in ("stopped", "failed"):
            return False
        del self._reads[worker]
        self._reactor.after(_FAILED_SECONDS if worker.has_failed else 0, forget)
        return True

    def _remove(self, worker: Worker) -> bool:
        if self._directory.tree.by_name.get(worker.name) is worker:
            self._directory.remove(worker)
        return True
