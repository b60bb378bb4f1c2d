"""Which of a source's fields make its facts, and where its changes are to be had."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tickplant.project.spool.settings import SpoolSpec
from tickplant.tuples.errors import SettingError, suggest
from tickplant.tuples.types import STRING, TIMESTAMP, Field, Type, parse_fields

Describe = Callable[[str], dict[str, Any]]


@dataclass(frozen=True)
class Mapping:
    source: str
    # The stream whose log holds the changes. Without one, they are found by comparing the source with a copy.
    stream: str | None
    relation: Field
    date: Field
    # A wide source has none, and a name for each of its values.
    column: Field | None
    values: tuple[Field, ...]
    column_names: tuple[str, ...]
    is_keyed: bool
    null_keeps_value: bool
    deletions: bool

    @property
    def identifying(self) -> tuple[Field, ...]:
        return (self.relation, self.date) if self.column is None else (self.relation, self.date, self.column)

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.identifying + self.values


def mapping_of(spec: SpoolSpec, describe: Describe) -> Mapping:
    source = describe(spec.source)
    if source.get("system"):
        raise SettingError(f"{spec.source} is a system table; publish a table made from it by a query", "source")
    fields = {each.name: each for each in parse_fields(source["fields"])}

    def find(setting: str, name: str, type_: Type | None, hint: str = "") -> Field:
        alike = [each for each in fields if each.casefold() == name.casefold()]
        if name not in fields and len(alike) != 1:
            raise SettingError(f"{spec.source} has no field {name!r}{hint or suggest(name, fields)}", setting)
        found = fields[name if name in fields else alike[0]]
        if not (found.type.is_number if type_ is None else found.type == type_):
            raise SettingError(f"the field {found.name!r} must be a {type_ or 'number'}, not {found.type}", setting)
        return found

    def role(name: str, type_: Type | None, otherwise: str | None = None) -> Field:
        if given := getattr(spec, f"{name}_field"):
            return find(f"{name}_field", given, type_)
        hint = f"; say which holds the {name} with {name}-field"
        hint += ", or list the fields of a wide table with columns" * (name in ("column", "value"))
        return find(f"{name}_field", name if name in map(str.casefold, fields) else otherwise or name, type_, hint)

    relation = role("relation", STRING, source.get("symbol") or ("symbol" if "symbol" in fields else None))
    times = [name for name, each in fields.items() if each.type == TIMESTAMP]
    date = role("date", TIMESTAMP, source.get("time") or (times[0] if len(times) == 1 else None))
    pairs = [[part.strip() for part in each.split("=", 1)] for each in spec.columns]
    if len({pair[0] for pair in pairs}) < len(pairs):
        raise SettingError("columns names one column twice", "columns")
    column = None if pairs else role("column", STRING)
    values = tuple(find("columns", pair[-1], None) for pair in pairs) or (role("value", None),)
    # Under another key, a delete or a partial row does not say which fact it is about.
    is_by_fact = not source["key"] or set(source["key"]) == {each.name for each in (relation, date, column) if each}
    is_computed = any(source.get(each) for each in ("query", "insert_rules", "update_rules"))
    stream = source.get("stream", source["name"]) if is_by_fact and not is_computed else None
    deletions = spec.deletions
    if deletions is None:
        deletions = stream is not None or not _forgets(source, describe)
    names, keeps = tuple(pair[0] for pair in pairs), bool(source.get("null_keeps_value"))
    return Mapping(source["name"], stream, relation, date, column, values, names, bool(source["key"]), keeps, deletions)


def _forgets(source: dict[str, Any], describe: Describe) -> bool:
    """Whether rows leave it merely because they are old, which must not delete a subscriber's history."""
    waiting, seen = [source], set[str]()
    while waiting:
        table = waiting.pop()
        if table.get("keep_rows") or table.get("keep_for"):
            return True
        waiting += [describe(name) for name in table.get("sources", ()) if name not in seen]
        seen.update(table.get("sources", ()))
    return False
