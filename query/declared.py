"""A query whose result must fit declared columns, as that of a LiveView aggregation must."""

from collections.abc import Sequence
from dataclasses import replace

from tickplant.query.syntax import Item, Select, Term, call
from tickplant.tuples.types import DOUBLE, Field, Type


def conform(select: Select, fields: Sequence[Field]) -> Select:
    """A column that the query does not name is null."""
    terms = {item.name: item.term for item in select.items}

    def item_for(field: Field) -> Item:
        term = terms.get(field.name, Term("null"))
        return Item(call("cast", term, Term("string", str(field.type)), at=term.at), field.name, has_alias=True)

    return replace(select, items=tuple(map(item_for, fields)))


def fits(found: Type, declared: Type) -> bool:
    """Whether a value may be stored without a cast in its expression. An overflow fails, and never wraps."""
    if found.is_number and declared == DOUBLE:
        return True
    if declared.is_decimal and (found.is_integer or found.is_decimal):
        return found.scale <= declared.scale
    return found == declared or (found.is_integer and declared.is_integer)
