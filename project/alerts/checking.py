"""Checks a rule's templates and actions against its query's columns, and against the tables that they change."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from tickplant.project.alerts.alerting import Alerting
from tickplant.project.alerts.kinds import Action, kind_of
from tickplant.project.alerts.templates import (
    OF_THE_ALERT,
    OF_THE_RULE,
    BoundQuery,
    Value,
    Values,
    check_template,
    names_in,
    texts_in,
    value_for,
)
from tickplant.project.specs import StreamSpec, blaming
from tickplant.query.declared import fits
from tickplant.query.parsed import select_of
from tickplant.query.syntax import Term
from tickplant.tuples.errors import DefinitionError, SettingError, suggest
from tickplant.tuples.schema import CLASS_COLUMN
from tickplant.tuples.types import STRING, Field, Kind, Type, find_field, parse_fields
from tickplant.tuples.values import to_cell


def samples(columns: tuple[Field, ...], of_an_action: bool) -> Values:
    """A value for each name that a template may use."""
    types = {each.name: each.type for each in columns} | OF_THE_RULE
    types |= {name: type_ for name, (_, type_) in OF_THE_ALERT.items() if of_an_action}
    return {name: Value(_sample(type_), type_) for name, type_ in types.items()}


def _sample(type_: Type) -> Any:
    by_kind = {Kind.BOOL: True, Kind.DOUBLE: 1.0, Kind.BLOB: b"1", Kind.LIST: [], Kind.TUPLE: {}}
    # A text that also reads as a number, and as a date.
    return Decimal(1) if type_.is_decimal else "20000101" if type_ == STRING else by_kind.get(type_.kind, 1)


def check_templates(action: Action, values: Values) -> None:
    for setting in ("subject", "body", "row"):
        with blaming(setting):
            for template in texts_in(action.get(setting)):
                check_template(template, values)


def check_reach(action: Action, values: Values, alerting: Alerting) -> None:
    """Whether the project allows it."""
    if (kind := kind_of(action)) == "webhook":
        alerting.check_webhook(action["webhook"])
    elif kind == "email":
        alerting.mail_server()
    elif kind == "command":
        for template in alerting.command(action["command"])["args"]:
            check_template(template, values)


def row_templates(action: Action, columns: tuple[Field, ...], stream: StreamSpec) -> dict[str, Any]:
    """With no `row`, the fields that are named like columns of the query."""
    if action["row"] is not None:
        return dict(action["row"])
    names = {each.name for each in parse_fields(stream.fields)}
    return {each.name: f"${{{each.name}}}" for each in columns if each.name in names}


def check_row(row: dict[str, Any], values: Values, stream: StreamSpec) -> None:
    fields = parse_fields(stream.fields)
    if not row:
        raise SettingError(f'{stream.name} has none of the query\'s columns; give row = {{ field = "$column" }}', "row")
    for name, given in row.items():
        with blaming("row", name):
            _check_cell(given, values, fields[find_field(fields, name, "row")])
    if stream.schema().has_several_classes:
        _check_class(row, stream.classes)
    if missing := [each for each in stream.key if row.get(each) is None]:
        raise SettingError(f"the row lacks {', '.join(missing)}, of the key of {stream.name}; give it in row", "row")


def _check_class(row: dict[str, Any], classes: dict[str, list[str]]) -> None:
    """A class that comes from a column is known only when the row is published."""
    name = row.get(CLASS_COLUMN, next(iter(classes)))
    if isinstance(name, str) and names_in(name):
        return
    if name not in classes:
        raise SettingError(f"there is no class {name!r}{suggest(name, classes)}", "row", CLASS_COLUMN)
    own = {CLASS_COLUMN, *(field.name for field in parse_fields(classes[name]))}
    if strays := [each for each, given in row.items() if each not in own and given is not None]:
        raise SettingError(
            f"the class {name} has no field {strays[0]!r}; name the row's class in {CLASS_COLUMN}", "row"
        )


def _check_cell(given: Any, values: Values, field: Field) -> None:
    if isinstance(given, str) and names_in(given):
        if field.type != STRING and not fits(found := value_for(given, values).type, field.type):
            raise DefinitionError(f"{given} is {found}, but {field.name} is {field.type}; cast it in the query")
        return
    if any(map(names_in, texts_in(given))):
        raise DefinitionError(f"a template cannot stand inside a list or a block; give {field.name} one whole column")
    try:
        to_cell(given, field.type)
    except ValueError as error:
        raise DefinitionError(f"{field.name}: {error}") from None


def check_delete(query: BoundQuery, values: Values, plan: Callable[[str, dict[str, Any]], object]) -> None:
    def has_value_in_pattern(term: Term) -> bool:
        is_like = term.kind == "call" and term.value in ("like", "ilike")
        return is_like and any(each.contains(lambda inner: inner.kind == "parameter") for each in term.operands[1:])

    for template, _ in query.templates.values():
        check_template(template, values)
    select = select_of(query.sql)
    terms = [select.where, select.when, *(item.term for item in select.items), *(term for term, _ in select.order_by)]
    if any(term.contains(has_value_in_pattern) for term in terms if term is not None):
        raise DefinitionError("in a LIKE pattern, a value's % would match anything; use starts_with() or contains()")
    plan(query.sql, query.parameters(values))
