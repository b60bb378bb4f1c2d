"""Finding out which user a client is."""

import hmac
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from tickplant.project.access import Access, User
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import UnavailableError

_MAX_WAITING = 64
_POLL_SECONDS = 0.01


class Logins:
    """A password's check takes a fifth of a second, so it runs beside the node's loop, and once only if it passes."""

    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._thread = ThreadPoolExecutor(1, "logins")
        self._key = os.urandom(32)
        self._checks: dict[bytes, Future[User | None]] = {}

    def check(self, access: Access, name: str | None, secret: str, then: Callable[[User | None], None]) -> None:
        """The secret is a token, or with a name perhaps a password. `then` may be called at once."""
        by_token = access.by_token(secret)
        if name is None or (by_token is not None and by_token.name == name):
            return then(by_token)
        key = hmac.digest(self._key, repr((name, secret, access.users.get(name))).encode(), "sha256")
        if key not in self._checks:
            if sum(not each.done() for each in self._checks.values()) >= _MAX_WAITING:
                raise UnavailableError("too many passwords are being checked; try again, or use a token or a key")
            self._checks[key] = self._thread.submit(access.by_password, name, secret)
        return self._watch(key, self._checks[key], then)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _watch(self, key: bytes, check: Future[User | None], then: Callable[[User | None], None]) -> None:
        if not check.done():
            self._reactor.after(_POLL_SECONDS, lambda: self._watch(key, check, then))
            return
        if (user := check.result()) is None:
            self._checks.pop(key, None)
        then(user)
