"""Every error that tickplant raises, and the form in which one crosses a socket."""

from collections.abc import Iterable
from difflib import get_close_matches

# What taking apart a message or a file raises, if its content does not have the expected shape.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


class Error(Exception):
    """The base of every tickplant error."""


class DefinitionError(Error):
    """A stream, table, actor or setting is defined wrongly, or clashes with what exists."""


class SettingError(DefinitionError):
    """One setting is at fault, such as ("insert_rules", "count"). Without it, the rest can still be checked."""

    def __init__(self, reason: str, *setting: str | int) -> None:
        super().__init__(reason)
        self.setting = setting


class NotFoundError(Error):
    """No stream, table or actor has that name."""


class QueryError(Error):
    """A query is invalid, or failed as it ran."""


class PositionError(Error):
    """A stream does not hold the position asked for."""


class UnavailableError(Error):
    """A node or an actor is out of reach."""


class DamageError(Error):
    """Stored data is damaged, missing or in a format that this version does not know."""


class ProtocolError(Error):
    """A peer sent something that the protocol does not allow."""


class ActorError(Error):
    """An actor could not start, or a message to or from it could not be carried."""


class AccessError(Error):
    """A login is wrong, or its user lacks the right."""


class HaltError(Error):
    """An actor raises this when running it again cannot help until someone has acted."""


class ReconnectError(Error):
    """An actor raises this when its feed is lost. It is started again after its reconnect interval, however often."""


class WriteError(Error):
    """Rows were not stored. `rows_stored` counts those that this `publish` or writer did store, from its first."""

    rows_stored = 0


class RowError(WriteError):
    """A row does not fit the schema. `row` counts from 0 in the input."""

    def __init__(self, reason: str, row: int | None = None, field: str | None = None) -> None:
        place = ([] if row is None else [f"row {row}"]) + ([] if field is None else [f"field {field!r}"])
        super().__init__(f"{', '.join(place)}: {reason}" if place else reason)
        self.reason = reason
        self.row = row
        self.field = field


class DiskFullError(WriteError):
    """The stream's disk has no room. Writes succeed again once it has."""


class FencedError(WriteError):
    """A newer writer took over this producer's name."""


class LockedError(WriteError):
    """Someone else holds the stream's write lock, or the stream is a replica."""


class OutcomeUnknownError(WriteError):
    """The rows after the first `rows_stored` may or may not be stored."""


def error_to_wire(error: Error) -> list[str]:
    known = next(kind for kind in type(error).__mro__ if kind.__module__ == __name__)
    return [known.__name__, str(error)]


def error_from_wire(wire: list[str]) -> Error:
    name, message = wire
    known = globals().get(name)
    return known(message) if isinstance(known, type) and issubclass(known, Error) else Error(message)


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else a few of them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if near := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"; did you mean {by_lower_case[near[0]]!r}?"
    names = list(by_lower_case.values())
    return f"; choose from {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}" if names else ""
