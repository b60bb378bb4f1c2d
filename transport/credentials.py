"""What a client shows to a node: a key, and a login or the proof that it is part of the plant."""

from __future__ import annotations

import hmac
from dataclasses import dataclass, field
from pathlib import Path

from tickplant.transport.keys import KeyPair, read_pair
from tickplant.tuples.errors import DefinitionError


@dataclass(frozen=True)
class Credentials:
    key: KeyPair | None = None
    user: str | None = None
    # With a user, its password or one of its tokens. With none, a token.
    secret: str | None = field(default=None, repr=False)
    # The plant's nodes and actors know this, and so trust each other.
    membership: bytes | None = field(default=None, repr=False)


class Address(str):
    """A node's URL that carries the credentials to use there, so that whatever is opened from it has them.

    With a plain text in its place, a node or an actor speaks as its plant.
    """

    credentials: Credentials

    @staticmethod
    def of(url: str, credentials: Credentials) -> Address:
        (address := Address(url)).credentials = credentials
        return address


_own = Credentials()


def join_plant(key: KeyPair | None, membership: bytes) -> None:
    global _own
    _own = Credentials(key, membership=membership)


def credentials_for(url: str) -> Credentials:
    return url.credentials if isinstance(url, Address) else _own


def membership_from(secret: str) -> bytes:
    """Of the plant's key, or of an embedded node's owner. It does not give the secret away."""
    return hmac.digest(secret.encode(), b"tickplant membership", "sha256")


def read_credentials(key_file: str | Path | None, user: str | None, secret: str | None) -> Credentials:
    """The plant's own key has full rights, unless it comes with a login."""
    if not isinstance(user, str | None) or not isinstance(secret, str | None):
        raise DefinitionError("a user, a password and a token are each a text")
    if not f"{user}{secret}".encode(errors="ignore").decode() == f"{user}{secret}":
        raise DefinitionError("the user, the password or the token is not valid UTF-8")
    key = None if key_file is None else read_pair(Path(key_file).expanduser())
    if key is not None and key.public == key.plant and user is None and secret is None:
        return Credentials(key, membership=membership_from(key.secret))
    return Credentials(key, user, secret)
