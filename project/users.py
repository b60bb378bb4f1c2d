"""A project's users and roles, from either kind of file, to who may do what."""

from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from tickplant.project.access import Access, Right, User
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.blame import find_errors
from tickplant.project.model import Project
from tickplant.project.passwords import HASH, hash_known_password, hash_token
from tickplant.project.settings import FROM_LVCONF, check_names
from tickplant.project.specs import blaming, column_names
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.tuples.errors import DefinitionError, SettingError, suggest

_SHORTEST_TOKEN = 16
_GRANTS = {
    "read": [Right.LIST, Right.READ],
    "publish": [Right.LIST, Right.PUBLISH, Right.DELETE],
    "admin": list(Right),
}


@dataclass
class UserSpec:
    roles: list[str] = field(default_factory=list)
    password_hash: str | None = None
    password: str | None = None
    token_hashes: list[str] = field(default_factory=list)
    token: str | None = None
    keys: list[str] = field(default_factory=list)


def access_of(project: Project) -> Access:
    roles: dict[str, dict[str, list[str]]] = {each.name: {} for each in project.of_kind("role")}
    tables = [*(each.name for each in project.of_kind("table", "stream")), *SYSTEM_TABLES, *ALERT_TABLES]
    access = Access()

    def add_role(name: str, settings: dict[str, Any]) -> None:
        check_names("a role", settings.keys() - {FROM_LVCONF}, _GRANTS)
        rights = {right: list(each) for right, each in settings.get(FROM_LVCONF, {}).items()}
        for setting in _GRANTS.keys() & settings.keys():
            with blaming(setting):
                patterns = column_names(settings[setting])
            for right in _GRANTS[setting]:
                rights.setdefault(right.value, []).extend(patterns)
            for each in patterns:
                # It may yet be made at run time, so only a near miss is reported.
                if "*" not in each and each not in tables and "did you mean" in (hint := suggest(each, tables)):
                    place = project.definitions[f"role/{name}"].place_of(setting)
                    project.problems.warn(place, f"{name}: the project has no table {each!r}{hint}")
        roles[name] = rights

    def add_user(name: str, settings: dict[str, Any]) -> None:
        check_names("a user", settings, [each.name for each in fields(UserSpec)])
        user = _user(name, UserSpec(**settings), roles)
        for other in access.users.values():
            if shared := set(user.keys) & set(other.keys):
                raise SettingError(f"the key {min(shared)} belongs to {other.name}; make another for {name}", "keys")
        access.users[name] = user

    for role in project.of_kind("role"):
        find_errors(role, partial(add_role, role.name), project)
    for user in project.of_kind("user"):
        find_errors(user, partial(add_user, user.name), project)
    return access


def _user(name: str, spec: UserSpec, roles: dict[str, dict[str, list[str]]]) -> User:
    """No message quotes a password, a token or what was meant for the hash of one."""
    if not name or ":" in name or not name.isprintable():
        raise DefinitionError("a user's name is printable text with no colon")
    rights: dict[str, set[str]] = {}
    with blaming("roles"):
        for role in column_names(spec.roles):
            if role not in roles:
                raise DefinitionError(f"there is no role {role!r}{suggest(role, roles) or '; define it under roles'}")
            for right, patterns in roles[role].items():
                rights.setdefault(right, set()).update(patterns)
    if spec.password_hash is not None and not HASH.fullmatch(str(spec.password_hash)):
        raise SettingError("password_hash takes what `tickplant password` prints", "password_hash")
    hashes = [spec.token_hashes] if isinstance(spec.token_hashes, str) else spec.token_hashes
    if not isinstance(hashes, list) or not all(HASH.fullmatch(str(each)) for each in hashes):
        raise SettingError("token_hashes takes a list of what `tickplant token` prints", "token_hashes")
    if spec.password is not None and (spec.password_hash or not isinstance(spec.password, str) or not spec.password):
        raise SettingError("password is text that is not empty, and stands in place of password_hash", "password")
    if spec.token is not None and not (isinstance(spec.token, str) and len(spec.token) >= _SHORTEST_TOKEN):
        raise SettingError(f"a token is text of at least {_SHORTEST_TOKEN} random characters", "token")
    password_hash = spec.password_hash if spec.password is None else hash_known_password(spec.password)
    hashes = hashes + ([] if spec.token is None else [hash_token(spec.token)])
    with blaming("keys"):
        keys = [each.removesuffix(".key") for each in column_names(spec.keys)]
    if "plant" in keys:
        raise SettingError("the plant's own key has every right, and can be no user's; make another", "keys")
    if password_hash is None and not hashes and not keys:
        raise DefinitionError(
            "give a password_hash or token_hashes, from `tickplant password` or `tickplant token`, or keys"
        )
    return User(name, {right: sorted(rights[right]) for right in sorted(rights)}, password_hash, hashes, keys)
