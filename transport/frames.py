"""A message is one ZeroMQ frame: the length of its head, the head as a msgpack list, and then any body."""

import struct
from collections.abc import Callable
from typing import Any, Protocol

import msgpack

from tickplant.tuples.errors import ProtocolError
from tickplant.tuples.limits import MAX_BATCH_BYTES

PROTOCOL_VERSION = 1
MAX_HEAD_BYTES = 1 << 20
# Room for a group commit that ends with the largest batch.
MAX_BODY_BYTES = 2 * MAX_BATCH_BYTES
MAX_FRAME_BYTES = MAX_HEAD_BYTES + MAX_BODY_BYTES + 4

Head = list[Any]
Body = bytes | memoryview
Clock = Callable[[], int]

_LENGTH = struct.Struct("<I")


class Send(Protocol):
    def __call__(self, head: Head, body: Body = b"", /) -> None: ...


def pack_frame(session: int, head: Head, body: Body) -> bytes:
    packed = msgpack.packb([session, *head])
    # A peer drops the whole connection for an oversized frame, without saying why.
    if len(packed) > MAX_HEAD_BYTES or len(body) > MAX_BODY_BYTES:
        raise ProtocolError(f"a request takes {len(packed) + len(body):,} bytes, and the limit is {MAX_HEAD_BYTES:,}")
    return b"".join((_LENGTH.pack(len(packed)), packed, body))


def unpack_frame(frame: Body) -> tuple[int, Head, memoryview]:
    view = memoryview(frame)
    try:
        end = 4 + _LENGTH.unpack_from(frame)[0]
        # msgpack bounds every length by the size of its input.
        head = msgpack.unpackb(view[4:end]) if end <= 4 + MAX_HEAD_BYTES else None
    except (ValueError, TypeError, struct.error):
        head = None
    if type(head) is not list or len(head) < 2 or type(head[0]) is not int:
        raise ProtocolError("the peer does not speak tickplant's protocol")
    return head[0], head[1:], view[end:]
