"""A plant's calls that define a stream."""

from collections.abc import Sequence
from datetime import timedelta

from tickplant.client.connection import Connection
from tickplant.project.specs import column_names


class StreamCalls(Connection):
    def create_stream(
        self,
        name: str,
        fields: Sequence[str] | str,
        *,
        key: Sequence[str] | str = (),
        time: str | None = None,
        symbol: str | None = None,
        fsync: bool = True,
        retain_for: timedelta | float | None = None,
        retain_bytes: int | None = None,
        null_keeps_value: bool = False,
    ) -> None:
        """Creating what exists with the same definition does nothing."""
        shape = {"fields": fields, "key": column_names(key), "time": time, "symbol": symbol}
        storing = {"fsync": fsync, "retain_for": retain_for, "retain_bytes": retain_bytes}
        self._define("create_stream", name, {**shape, **storing, "null_keeps_value": null_keeps_value})
