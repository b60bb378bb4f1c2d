"""Who may do what to which table."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any

from tickplant.project.passwords import hash_token, is_password
from tickplant.tuples.errors import AccessError

EVERY_TABLE = "*"

_HINT = re.compile(r"; (did you mean|choose from) .*", re.DOTALL)
_ACTOR = re.compile(r"\b(table|stream)/([\w.-]*\w)")


class Right(StrEnum):
    # To see that it exists, and its columns.
    LIST = "list"
    READ = "read"
    PUBLISH = "publish"
    DELETE = "delete"
    # To make, change and remove the alert rules that watch it.
    ALERT = "alert"
    # To start, stop and suspend its actors. On every table, also the actors that are no table's.
    ADMIN = "admin"


def table_of(actor: str) -> str:
    """The name on which rights over this actor are checked. Its own may end with `@NODE`."""
    kind, _, name = actor.partition("@")[0].partition("/")
    return name if kind in ("table", "stream") else EVERY_TABLE


def lacking(user: str, right: Right, table: str) -> AccessError:
    what = "every table" if table == EVERY_TABLE else repr(table)
    return AccessError(f"{user} lacks the right to {right} on {what}; a role can grant it")


@dataclass
class User:
    name: str
    # By right, the names of tables, in which * stands for any text.
    rights: dict[str, list[str]] = field(default_factory=dict)
    password_hash: str | None = None
    token_hashes: list[str] = field(default_factory=list)
    # The names of the keys that are logins of its own.
    keys: list[str] = field(default_factory=list)

    def may(self, right: Right, table: str = EVERY_TABLE) -> bool:
        """With no table, whether it has the right on all. A stream goes by its own name."""
        patterns = self.rights.get(right, ())
        return EVERY_TABLE in patterns or (table != EVERY_TABLE and any(fnmatchcase(table, each) for each in patterns))

    def require(self, right: Right, table: str = EVERY_TABLE) -> None:
        if not self.may(right, table):
            raise lacking(self.name, right, table)

    def censor(self, text: str, has_hint: bool = False) -> str:
        """Takes out the names of the actors of tables that the user may not list, and any hint at other names."""
        if self.may(Right.LIST):
            return text
        text = _HINT.sub("", text) if has_hint else text
        return _ACTOR.sub(lambda found: found[0] if self.may(Right.LIST, found[2]) else f"a {found[1]}", text)


# Whoever connects to a node that has no users.
ANYONE = User("", {right.value: [EVERY_TABLE] for right in Right})


@dataclass
class Access:
    users: dict[str, User] = field(default_factory=dict)

    @property
    def needs_login(self) -> bool:
        return bool(self.users)

    def by_password(self, name: str, password: str) -> User | None:
        """It takes a fifth of a second, on purpose."""
        user = self.users.get(name)
        return user if is_password(password, None if user is None else user.password_hash) else None

    def by_token(self, token: str) -> User | None:
        hashed = hash_token(token)
        return next((user for user in self.users.values() if hashed in user.token_hashes), None)

    def to_wire(self) -> list[dict[str, Any]]:
        return [asdict(user) for user in self.users.values()]

    @staticmethod
    def from_wire(wire: list[dict[str, Any]]) -> Access:
        return Access({each["name"]: User(**each) for each in wire})
