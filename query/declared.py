"""A query whose result must fit declared columns, as that of a LiveView aggregation must."""

from collections.abc import Sequence
from dataclasses import replace

from tickplant.query.syntax import Item, Select, Term, call
from tickplant.tuples.errors import QueryError, suggest
from tickplant.tuples.types import DOUBLE, Field, Type


def conform(select: Select, fields: Sequence[Field]) -> Select:
    """The columns that it groups by need not be selected. Any other that it does not name is null.

    With no fields, it gives the columns that would be matched to them.
    """
    named = {item.name for item in select.items}
    keys = [Item(term, term.value) for term in select.group_by if term.kind == "column" and term.value not in named]
    if not fields:
        return replace(select, items=(*select.items, *keys))
    terms = {item.name: item.term for item in (*select.items, *keys)}

    def item_for(field: Field) -> Item:
        term = terms.get(field.name, Term("null"))
        return Item(call("cast", term, Term("string", str(field.type)), at=term.at), field.name, has_alias=True)

    return replace(select, items=tuple(map(item_for, fields)))


def check_declared(found: Sequence[Field], declared: Sequence[Field]) -> None:
    """Raises one error that names every column of the query that does not fit."""
    types, faults = {field.name: field.type for field in declared}, []
    for field in found:
        if field.name not in types:
            faults.append(f"the table has no field {field.name!r} for AS to name{suggest(field.name, types)}")
        elif not fits(field.type, wanted := types[field.name]):
            faults.append(
                f"{field.name} is declared as {wanted}, and its value is of type {field.type}; "
                f"change the field's type, or write CAST(... AS {wanted})"
            )
    if faults:
        raise QueryError("\n".join(faults))


def fits(found: Type, declared: Type) -> bool:
    """Whether a value may be stored without a cast in its expression. An overflow fails, and never wraps."""
    if found.is_number and declared == DOUBLE:
        return True
    if declared.is_decimal and (found.is_integer or found.is_decimal):
        return found.scale <= declared.scale
    return found == declared or (found.is_integer and declared.is_integer)
