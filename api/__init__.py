"""tickplant: durable sequenced streams and live tables for market data. Begin with `start` or `connect`."""

from tickplant.client.actor import Actor
from tickplant.client.plant import Plant, connect
from tickplant.client.result import Change, Result
from tickplant.client.subscriptions import Follow, Live
from tickplant.client.writer import Writer
from tickplant.embedded import start
from tickplant.tuples.errors import (
    ActorError,
    DamageError,
    DefinitionError,
    DiskFullError,
    Error,
    FencedError,
    NotFoundError,
    OutcomeUnknownError,
    PositionError,
    QueryError,
    ReconnectError,
    RowError,
    UnavailableError,
    WriteError,
)

__all__ = [
    "Actor",
    "ActorError",
    "Change",
    "DamageError",
    "DefinitionError",
    "DiskFullError",
    "Error",
    "FencedError",
    "Follow",
    "Live",
    "NotFoundError",
    "OutcomeUnknownError",
    "Plant",
    "PositionError",
    "QueryError",
    "ReconnectError",
    "Result",
    "RowError",
    "UnavailableError",
    "WriteError",
    "Writer",
    "connect",
    "start",
]
