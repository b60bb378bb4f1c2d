"""The kinds of action, and how one is shown."""

from typing import Any
from urllib.parse import urlsplit

Action = dict[str, Any]

# By the setting that says what an action does, its other settings and their defaults.
KINDS: dict[str, dict[str, Any]] = {
    "publish": {"row": None},
    "delete": {},
    "webhook": {"headers": {}, "body": None, "timeout": 10},
    "email": {"subject": "${Alert.Event}: ${Alert.Message}", "body": None},
    "command": {},
}
MASK = "***"

# Masking anything shorter would blot out ordinary words and numbers.
_SHORTEST_SECRET = 8


def kind_of(action: Action) -> str:
    return next(each for each in KINDS if each in action)


def masked(action: Action) -> Action:
    """All of a webhook's address after its host is taken for a secret, and so is each header's value."""
    if kind_of(action) != "webhook":
        return action
    url = urlsplit(action["webhook"])
    return action | {
        "webhook": f"{url.scheme}://{url.netloc}/{MASK}",
        "headers": dict.fromkeys(action["headers"], MASK),
    }


def target_of(action: Action) -> str:
    target = masked(action)[kind_of(action)]
    return ", ".join(target) if isinstance(target, list) else str(target)


def secrets_of(action: Action) -> list[str]:
    if kind_of(action) != "webhook":
        return []
    url = urlsplit(action["webhook"])
    return [each for each in (url.path, url.query, *action["headers"].values()) if len(each) >= _SHORTEST_SECRET]
