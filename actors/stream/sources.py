"""What a stream sends to a follower: its log, a table's base, or its incidents."""

from collections import deque
from time import time_ns
from typing import Any

from tickplant.actors.stream.trimmer import base_path
from tickplant.client.answers import piece_to_item
from tickplant.query.changes import Piece
from tickplant.storage import framed
from tickplant.storage.files import damage, distrusting, malformed
from tickplant.storage.log import Log
from tickplant.storage.reader import Reader, Sieve
from tickplant.transport.outflow import KEEP_GOING, Item
from tickplant.tuples.errors import MALFORMED, DefinitionError, PositionError
from tickplant.tuples.position import Position


class LogSource:
    def __init__(self, log: Log, hello: dict[str, Any], readers: set[Reader]) -> None:
        self._log, self._readers = log, readers
        if "reach" in hello:
            table_identity, name, position = hello["reach"]
            log.note_base(table_identity, str(name), _find_start(log, [position]), time_ns())
        self._reader = Reader(log, _find_start(log, hello.get("start")), _sieve(log, hello))
        readers.add(self._reader)
        # Each waits for the reader to pass the end that the log had when it was asked for.
        self._barriers: deque[tuple[int | None, Position]] = deque()
        if hello.get("once"):
            self._barriers.append((None, log.state.end))

    def welcome(self) -> dict[str, Any]:
        start, state = self._reader.position, self._log.state
        schema = state.schema_at(start.events)
        newest = None if schema is state.schema else [len(state.history), state.schema.to_wire()]
        truncations = state.truncations_after(start.events)
        return {"position": start, "schema": schema.to_wire(), "newest": newest, "truncations": truncations}

    def ask_barrier(self, number: int) -> None:
        # A later barrier stands for the earlier ones too, so a reader that takes nothing cannot pile them up.
        if len(self._barriers) > 1024:
            self._barriers.pop()
        self._barriers.append((number, self._log.state.end))

    def next_item(self) -> Item | None:
        reader = self._reader
        if self._barriers and (reader.events, reader.row) >= self._barriers[0][1][2:]:
            number, _ = self._barriers.popleft()
            return (["end", reader.position] if number is None else ["barrier", number, reader.position]), b""
        was_at_end = reader.is_at_end
        try:
            if records := reader.read():
                return ["data"], records
        except MALFORMED as error:
            raise malformed(f"the record at row {reader.row} in {self._log.folder}", error) from error
        return None if was_at_end else KEEP_GOING

    def close(self) -> None:
        self._readers.discard(self._reader)


class BaseSource:
    """Ends at once if the table needs no base, because none of its rows have been trimmed."""

    def __init__(self, log: Log, table_identity: str) -> None:
        path = base_path(log.folder, table_identity)
        if table_identity in log.state.bases and not path.exists():
            raise damage(f"{path} is missing, and it alone holds the table's rows from before row {log.start.row}")
        self._frames = framed.read_frames(path, framed.SNAPSHOT) if path.exists() else iter(())

    def ask_barrier(self, number: int) -> None:
        pass

    def next_item(self) -> Item | None:
        frame = next(self._frames, None)
        with distrusting("the table's base"):
            return (["end"], b"") if frame is None else piece_to_item(Piece(*frame))

    def close(self) -> None:
        self._frames = iter(())


class IncidentSource:
    def __init__(self, log: Log) -> None:
        self._state = log.state

    def ask_barrier(self, number: int) -> None:
        pass

    def next_item(self) -> Item | None:
        return ["end", self._state.end, self._state.incidents], b""

    def close(self) -> None:
        pass


def _find_start(log: Log, start: Any) -> Position:
    if start is None:
        return log.start
    if start == "now":
        return log.state.end
    if isinstance(start, int):
        if not 0 <= start <= log.state.next_row:
            raise PositionError(f"the stream has had {log.state.next_row:,} rows, so it cannot start at row {start:,}")
        return log.state.position_of_row(start)
    positions = [Position(str(a), str(b), int(c), int(d)) for a, b, c, d in start]
    if not positions:
        raise PositionError("that is not a position in any stream")
    return next((each for each in positions if each.identity == log.state.identity), positions[0])


def _sieve(log: Log, hello: dict[str, Any]) -> Sieve | None:
    from_time, until_time = (None if hello.get(end) is None else int(hello[end]) for end in ("from_time", "until_time"))
    symbols = None if hello.get("symbols") is None else frozenset(str(each).encode() for each in hello["symbols"])
    if (from_time, until_time) != (None, None) and log.state.schema.time is None:
        raise DefinitionError("the stream has no time field to read by; name one with time= when creating it")
    symbol_field = None if symbols is None else hello.get("symbol_field") or log.state.schema.symbol
    if symbols is not None and symbol_field is None:
        raise DefinitionError("the stream has no symbol field to read by; name one with symbol= when creating it")
    sieve = Sieve(from_time, until_time, symbols, symbol_field)
    return None if sieve == Sieve() else sieve
