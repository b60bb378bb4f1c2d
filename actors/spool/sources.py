"""What a publisher asks of a source, whether its changes come from a log or from a comparison."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import pyarrow as pa

from tickplant.actors.spool.outbox import Mark

RECREATED = "its position is in another source, or in one that has since been recreated"


class Notice(NamedTuple):
    """Something that lines cannot say, and that a subscriber must be told."""

    text: str


class Unusable(NamedTuple):
    """So many rows lacked a relation, a column or a date."""

    rows: int


class Source(Protocol):
    # Where the source stood when it was last looked at.
    end: Mark

    def find(self, start: str) -> Mark:
        """`start` is "beginning", "now" or a position's token."""

    def changes(self, since: Mark) -> Iterator[pa.RecordBatch | Notice | Unusable | Mark]:
        """Pages of facts, and last the mark that they lead to, which may be short of the end.

        Raises PositionError if the source cannot go on from there.
        """
