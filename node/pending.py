"""Answers that have to wait for actors to start or stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tickplant.supervision.directory import describe_state
from tickplant.supervision.tree import Child
from tickplant.tuples.errors import UnavailableError


@dataclass
class Pending:
    is_due: Callable[[], bool]
    result: Callable[[], Any] = lambda: None


def then(result: Any, use: Callable[[Any], Any]) -> Any:
    """`use` is given the result once there is one, and may itself have to wait."""
    if not isinstance(result, Pending):
        return use(result)
    return Pending(result.is_due, lambda: then(result.result(), use))


def has_settled(child: Child) -> bool:
    return all(worker.state not in ("starting", "stopping", "restarting") for worker in child.workers())


def is_down(child: Child) -> bool:
    return all(worker.phase is None for worker in child.workers())


def until_serving(children: Sequence[Child]) -> Pending:
    def report() -> None:
        for child in children:
            if child.state == "failed":
                raise UnavailableError(describe_state(child))

    return Pending(lambda: all(map(has_settled, children)), report)
