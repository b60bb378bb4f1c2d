"""A large result kept in order, so that any run of its rows can be had at once.

The rows are parted by value among leaves, and a leaf is sorted only when it is looked at. Work comes as generators
that yield after each short step, so that the caller can serve others in between.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from tickplant.query.kernel.ordering import sort_batch
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.tuples.column import Column, counting_column, extend_batch
from tickplant.tuples.convert import to_buffer
from tickplant.tuples.types import LONG

Batch = list[Column]
# Columns by name, each with whether it descends.
Sort = tuple[tuple[str, bool], ...]

_LEAF_CELLS = 1 << 17


def _cut(rows: Batch, start: int, stop: int) -> Batch:
    return [column.slice(start, stop) for column in rows]


class _Leaf:
    def __init__(self, layout: Layout, least: Batch) -> None:
        self.store = Store([field.type for field in layout.fields], layout.key)
        # One row, before which none of its rows come. The first leaf's is not looked at.
        self.least = least
        self.in_order: Batch | None = None

    def commit(self) -> None:
        self.store.commit()
        self.in_order = None


class Ranking:
    def __init__(self, layout: Layout, sort: Sort, leaf_cells: int = _LEAF_CELLS) -> None:
        """Rows that tie in `sort` are in the query's order. A name that the result does not have is passed over."""
        self._layout = layout
        names = [field.name for field in layout.fields[: layout.visible]]
        chosen = [(names.index(name), descends) for name, descends in sort if name in names]
        self._order = (*chosen, *layout.order, *((at, False) for at in layout.key))
        self._leaf_rows = max(leaf_cells // len(layout.fields), 8)
        self._leaves = [_Leaf(layout, [])]
        self._bounds: Batch | None = None
        self._viewed: list[_Leaf] = []

    def __len__(self) -> int:
        return sum(leaf.store.size for leaf in self._leaves)

    def rows(self, start: int, stop: int) -> Batch:
        found = self._leaves[0].store.rows(0, 0).batch()
        for leaf in self._leaves:
            if start < leaf.store.size and stop > 0:
                extend_batch(found, _cut(self._sorted(leaf), max(start, 0), min(stop, leaf.store.size)))
            start, stop = start - leaf.store.size, stop - leaf.store.size
        return found

    def change(self, removed: Batch | None, added: Batch) -> Iterator[None]:
        """`removed` holds rows as they last were, also those that `added` replaces."""
        for leaf, rows in self._parted(removed):
            leaf.store.delete([rows[at] for at in self._layout.key])
            leaf.commit()
            yield
        yield from self._add(added)
        while len(self._leaves) > 1 and (small := self._find(lambda size: size <= self._leaf_rows // 8)) is not None:
            rows, self._bounds = self._leaves.pop(small).store.rows().batch(), None
            yield from self._add(rows)
        while (large := self._find(lambda size: size > self._leaf_rows)) is not None:
            self._halve(large)
            yield

    def _find(self, is_wanted: Callable[[int], bool]) -> int | None:
        return next((at for at, leaf in enumerate(self._leaves) if is_wanted(leaf.store.size)), None)

    def _add(self, added: Batch) -> Iterator[None]:
        for leaf, rows in self._parted(added):
            leaf.store.replace(rows)
            leaf.commit()
            yield

    def _halve(self, at: int) -> None:
        old = self._leaves[at]
        rows, size = self._sorted(old), old.store.size
        halves = [_Leaf(self._layout, old.least), _Leaf(self._layout, _cut(rows, size // 2, size // 2 + 1))]
        for half, span in zip(halves, [(0, size // 2), (size // 2, size)], strict=True):
            half.store.replace(_cut(rows, *span))
            half.commit()
        self._leaves[at : at + 1], self._bounds = halves, None

    def _parted(self, rows: Batch | None) -> Iterator[tuple[_Leaf, Batch]]:
        """Sorts the leaves' least rows in among these, and cuts where they fall."""
        if rows is None or not rows[0].size:
            return
        if len(self._leaves) == 1:
            yield self._leaves[0], rows
            return
        if self._bounds is None:
            self._bounds = _cut(rows, 0, 0)
            for leaf in self._leaves[1:]:
                extend_batch(self._bounds, leaf.least)
        count = self._bounds[0].size
        mixed = [*_cut(self._bounds, 0, count), counting_column(LONG, 0, 0, count)]
        extend_batch(mixed, [*rows, counting_column(LONG, 1, 0, rows[0].size)])
        *mixed, is_row = sort_batch(mixed, (*self._order, (len(rows), False)))
        cuts = [-1, *np.flatnonzero(np.frombuffer(to_buffer(is_row), np.int64) == 0).tolist(), is_row.size]
        for leaf, (bound, stop) in zip(self._leaves, pairwise(cuts), strict=True):
            if stop > bound + 1:
                yield leaf, _cut(mixed, bound + 1, stop)

    def _sorted(self, leaf: _Leaf) -> Batch:
        if leaf.in_order is None:
            # Only a few sorted copies are kept, or scrolling through the result would double its memory.
            for stale in self._viewed[:-3]:
                stale.in_order = None
            self._viewed = [*(each for each in self._viewed[-3:] if each is not leaf), leaf]
            leaf.in_order = sort_batch(leaf.store.rows().batch(), self._order)
        return leaf.in_order
