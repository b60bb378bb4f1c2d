"""A project's rules in XML files, and its `alerting` block."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tickplant.project.alerts.actions import check_text, renamed, span
from tickplant.project.alerts.alerting import ADDRESS, Alerting, check_arguments
from tickplant.project.alerts.liveview import settings_of
from tickplant.project.blame import find_errors
from tickplant.project.conversion import convert
from tickplant.project.files import FileError
from tickplant.project.model import Definition, Project
from tickplant.project.problems import Place
from tickplant.project.settings import check_names
from tickplant.project.specs import blaming
from tickplant.project.xml import read_xml
from tickplant.tuples.errors import DefinitionError, SettingError

# Of the project's one definition of the kind `alerting`.
ALERTING = "alerting/alerting"
RULE_FOLDERS = ("src/main/liveview", "alerts")

_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def read_rule_files(paths: list[Path], project: Project) -> None:
    """After tickplant.conf, whose rules may name some of them."""
    named = set()
    for definition in project.of_kind("alert"):
        if "file" in definition.settings:
            path = project.folder / str(definition.settings.pop("file"))
            if (settings := _read(path, project)) is None:
                del project.definitions[definition.actor]
                continue
            named.add(path.resolve())
            definition.places |= {(each,): Place(path) for each in settings if each not in definition.settings}
            definition.settings = settings | definition.settings
    for path in [each for each in paths if each.name.lower().startswith("alert-rule") and each.resolve() not in named]:
        if (settings := _read(path, project)) is not None:
            name = _as_name(settings.get("title", "")) or _as_name(path.stem)
            # LiveView's names need not be unique.
            name += f"-{_as_name(path.stem)}" * (f"alert/{name}" in project.definitions)
            project.define(Definition("alert", name, settings, {(): Place(path)}))
    for database in [*project.folder.glob("LiveView.h2.db"), *project.folder.glob("src/main/*/**/LiveView.h2.db")]:
        project.problems.warn(
            Place(database),
            "LiveView keeps its alert rules in this database, which is not read. Copy each <alert-rule> out of it "
            "into a file alerts/alert-rule-N.xml, and then remove it; docs/liveview.md says how",
        )


def _read(path: Path, project: Project) -> dict[str, Any] | None:
    try:
        return settings_of(read_xml(path), path)
    except FileError as error:
        project.problems.unreadable(error)
        return None


def _as_name(text: str) -> str:
    return "-".join(re.findall(r"\w+", text))[:48]


def alerting_of(project: Project) -> Alerting:
    """As far as it is sound."""
    alerting = Alerting(folder=str(project.folder.absolute()))

    def define(settings: dict[str, Any]) -> None:
        check_names("alerting", settings, ["webhook_hosts", "commands", "mail"])
        with blaming("webhook_hosts"):
            alerting.webhook_hosts = _hosts(settings.get("webhook_hosts", []))
        for name, command in _block("commands", settings.get("commands", {})).items():
            with blaming("commands", name):
                alerting.commands[name] = _command(renamed(_block(f"the command {name}", command)))
        with blaming("mail"):
            alerting.mail = _mail(renamed(_block("mail", settings["mail"]))) if "mail" in settings else None

    if ALERTING in project.definitions:
        find_errors(project.definitions[ALERTING], define, project)
    return alerting


def _block(setting: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise SettingError(f"{setting} is a block, in {{ }}", setting)
    return value


def _hosts(given: Any) -> list[str]:
    hosts = given if isinstance(given, list) else [given]
    for host in hosts:
        try:
            is_sound = re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII) and urlsplit(f"//{host}").port != 0
        except (ValueError, TypeError):
            is_sound = False
        if not is_sound:
            raise DefinitionError('webhook-hosts lists hosts, such as ["hooks.example.com", "127.0.0.1:9000"]')
    return hosts


def _command(settings: dict[str, Any]) -> dict[str, Any]:
    check_names("a command", settings, ["args", "timeout"])
    args = convert("args", settings.get("args"), list[str])
    if not isinstance(args, list) or not args or not all(isinstance(each, str) and "\0" not in each for each in args):
        raise DefinitionError('args is a list of the program and its arguments, such as ["./page", "--", "$symbol"]')
    check_arguments(args)
    return {"args": args, "timeout": span("timeout", settings.get("timeout", 10))}


def _mail(settings: dict[str, Any]) -> dict[str, Any]:
    check_names("mail", settings, ["host", "port", "from", "security", "user", "password", "timeout"])
    mail = {each: convert(each, settings.get(each, ""), str) for each in ("host", "from", "user", "password")}
    for setting, text in mail.items():
        check_text(setting, text)
    if not mail["host"] or not ADDRESS.fullmatch(mail["from"]):
        raise DefinitionError('mail needs a host, and an address to send from, such as from = "plant@example.com"')
    if not (mail["user"] + mail["password"]).isascii():
        raise DefinitionError("mail can log in only with a user and a password in ASCII; choose others")
    is_local = mail["host"] in ("localhost", "127.0.0.1", "::1")
    if (security := str(settings.get("security", "none" if is_local else "starttls")).lower()) not in _PORTS:
        raise DefinitionError(f"security is one of: {', '.join(_PORTS)}")
    if type(port := convert("port", settings.get("port", _PORTS[security]), int)) is not int or not 0 < port < 65_536:
        raise DefinitionError(f"a port is a number from 1 to 65535; got {port!r}")
    return mail | {"port": port, "security": security, "timeout": span("timeout", settings.get("timeout", 30))}
