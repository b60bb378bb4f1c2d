"""Finding every error in a definition, though its checks stop at the first."""

import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from tickplant.project.model import Definition, Project, Setting
from tickplant.project.problems import Place
from tickplant.project.settings import FROM_LVCONF
from tickplant.tuples.errors import Error, NotFoundError, QueryError, SettingError, suggest

_ABSENT = re.compile(r"no (?:table or stream|table|stream|column|field) '([^']*)'|'([^']*)' is not a field")


def find_errors(
    definition: Definition, define: Callable[[dict[str, Any]], None], project: Project
) -> dict[str, Any] | None:
    """After an error it tries again without the setting to blame. Returns the settings that passed, if any did."""
    settings, is_first = deepcopy(definition.settings), True
    # Where each item of a list stands in the file, since those that are taken away leave no hole.
    written_at = {name: list(range(len(each))) for name, each in settings.items() if isinstance(each, list)}
    while True:
        try:
            define(settings)
            return settings
        except Error as error:
            blamed, absent = _setting_to_blame(error, settings), _ABSENT.search(str(error))
            # With nothing to blame, a later error is only the lack of what was taken away.
            if (blamed or is_first) and not (absent and project.is_broken(absent[1] or absent[2])):
                text = f"{definition.name or 'the node'}: {as_in_a_file(str(error), definition)}"
                if absent and isinstance(error, NotFoundError):
                    # The table that was meant may come later, and so be unknown to the check.
                    others = [each.name for each in project.of_kind("table", "stream") if each is not definition]
                    text = text.partition(";")[0] + (suggest(absent[1], others) or "; define it in the project")
                project.problems.error(_place_of(error, _as_written(blamed, written_at), definition), text)
            if not blamed or blamed[0] not in settings:
                return None
            _take_away(settings, blamed, written_at, project)
            is_first = False


def _setting_to_blame(error: Error, settings: dict[str, Any]) -> Setting:
    if isinstance(error, SettingError):
        return error.setting
    if isinstance(error, NotFoundError | QueryError):
        return next(((each, type(error).__name__) for each in ("query", "stream") if each in settings), ())
    return ()


def _place_of(error: Error, blamed: Setting, definition: Definition) -> Place:
    """An error in a query quotes its line."""
    place, query, lines = definition.place_of(*blamed), definition.settings.get("query"), str(error).split("\n")
    if place.line is None or not isinstance(query, str) or len(lines) != 3 or not lines[2].endswith("^"):
        return place
    if FROM_LVCONF in definition.settings:  # Only the projection is as the file has it.
        query = query.rpartition("\nFROM")[0]
    return place._replace(line=place.line + query.count("\n", 0, max(query.replace("\t", " ").find(lines[1][2:]), 0)))


def _as_written(blamed: Setting, written_at: dict[str, list[int]]) -> Setting:
    match blamed:
        case (str(name), int(index), *rest) if index < len(written_at.get(name, ())):
            return (name, written_at[name][index], *rest)
    return blamed


def _take_away(settings: dict[str, Any], blamed: Setting, written_at: dict[str, list[int]], project: Project) -> None:
    match blamed, settings[name := str(blamed[0])]:
        case (_, int(index), *_), list(items) if index < len(items) > 1:
            if name == "fields":
                project.broken.add(str(items[index]).strip().partition(" ")[0])
            del items[index], written_at[name][index]
        case (_, part, *_), dict(parts) if part in parts:
            del parts[part]
        case _:
            del settings[name]


def as_in_a_file(text: str, definition: Definition) -> str:
    """Python spells a setting with an underscore, and a file with a hyphen."""
    reason, newline, excerpt = text.partition("\n")
    if "has no setting" in reason:
        return reason.replace("_", "-")
    names = "|".join(map(re.escape, [*definition.settings, "keep_for", "keep_rows", "password_hash", "token_hashes"]))
    reason = re.sub(rf"\b({names})\b", lambda name: name[0].replace("_", "-"), reason)
    return reason.replace("a timedelta, or", "a span such as 5m, or") + newline + excerpt
