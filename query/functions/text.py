"""Functions of text. They count characters, from 1."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from math import inf
from typing import Any

from tickplant.query.functions.casts import FUNCTIONS as CASTS
from tickplant.query.functions.invocation import Function, Invocation
from tickplant.query.kernel.expression import Expression
from tickplant.query.syntax import call as call_term
from tickplant.tuples.limits import MAX_COMPUTED_TEXT_BYTES
from tickplant.tuples.types import BOOL, LONG, STRING, Kind, Type


def _simple(result: Type, function: Callable[..., Any], *takes: Type, optional: int = 0) -> Function:
    def bind(call: Invocation) -> Expression:
        call.expect(len(takes) - optional, len(takes))
        return call.apply(result, function, *(call.typed(at, takes[at]) for at in range(len(call.operands))))

    return bind


@lru_cache(maxsize=1024)
def _like_pattern(pattern: str, flags: int) -> re.Pattern[str]:
    """Each part between two % takes its first place and never gives it up, so no pattern can run away."""
    first, *parts = (".".join(map(re.escape, part.split("_"))) for part in pattern.split("%"))
    rest = "".join(f"(?>.*?{part})" for part in parts[:-1] if part) + f".*{parts[-1]}" if parts else ""
    return re.compile(first + rest, flags | re.DOTALL)


def _like(flags: int, text: str, pattern: str) -> bool:
    return _like_pattern(pattern, flags).fullmatch(text) is not None


def _substring(text: str, start: int, length: int | None = None) -> str:
    """A negative start counts from the end."""
    if length is not None and length < 0:
        raise ValueError("the length is negative")
    first = len(text) + start if start < 0 else start - 1
    return text[max(first, 0) : None if length is None else max(first + length, 0)]


def _replace(text: str, old: str, new: str) -> str:
    if old and text.count(old) * (len(new) - len(old)) > MAX_COMPUTED_TEXT_BYTES:
        raise ValueError("the text is too long")
    return text.replace(old, new) if old else text


def _split_part(text: str, separator: str, number: int) -> str:
    parts = text.split(separator) if separator else list(text)
    return parts[number - (number > 0)] if 0 < abs(number) <= len(parts) else ""


def _concat(call: Invocation) -> Expression:
    texts = [
        CASTS["string"](Invocation(call_term("string", term, at=term.at), [operand]))
        for term, operand in zip(call.expect(1, inf).term.operands, call.operands, strict=True)
    ]
    return call.apply(STRING, lambda *parts: "".join(parts), *(each for each in texts if isinstance(each, Expression)))


def _length(call: Invocation) -> Expression:
    if (operand := call.expect(1).any(0)).type.kind not in (Kind.STRING, Kind.BLOB, Kind.LIST):
        raise call.error(f"takes a string, a blob or a list, not a {operand.type}", 0)
    return call.apply(LONG, len, operand)


FUNCTIONS: dict[str, Function] = {
    "concat": _concat,
    "contains": _simple(BOOL, str.__contains__, STRING, STRING),
    "ends_with": _simple(BOOL, str.endswith, STRING, STRING),
    "ilike": _simple(BOOL, partial(_like, re.IGNORECASE), STRING, STRING),
    "left": _simple(STRING, lambda text, count: text[:count], STRING, LONG),
    "length": _length,
    "like": _simple(BOOL, partial(_like, 0), STRING, STRING),
    "lower": _simple(STRING, str.lower, STRING),
    "ltrim": _simple(STRING, str.lstrip, STRING, STRING, optional=1),
    "replace": _simple(STRING, _replace, STRING, STRING, STRING),
    "right": _simple(STRING, lambda text, count: text[-count:] if count else "", STRING, LONG),
    "rtrim": _simple(STRING, str.rstrip, STRING, STRING, optional=1),
    "split_part": _simple(STRING, _split_part, STRING, STRING, LONG),
    "starts_with": _simple(BOOL, str.startswith, STRING, STRING),
    "strpos": _simple(LONG, lambda text, part: text.find(part) + 1, STRING, STRING),
    "substr": _simple(STRING, _substring, STRING, LONG, LONG, optional=1),
    "substring": _simple(STRING, _substring, STRING, LONG, LONG, optional=1),
    "trim": _simple(STRING, str.strip, STRING, STRING, optional=1),
    "upper": _simple(STRING, str.upper, STRING),
}
