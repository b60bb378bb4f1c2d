"""Rows as users get them. Nothing is decoded until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tickplant.tuples.column import Column
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.position import position_token
from tickplant.tuples.types import Field


class Result:
    """Iterating over it gives dicts."""

    def __init__(
        self,
        fields: tuple[Field, ...],
        size: int,
        load: Callable[[], list[Column]],
        position: Sequence[Sequence[object]],
        stale: bool = False,
        sparse: bool = False,
    ) -> None:
        self._fields, self._size, self._position, self._sparse = fields, size, position, sparse
        self._load: Callable[[], list[Column]] | None = load
        self._loaded: list[Column] = []
        self.stale = stale
        """Whether the table could not reach its stream, and so may have missed recent writes."""

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self._fields]

    @property
    def position(self) -> str:
        """Give it as `start=` to read or follow on from here, with no gap and no overlap."""
        return position_token(self._position)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_dicts())

    def __repr__(self) -> str:
        return f"<tickplant.Result: {self._size:,} rows of {', '.join(map(str, self._fields))}>"

    def to_dicts(self) -> list[dict[str, Any]]:
        """A timestamp is an int of nanoseconds, and a decimal a `Decimal`."""
        return to_dicts(self._batch(), self._fields, self._sparse)

    def to_arrow(self) -> Any:
        from tickplant.tuples.arrow import to_table

        return to_table(self._batch(), self._fields)

    def to_pandas(self) -> Any:
        """Integers and bools with nulls get pandas' nullable types, since floats would lose digits."""
        from tickplant.tuples.arrow import to_pandas

        return to_pandas(self.to_arrow())

    def to_polars(self) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow())

    def _slice(self, start: int, stop: int) -> Result:
        stop = min(stop, self._size)
        columns = [column.slice(start, stop) for column in self._batch()]
        return Result(self._fields, stop - start, lambda: columns, self._position, self.stale, self._sparse)

    def _batch(self) -> list[Column]:
        if (load := self._load) is not None:
            self._loaded, self._load = load()[: len(self._fields)], None
        return self._loaded


@dataclass(frozen=True, slots=True)
class Change:
    """How a live result moved. `updated` holds rows as they are now, and `removed` as they last were."""

    added: Result
    updated: Result
    removed: Result

    @property
    def position(self) -> str:
        return self.added.position

    @property
    def stale(self) -> bool:
        return self.added.stale
