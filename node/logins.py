"""Checking a user's password for an actor, here or at another site."""

import hmac
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tickplant.node.pending import Pending
from tickplant.project.access import Access, User
from tickplant.supervision.directory import Directory
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import AccessError, UnavailableError

_MAX_WAITING = 64
_POLL_SECONDS = 0.02


class Logins:
    """A check takes a fifth of a second, so it runs beside the node's loop, and is not repeated once it has passed."""

    def __init__(self, reactor: Reactor, directory: Directory, access: Callable[[], Access]) -> None:
        self._reactor, self._directory, self._access = reactor, directory, access
        self._thread = ThreadPoolExecutor(1, "logins")
        self._key = os.urandom(32)
        self._checked_against: Access | None = None
        self._checks: dict[bytes, Future[User | None]] = {}

    def log_in(self, user: str | None, password: str | None) -> Pending | None:
        """The password may be one of the user's tokens. A node with no users has nothing to check."""
        if not (access := self._access()).needs_login:
            return None
        if not isinstance(user, str) or not isinstance(password, str):
            raise AccessError("the node has users, so it needs a user and a password")
        if access is not self._checked_against:
            self._checked_against, self._checks = access, {}
        key, checks = hmac.digest(self._key, repr((user, password)).encode(), "sha256"), self._checks
        if key not in checks:
            if sum(not each.done() for each in checks.values()) >= _MAX_WAITING:
                raise UnavailableError("too many logins are being checked; try again")
            checks[key] = self._thread.submit(_check, access, user, password)
        self._watch(check := checks[key])

        def answer() -> dict[str, Any]:
            if (found := check.result()) is None:
                checks.pop(key, None)
                raise AccessError(f"the user {user[:100]!r} or the password is wrong")
            return {"name": found.name, "rights": found.rights}

        return Pending(check.done, answer)

    def _watch(self, check: Future[User | None]) -> None:
        if check.done():
            self._directory.advance()
        else:
            self._reactor.after(_POLL_SECONDS, lambda: self._watch(check))


def _check(access: Access, name: str, password: str) -> User | None:
    by_token = access.by_token(password)
    return by_token if by_token is not None and by_token.name == name else access.by_password(name, password)
