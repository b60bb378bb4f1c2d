"""pykka's messages in the form that crosses a socket."""

from dataclasses import dataclass
from typing import Any

from pykka import messages
from pykka._introspection import introspect_attrs

from tickplant.tuples.errors import ProtocolError


@dataclass(frozen=True)
class Describe:
    """Asks for what a proxy may reach. Its answer also shows that every earlier message has been handled."""


@dataclass(frozen=True)
class Report:
    """Asks for the process's sessions and figures. A table first asks its inputs for a barrier, if so told."""

    with_barrier: bool = False


def to_wire(message: Any) -> list[Any]:
    if isinstance(message, messages.ProxyCall):
        return ["invoke", list(message.attr_path), list(message.args), message.kwargs]
    if isinstance(message, messages.ProxyGetAttr):
        return ["get", list(message.attr_path)]
    if isinstance(message, messages.ProxySetAttr):
        return ["set", list(message.attr_path), message.value]
    if isinstance(message, Report):
        return ["report", message.with_barrier]
    return ["describe"] if isinstance(message, Describe) else ["message", message]


def from_wire(wire: Any, actor: Any) -> Any:
    match wire:
        case ["message", message]:
            return message
        case ["invoke", list(path), list(args), dict(kwargs)]:
            return messages.ProxyCall(_checked(path, actor), tuple(args), kwargs)
        case ["get", list(path)]:
            return messages.ProxyGetAttr(_checked(path, actor))
        case ["set", list(path), value]:
            return messages.ProxySetAttr(_checked(path, actor), value)
        case ["describe"]:
            return Describe()
        case ["report", bool(with_barrier)]:
            return Report(with_barrier)
    raise ProtocolError("malformed call")


class _NoProxy:
    """pykka compares each attribute with the proxy. A plain object would let an array answer, with an array."""

    def __eq__(self, other: object) -> bool:
        return False


def describe(actor: Any) -> list[Any]:
    found = introspect_attrs(root=actor, proxy=_NoProxy())  # type: ignore[arg-type]
    return [[list(path), bool(info.callable), bool(info.traversable)] for path, info in found.items()]


def _checked(path: list[Any], actor: Any) -> tuple[str, ...]:
    """pykka itself would follow any path, and so let a peer reach anything in the process."""
    if not path or not all(isinstance(name, str) and not name.startswith("_") for name in path) or path[0] == "start":
        raise AttributeError(f"a proxy reaches only an actor's public attributes, not {path}")
    for name in path[:-1]:
        actor = getattr(actor, name)
        if not any(getattr(actor, mark, False) is True for mark in ("_pykka_traversable", "pykka_traversable")):
            raise AttributeError(f"{name} is not marked as pykka.traversable")
    return tuple(path)
