"""What a feed and its sessions share: places among a user's messages, their tokens, and runs of messages as bytes."""

import base64
import hashlib
from decimal import Decimal
from typing import Any, NamedTuple

import msgpack

from tickplant.tuples.errors import PositionError

_TOKEN_PREFIX = "f1."
_DECIMAL = 1


class Mark(NamedTuple):
    """The place before the message of this week and sequence."""

    week: int
    sequence: int
    # Of the message before it in that week. After a restore, this tells the message from one that took its number.
    committed: int | None = None

    @property
    def place(self) -> tuple[int, int]:
        return self.week, self.sequence

    @staticmethod
    def checked(week: Any, sequence: Any, committed: Any = None) -> "Mark":
        if not all(type(each) is int and 0 <= each < 1 << 63 for each in (week, sequence, committed or 0)):
            raise ValueError("a week and a sequence are whole numbers that are not negative")
        return Mark(week, sequence, committed)


def owner_of(feed_identity: str, user: str) -> bytes:
    """It ties a position to one user of one feed. It is no secret."""
    return hashlib.sha256(f"{feed_identity}/{user}".encode()).digest()[:8]


def to_token(owner: bytes, mark: Mark) -> str:
    return _TOKEN_PREFIX + base64.urlsafe_b64encode(msgpack.packb([owner, *mark])).decode()


def parse_position(position: Any) -> tuple[bytes | None, Mark]:
    """From a token, or from the week and sequence of the last message taken."""
    try:
        if isinstance(position, tuple | list):
            week, sequence = position
            return None, Mark.checked(week.__index__(), sequence.__index__() + 1)
        if position.strip().startswith(_TOKEN_PREFIX):
            owner, *mark = msgpack.unpackb(base64.urlsafe_b64decode(position.strip().removeprefix(_TOKEN_PREFIX)))
            if isinstance(owner, bytes):
                return owner, Mark.checked(*mark)
    except (ValueError, TypeError, AttributeError):
        pass
    raise PositionError(f"{position!r:.60} is not a position in a feed; give an event's position, or (week, sequence)")


def pack_run(names: list[str] | None, rows: list[Any]) -> bytes:
    """The rows are tuples, or dicts if there are no names."""
    return bytes(msgpack.packb([names, rows], default=lambda value: msgpack.ExtType(_DECIMAL, str(value).encode())))


def unpack_run(packed: bytes) -> list[dict[str, Any]]:
    names, rows = msgpack.unpackb(packed, ext_hook=lambda _, digits: Decimal(digits.decode()))
    return list(rows) if names is None else [dict(zip(names, row, strict=True)) for row in rows]
