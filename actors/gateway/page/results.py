"""The live results that the gateway holds for pages. All who ask the same share one, in as many orders as they want."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import Protocol

from tickplant.actors.gateway.limits import MAX_HELD_BYTES, MAX_SUBSCRIPTIONS
from tickplant.actors.gateway.page.pieces import Pieces
from tickplant.actors.gateway.page.ranking import Ranking, Sort
from tickplant.client.aio import AsyncPlant
from tickplant.client.answers import Route
from tickplant.query.changes import COMPLETE, RESET, Piece, Place, apply_piece
from tickplant.query.coercion import Untyped
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.tuples.errors import Error, QueryError, UnavailableError

MAX_RESULTS = 256
# In all, counting each order as a copy. A cell takes 8 bytes, apart from its text.
MAX_CELLS = 100_000_000
# A result or a window this small is not the one to blame when the gateway is full.
_FEW_CELLS = 100_000
_SMALL_WINDOW_BYTES = 128 << 10
_STEP_CELLS = 1 << 17
_STEP_BYTES = 256 << 10
_STEP_SECONDS = 0.005
# Changes are gathered for this long, which nets them, and gives windows a still moment in which to read.
_PAUSE_SECONDS = 0.05
_WAIT_SECONDS = 0.1

log = logging.getLogger(__name__)


class Viewer(Protocol):
    sort: Sort

    def stir(self) -> None: ...


class Results:
    def __init__(self, plant: AsyncPlant) -> None:
        self.plant = plant
        self._held: dict[object, HeldResult] = {}
        # By viewer, the weight of what it has been sent.
        self.windows: dict[Viewer, int] = {}
        self.window_bytes = 0

    def __len__(self) -> int:
        return len(self._held)

    @property
    def cells(self) -> int:
        return sum(each.cells for each in self._held.values())

    @contextmanager
    def viewed(self, route: Route, params: Mapping[str, str], viewer: Viewer) -> Iterator[HeldResult]:
        """It checks no rights; `Caller.route` does."""
        if len(self.windows) >= MAX_SUBSCRIPTIONS:
            raise UnavailableError(f"pages already have {MAX_SUBSCRIPTIONS:,} queries open; close some")
        identity = route, frozenset(params.items())
        if (result := self._held.get(identity)) is None or result.error is not None:
            if len(self._held) >= MAX_RESULTS:
                raise UnavailableError(f"pages already show {MAX_RESULTS} different queries; close some")
            result = self._held[identity] = HeldResult(self, route, params)
        result.viewers.add(viewer)
        self.windows[viewer] = 0
        try:
            yield result
        finally:
            result.viewers.remove(viewer)
            self.window_bytes -= self.windows.pop(viewer)
            if not result.viewers:
                result.task.cancel()
                if self._held.get(identity) is result:
                    del self._held[identity]

    def resize_window(self, viewer: Viewer, weight: int) -> None:
        growth = weight - self.windows[viewer]
        if growth > 0 and weight > _SMALL_WINDOW_BYTES and self.window_bytes + growth > MAX_HELD_BYTES:
            raise UnavailableError("the gateway holds as much as it may for pages' windows; close some")
        self.windows[viewer] = weight
        self.window_bytes += growth

    def check_room(self, result: HeldResult) -> None:
        if result.cells > _FEW_CELLS and self.cells > MAX_CELLS:
            raise QueryError(
                f"the gateway holds at most {MAX_CELLS:,} cells for all its pages, and this result does not fit; "
                "narrow it with WHERE or LIMIT, or select fewer columns"
            )


class HeldResult:
    layout: Layout

    def __init__(self, results: Results, route: Route, params: Mapping[str, str]) -> None:
        self.viewers: set[Viewer] = set()
        self.error: Error | None = None
        self.is_stale = False
        self._is_loading = True
        self.changed_at = monotonic()
        self.has_changed = False
        self._results = results
        self._store: Store | None = None
        self._rankings: dict[Sort, Ranking] = {}
        self._position: Place | None = None
        # Whether the last piece completed a change, and whether the rankings have caught up with it.
        self._is_whole = self._is_settled = False
        self._uncommitted_bytes = 0
        self._has_news = False
        self.task = asyncio.create_task(self._run(route, {name: Untyped(text) for name, text in params.items()}))

    def __len__(self) -> int:
        return 0 if self._store is None else self._store.size

    @property
    def cells(self) -> int:
        return len(self) and len(self) * len(self.layout.fields) * (1 + len(self._sorts()))

    def is_slow_to_give(self, sort: Sort) -> bool:
        """Whether there will be a wait worth telling of: for a large result, or a stale one in mid-change."""
        return (sort not in self._rankings and self.cells > _FEW_CELLS) or (self.is_stale and not self._is_whole)

    def ranking(self, sort: Sort) -> Ranking | None:
        """None until it has been made, and while it holds only part of a change."""
        return self._rankings.get(sort) if self._is_settled else None

    async def _run(self, route: Route, params: Mapping[str, Untyped]) -> None:
        try:
            pieces = Pieces(self._results.plant, route, params)
            async with pieces.source:
                while True:
                    await self._take_what_has_come(pieces)
                    await self._settle(pieces.is_out_of_date)
        except Error as error:
            self.error = error.with_traceback(None)
        except Exception as error:
            log.exception("a page's query failed unexpectedly")
            self.error = QueryError(f"the query failed unexpectedly: {error!r}")
        finally:
            # Its task refers to it, so left alone they would wait for the cycle collector.
            self._store, self._rankings = None, {}
        self._tell()

    async def _take_what_has_come(self, pieces: Pieces) -> None:
        deadline = monotonic() + _WAIT_SECONDS
        while piece := await pieces.source.next(0 if self._is_whole and not self._is_settled else _WAIT_SECONDS):
            self._is_settled, self._is_whole = False, bool(piece.flags & COMPLETE)
            if piece.flags & RESET:
                self.layout, self._is_loading, self._rankings = pieces.layout, True, {}
                self._store = Store([field.type for field in self.layout.fields], self.layout.key)
            await self._apply(piece)
            if monotonic() > deadline and (self._is_whole or self._is_loading):
                return

    async def _apply(self, piece: Piece) -> None:
        assert self._store is not None
        apply_piece(piece, self._store, self.layout)
        self._results.check_room(self)
        if self._is_whole:
            # After a restart there is nothing to compare with but the position.
            if self._is_loading and self._position not in (None, piece.position):
                self._note_change()
            self._position = piece.position
        self._uncommitted_bytes += len(piece.deleted) + len(piece.rows)
        if self._uncommitted_bytes > _STEP_BYTES:
            await self._commit()

    async def _commit(self) -> None:
        assert self._store is not None
        delta, self._uncommitted_bytes = self._store.commit(True), 0
        if not self._is_loading and (delta.added.size or delta.removed.size):
            self._note_change()
            removed, added = delta.removed.batch(), delta.added.batch()
            for ranking in self._rankings.values():
                await _in_steps(ranking.change(removed, added))

    async def _settle(self, is_stale: bool) -> None:
        self._has_news |= is_stale != self.is_stale or not self._is_settled
        self.is_stale = is_stale
        if self._is_whole:
            await self._commit()
            self._is_settled = True
            self._rankings = {sort: each for sort, each in self._rankings.items() if sort in self._sorts()}
            for sort in self._sorts() - self._rankings.keys():
                self._results.check_room(self)
                self._rankings[sort] = await self._rank(sort)
                self._has_news = True
            self._is_loading = False
        if self._has_news:
            self._tell()
            await asyncio.sleep(_PAUSE_SECONDS if self._is_whole else 0)

    async def _rank(self, sort: Sort) -> Ranking:
        assert self._store is not None
        ranking = Ranking(self.layout, sort)
        step = _STEP_CELLS // len(self.layout.fields)
        for start in range(0, self._store.extent, step):
            await _in_steps(ranking.change(None, self._store.rows(start, start + step).batch()))
            await asyncio.sleep(0)
        return ranking

    def _sorts(self) -> set[Sort]:
        return {viewer.sort for viewer in self.viewers}

    def _note_change(self) -> None:
        self.changed_at, self.has_changed = monotonic(), True

    def _tell(self) -> None:
        self._has_news = False
        for viewer in self.viewers:
            viewer.stir()


async def _in_steps(steps: Iterator[None]) -> None:
    due = monotonic() + _STEP_SECONDS
    for _ in steps:
        if monotonic() > due:
            await asyncio.sleep(0)
            due = monotonic() + _STEP_SECONDS
