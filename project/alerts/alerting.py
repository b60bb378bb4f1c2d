"""What a project lets its node's rules reach: commands, hosts for webhooks, and a mail server."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from tickplant.project.alerts.templates import Values, names_in, render
from tickplant.tuples.errors import DefinitionError, suggest

ADDRESS = re.compile(r"[A-Za-z0-9.!#$%&'*+/=^_`{|}~-]{1,64}@[A-Za-z0-9.-]{1,253}")


@dataclass
class Alerting:
    """Each method raises DefinitionError for what is not allowed. It is asked again at each delivery."""

    webhook_hosts: list[str] = field(default_factory=list)
    # By name, `args` and `timeout`.
    commands: dict[str, dict[str, Any]] = field(default_factory=dict)
    mail: dict[str, Any] | None = None
    # Where commands run.
    folder: str | None = None

    def check_webhook(self, url: str) -> None:
        wanted = urlsplit(url)
        port = wanted.port or (443 if wanted.scheme == "https" else 80)
        allowed = [urlsplit(f"//{each}") for each in self.webhook_hosts]
        if not any(each.hostname == wanted.hostname and each.port in (None, port) for each in allowed):
            raise DefinitionError(
                f'webhooks may not go to {wanted.netloc}; allow it with alerting.webhook-hosts = ["{wanted.netloc}"] '
                "in the project's tickplant.conf"
            )

    def command(self, name: str) -> dict[str, Any]:
        if name not in self.commands:
            remedy = f"; define it as alerting.commands.{name} in the project's tickplant.conf"
            raise DefinitionError(f"the project has no command {name[:100]!r}{suggest(name, self.commands) or remedy}")
        return self.commands[name]

    def mail_server(self) -> dict[str, Any]:
        if self.mail is None:
            raise DefinitionError("there is no mail server; define alerting.mail in the project's tickplant.conf")
        return self.mail


def check_arguments(templates: list[str]) -> None:
    """What a value could do to the command only by being what it is, `arguments_for` refuses."""
    if names_in(templates[0]):
        raise DefinitionError("the program cannot come from a row; write its name")
    for template in _before_dashes(templates):
        if template.startswith("-") and names_in(template.partition("=")[0]):
            raise DefinitionError(f"in {template!r} a value could choose the option; write --option=$column")


def arguments_for(templates: list[str], values: Values) -> list[str]:
    arguments = [render(each, values) for each in templates]
    for template, argument in zip(_before_dashes(templates), arguments, strict=False):
        if argument.startswith("-") and not template.startswith("-"):
            raise DefinitionError(
                f"the value of {template} begins with '-', and could pass for an option; "
                'put "--" before it in the command\'s args, or write --option=$column'
            )
    return arguments


def _before_dashes(templates: list[str]) -> list[str]:
    return templates[: templates.index("--")] if "--" in templates else templates
