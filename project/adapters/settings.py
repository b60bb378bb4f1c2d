"""An adapter's settings, as a file gives them, to its own dataclass. Its type hints say what each takes."""

import os
from dataclasses import MISSING, fields
from datetime import timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from tickplant.project.conversion import convert, hints_of, to_span
from tickplant.project.specs import column_names
from tickplant.tuples.errors import DefinitionError, Error, SettingError, suggest

COMMON = ("type", "class", "ports", "reconnect_interval", "idle_timeout", "log_level")
_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false", Path: "a path"}
_NAMES |= {timedelta: "a span", list: "a list", dict: "a block"}


def read_settings(kind: Any, given: dict[str, Any], folder: Path) -> tuple[Any, list[SettingError]]:
    """None unless there is no error. No message quotes a value, which may be a secret."""
    hints, known = hints_of(kind), {each.name: each for each in fields(kind) if each.init}
    values, errors = {}, []
    for name, value in given.items():
        try:
            if name not in known:
                raise DefinitionError(f"this adapter has no setting {name!r}{suggest(name, [*known, *COMMON])}")
            values[name] = _typed(name, value, hints[name], folder)
        except DefinitionError as error:
            errors.append(SettingError(str(error), name))
    for name, each in known.items():
        if name not in given and each.default is MISSING and each.default_factory is MISSING:
            errors.append(SettingError(f"the setting {name.replace('_', '-')} is missing"))
    if errors:
        return None, errors
    try:
        return kind(**values), []
    except (Error, ValueError) as error:
        return None, [error if isinstance(error, SettingError) else SettingError(str(error))]


def _typed(name: str, value: Any, hint: Any, folder: Path) -> Any:
    choices = get_args(hint) if get_origin(hint) in (UnionType, Union) else (hint,)
    for choice in choices:
        kind, members = get_origin(choice) or choice, get_args(choice) or (Any, Any)
        if kind is list and isinstance(value, list | str):
            listed = value if isinstance(value, list) else column_names(value) if members[0] is str else [value]
            return [_typed(name, each, members[0], folder) for each in listed]
        if kind is dict and isinstance(value, dict):
            return {key: _typed(name, each, members[1], folder) for key, each in value.items()}
        if kind is timedelta and type(seconds := to_span(name, value)) in (int, float) and 0 <= seconds < 9e9:
            return timedelta(seconds=seconds)
        if kind is Path and isinstance(value, str) and "\0" not in value:
            return folder / os.path.expanduser(value)
        if type(converted := convert("", value, kind)) is kind or (kind is float and type(converted) is int):
            return converted
        if kind not in (*_NAMES, NoneType):
            return value
    expected = " or ".join(_NAMES[kind] for each in choices if (kind := get_origin(each) or each) in _NAMES)
    raise DefinitionError(f"{name} takes {expected}, not {_NAMES.get(type(value), 'null')}")
