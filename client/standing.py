"""Asking a stream where it stands: its ends, its schema, and who may write to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tickplant.client.wire import Wire
from tickplant.transport.follower import Follower
from tickplant.tuples.position import Position
from tickplant.tuples.schema import Schema


class Standing(NamedTuple):
    first_row: int
    end: Position
    schema: Schema
    lock: bytes | None
    # The producer that has made it a replica, and that producer's cursor.
    replication: str | None
    cursor: bytes | None
    is_promoted: bool


class Enquiry:
    def __init__(self, on_news: Callable[[], None] = lambda: None) -> None:
        self.follower = Follower(lambda: {"standing": True}, on_news)

    def poll(self) -> Standing | None:
        while (item := self.follower.take()) is not None:
            if item[0][0] == "end":
                told = {name: item[0][1][name] for name in Standing._fields}
                told["end"], told["schema"] = Position(*told["end"]), Schema.from_wire(told["schema"])
                return Standing(**told)
        return None


def standing_of(url: str, name: str, timeout: float) -> Standing:
    wire, enquiry = Wire(url, f"stream/{name}"), Enquiry()
    try:
        wire.link.begin(enquiry.follower, timeout)
        standing = wire.wait_for(enquiry.poll)
    finally:
        wire.close()
    assert standing is not None
    return standing
