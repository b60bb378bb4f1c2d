"""A parsed query as bytes. The node parses, and passes this on beside the text.

The parser would add megabytes to every actor, so a table loads it only for a query that comes without.
"""

from dataclasses import fields
from functools import lru_cache
from typing import Any, TypeVar

import msgpack

from tickplant.query.syntax import Item, JoinClause, Pivot, Select, Source, Term
from tickplant.tuples.errors import ProtocolError

# Raise it with any change to the syntax tree, since a client may keep these bytes while its node is upgraded.
_VERSION = b"\x01"
_MAX_BYTES = 256 << 10
_CLASSES = (Term, Item, Source, JoinClause, Pivot, Select)
_TUPLE, _INTEGER = len(_CLASSES), len(_CLASSES) + 1
_Tree = TypeVar("_Tree", Select, Term)


def pack(tree: Select | Term) -> bytes:
    packed = _VERSION + bytes(msgpack.packb(_to_lists(tree)))
    return packed if len(packed) <= _MAX_BYTES else b""


@lru_cache(maxsize=256)
def select_of(sql: str, parsed: bytes = b"") -> Select:
    if not parsed.startswith(_VERSION):
        from tickplant.query.parser import parse

        return parse(sql)
    return _unpack(parsed, Select)


def term_of(rule: str, parsed: bytes = b"") -> Term:
    if not parsed.startswith(_VERSION):
        from tickplant.query.parser import parse_rule

        return parse_rule(rule)
    return _unpack(parsed, Term)


def _unpack(parsed: bytes, kind: type[_Tree]) -> _Tree:
    try:
        tree = _from_lists(msgpack.unpackb(parsed[len(_VERSION) :]))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        tree = None
    if not isinstance(tree, kind):
        raise ProtocolError("the parsed query is malformed")
    return tree


def _to_lists(node: Any) -> Any:
    if isinstance(node, tuple):
        return [_TUPLE, *map(_to_lists, node)]
    if type(node) is int and not -(1 << 63) <= node < 1 << 63:
        return [_INTEGER, hex(node)]
    if not isinstance(node, _CLASSES):
        return node
    return [_CLASSES.index(type(node)), *(_to_lists(getattr(node, each.name)) for each in fields(node) if each.init)]


def _from_lists(node: Any) -> Any:
    if not isinstance(node, list):
        return node
    kind, *parts = map(_from_lists, node)
    return tuple(parts) if kind == _TUPLE else int(parts[0], 16) if kind == _INTEGER else _CLASSES[kind](*parts)
