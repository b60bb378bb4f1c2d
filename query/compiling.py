"""A table's settings to its engine. The node does this to check them, and the table's process to run them."""

from collections.abc import Sequence
from typing import Any

from tickplant.query.derived import DerivedEngine
from tickplant.query.engine import Engine
from tickplant.query.keeping import Keep
from tickplant.query.layout import Relation
from tickplant.query.parsed import pack, select_of
from tickplant.query.plain import PlainEngine
from tickplant.query.recipe import Recipe
from tickplant.query.rules import has_rules, parse_rules


def with_parsed(settings: dict[str, Any]) -> dict[str, Any]:
    """Adds the syntax trees, which spare the table's process its parser. The result is plain msgpack."""
    if "sql" in settings:
        return settings | {"parsed": pack(select_of(settings["sql"]))}
    return settings | {"parsed_rules": parse_rules(settings)} if has_rules(settings) else settings


def new_engine(relations: Sequence[Relation], settings: dict[str, Any], now: int) -> Engine:
    if "sql" in settings:
        return DerivedEngine(Recipe(relations=relations, **settings), now)
    rows, span, [relation] = settings["keep_rows"], settings["keep_for"], relations
    keep = None if rows is None and span is None else Keep(rows, span, relation.time)
    return PlainEngine(relation, keep, settings)
