"""LiveView's server files: HOCON in an envelope of name, version, type and configuration."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tickplant.project.conversion import convert
from tickplant.project.hocon import Document, read_hocon
from tickplant.project.liveview.security import MAPPINGS, REALM, read_roles, read_users, realm_name
from tickplant.project.model import Project
from tickplant.project.problems import Place
from tickplant.tuples.errors import suggest

_ENVELOPE = ("name", "version", "type", "configuration")
_LISTENER = "com.tibco.ep.ldm.configuration.ldmclientapilistener", "ClientAPIListener"
_REALM_SETTING = "authenticationRealmName"
_REASONS = {
    "LDMEngine": "there is no Java engine here",
    "StreamBaseEngine": "there is no Java engine here",
    "InternalCredentials": "a node's own processes need no login",
    "ClientAPIListener": "this listener is EventFlow's",
}


def read_server_files(paths: list[Path], project: Project) -> None:
    realms: list[Document] = []
    # The realms that a listener names, which is what turns logins on.
    named: dict[str, Place] = {}
    for document in filter(None, (_read_envelope(path, project) for path in paths)):
        for root, settings in document.values["configuration"].items():
            place = document.place_of("configuration", root)
            listed = f"{root} ({', '.join(settings)})" if isinstance(settings, dict) and settings else root
            if (document.values["type"], root) == _LISTENER and isinstance(settings, dict):
                _read_listener(settings, document, project)
                named |= {str(settings[_REALM_SETTING]): place} if _REALM_SETTING in settings else {}
            elif root == _LISTENER[1] and "streambase" not in str(document.values["type"]):
                project.problems.error(document.place_of("type"), f"the type of LiveView's listener is {_LISTENER[0]}")
            elif root == MAPPINGS:
                read_roles(document, project)
            elif root == REALM:
                realms.append(document)
            elif root in _REASONS:
                project.problems.note(place, f"{listed} is not applied: {_REASONS[root]}")
            else:
                project.problems.warn(place, f"{listed} is not applied: tickplant has nothing like it")
    names = [str(realm_name(each)) for each in realms]
    for name, realm in zip(names, realms, strict=True):
        if name in named:
            read_users(realm, project)
        else:
            reason = f"no listener names the realm {name} as its {_REALM_SETTING}, so its users need not log in"
            project.problems.warn(realm.place_of("configuration", REALM), reason)
    for name in named.keys() - set(names):
        project.problems.error(named[name], f"there is no {REALM} {name!r}{suggest(name, names) or '; add one'}")


def _read_envelope(path: Path, project: Project) -> Document | None:
    if (document := read_hocon(path, project, is_liveview=True)) is None or not document.values:
        return None
    if not isinstance(document.values.get("configuration"), dict) or "type" not in document.values:
        reason = "this file is not applied: a server file has a type, and a block named configuration"
        project.problems.warn(Place(path), f"{reason}; tickplant's own settings go in tickplant.conf")
        return None
    for name in document.values:
        if name not in _ENVELOPE:
            project.problems.warn(document.place_of(name), f"{name} is not applied{suggest(name, _ENVELOPE)}")
    return document


def _read_listener(settings: dict[str, Any], document: Document, project: Project) -> None:
    """Its port is that of LiveView's REST interface."""
    for name, value in settings.items():
        place = document.place_of("configuration", _LISTENER[1], name)
        if name == "portNumber" and "http_port" in project.node.settings:
            project.problems.error(place, f"the port is also set at {project.node.place_of('http_port')}; remove one")
        elif name == "portNumber":
            project.node.settings["http_port"] = convert("http_port", value, int)
            project.node.places["http_port",] = place
        elif name != _REALM_SETTING and (near := get_close_matches(name, ["portNumber", _REALM_SETTING], 1, 0.8)):
            project.problems.error(place, f"a listener has no setting {name!r}; did you mean {near[0]!r}?")
        elif name != _REALM_SETTING:
            project.problems.warn(place, f"{name} is not applied; docs/settings.md has the gateway's settings")
