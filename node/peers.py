"""A node's line to one other node."""

from typing import Any

from tickplant.transport.call import Caller, OnAnswer, Request
from tickplant.transport.link import NODE, Link
from tickplant.transport.reactor import Reactor
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import ProtocolError, UnavailableError

# It is unreachable after this many heartbeats with no answer. Counting them, a node is not misled by its own stall.
_SILENT_BEATS = 5


class Peer:
    """Nothing that is asked waits for longer than the node is silent, and nothing is sent after it was given up."""

    def __init__(self, reactor: Reactor, name: str, url: str) -> None:
        self.name, self.url = name, url
        # Its last status rows.
        self.rows: list[dict[str, Any]] = []
        self.pid: int | None = None
        # What stands for its secrets and its keys.
        self.seals: dict[str, bytes] = {}
        # Which report those came from, as `[run, number]`.
        self.stamp: list[Any] = [None, 0]
        # The digests of the manifests that it has, by node.
        self.knows: dict[str, str] = {}
        # Why it is not taken for the node that it should be.
        self.objection: str | None = None
        self.is_beating = False
        self._reactor = reactor
        self._line: tuple[Link, Caller] | None = None
        self._has_answered = False
        self._silent_beats = self._beats_since_it_called = 0
        self._silence: Exception | None = None
        self._refusal: str | None = None

    @property
    def is_reachable(self) -> bool:
        return self._has_answered and self._line is not None and self._line[0].is_open and self.objection is None

    @property
    def is_expected(self) -> bool:
        """Whether it may be about to answer, as when one of the two has only just started."""
        return self._beats_since_it_called <= 2 and self.objection is None

    @property
    def trouble(self) -> str:
        return self.objection or self._refusal or f"the node {self.name} does not answer at {self.url}"

    def ask(self, method: str, arguments: dict[str, Any], on_answer: OnAnswer) -> None:
        def note(result: Any, error: Exception | None) -> None:
            if self._line is line:
                self._silent_beats, self._has_answered, self._refusal = 0, True, None
            on_answer(result, error)

        def forget() -> None:
            if self._line is line:
                self._line, self._has_answered = None, False
            line[0].close()

        if self._line is None:
            self._line = Link(self._reactor, self.url, NODE), Caller(NODE, True, forget)
            self._line[0].begin(self._line[1], None)
        line = self._line
        line[1].submit(Request(pack_value([method, arguments]), True, note))

    def expect(self) -> None:
        self._beats_since_it_called = 0

    def note_failure(self, error: Exception) -> None:
        remedy = "; run the same release on every node" if isinstance(error, ProtocolError) else ""
        objection = f"the node {self.name} at {self.url} refuses this one: {error}{remedy}"
        self.objection = None if error is self._silence else objection

    def count_beat(self) -> None:
        self._beats_since_it_called += 1
        self._refusal = None if self._line is None else self._line[0].refusal
        self._silent_beats += 1
        if self._silent_beats > _SILENT_BEATS:
            self.hang_up()

    def move_to(self, url: str) -> None:
        if url != self.url:
            self.hang_up()
            self.url, self.objection = url, None

    def hang_up(self) -> None:
        self._silent_beats = 0
        if self._line is not None:
            self._silence = error = UnavailableError(self.trouble)
            self._line[1].failed(error)
