"""`$column` and `${AlertRule.Name}` in a rule's texts. A value is put in once, and is never read as a template."""

import re
from collections.abc import Iterator, Mapping
from string import Template
from typing import Any, NamedTuple

from tickplant.query.coercion import Untyped
from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.rendering import as_text
from tickplant.tuples.times import format_timestamp
from tickplant.tuples.types import BOOL, INT, STRING, TIMESTAMP, Type


class Value(NamedTuple):
    value: Any
    type: Type


Values = Mapping[str, Value]

OF_THE_RULE = {f"AlertRule.{name}": STRING for name in ("Name", "Owner", "ID")}
OF_THE_RULE |= {"AlertRule.Severity": INT, "AlertRule.Created": TIMESTAMP}
# By name, the column of LVAlerts that gives it, and its type. Only actions have these.
OF_THE_ALERT = {
    "Alert.ID": ("AlertID", STRING),
    "Alert.Message": ("Message", STRING),
    "Alert.Event": ("Event", STRING),
    "Alert.Key": ("AlertKey", STRING),
    "Alert.Time": ("Created", TIMESTAMP),
    "Alert.Late": ("Late", BOOL),
}

_ABSENT = Value(None, STRING)
_IN_A_QUERY = re.compile(
    r"""`(?:[^`]|``)*`|--[^\n]*|/\*.*?\*/|(?P<string>'(?:[^']|'')*'|"(?:[^"]|"")*")|(?P<bare>\$\{[^}]+\}|\$\w+)""",
    re.DOTALL,
)


class _Template(Template):
    # So `$100` is only text.
    idpattern, braceidpattern = r"[^\W\d]\w*", r"[^}]+"


def names_in(template: str) -> list[str]:
    return _Template(template).get_identifiers()


def check_template(template: str, values: Values) -> None:
    for name in names_in(template):
        if name not in values:
            known = [each for each in values if ("." in each) == ("." in name)]
            hint = suggest(name, known) or "; a rule with no query has no row"
            raise DefinitionError(f"there is no column {name!r} for ${name}{hint} (write $$ for a dollar sign)")


def render(template: str, values: Values) -> str:
    """A null gives no text, and so does a column that the rule did not yet have when it raised the alert."""
    return _Template(template).safe_substitute(
        {name: as_text(*values.get(name, _ABSENT)) for name in names_in(template)}
    )


def value_for(template: str, values: Values) -> Value:
    """A template that is one name and nothing else keeps that value's type."""
    names = names_in(template)
    if names and template in (f"${names[0]}", f"${{{names[0]}}}"):
        return values.get(names[0], _ABSENT)
    return Value(render(template, values), STRING)


def texts_in(tree: Any) -> Iterator[str]:
    """The templates in something shaped like JSON."""
    if isinstance(tree, str):
        yield tree
    elif isinstance(tree, list | dict):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from texts_in(each)


class BoundQuery:
    """A query in which each template has become a parameter, as has each string that holds one."""

    def __init__(self, text: str) -> None:
        # By parameter, its template and whether that stood in quotes.
        self.templates: dict[str, tuple[str, bool]] = {}
        self.sql = _IN_A_QUERY.sub(self._replace, text)

    def parameters(self, values: Values) -> dict[str, Any]:
        return {name: _parameter(*each, values) for name, each in self.templates.items()}

    def _replace(self, token: re.Match[str]) -> str:
        template = token["bare"] or ""
        if token["string"]:
            template = token[0][1:-1].replace(token[0][0] * 2, token[0][0])
        if not names_in(template):
            return token[0].replace("$$", "$") if token["string"] else token[0]
        name = f"{re.sub(r'[^0-9A-Za-z]', '_', names_in(template)[0])}_{len(self.templates) + 1}"
        self.templates[name] = template, bool(token["string"])
        return f" ${name} "


def _parameter(template: str, is_quoted: bool, values: Values) -> Any:
    # As in any expression, a null makes the whole null. Left out, it would make "$prefix" match what it should not.
    if any(values.get(name, _ABSENT).value is None for name in names_in(template)):
        return None
    value, type_ = value_for(template, values)
    if type_ == TIMESTAMP:
        return format_timestamp(value)
    if type_.is_nested:
        return as_text(value, type_)
    return Untyped(as_text(value, type_)) if is_quoted and (type_.is_number or type_ == BOOL) else value
