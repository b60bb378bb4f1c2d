"""Who may write to a stream: the holder of its lock, and for a replica only its replication.

Both are claims of producers with reserved names, so they are in the log, and outlast the stream's process.
"""

from __future__ import annotations

from typing import NamedTuple

from tickplant.storage.record import RecordKind
from tickplant.storage.state import LogState, ProducerName
from tickplant.tuples.errors import AccessError, FencedError, LockedError, WriteError

RESERVED = ":"
LOCK = ":lock"
PROMOTION = ":promotion"
# The name of a node that may move follows. The claim holds the highest generation of it that has written.
PLACEMENT = ":node/"
# The source's identity follows, and a digest of the filters.
REPLICA = ":replica/"
# A lock's token is this many random bytes, and then who holds it.
TOKEN_BYTES = 12
# In any claim, it ends the name of the user whose claim it is. With no name before it, the claim is the plant's.
OWNER_END = b": "


class Leave(NamedTuple):
    """What one user may do to one stream."""

    user: str
    stream: str
    may_publish: bool
    may_delete: bool
    is_admin: bool

    def check_batch(self, name: ProducerName, kind: int) -> None:
        if kind == RecordKind.TRUNCATE:
            right, has_it = "admin", self.is_admin or is_replication(name)
        else:
            right, has_it = ("delete", self.may_delete) if kind == RecordKind.DELETE else ("publish", self.may_publish)
        if not has_it:
            raise AccessError(f"{self.user} lacks the right to {right} on {self.stream!r}; a role can grant it")

    def check_takeover(self, name: str, instance: bytes) -> None:
        """Given the claim that holds the name now."""
        owner, is_owned, _ = instance[TOKEN_BYTES:].partition(OWNER_END)
        if is_owned and owner != self.user.encode() and not self.is_admin and name != LOCK:
            whose = owner.decode(errors="replace") or "the plant"
            raise AccessError(f"the producer {name!r} belongs to {whose}; only an admin of the stream may take it over")


def holder_of(token: bytes) -> str:
    return token[TOKEN_BYTES:].decode(errors="replace")


def is_replication(name: ProducerName) -> bool:
    return isinstance(name, str) and name.startswith(REPLICA)


class Guard:
    def __init__(self, state: LogState) -> None:
        self._state = state
        self.refresh()

    def refresh(self) -> None:
        """After each claim."""
        producers = self._state.producers
        self.lock = (producers[LOCK].instance or None) if LOCK in producers else None
        self.is_promoted = PROMOTION in producers
        # One may follow another only while the stream is empty.
        replications = [str(name) for name in producers if is_replication(name)]
        self.replication = max(replications, key=lambda name: producers[name].last_commit_time, default=None)
        self.is_open_to_all = self.lock is None and self.replication is None

    def check_claim(self, name: str, token: bytes | None) -> None:
        if name == LOCK:
            self._refuse_if_locked()
        elif name == PROMOTION:
            if self.replication is None:
                raise WriteError("the stream is not a replica, so there is nothing to promote")
        elif not is_replication(name):
            self.check_write(name, token, False)
        elif self.is_promoted:
            raise promoted()
        elif name != self.replication and self._state.next_row:
            raise WriteError("the stream holds rows that this replication did not copy")

    def check_write(self, name: ProducerName, token: bytes | None, is_truncation: bool) -> None:
        if token is not None and token != self.lock:
            raise FencedError("the lock under which this was written has been released, or has lapsed")
        if is_replication(name):
            if self.is_promoted:
                raise promoted()
            if name != self.replication:
                raise FencedError("another replication has taken over the stream")
            # Nobody else can add rows to a replica, so its lock holds only its schema and the rows that it has.
            if not is_truncation:
                return
        elif self.replication is not None and not self.is_promoted:
            raise LockedError("the stream is a replica; write to its source, or run `tickplant promote` on it first")
        if token is None:
            self._refuse_if_locked()

    def _refuse_if_locked(self) -> None:
        if self.lock is not None:
            raise locked_by(self.lock)


def locked_by(token: bytes) -> LockedError:
    return LockedError(f"{holder_of(token)} holds the stream's write lock; try again once it has let go")


def promoted() -> FencedError:
    return FencedError("the stream has been promoted, and is a replica no longer")
