"""A pair's position and lag, for its status."""

from __future__ import annotations

from time import time_ns

from tickplant.actors.replication.ends import End
from tickplant.client.standing import Enquiry
from tickplant.supervision.host import Host
from tickplant.transport.link import Link
from tickplant.tuples.errors import Error

_ASK_SECONDS = 1.0


class Gauge:
    """It asks the source for its end, which a pair that is behind, held up or between runs does not see."""

    def __init__(self, host: Host, source: End) -> None:
        self._host = host
        self._link = Link(host.reactor, source.url, f"stream/{source.stream}")
        self._enquiry: Enquiry | None = None
        self._copied: int | None = None
        # None unless the source answered when it was last asked.
        self._end: int | None = None
        self._behind_since: int | None = None
        host.reactor.soon(self._ask)
        host.reactor.every(_ASK_SECONDS, self._ask)

    def note(self, copied: int, known_end: int, waiting_since: int | None) -> None:
        """`waiting_since` is the commit time of the first row that is not copied, if that has been seen."""
        if waiting_since is not None or copied != self._copied:
            self._behind_since = waiting_since
        # What the pair has seen says nothing of how far a source that is out of reach has gone since.
        if self._end is not None:
            self._end = max(self._end, known_end)
        self._copied = copied
        self._show()

    def _ask(self) -> None:
        if self._enquiry is None:
            self._enquiry = Enquiry(lambda: self._host.reactor.soon(self._hear))
            self._link.begin(self._enquiry.follower, None)
        elif not self._link.is_open:
            self._end = None
            self._show()

    def _hear(self) -> None:
        try:
            if self._enquiry is None or (standing := self._enquiry.poll()) is None:
                return
            self._end = standing.end.row
        except Error:  # The pair meets it too, and reports it.
            self._end = None
        self._enquiry = None
        self._show()

    def _show(self) -> None:
        if self._copied is not None:
            lag = None if self._end is None else max(self._end - self._copied, 0)
            self._behind_since = (self._behind_since or time_ns()) if lag else None
            self._host.pulse.set_lag(lag, self._behind_since)
            self._host.pulse.set_row(self._copied)
