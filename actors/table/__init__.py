"""A table: follows a stream, and keeps queries over its rows live."""

from tickplant.actors.table.actor import TableActor

__all__ = ["TableActor"]
