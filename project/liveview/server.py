"""LiveView's server files: HOCON in an envelope of name, version, type and configuration."""

from pathlib import Path
from typing import Any

from tickplant.project.conversion import convert
from tickplant.project.hocon import Document, read_hocon
from tickplant.project.model import Project
from tickplant.project.problems import Place
from tickplant.tuples.errors import suggest

_ENVELOPE = ("name", "version", "type", "configuration")
_LISTENER = "com.tibco.ep.ldm.configuration.ldmclientapilistener", "ClientAPIListener"
_NO_LOGINS = "this node has no logins, so whoever can connect has full control"
_REASONS = {
    "LDMEngine": "there is no Java engine here",
    "StreamBaseEngine": "there is no Java engine here",
    "InternalCredentials": "a node's own processes need no login",
    "ClientAPIListener": "this listener is EventFlow's",
}
_SECURITY = ("LocalAuthenticationRealm", "RoleToPrivilegeMappings", "TrustedHosts")


def read_server_file(path: Path, project: Project) -> None:
    if (document := read_hocon(path, project, is_liveview=True)) is None or not document.values:
        return
    values = document.values
    if not isinstance(configuration := values.get("configuration"), dict) or "type" not in values:
        reason = "this file is not applied: a server file has a type, and a block named configuration"
        project.problems.warn(Place(path), reason + "; tickplant's own settings go in tickplant.conf")
        return
    for name in values:
        if name not in _ENVELOPE:
            project.problems.warn(document.place_of(name), f"{name} is not applied{suggest(name, _ENVELOPE)}")
    for root, settings in configuration.items():
        place = document.place_of("configuration", root)
        listed = f"{root} ({', '.join(settings)})" if isinstance(settings, dict) and settings else root
        if (values["type"], root) == _LISTENER and isinstance(settings, dict):
            _read_listener(settings, document, project)
        elif root in _SECURITY:
            project.problems.warn(place, f"{listed} is not applied: {_NO_LOGINS}")
        elif root in _REASONS:
            project.problems.note(place, f"{listed} is not applied: {_REASONS[root]}")
        else:
            project.problems.warn(place, f"{listed} is not applied: tickplant has nothing like it")


def _read_listener(settings: dict[str, Any], document: Document, project: Project) -> None:
    """Its port is that of LiveView's REST interface."""
    for name, value in settings.items():
        place = document.place_of("configuration", _LISTENER[1], name)
        if name != "portNumber":
            reason = f": {_NO_LOGINS}" if name == "authenticationRealmName" else suggest(name, ["portNumber"])
            project.problems.warn(place, f"{name} is not applied{reason}")
        elif "http_port" in project.node.settings:
            project.problems.error(place, f"the port is also set at {project.node.place_of('http_port')}; remove one")
        else:
            project.node.settings["http_port"] = convert("http_port", value, int)
            project.node.places |= {(): place, ("http_port",): place}
