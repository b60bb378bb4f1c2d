"""Asks the node whether a session is the user that it says it is."""

import hashlib
from collections.abc import Callable
from typing import Any

import msgpack

from tickplant.supervision.host import Host
from tickplant.transport.call import Caller, Request
from tickplant.transport.link import NODE, Link
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import AccessError, Error

_MAX_REMEMBERED = 10_000
_LONGEST_CREDENTIALS_BYTES = 1 << 16


class Logins:
    """A password is slow to check, and each replay is a new hello, so a connection has to pass only once."""

    def __init__(self, host: Host) -> None:
        self._caller = Caller(NODE, True, lambda: None)
        Link(host.reactor, host.url, NODE).begin(self._caller, None)
        self._passed: dict[bytes, None] = {}

    def check(self, connection: bytes, hello: dict[str, Any], on_done: Callable[[Error | None], None]) -> None:
        user, password, token = hello["user"], hello.get("password"), hello.get("token")
        if len(packed := msgpack.packb([connection, user, password, token])) > _LONGEST_CREDENTIALS_BYTES:
            raise AccessError(f"a user's name and password take at most {_LONGEST_CREDENTIALS_BYTES:,} bytes")
        if (digest := hashlib.sha256(packed).digest()) in self._passed:
            return on_done(None)

        def answered(who: Any, error: Exception | None) -> None:
            if error is not None:
                return on_done(error if isinstance(error, Error) else AccessError(str(error)))
            if who is not None and who["name"] != user:
                return on_done(AccessError(f"the token is not {user}'s, and a user can read only their own messages"))
            self._passed[digest] = None
            if len(self._passed) > _MAX_REMEMBERED:
                del self._passed[next(iter(self._passed))]
            return on_done(None)

        credentials = {"user": user, "password": password} if token is None else {"token": token}
        return self._caller.submit(Request(pack_value(["log_in", credentials]), True, answered))
