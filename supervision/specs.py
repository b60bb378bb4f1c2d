"""Failure policy as data: what to run, and what to do when it ends."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

from tickplant.supervision.logs import parse_level
from tickplant.tuples.errors import DefinitionError, suggest

Choice = TypeVar("Choice", bound=StrEnum)


class Strategy(StrEnum):
    ONE_FOR_ONE = "one-for-one"
    ONE_FOR_ALL = "one-for-all"
    REST_FOR_ONE = "rest-for-one"


class Restart(StrEnum):
    PERMANENT = "permanent"
    TRANSIENT = "transient"
    TEMPORARY = "temporary"


class Ending(StrEnum):
    NORMAL = "normal"
    CRASH = "crash"
    # The actor lost its feed, which is no fault of its own.
    RECONNECT = "reconnect"
    # Running it again cannot help.
    FATAL = "fatal"


def _choose(choices: type[Choice], given: str) -> Choice:
    try:
        return choices(str(given).lower().replace("_", "-"))
    except ValueError:
        raise DefinitionError(
            f"there is no {choices.__name__.lower()} {given!r}{suggest(given, map(str, choices))}"
        ) from None


def _check_amount(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise DefinitionError(f"{name} is a number that is not negative; got {value!r}")


@dataclass(slots=True)
class Policy:
    """A supervisor gives up when its children need more than `max_restarts` in `within` seconds."""

    strategy: Strategy = Strategy.ONE_FOR_ONE
    max_restarts: int = 10
    within: float = 10
    max_backoff: float = 0.5

    def __post_init__(self) -> None:
        self.strategy = _choose(Strategy, self.strategy)
        for name in ("max_restarts", "within", "max_backoff"):
            _check_amount(name, getattr(self, name))


@dataclass(slots=True)
class ChildSpec:
    # As `module:Class`.
    actor_class: str
    # The packed positional and keyword arguments.
    arguments: bytes = field(repr=False)
    restart: Restart = Restart.PERMANENT
    reconnect_interval: float = 1
    hang_timeout: float = 10
    log_level: str | None = None
    search_path: list[str] = field(default_factory=list, compare=False)
    script: str | None = None
    # Texts that are never shown in its log or its status.
    secrets: list[str] = field(default_factory=list, repr=False)
    # Of the files that it was defined from, so that an edit to them makes this another spec.
    fingerprint: bytes = b""

    def __post_init__(self) -> None:
        self.restart = _choose(Restart, self.restart)
        self.log_level = None if self.log_level is None else parse_level(self.log_level)
        _check_amount("reconnect_interval", self.reconnect_interval)
        _check_amount("hang_timeout", self.hang_timeout)
        module, _, name = str(self.actor_class).partition(":")
        if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
            raise DefinitionError(
                f"an actor's class must stand at the top of a module, as module:Class; got {self.actor_class!r}"
            )
