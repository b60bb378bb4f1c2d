"""A plant's calls that define a stream."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from tickplant.client.connection import Connection
from tickplant.project.specs import column_names

Fields = Sequence[str] | str


class StreamCalls(Connection):
    def create_stream(
        self,
        name: str,
        fields: Fields | None = None,
        *,
        classes: Mapping[str, Fields] | None = None,
        key: Sequence[str] | str = (),
        time: str | None = None,
        symbol: str | None = None,
        instrument_type: str | None = None,
        fsync: bool = True,
        retain_for: timedelta | float | None = None,
        retain_bytes: int | None = None,
        null_keeps_value: bool = False,
        node: str | None = None,
    ) -> None:
        """From its fields, or from those of each class. Creating what exists with the same definition does nothing."""
        shape = {"fields": fields, "classes": classes, "key": column_names(key), "null_keeps_value": null_keeps_value}
        roles = {"time": time, "symbol": symbol, "instrument_type": instrument_type}
        storing = {"fsync": fsync, "retain_for": retain_for, "retain_bytes": retain_bytes, "node": node}
        self._define("create_stream", name, {**shape, **roles, **storing})

    def alter_stream(
        self,
        name: str,
        *,
        add: Fields | Mapping[str, Fields] = (),
        widen: Fields = (),
        add_classes: Mapping[str, Fields] | None = None,
    ) -> None:
        """Changes a stream in use, whole or not at all. Its old rows still read, and doing it again does nothing.

        `add` is fields for every class, or a map from a class's name to fields for that class.
        """
        self._refuse_if_locked(name)
        self._call("extend_stream", name=name, add=add, widen=widen, add_classes=add_classes or {})
