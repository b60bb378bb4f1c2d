"""A node decides what a client may do at one actor, and says so in a ticket that the actor can check alone."""

from __future__ import annotations

import hmac
from dataclasses import astuple, dataclass, field
from time import monotonic
from typing import Any, NamedTuple

import msgpack

from tickplant.transport.keys import KeyPair

# A client whose ticket has lapsed just asks the node again. A session that is open does not lapse.
TICKET_SECONDS = 60.0
_SIGNATURE_BYTES = 32


class Visitor(NamedTuple):
    """Someone who is not part of the plant."""

    # The public key that it connected with.
    key: str | None
    # Empty if the node has no users.
    user: str
    # A digest of the user's definition, so that any change to that ends what was opened under it.
    stamp: bytes


class Ticket(NamedTuple):
    # It names one run of one actor.
    path: str
    conversation: str
    visitor: Visitor
    # On that actor.
    rights: list[str]
    # By the monotonic clock, which a node and its actors share.
    expires: float


@dataclass
class Terms:
    """Whom a node and its actors let in. It tells them anew when that changes."""

    membership: bytes = field(repr=False)
    signing_key: bytes = field(repr=False)
    key: KeyPair | None = None
    # Public keys, and the stamps of users.
    keys: list[str] = field(default_factory=list)
    stamps: list[bytes] = field(default_factory=list)

    @property
    def is_open_to_all(self) -> bool:
        return self.key is None and not self.stamps

    def lists(self, key: str) -> bool:
        return key in self.keys or (self.key is not None and key == self.key.public)

    def is_member(self, proof: dict[str, Any]) -> bool:
        return isinstance(shown := proof.get("membership"), bytes) and hmac.compare_digest(shown, self.membership)

    def admits(self, visitor: Visitor | None) -> bool:
        """None is whoever came while the node was open to all."""
        if visitor is None:
            return self.is_open_to_all
        is_listed = self.key is None or (visitor.key is not None and self.lists(visitor.key))
        return is_listed and (visitor.stamp in self.stamps if visitor.user else not self.stamps)

    def issue(self, path: str, conversation: str, visitor: Visitor, rights: list[str]) -> bytes:
        packed = bytes(msgpack.packb(Ticket(path, conversation, visitor, rights, monotonic() + TICKET_SECONDS)))
        return self._sign(packed) + packed

    def read(self, signed: object) -> Ticket | None:
        """None unless it is this node's, and still good."""
        if not isinstance(signed, bytes):
            return None
        signature, packed = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._sign(packed)):
            return None
        path, conversation, visitor, rights, expires = msgpack.unpackb(packed)
        ticket = Ticket(path, conversation, Visitor(*visitor), rights, expires)
        return ticket if monotonic() < expires and self.admits(ticket.visitor) else None

    def to_wire(self) -> list[Any]:
        return list(astuple(self))

    @staticmethod
    def from_wire(wire: list[Any]) -> Terms:
        membership, signing_key, key, keys, stamps = wire
        return Terms(membership, signing_key, key and KeyPair(*key), keys, stamps)

    def _sign(self, packed: bytes) -> bytes:
        return hmac.digest(self.signing_key, packed, "sha256")
