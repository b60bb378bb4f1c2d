"""Hands a commit's change to a table's views. Those that want only some values hear of nothing else."""

from tickplant.query.equalities import Equalities, keys_of
from tickplant.query.kernel.delta import Delta
from tickplant.query.kernel.lookup import Router
from tickplant.query.kernel.store import Store
from tickplant.query.subscription import View

_MAX_COMBINATIONS = 1024


class Dispatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._routers: dict[tuple[int, ...], Router] = {}
        self._routed: dict[View, tuple[int, ...]] = {}
        self._unrouted: dict[View, None] = {}
        self._timed: set[View] = set()

    @property
    def needs_clock(self) -> bool:
        return bool(self._timed)

    def add(self, view: View, equalities: Equalities) -> None:
        if view.clock is not None:
            self._timed.add(view)
        if view.clock is not None or not equalities:
            self._unrouted[view] = None
            return
        columns = self._routed[view] = _columns_to_route_by(equalities)
        if columns not in self._routers:
            self._routers[columns] = Router(self._store, columns)
        self._routers[columns].add(view, keys_of(equalities, columns, self._store.types))

    def remove(self, view: View) -> None:
        self._timed.discard(view)
        self._unrouted.pop(view, None)
        if (columns := self._routed.pop(view, None)) is not None:
            self._routers[columns].remove(view)
            if not self._routers[columns]:
                del self._routers[columns]

    def advance(self, delta: Delta, now: int) -> None:
        for view in self._unrouted:
            view.advance(delta, now)
        for router in self._routers.values():
            for view, share in router.split(delta):
                view.advance(share, now)


def _columns_to_route_by(equalities: Equalities) -> tuple[int, ...]:
    """As many as may be, since one alone could be the one that every view has the same value for."""
    first, *rest = sorted(equalities, key=lambda column: len(equalities[column]))
    columns, combinations = [first], len(equalities[first])
    for column in rest:
        combinations *= len(equalities[column])
        if combinations <= _MAX_COMBINATIONS:
            columns.append(column)
    return tuple(sorted(columns))
