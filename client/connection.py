"""What every part of a `Plant` stands on: calls to its node, and the things that close with it."""

import os
import weakref
from datetime import timedelta
from typing import Any, Protocol

from tickplant.client.standing import standing_of
from tickplant.supervision.reference import call_node
from tickplant.transport.credentials import Address, read_credentials
from tickplant.transport.guard import TOKEN_BYTES, locked_by
from tickplant.transport.sockets import DEFAULT_URL, parse_url
from tickplant.tuples.errors import DefinitionError, UnavailableError


def address_from(
    url: str | None, key_file: str | os.PathLike[str] | None, user: str | None, password: str | None, token: str | None
) -> Address:
    """What is not given is taken from the environment."""

    def variable(name: str) -> str | None:
        return os.environ.get(f"TICKPLANT_{name}") or None

    if password is None and token is None:
        password, token = variable("PASSWORD"), variable("TOKEN")
    if password is not None and token is not None:
        raise DefinitionError("give a password or a token, not both; see TICKPLANT_PASSWORD and TICKPLANT_TOKEN too")
    user = variable("USER") if user is None else user
    if password is not None and user is None:
        raise DefinitionError("a password needs its user; give user=, `tickplant --user` or TICKPLANT_USER")
    path = variable("KEY_FILE") if key_file is None else os.fspath(key_file)
    credentials = read_credentials(path, user, token if password is None else password)
    return Address.of(parse_url(url or variable("URL") or DEFAULT_URL), credentials)


class Closable(Protocol):
    def close(self) -> None: ...


class Connection:
    def __init__(self, url: str, timeout: float) -> None:
        self.url = str(url)
        # With its credentials, if it has any.
        self._address = url
        self._timeout = timeout
        self._is_closed = False
        self._open: weakref.WeakSet[Closable] = weakref.WeakSet()
        # By name, the tokens of the write locks that it holds.
        self._lock_tokens: dict[str, bytes] = {}

    def _checked_url(self) -> str:
        if self._is_closed:
            raise UnavailableError("this plant has been closed")
        return self._address

    def _call(self, method: str, /, **arguments: Any) -> Any:
        return call_node(self._checked_url(), self._timeout, method, **arguments)

    def _refuse_if_locked(self, name: str) -> None:
        token = standing_of(self._checked_url(), name, self._timeout).lock
        # The stream puts the user's name into the rest of it.
        if token is not None and all(token[:TOKEN_BYTES] != own[:TOKEN_BYTES] for own in self._lock_tokens.values()):
            raise locked_by(token)

    def _define(self, method: str, name: str, settings: dict[str, Any]) -> None:
        """The node checks them, as it does a project's."""
        spans = {each: span.total_seconds() for each, span in settings.items() if isinstance(span, timedelta)}
        given = {each: value for each, value in (settings | spans).items() if value is not None}
        self._call(method, name=name, settings=given)
