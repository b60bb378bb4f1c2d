"""Users' messages, results and exceptions as msgpack. Nothing is pickled, so a peer cannot make code run."""

import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgpack

from tickplant.tuples.errors import ActorError, Error
from tickplant.tuples.limits import MAX_BATCH_BYTES

MAX_VALUE_BYTES = MAX_BATCH_BYTES
MAX_VALUE_DEPTH = 64
_MAX_ITEMS = 1 << 20
# The name under which an actor's process loads the script that its class stands in.
SCRIPT_MODULE = "__tickplant_script__"

_TO_PLAIN: dict[type, tuple[int, Callable[[Any], Any]]] = {}
_FROM_PLAIN: dict[int, Callable[[Any], Any]] = {}


def register(code: int, kind: type, to_plain: Callable[[Any], Any], from_plain: Callable[[Any], Any]) -> None:
    """Adds a type that messages may hold. The code is part of the protocol."""
    _TO_PLAIN[kind] = code, to_plain
    _FROM_PLAIN[code] = from_plain


register(1, tuple, list, tuple)
register(2, set, list, set)
register(3, frozenset, list, frozenset)
register(4, int, hex, lambda digits: int(digits, 16))
register(5, Decimal, str, Decimal)
register(6, datetime, datetime.isoformat, datetime.fromisoformat)
register(7, date, date.isoformat, date.fromisoformat)
register(8, timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts))


def pack_value(value: Any) -> bytes:
    try:
        packed = _pack(value, 0)
    except (ValueError, TypeError) as error:
        raise ActorError(f"the message cannot be sent: {error}") from None
    if len(packed) > MAX_VALUE_BYTES:
        raise ActorError(f"the message takes {len(packed):,} bytes, and the limit is {MAX_VALUE_BYTES:,}")
    return packed


def unpack_value(packed: bytes | memoryview) -> Any:
    try:
        return _unpack(packed, 0)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        is_too_long = "exceeds max_" in str(error) and len(packed) > _MAX_ITEMS
        reason = f"a container holds at most {_MAX_ITEMS:,} items; send several" if is_too_long else error
        raise ActorError(f"the message cannot be read: {reason}") from None


def _pack(value: Any, depth: int) -> bytes:
    def extend(other: Any) -> Any:
        if type(other) in _TO_PLAIN:
            code, to_plain = _TO_PLAIN[type(other)]
            return msgpack.ExtType(code, _pack(to_plain(other), depth + 1))
        plain = _simplify(other)
        return extend(plain) if type(plain) in _TO_PLAIN and type(plain) is not int else plain

    _check_depth(depth)
    return bytes(msgpack.packb(value, strict_types=True, default=extend))


def _simplify(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist") and value.dtype.kind in "biufUS":
        return value.tolist()
    if isinstance(value, datetime) and not getattr(value, "nanosecond", 0):
        return datetime.combine(value.date(), value.timetz())
    raise TypeError(
        f"it holds a {type(value).__name__}; use None, bool, int, float, str, bytes, list, tuple, set, dict, Decimal, "
        "datetime, date, timedelta or an actor's reference"
    )


def _unpack(packed: bytes | memoryview, depth: int) -> Any:
    _check_depth(depth)
    return msgpack.unpackb(
        packed,
        ext_hook=lambda code, data: _FROM_PLAIN[code](_unpack(data, depth + 1)),
        strict_map_key=False,
        max_array_len=min(len(packed), _MAX_ITEMS),
        max_map_len=min(len(packed), _MAX_ITEMS),
    )


def _check_depth(depth: int) -> None:
    if depth > MAX_VALUE_DEPTH:
        raise ValueError(f"its tuples and sets nest more than {MAX_VALUE_DEPTH} deep")


def pack_exception(error: BaseException) -> bytes:
    kind = type(error)
    module = "__main__" if kind.__module__ == SCRIPT_MODULE else kind.__module__
    # tickplant's own errors say all there is to say.
    trace = "" if isinstance(error, Error) else "".join(traceback.format_exception(error))[-20_000:]
    description = [module, kind.__qualname__, _sendable(_text_of(error)), _sendable(trace)]
    attributes = {name: value for name, value in vars(error).items() if not name.startswith("_")}
    # An OSError's `args` leave out the file's name.
    arguments = error.__reduce__()[1] if module == "builtins" else error.args
    try:
        return pack_value([*description, arguments, attributes])
    except ActorError:
        return pack_value([*description, (description[2],), {}])


def _text_of(error: BaseException) -> str:
    try:
        return str(error)[:20_000]
    except Exception:
        return "(its __str__ failed)"


def _sendable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def unpack_exception(packed: bytes | memoryview) -> Exception:
    """Of its own class if this process has already imported that, and otherwise an ActorError."""
    module, name, text, trace, arguments, attributes = unpack_value(packed)
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = vars(kind).get(part) if hasattr(kind, "__dict__") else None
    error: Exception = ActorError(f"{name}: {text}")
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(Exception):
            # A built-in exception keeps state in its constructor. A user's may take other arguments than it passes on.
            rebuilt = kind(*arguments) if module == "builtins" else kind.__new__(kind, *arguments)
            rebuilt.args = rebuilt.args or arguments
            vars(rebuilt).update(attributes)
            str(rebuilt)  # This fails if it needs an attribute that did not come.
            error = rebuilt
    if trace:
        error.add_note(f"In the actor's process:\n{trace.rstrip()}")
    return error
