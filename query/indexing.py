"""A table's indices, and the choice among them and its key for a query."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from tickplant.query.equalities import Equalities, keys_of
from tickplant.query.kernel.delta import Delta
from tickplant.query.kernel.lookup import Index, slots_by_key
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.tuples.column import Indices
from tickplant.tuples.errors import DefinitionError, SettingError
from tickplant.tuples.types import find_field

MAX_INDICES = 64
# Lists on several columns multiply. Past this, one column's index serves, or else none.
_MAX_COMBINATIONS = 100_000


class Indexing:
    """An index on several columns is also an index on each of them."""

    def __init__(self, layout: Layout, store: Store, declared: Sequence[Sequence[str]]) -> None:
        self._store = store
        wanted: list[tuple[int, ...]] = []
        for position, names in enumerate(declared):
            try:
                columns = _columns_of(names, layout, position)
            except DefinitionError as error:
                raise SettingError(str(error), "indices", position) from None
            wanted += [columns, *((column,) for column in columns)]
        self._indices = {each: Index(store, each) for each in dict.fromkeys(wanted) if set(each) != set(store.key)}

    @property
    def bytes_held(self) -> int:
        return sum(index.bytes_held for index in self._indices.values())

    def apply(self, delta: Delta) -> None:
        for index in self._indices.values():
            index.apply(delta)

    def finder(self, equalities: Equalities) -> Callable[[], Indices] | None:
        """What finds the slots of the rows that may pass, by whichever way gives the fewest now."""
        choices: list[tuple[int, Callable[[], Indices]]] = []
        if _can_serve(self._store.key, equalities):
            keys = keys_of(equalities, self._store.key, self._store.types)
            find = partial(slots_by_key, self._store, keys)
            choices.append((find().size, find))
        for columns, index in self._indices.items():
            if _can_serve(columns, equalities):
                keys = keys_of(equalities, columns, self._store.types)
                choices.append((index.count(keys), partial(index.slots, keys)))
        return min(choices, key=lambda choice: choice[0])[1] if choices else None


def _can_serve(columns: tuple[int, ...], equalities: Equalities) -> bool:
    if not columns or not equalities.keys() >= set(columns):
        return False
    counts = [len(equalities[column]) for column in columns]
    return prod(counts) <= max(_MAX_COMBINATIONS, *counts)


def _columns_of(names: Sequence[str], layout: Layout, position: int) -> tuple[int, ...]:
    if position >= MAX_INDICES:
        raise DefinitionError(f"a table has at most {MAX_INDICES} indices")
    if not names or len(set(names)) < len(names):
        raise DefinitionError(f"an index names one or more columns, each once; got {list(names)}")
    return tuple(sorted(find_field(layout.fields[: layout.visible], name, "indexed column") for name in names))
