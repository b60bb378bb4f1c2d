"""LiveView's `alert-rule` XML to a rule's settings."""

import re
from pathlib import Path
from typing import Any

from tickplant.project.files import FileError
from tickplant.project.xml import Element, parse_xml
from tickplant.query.parsed import select_of
from tickplant.query.planner import is_grouped
from tickplant.tuples.errors import QueryError
from tickplant.tuples.types import quote_name

# A predicate is the tail of a query, and may begin with any clause.
_CLAUSE = re.compile(r"(where|when|group\s+by|order\s+by|limit)\b(?!\s*[=<>!])", re.IGNORECASE)
_TEST = "LVAlertTestExpression"


def settings_from_xml(text: str) -> dict[str, Any]:
    """Raises FileError, which is a DefinitionError."""
    return settings_of(parse_xml(text.removeprefix("\ufeff").strip(), path := Path("the XML")), path)


def settings_of(root: Element, path: Path) -> dict[str, Any]:
    if root.tag != "alert-rule":
        raise FileError(f"a rule's XML is one <alert-rule>, and this is <{root.tag}>", path, root.line)
    if (kind := _text(root, "type").lower()) not in ("", "query-alert"):
        raise FileError(f"only a query-alert can be read, and this is a {kind}; write it with cron =", path, root.line)
    if (config := root.find("alert-query-config")) is None or not config.get("table"):
        raise FileError("the rule needs an <alert-query-config table=...>", path, root.line)
    settings = {
        "query": _query(config, path),
        "message": _text(root, "message-template") or None,
        "severity": _number(root, "severity", path, 3),
        "quiet_for": _number(root, "quiescence", path) / 1000 or None,
        "enabled": _is_enabled(root, path),
        "title": root.get("name") or None,
        "owner": root.get("owner") or None,
    }
    actions = []
    for action in [
        each for wrapper in root.findall("actions/action") if _is_enabled(wrapper, path) for each in wrapper
    ]:
        if action.tag == "publish-alert":
            settings["recipient"] = action.get("alert-recipient")
        elif action.tag == "delete-alert" and _text(action, "table") and _text(action, "delete-predicate"):
            actions.append({"delete": f"SELECT * {_tail(_text(action, 'table'), _text(action, 'delete-predicate'))}"})
        else:
            raise FileError(
                f"<{action.tag}> cannot be read: only <publish-alert> can, and <delete-alert> with a <table> and a "
                "<delete-predicate>. Take it out, and give the rule actions = [...]",
                path,
                _line(action),
            )
    return {name: value for name, value in settings.items() if value is not None} | {"actions": actions}


def _query(config: Any, path: Path) -> str:
    tail, projection = _tail(config.get("table"), _text(config, "predicate")), _text(config, "projection") or "*"
    if delay := _number(config, "predicate-delay-in-millis", path):
        tail = _joined(tail, f"FOR {delay} MILLISECONDS")
    try:
        select = select_of(query := f"SELECT {projection} {tail}")
    except QueryError as error:
        raise FileError(str(error), path, config.line) from None
    if not is_grouped(select):
        return query
    # A projection of groups is their condition, or has it among its columns.
    names = [item.name for item in select.items]
    grouped = [quote_name(each.value) for each in select.group_by if each.kind == "column" and each.value not in names]
    if len(names) > 1 and _TEST not in names:
        raise FileError(f"of several aggregates, name the condition `AS {_TEST}`", path, config.line)
    if not select.items[0].has_alias and len(names) == 1:
        projection, names = f"{projection} AS {_TEST}", [_TEST]
    test = _TEST if _TEST in names else quote_name(names[0])
    return _joined(f"SELECT {', '.join([*grouped, projection])} {tail}", f"HAVING {test}")


def _tail(table: str, predicate: str) -> str:
    where = "WHERE " if predicate and not _CLAUSE.match(predicate) else ""
    return f"FROM {quote_name(table.strip())} {where}{predicate}".rstrip()


def _joined(query: str, clause: str) -> str:
    """The query may end in a comment."""
    return query + ("\n" if "--" in query else " ") + clause


def _text(element: Any, child: str) -> str:
    return str(element.findtext(child) or "").strip()


def _line(element: Any) -> int:
    return int(element.line)


def _number(element: Any, attribute: str, path: Path, default: int = 0) -> int:
    if not re.fullmatch(r"(-?[0-9]{1,18})?", text := element.get(attribute, "").strip()):
        raise FileError(f"{attribute} is a whole number; got {text!r:.40}", path, element.line)
    return int(text) if text else default


def _is_enabled(element: Any, path: Path) -> bool:
    if (text := element.get("enabled", "true").strip().lower()) not in ("true", "false"):
        raise FileError(f"enabled is true or false; got {text!r:.40}", path, element.line)
    return bool(text == "true")
