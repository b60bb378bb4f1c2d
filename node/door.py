"""The node's check of each client: its key, its login, and then what `needs` says of its request."""

import hashlib
import hmac
import json
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tickplant.node.inputs import Inputs
from tickplant.node.logins import Logins
from tickplant.node.needs import Needs
from tickplant.node.records import KEYS
from tickplant.project.access import ANYONE, Access, User
from tickplant.supervision.directory import Directory
from tickplant.transport.call import Call, Callee
from tickplant.transport.credentials import join_plant, membership_from
from tickplant.transport.keys import PLANT, listed_keys, read_plant_pair
from tickplant.transport.link import NODE
from tickplant.transport.server import Handler, Server, Session
from tickplant.transport.tickets import Terms, Visitor
from tickplant.tuples.errors import AccessError, Error, NotFoundError

Accept = Callable[[Session, dict[str, Any]], Handler | None]

_NO_LOGIN = (
    "the node has users, so it needs a login: a user and a password, or a token. "
    "Give them to connect(), or set TICKPLANT_USER and TICKPLANT_PASSWORD, or TICKPLANT_TOKEN"
)

log = logging.getLogger(__name__)


class Door:
    """It must be made before the server listens, and opened before the reactor turns."""

    def __init__(self, server: Server, keys: str | None, owner_secret: str | None) -> None:
        self._server, self._folder = server, None if keys is None else Path(keys).expanduser().absolute()
        key = None if self._folder is None else read_plant_pair(self._folder)
        membership = membership_from(key.secret if key else owner_secret or os.urandom(32).hex())
        self._terms = Terms(membership, os.urandom(32), key)
        self._access = Access()
        # By public key, the user whose login it is.
        self._key_users: dict[str, User] = {}
        self._client_keys: dict[str, str] = {}
        self._logins = Logins(server.reactor)
        join_plant(key, membership)
        if key is not None:
            server.listener.encrypt(key, lambda public: self._terms.lists(public))

    def open(self, accept: Accept, on_call: Callable[[Call], None], inputs: Inputs, directory: Directory) -> None:
        self._accept, self._on_call, self._inputs, self._directory = accept, on_call, inputs, directory
        self.let_in(self._access)

    def close(self) -> None:
        self._logins.close()

    def let_in(self, access: Access) -> list[str] | None:
        """Reads the keys again, and ends the sessions of those who are out. Returns warnings, or None with no keys."""
        keys, faults = ({}, []) if self._folder is None else listed_keys(self._folder)
        if access is not self._access:
            for fault in faults:
                log.warning("%s", fault)
        self._access = access
        self._client_keys = {name: each for name, each in keys.items() if name != PLANT}
        self._key_users = {keys[name]: user for user in access.users.values() for name in user.keys if name in keys}
        # Whose a key is counts too, so that one that is made anew, or changes hands, ends what it had opened.
        self._stamps = {
            name: hashlib.sha256(repr((user, [keys.get(each) for each in user.keys])).encode()).digest()[:16]
            for name, user in access.users.items()
        }
        self._terms = replace(self._terms, keys=list(keys.values()), stamps=list(self._stamps.values()))
        self._directory.tell_all("terms", self._terms.to_wire())
        self._server.turn_out(self._terms)
        return None if self._folder is None else faults

    def seal(self, secrets: dict[str, str]) -> dict[str, bytes]:
        """Digests of these and of the listed keys, against which no guess can be tried without the plant's secret key.

        With no keys there are none, since anyone may then pass for a node.
        """
        if (key := self._terms.key) is None:
            return {}
        texts = secrets | {KEYS: json.dumps(self._client_keys, sort_keys=True)}
        return {
            name: hmac.digest(key.secret.encode(), f"seal {name} {text}".encode(), "sha256")[:12]
            for name, text in texts.items()
        }

    def accept(self, session: Session, hello: dict[str, Any]) -> Handler | None:
        session.is_member = self._terms.is_member(session.proof)
        if session.is_member or self._terms.is_open_to_all:
            return self._accept(session, hello)
        # A connection outlasts the revoking of its key.
        if not (self._terms.key is None or (session.key and self._terms.lists(session.key))):
            raise AccessError("the key has been revoked")
        if not (access := self._access).needs_login:
            return self._admit(session, hello, ANYONE)
        name, secret = session.proof.get("user"), session.proof.get("secret")
        if secret is None:
            if (user := self._key_users.get(session.key or "")) is not None and name in (None, user.name):
                return self._admit(session, hello, user)
            if "membership" in session.proof:
                raise AccessError("the node has users, and so trusts other nodes only if all have the plant's keys")
            raise AccessError(_NO_LOGIN)
        if not isinstance(name, str | None) or not isinstance(secret, str):
            raise TypeError("a login is text")

        def go_on(user: User | None) -> Handler | None:
            if access is not self._access:
                return self.accept(session, hello)
            if user is None:
                log.info("refused a login as %.100r from %.100r", name, session.who)
                wrong = "the token" if name is None else f"the user {name[:100]!r} or the password"
                raise AccessError(f"{wrong} is wrong")
            return self._admit(session, hello, user)

        self._logins.check(access, name, secret, lambda user: self._server.resume(session, partial(go_on, user)))
        return session.handler

    def _admit(self, session: Session, hello: dict[str, Any], user: User) -> Handler | None:
        session.visitor = visitor = Visitor(session.key, user.name, self._stamps.get(user.name, b""))
        needs = Needs(user, self._inputs)

        def ticket_for(actor: str, path: str) -> list[Any]:
            return [self._terms.issue(path, session.conversation, visitor, needs.rights_on(actor)), user.name]

        session.ticket_for = ticket_for
        if user is ANYONE:
            return self._accept(session, hello)
        session.who = f"{user.name}@{session.who}"
        if (session.target, session.conversation) == (NODE, "call"):
            return Callee(session, partial(self._check_call, needs))
        try:
            needs.check_conversation(session.conversation, session.target, hello)
            return self._accept(session, hello)
        except Error as error:
            raise _censored(error, user) from None

    def _check_call(self, needs: Needs, call: Call) -> None:
        try:
            method, arguments = call.unpack()
            sieve = needs.check_call(method, arguments)
        except Error as error:
            call.refuse(_censored(error, needs.user))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            call.refuse(AccessError(f"the call is malformed: {error!r}"))
        else:
            self._on_call(_UsersCall(call, needs.user, sieve))


class _UsersCall(Call):
    """Its answer leaves out what the user may not see."""

    def __init__(self, call: Call, user: User, sieve: Callable[[Any], Any] | None) -> None:
        vars(self).update(vars(call))
        self._user, self._sieve = user, sieve

    def answer(self, result: Any = None) -> None:
        super().answer(result if self._sieve is None else self._sieve(result))

    def refuse(self, error: BaseException) -> None:
        super().refuse(_censored(error, self._user) if isinstance(error, Error) else error)


def _censored(error: Error, user: User) -> Error:
    if not isinstance(error, AccessError):
        error.args = (user.censor(str(error), isinstance(error, NotFoundError)), *error.args[1:])
    return error
