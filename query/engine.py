"""What turns a table's inputs into its rows."""

from collections.abc import Iterator
from typing import Protocol

from tickplant.query.changes import Piece, Place
from tickplant.query.table import Table
from tickplant.tuples.column import Column


class Engine(Protocol):
    table: Table

    @property
    def rows_held(self) -> int: ...

    def append(self, source: int, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        """Takes one record of a stream."""

    def commit(self, position: Place, now: int) -> None: ...

    def save(self) -> Iterator[Piece]:
        """Only just after a commit. The pieces are a stored format."""

    def restore(self, piece: Piece) -> None: ...
