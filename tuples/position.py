"""Places in streams, and the opaque tokens that users keep them as."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import NamedTuple

import msgpack

from tickplant.tuples.errors import PositionError

_TOKEN_PREFIX = "p1."


class Position(NamedTuple):
    """The place in one stream after `row` rows and `events` events."""

    identity: str
    incarnation: str
    events: int
    row: int


def position_token(positions: Sequence[Sequence[object]]) -> str:
    """A token names a place in every stream that a result depends on."""
    return _TOKEN_PREFIX + base64.urlsafe_b64encode(msgpack.packb([list(each) for each in positions])).decode()


def parse_position_token(token: str) -> list[Position]:
    try:
        if token.startswith(_TOKEN_PREFIX):
            packed = base64.urlsafe_b64decode(token.removeprefix(_TOKEN_PREFIX))
            return [Position(str(a), str(b), int(c), int(d)) for a, b, c, d in msgpack.unpackb(packed)]
    except (ValueError, TypeError):
        pass
    raise PositionError(f"{token[:60]!r} is not a position; give a row number, or the `position` of an earlier result")
