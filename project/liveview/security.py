"""LiveView's realms and role mappings, as users and roles."""

from typing import Any

from tickplant.project.access import EVERY_TABLE, Right
from tickplant.project.hocon import Document
from tickplant.project.model import Definition, Project
from tickplant.project.settings import FROM_LVCONF

REALM, MAPPINGS = "LocalAuthenticationRealm", "RoleToPrivilegeMappings"

_RIGHTS = {
    "LiveViewAll": list(Right),
    "LiveViewTableAll": [Right.LIST, Right.READ, Right.PUBLISH, Right.DELETE],
    "LiveViewTableList": [Right.LIST],
    "LiveViewTableQuery": [Right.LIST, Right.READ],
    "LiveViewTablePublish": [Right.PUBLISH],
    "LiveViewTableDelete": [Right.DELETE],
    "LiveViewAlertAll": [Right.ALERT],
    "LiveViewAlertSet": [Right.ALERT],
    # Any user may connect.
    "APIConnect": [],
}


def read_roles(document: Document, project: Project) -> None:
    """Several files may add to one role. Older ones have `privileges.ROLE`, and newer `roles.ROLE.privileges`."""
    mappings, unapplied = _block(document.values["configuration"][MAPPINGS]), dict[str, None]()
    granted = {("privileges", role): listed for role, listed in _block(mappings.get("privileges")).items()}
    granted |= {("roles", role): _block(each).get("privileges") for role, each in _block(mappings.get("roles")).items()}
    for (section, name), listed in granted.items():
        new = Definition(
            "role", name, {FROM_LVCONF: {}}, {(): document.place_of("configuration", MAPPINGS, section, name)}
        )
        rights = project.definitions.setdefault(new.actor, new).settings[FROM_LVCONF]
        for each in map(_block, listed if isinstance(listed, list) else [listed]):
            # A misspelt `resource` would otherwise widen the privilege to every table.
            if "privilege" not in each or each.keys() - {"privilege", "resource"}:
                project.problems.error(new.place_of(), f"{name}: each entry has a privilege, and perhaps a resource")
            elif (privilege := str(each["privilege"])) not in _RIGHTS:
                unapplied[privilege] = None
            else:
                for right in _RIGHTS[privilege]:
                    rights.setdefault(right.value, []).append(str(each.get("resource", EVERY_TABLE)))
    if unapplied := unapplied | dict.fromkeys(each for each in mappings if each not in ("privileges", "roles")):
        project.problems.note(
            document.place_of("configuration", MAPPINGS), f"these grant nothing here: {', '.join(unapplied)}"
        )


def realm_name(document: Document) -> Any:
    return _block(document.values["configuration"][REALM]).get("name")


def read_users(document: Document, project: Project) -> None:
    """After the roles."""
    realm, at = _block(document.values["configuration"][REALM]), ("configuration", REALM)
    for name in realm:
        if name not in ("name", "initialPrincipals"):
            project.problems.warn(document.place_of(*at, name), f"{name} is not applied")
    principals = realm.get("initialPrincipals")
    if not isinstance(principals, list) or not principals:
        project.problems.error(document.place_of(*at), "the realm has no users; list them as initialPrincipals")
        return
    for index, principal in enumerate(map(_block, principals)):
        place, password = document.place_of(*at, "initialPrincipals", index), principal.get("password")
        name, roles = str(principal.get("userName", "")), principal.get("roles", [])
        if password is None or str(password).startswith("#!"):
            reason = "LiveView's encrypted passwords cannot be read; write password = ${file:PATH}, or the password"
            project.problems.error(place, f"{name} has no plain password. {reason}")
            continue
        for setting in principal.keys() - {"userName", "password", "roles"}:
            project.problems.warn(place, f"{setting} is not applied")
        known = [
            each for each in (roles if isinstance(roles, list) else [roles]) if f"role/{each}" in project.definitions
        ]
        if known != roles:
            project.problems.warn(
                place, f"{name} has a role that no RoleToPrivilegeMappings defines; it grants nothing"
            )
        project.define(Definition("user", name, {"roles": known, "password": str(password)}, {(): place}))


def _block(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
