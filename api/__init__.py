"""tickplant: durable sequenced streams and live tables for market data. Begin with `start` or `connect`."""

from typing import TYPE_CHECKING

from tickplant.client.actor import Actor
from tickplant.client.adapter import Adapter
from tickplant.client.feed_lines import FeedEvent
from tickplant.client.guards import Lock
from tickplant.client.plant import Plant, connect
from tickplant.client.replay import ReplaySession
from tickplant.client.replications import Verification
from tickplant.client.result import Change, Result
from tickplant.client.subscriptions import Follow, Live
from tickplant.client.track import TruncatedError
from tickplant.client.writer import Writer
from tickplant.embedded import start
from tickplant.project.adapters.ports import Port
from tickplant.tuples.errors import (
    AccessError,
    ActorError,
    DamageError,
    DefinitionError,
    DiskFullError,
    Error,
    FencedError,
    HaltError,
    LockedError,
    NotFoundError,
    OutcomeUnknownError,
    PositionError,
    QueryError,
    ReconnectError,
    RowError,
    UnavailableError,
    WriteError,
)

if TYPE_CHECKING:
    from tickplant.client.aio import (
        AsyncFollow,
        AsyncLive,
        AsyncLock,
        AsyncPlant,
        AsyncReplaySession,
        AsyncWriter,
        connect_async,
    )
else:

    def __getattr__(name):
        """asyncio is loaded only for those who ask for it, since every actor's process would have to hold it."""
        if name not in __all__:
            raise AttributeError(f"module 'tickplant' has no attribute {name!r}")
        from tickplant.client import aio

        return getattr(aio, name)


__all__ = [
    "AccessError",
    "Actor",
    "ActorError",
    "Adapter",
    "AsyncFollow",
    "AsyncLive",
    "AsyncLock",
    "AsyncPlant",
    "AsyncReplaySession",
    "AsyncWriter",
    "Change",
    "DamageError",
    "DefinitionError",
    "DiskFullError",
    "Error",
    "FeedEvent",
    "FencedError",
    "Follow",
    "HaltError",
    "Live",
    "Lock",
    "LockedError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Plant",
    "Port",
    "PositionError",
    "QueryError",
    "ReconnectError",
    "ReplaySession",
    "Result",
    "RowError",
    "TruncatedError",
    "UnavailableError",
    "Verification",
    "WriteError",
    "Writer",
    "connect",
    "connect_async",
    "start",
]
