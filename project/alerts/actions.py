"""A rule's actions, each a block of settings, in one normal form."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from tickplant.project.alerts.alerting import ADDRESS
from tickplant.project.alerts.kinds import KINDS, MASK, kind_of
from tickplant.project.conversion import convert
from tickplant.project.settings import check_names
from tickplant.project.specs import to_seconds
from tickplant.tuples.errors import DefinitionError, SettingError

MAX_TEXT_LENGTH = 100_000

_OF_ANY_ACTION = {"on_clear": False, "give_up_after": 900}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "idempotency-key")


def normal_action(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise DefinitionError(f"an action is a block with one of: {', '.join(KINDS)}")
    settings = renamed(given)
    if len(kinds := [each for each in KINDS if each in settings]) != 1:
        check_names("an action", settings, [*KINDS, *(each for own in KINDS.values() for each in own), *_OF_ANY_ACTION])
        raise DefinitionError(f"an action has exactly one of: {', '.join(KINDS)}")
    action = {kinds[0]: None, **KINDS[kinds[0]], **_OF_ANY_ACTION}
    check_names(f"a {kinds[0]} action", settings, action)
    action |= settings
    action["on_clear"] = truth("on_clear", action["on_clear"])
    action["give_up_after"] = span("give_up_after", action["give_up_after"], may_be_zero=True)
    _CHECKS[kind_of(action)](action)
    return action


def renamed(block: Mapping[Any, Any]) -> dict[str, Any]:
    """A file spells a setting with hyphens."""
    return {str(name).lower().replace("-", "_"): value for name, value in block.items() if value is not None}


def span(setting: str, given: Any, may_be_zero: bool = False) -> float | None:
    return to_seconds(setting, convert(setting, given, float), may_be_zero)


def truth(setting: str, given: Any) -> bool:
    if not isinstance(value := convert(setting, given, bool), bool):
        raise SettingError(f"{setting} is true or false; got {given!r:.60}", setting)
    return value


def check_text(setting: str, value: Any) -> None:
    if not isinstance(value, str) or len(value) > MAX_TEXT_LENGTH or value.encode(errors="replace").decode() != value:
        raise SettingError(f"{setting} is text of at most {MAX_TEXT_LENGTH:,} characters", setting)


def _as_json(setting: str, value: Any) -> Any:
    try:
        check_text(setting, text := json.dumps(value, allow_nan=False))
        if text.count("[") + text.count("{") > 500:
            raise ValueError("it has over 500 blocks and lists")
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingError(f"{setting} holds only texts, numbers, lists and blocks: {error}", setting) from None
    return json.loads(text)


def _check_webhook(action: dict[str, Any]) -> None:
    """No error quotes the address or a header's value, which may hold secrets."""
    check_text("webhook", url := action["webhook"])
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch(r"[!-\[\]-~]+", url):
        raise SettingError("a webhook is an http:// or https:// address, in ASCII and with no spaces", "webhook")
    if "@" in parts.netloc:
        raise SettingError("a webhook's address takes no user or password; give an Authorization header", "webhook")
    if not isinstance(action["headers"], Mapping):
        raise SettingError("headers is a block of names and values", "headers")
    action["headers"] = {name: convert("headers", value, str) for name, value in action["headers"].items()}
    for name, value in action["headers"].items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name) or name.lower() in _OWN_HEADERS:
            raise SettingError(f"a webhook cannot have a header named {name!r:.40}", "headers")
        if not isinstance(value, str) or not re.fullmatch(r"[ -~]{0,8192}", value):
            raise SettingError(f"the header {name} takes one line of ASCII, of at most 8,192 characters", "headers")
    if url.endswith(f"/{MASK}") or MASK in action["headers"].values():
        raise SettingError(
            f"{MASK} only stands for a secret; give the webhook's address and headers in full", "webhook"
        )
    if not isinstance(action["body"], Mapping | None):
        raise SettingError('a webhook\'s body is a block, such as { text = "${Alert.Message}" }', "body")
    action["body"], action["timeout"] = _as_json("body", action["body"]), span("timeout", action["timeout"])


def _check_email(action: dict[str, Any]) -> None:
    given = action["email"]
    listed = action["email"] = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
    if not isinstance(listed, list | tuple) or not 0 < len(listed) <= 100:
        raise SettingError("email is an address, or a list of up to 100", "email")
    for each in listed:
        if not isinstance(each, str) or not ADDRESS.fullmatch(each):
            raise SettingError(f"{each!r:.100} is not an address such as desk@example.com", "email")
    action["email"] = list(listed)
    check_text("subject", action["subject"])
    check_text("body", "" if action["body"] is None else action["body"])


def _check_publish(action: dict[str, Any]) -> None:
    check_text("publish", action["publish"])
    if not isinstance(action["row"], Mapping | None):
        raise SettingError('row is a block of fields and values, such as { symbol = "$symbol" }', "row")
    action["row"] = _as_json("row", action["row"])


_CHECKS: dict[str, Callable[[dict[str, Any]], None]] = {
    "webhook": _check_webhook,
    "email": _check_email,
    "publish": _check_publish,
    "command": lambda action: check_text("command", action["command"]),
    "delete": lambda action: check_text("delete", action["delete"]),
}
