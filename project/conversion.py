"""HOCON has few types, and the environment has one. A value becomes what its setting takes, if it reads as that."""

import json
from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import hocon

from tickplant.tuples.errors import DefinitionError

_SPANS = {"retain_for", "keep_for", "lateness", "publish_interval", "reconnect_interval", "hang_timeout"}
_SPANS |= {"quiet_for", "give_up_after", "timeout", "idle_timeout"}
_SIZES = {"retain_bytes"}


@cache
def hints_of(*specs: type) -> dict[str, Any]:
    return {name: hint for spec in specs for name, hint in get_type_hints(spec).items()}


def convert(setting: str, value: Any, hint: Any) -> Any:
    """What does not read as it should is left for its spec to refuse."""
    value = _as(value, hint)
    if not isinstance(value, str) or setting not in _SIZES:
        return to_span(setting, value) if setting in _SPANS else value
    try:
        return hocon.from_map({"value": value}).get_bytes("value")
    except hocon.ConfigError:
        raise DefinitionError(f"{setting.replace('_', '-')} takes a size such as 512MiB; got {value!r}") from None


def to_span(setting: str, value: Any) -> Any:
    """In seconds, which is what a bare number means, though HOCON would take it for milliseconds."""
    if not isinstance(value := _as(value, float), str):
        return value
    try:
        return hocon.from_map({"value": value}).get_duration("value", "s")
    except hocon.ConfigError:
        expected = "seconds, or a span such as 250ms, 5m or 7d"
        raise DefinitionError(f"{setting.replace('_', '-')} takes {expected}; got {value!r}") from None


def _as(value: Any, hint: Any) -> Any:
    kinds = get_args(hint) if get_origin(hint) is UnionType else (hint,)
    for kind in kinds:
        if get_origin(kind) is list and isinstance(value, list):
            return [_as(each, get_args(kind)[0]) for each in value]
        if get_origin(kind) is dict and isinstance(value, dict):
            return {name: _as(each, get_args(kind)[1]) for name, each in value.items()}
    if str in kinds:
        return json.dumps(value) if isinstance(value, bool | int | float) else value
    if isinstance(value, str):
        with suppress(hocon.ConfigError):
            if bool in kinds:
                return hocon.from_map({"value": value.lower()}).get_boolean("value")
            if int in kinds or float in kinds:
                return hocon.from_map({"value": value}).get_number("value")
    return value
