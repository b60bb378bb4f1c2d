"""The process that verifies a replication, once. It runs on the replication's node, which can reach both ends."""

from __future__ import annotations

from time import monotonic, sleep
from typing import Any

from tickplant.actors.replication.comparing import Comparison
from tickplant.actors.replication.cursor import Cursor
from tickplant.actors.replication.ends import End, ends_of, misfit
from tickplant.actors.replication.selection import Selection
from tickplant.client.standing import Standing, standing_of
from tickplant.project.replication.mapping import Mapping
from tickplant.project.replication.spec import ReplicationSpec
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.reference import call_node
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS
from tickplant.tuples.errors import HaltError, NotFoundError, PositionError

_ATTEMPTS = 3
_POLL_SECONDS = 0.02
_UNASKED_SECONDS = 30


class VerifierActor(ProcessActor):
    def __init__(self, settings: dict[str, Any], replication: str, pairs: list[tuple[str, str, str]] | None) -> None:
        super().__init__()
        self._spec, self._replication, self._pairs = ReplicationSpec(**settings), replication, pairs

    def on_start(self) -> None:
        self._host.reactor.after(_UNASKED_SECONDS, self.stop)

    def on_receive(self, message: Any) -> list[dict[str, Any]]:
        try:
            return [self._verify(*each) for each in self._pairs or self._due_pairs()]
        finally:
            self.stop()

    def _due_pairs(self) -> list[tuple[str, str, str]]:
        """Those that there should be. Going by those that run would pass over a stream that none is copying."""
        spec, pairs = self._spec, self._spec.pairs
        if spec.replicate_all_streams:
            source, _ = ends_of(spec, "", "", self._host.url)
            pairs = spec.pairs_among(call_node(source.url, DEFAULT_TIMEOUT_SECONDS, "stream_names"))
        if spec.source_stream is not None:
            return [(self._replication, *pairs[0])]
        return [(f"{self._replication}:{target}", source, target) for source, target in pairs]

    def _verify(self, actor: str, source_name: str, target_name: str) -> dict[str, Any]:
        source, target = ends_of(self._spec, source_name, target_name, self._host.url)
        found: dict[str, Any] = {}
        try:
            for _ in range(_ATTEMPTS):
                before = self._standing(source)
                found = self._compare(source, target, before, self._catch_up(actor, before, target))
                after = self._standing(source)
                # A truncation or a trim in the meantime shows at one end before the other.
                if not found["difference"] or (before.first_row, before.end.events) == (
                    after.first_row,
                    after.end.events,
                ):
                    break
        except (NotFoundError, HaltError) as error:
            found = {"difference": str(error)}
        nothing = {"rows": 0, "from_row": None, "source_checksum": None, "target_checksum": None}
        return (
            {"name": actor, "source": source_name, "target": target_name, "equal": not found["difference"]}
            | nothing
            | found
        )

    def _compare(self, source: End, target: End, theirs: Standing, ours: Standing) -> dict[str, Any]:
        if reason := misfit(self._spec, theirs, ours):
            return {"difference": reason.partition(". ")[0]}
        if ours.cursor is None:
            return {"difference": "the pair has not begun to copy"}
        mapping = Mapping(self._spec.type_mapping, source.stream)
        mapping.fit_to(theirs.schema, ours.schema, target.stream)
        comparison = Comparison(source, target, mapping, Selection(self._spec, theirs.schema))
        try:
            difference = comparison.first_difference(theirs, ours, Cursor.unpack(ours.cursor))
        except PositionError as error:
            difference = str(error).partition(";")[0]
        return {
            "rows": comparison.rows,
            "from_row": comparison.from_row,
            "source_checksum": comparison.source_checksum.hexdigest(),
            "target_checksum": comparison.target_checksum.hexdigest(),
            "difference": difference,
        }

    def _catch_up(self, actor: str, source: Standing, target: End) -> Standing:
        """Waits for a pair that is at work to reach the source's end, for as long as it makes headway."""
        reached, deadline = None, monotonic() + DEFAULT_TIMEOUT_SECONDS
        while True:
            is_idle = self._is_idle(actor)
            try:
                standing = self._standing(target)
            except NotFoundError:
                if is_idle or monotonic() > deadline:
                    raise NotFoundError("the target does not exist, so nothing of the source has been copied") from None
                sleep(_POLL_SECONDS)
                continue
            cursor = None if standing.cursor is None else Cursor.unpack(standing.cursor)
            if cursor != reached:
                reached, deadline = cursor, monotonic() + DEFAULT_TIMEOUT_SECONDS
            has_arrived = cursor is not None and cursor.events >= source.end.events and cursor.row >= source.end.row
            if has_arrived or is_idle or monotonic() > deadline:
                return standing
            sleep(_POLL_SECONDS)

    def _is_idle(self, actor: str) -> bool:
        try:
            state = call_node(self._host.url, DEFAULT_TIMEOUT_SECONDS, "state", name=actor)
        except NotFoundError:  # Its coordinator has yet to start it.
            state = call_node(self._host.url, DEFAULT_TIMEOUT_SECONDS, "state", name=self._replication)
        return state in ("stopped", "failed", "suspended") or self._spec.schedule is not None

    def _standing(self, end: End) -> Standing:
        return standing_of(end.url, end.stream, DEFAULT_TIMEOUT_SECONDS)
