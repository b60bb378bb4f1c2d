"""A live query as the pieces in which it travels. A mirror would apply a million rows at once, and stall the loop."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tickplant.client.aio import AsyncPlant, _AsyncSubscription
from tickplant.client.answers import Answers, Route
from tickplant.client.subscriptions import _Subscription
from tickplant.client.wire import Wire
from tickplant.query.changes import COMPLETE, Piece
from tickplant.query.layout import Layout


class Pieces(Answers):
    def __init__(self, plant: AsyncPlant, route: Route, params: Mapping[str, Any]) -> None:
        super().__init__(route, params, plant._plant._timeout, allow_stale=True, once=False)
        self._wire = Wire(plant._address, route.target)
        self.source = _AsyncSubscription[Piece](_Subscription(self._wire, self._poll_piece), plant)
        self._wire.link.begin(self.follower, plant._plant._timeout)

    @property
    def layout(self) -> Layout:
        assert self._mirror is not None
        return self._mirror.layout

    @property
    def is_out_of_date(self) -> bool:
        return self.is_stale or (self._latest is not None and not self._wire.link.is_open)

    def _poll_piece(self) -> Piece | None:
        if (piece := self._take()) is not None and piece.flags & COMPLETE:
            self._latest, self._wire.link.timeout = piece, None
        return piece
