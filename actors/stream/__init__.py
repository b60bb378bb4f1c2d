"""A stream: the one writer of a log, and the source of all its followers."""

from tickplant.actors.stream.actor import StreamActor

__all__ = ["StreamActor"]
