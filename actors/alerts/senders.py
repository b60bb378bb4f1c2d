"""Carrying out one action for one alert. A row's values are only ever data."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from tickplant.actors.alerts.rule import Row, Rule
from tickplant.client.plant import Plant
from tickplant.project.alerts.alerting import Alerting, arguments_for
from tickplant.project.alerts.kinds import Action, kind_of
from tickplant.project.alerts.templates import BoundQuery, Values, names_in, render, texts_in, value_for
from tickplant.tuples.errors import Error
from tickplant.tuples.rendering import as_json
from tickplant.tuples.times import format_timestamp

# With these a receiver refuses this alert, and may well take the next.
_BAD_REQUESTS = (400, 413, 422)
_EMAIL = """${Alert.Message}

Rule: ${AlertRule.Name}
Severity: ${AlertRule.Severity}
Event: ${Alert.Event}
Time: ${Alert.Time}"""


class HopelessError(Error):
    """Trying again cannot help."""


class Sender:
    def __init__(self, plant: Plant, rule: Rule, action: Action, alerting: Alerting) -> None:
        self._plant, self._rule, self.action, self._alerting = plant, rule, action, alerting
        self._process: subprocess.Popen[bytes] | None = None

    def send(self, alert: Row, delivery: str) -> None:
        getattr(self, f"_{kind_of(self.action)}")(alert, delivery, self._rule.values_of_alert(alert))

    def abort(self) -> None:
        """Ends a command that is running, with whatever it has started."""
        if (process := self._process) is not None and process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def _publish(self, alert: Row, delivery: str, values: Values) -> None:
        _require_row(alert, values, texts_in(row := dict(self.action["row"])))
        for name, given in row.items():
            if isinstance(given, str):
                is_text = name in self.action["text_fields"]
                value = value_for(given, values).value
                row[name] = render(given, values) if is_text and value is not None else value
        self._plant.publish(self.action["publish"], [row])

    def _delete(self, alert: Row, delivery: str, values: Values) -> None:
        query = BoundQuery(self.action["delete"])
        _require_row(alert, values, (template for template, _ in query.templates.values()))
        self._plant.delete_where(query.sql, query.parameters(values))

    def _webhook(self, alert: Row, delivery: str, values: Values) -> None:
        """http.client follows no redirect, and reads no proxy from the environment."""
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        self._alerting.check_webhook(self.action["webhook"])
        url, timeout, own = urlsplit(self.action["webhook"]), self.action["timeout"], self.action["body"]
        body = _as_document(alert, delivery) if own is None else _filled({"id": delivery} | own, values)
        headers = {"Content-Type": "application/json", "User-Agent": "tickplant", "Idempotency-Key": delivery}
        headers |= {name.title(): value for name, value in self.action["headers"].items()}
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        # The very host and port that were checked: given the two as one text, http.client splits it in its own way.
        connection = connect(url.hostname or "", url.port or connect.default_port, timeout=timeout)

        def cut_off() -> None:
            with suppress(OSError, AttributeError):
                socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)

        # The socket's own timeout starts again with each byte.
        (timer := threading.Timer(timeout + 0.1, cut_off)).daemon = True
        timer.start()
        try:
            connection.request("POST", (url.path or "/") + f"?{url.query}" * bool(url.query), body.encode(), headers)
            with connection.getresponse() as response:
                status = response.status
        except (OSError, HTTPException) as error:
            # What the receiver said is not quoted, since it may repeat the address.
            reason = str(error) if isinstance(error, OSError) else "that is not HTTP"
            raise Error(f"no answer from {url.netloc}: {reason}") from None
        finally:
            timer.cancel()
            connection.close()
        if not 200 <= status < 300:
            text = f"{url.netloc} answered {status}{', and redirects are not followed' * (300 <= status < 400)}"
            raise HopelessError(text) if status in _BAD_REQUESTS else Error(text)

    def _email(self, alert: Row, delivery: str, values: Values) -> None:
        from email.message import EmailMessage
        from email.utils import formatdate

        server, mail = self._alerting.mail_server(), EmailMessage()
        subject = "".join(each if each.isprintable() else " " for each in render(self.action["subject"], values)[:200])
        # Otherwise the library would decode a word such as =?utf-8?q?=0A?=, and find a line break in it.
        mail["Subject"] = subject.replace("=?", "= ?")
        mail["From"], mail["To"] = server["from"], ", ".join(self.action["email"])
        mail["Message-ID"] = f"<{delivery}@{server['from'].partition('@')[2]}>"
        mail["Date"], mail["Auto-Submitted"] = formatdate(usegmt=True), "auto-generated"
        details = "\nLate: it came about while the rule was not running" * alert["Late"]
        details += f"\nRow: {alert['Payload']}" * (alert["Payload"] is not None)
        own = self.action["body"]
        mail.set_content(render(own, values) if own else render(_EMAIL, values) + details, cte="quoted-printable")
        _send_mail(mail, self.action["email"], server)

    def _command(self, alert: Row, delivery: str, values: Values) -> None:
        command = self._alerting.command(self.action["command"])
        if lacking := {name for each in command["args"] for name in names_in(each)} - values.keys():
            raise HopelessError(f"the command needs {', '.join(sorted(lacking))}, which this alert lacks")
        arguments = arguments_for(command["args"], values)
        if any("\0" in each or len(each.encode()) > 100_000 for each in arguments):
            raise HopelessError("a value holds a NUL, or is too long to be an argument")
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.write(_as_document(alert, delivery).encode() + b"\n")
            given.seek(0)
            self._process = process = subprocess.Popen(
                arguments,
                stdin=given,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                cwd=self._alerting.folder,
                env=os.environ | {"TICKPLANT_DELIVERY_ID": delivery},
                start_new_session=True,
            )
            try:
                process.wait(command["timeout"])
            except subprocess.TimeoutExpired:
                self.abort()
                process.wait()
                raise Error(f"the command was ended after {command['timeout']:g} s") from None
            if process.returncode:
                # Whole lines, so that no secret is cut in two and thereby left unmasked.
                skipped = errors.seek(max(errors.seek(0, os.SEEK_END) - 800, 0))
                said = errors.read().decode(errors="replace").splitlines()[bool(skipped) :]
                raise Error(": ".join([f"the command exited with {process.returncode}", *said[-1:]]))


def _send_mail(mail: Any, recipients: list[str], server: dict[str, Any]) -> None:
    import smtplib
    import ssl

    terms = {"local_hostname": socket.gethostname(), "timeout": server["timeout"]}
    terms |= {"context": ssl.create_default_context()} if server["security"] == "tls" else {}
    connect: Any = smtplib.SMTP_SSL if server["security"] == "tls" else smtplib.SMTP
    try:
        with connect(server["host"], server["port"], **terms) as session:
            if server["security"] == "starttls":
                session.starttls(context=ssl.create_default_context())
            if server["user"]:
                session.login(server["user"], server["password"])
            if refused := session.send_message(mail, server["from"], recipients):
                raise HopelessError(f"the mail server refused {', '.join(refused)}, and took it for the others")
    except smtplib.SMTPResponseException as error:
        said = error.smtp_error.decode(errors="replace") if isinstance(error.smtp_error, bytes) else error.smtp_error
        is_this_mail = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        raise (HopelessError if is_this_mail else Error)(f"the mail server answered {error.smtp_code} {said}") from None
    except OSError as error:
        raise Error(f"cannot send through {server['host']}:{server['port']}: {error}") from None


def _require_row(alert: Row, values: Values, templates: Iterable[str]) -> None:
    """Or nulls would stand in for its values, and change a table."""
    if alert["Payload"] is None and any(name not in values for each in templates for name in names_in(each)):
        raise HopelessError("it needs the alert's row, which was too large to record; select fewer columns")


def _as_document(alert: Row, delivery: str) -> str:
    plain = {"id": delivery, "alert": alert["AlertID"], "rule": alert["AlertRuleName"], "event": alert["Event"]}
    plain |= {"severity": alert["Severity"], "message": alert["Message"], "late": alert["Late"]}
    plain["time"] = format_timestamp(alert["Created"])
    return f'{json.dumps(plain)[:-1]}, "key": {alert["AlertKey"] or "null"}, "row": {alert["Payload"] or "null"}}}'


def _filled(tree: Any, values: Values) -> str:
    """As JSON that keeps every digit."""
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{json.dumps(name)}: {_filled(each, values)}" for name, each in tree.items()) + "}"
    if isinstance(tree, list):
        return f"[{', '.join(_filled(each, values) for each in tree)}]"
    return as_json(*value_for(tree, values)) if isinstance(tree, str) else json.dumps(tree)
