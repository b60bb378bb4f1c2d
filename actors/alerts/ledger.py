"""A rule's rows in LVAlerts. Each batch is stored with a cursor, so none is lost or repeated when the rule restarts."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from time import monotonic, time_ns
from typing import Any, NamedTuple

import msgpack

from tickplant.actors.alerts.rule import Row, Rule
from tickplant.client.plant import Plant
from tickplant.project.alerts.tables import ALERTS, CLEARED, GAP, RAISED
from tickplant.project.alerts.templates import names_in, render
from tickplant.query.watching import Mark
from tickplant.tuples.column import Column
from tickplant.tuples.convert import to_dicts, to_values
from tickplant.tuples.errors import DamageError, Error
from tickplant.tuples.rendering import row_as_json
from tickplant.tuples.types import LONG, Field

MAX_RAISED = 1_000_000
MAX_MESSAGE_LENGTH = 10_000
MAX_PAYLOAD_LENGTH = 1 << 20

_CURSOR_VERSION = 1
_LONGEST_KEY = 4096
_CHARACTERS_PER_BATCH = 1 << 21


class Match(NamedTuple):
    """A row of the query's result."""

    key: str | None
    payload: str | None
    row: int | None = None


@dataclass
class Cursor:
    identity: str
    # How many rows the rule has recorded, which numbers them.
    count: int = 0
    mark: Mark | None = None
    basis: str | None = None
    # Why it must start from a snapshot, until it has: it is `new`, or there was an `edit` or a `gap`.
    must_start: str | None = "new"
    # Counts those starts. State that was saved before the last is of no use.
    epoch: int = 0
    # The alerts up to this number that are not in its saved state were events, which never clear.
    last_event: int = 0
    last_fired: int | None = None
    suppressed: int = 0
    lanes: list[Any] = field(default_factory=list)


def pack_cursor(content: dict[str, Any]) -> bytes:
    return bytes(msgpack.packb([_CURSOR_VERSION, content]))


def unpack_cursor(packed: bytes | None, identity: str) -> dict[str, Any] | None:
    """None also for that of an earlier rule of the same name."""
    if not packed:
        return None
    version, content = msgpack.unpackb(packed)
    if version != _CURSOR_VERSION:
        raise DamageError(f"the rule's cursor has format version {version}, which needs a newer tickplant")
    return dict(content) if content.get("identity") == identity else None


class Ledger:
    def __init__(self, plant: Plant, rule: Rule) -> None:
        self._plant, self._rule = plant, rule
        self._writer = plant.writer(ALERTS, producer=f"alert/{rule.name}")
        self.cursor = Cursor(**unpack_cursor(self._writer.cursor, rule.identity) or {"identity": rule.identity})
        self.cursor.mark = self.cursor.mark and tuple(self.cursor.mark)  # type: ignore[assignment]
        # By key, the row that raised it, and whether its actions were suppressed.
        self.raised: dict[str | None, tuple[str | None, bool]] = {}
        # What came about before this time is late.
        self.live_since = time_ns()
        self._key_fields = tuple(map(Field, rule.key_names, [each.type for each in rule.result.key_fields]))
        self._uses_row = any(name not in rule.values for name in names_in(rule.settings["message"]))
        self._rows: list[Row] = []
        self._size = 0
        self._raised_by_second: Counter[int] = Counter()

    @property
    def raised_in_last_minute(self) -> int:
        return sum(count for second, count in self._raised_by_second.items() if second > monotonic() - 60)

    def catch_up(self, count: int) -> None:
        """`raised` is as it was after this many rows. Takes in the rest."""
        cursor = self.cursor
        cursor.count = max(cursor.count, count)
        missing = cursor.count - (count := max(count, cursor.last_event))
        for alert in self._plant.read(ALERTS, symbols=[self._rule.identity]) if missing else ():
            missing -= alert["Number"] > count
            if alert["Number"] > count and alert["Event"] == RAISED:
                self.raised[alert["AlertKey"]] = alert["Payload"], alert["Suppressed"]
            elif alert["Number"] > count:
                self.raised.pop(alert["AlertKey"], None)
        if missing:
            self.note_gap(f"{missing:,} of its rows are no longer in {ALERTS}, so it may repeat those alerts")

    def matches(self, columns: list[Column]) -> Iterator[Match]:
        layout, fields = self._rule.result, self._rule.columns
        size = columns[0].size
        for start in range(0, size, 4096):
            page = [each.slice(start, min(start + 4096, size)) for each in columns]
            keys = [page[at] for at in layout.key]
            rows = to_dicts(page[: len(fields)], fields)
            named = to_dicts(keys, self._key_fields) if self._key_fields else [{}] * len(rows)
            for key, row, number in zip(named, rows, to_values(page[-1], LONG), strict=True):
                if len(text := row_as_json(key, self._key_fields)) > _LONGEST_KEY:
                    text = f'{{"sha256": "{hashlib.sha256(text.encode()).hexdigest()}"}}'
                yield Match(text, row_as_json(row, fields), number)

    def enter(self, match: Match, at: int) -> None:
        if match.key not in self.raised:
            if len(self.raised) >= MAX_RAISED:
                raise Error(f"{MAX_RAISED:,} of its alerts are raised at once; narrow its query")
            self.raised[match.key] = match.payload, self._raise(match, at, False)

    def leave(self, match: Match, at: int) -> None:
        """Its actions run only if those of its raising did, so that whoever gets them gets them in pairs."""
        if match.key in self.raised:
            self._record(CLEARED, match, at, self.raised.pop(match.key)[1])

    def fire(self, match: Match, at: int, is_suppressed: bool = False) -> None:
        """Raises an alert that will never clear."""
        self.cursor.last_event = self.cursor.count + 1
        self._raise(match, at, is_suppressed)

    def clear_all(self) -> None:
        """For a rule that has been edited into one whose alerts never clear."""
        for key, (payload, _) in list(self.raised.items()):
            self.leave(Match(key, payload), time_ns())

    def _raise(self, match: Match, at: int, is_suppressed: bool) -> bool:
        cursor, quiet = self.cursor, self._rule.settings["quiet_for"]
        is_suppressed |= bool(quiet and cursor.last_fired is not None and at - cursor.last_fired < quiet * 1e9)
        cursor.last_fired = cursor.last_fired if is_suppressed else at
        cursor.suppressed += is_suppressed
        self._raised_by_second[second := int(monotonic())] += 1
        while next(iter(self._raised_by_second)) <= second - 60:
            del self._raised_by_second[next(iter(self._raised_by_second))]
        self._record(RAISED, match, at, is_suppressed)
        return is_suppressed

    def reconcile(self, result: list[Column], at: int, may_clear: bool = True) -> None:
        """Makes the raised alerts those of this result."""
        present = {each.key: each for each in self.matches(result)}
        for key in [each for each in self.raised if may_clear and each not in present]:
            self.leave(Match(key, self.raised[key][0]), at)
        for match in sorted(present.values(), key=lambda each: each.row or 0):
            self.enter(match, at)

    def note_gap(self, text: str) -> None:
        self._record(GAP, Match(None, None), time_ns(), True, text)

    def start_over(self, reason: str) -> None:
        self.cursor.must_start, self.cursor.epoch = reason, self.cursor.epoch + 1

    def flush(self, even_if_empty: bool = False) -> None:
        """Returns once it is on disk."""
        if self._rows or even_if_empty:
            rows, self._rows, self._size = self._rows, [], 0
            self._writer.write(rows, cursor=pack_cursor(asdict(self.cursor)))
            self._writer.flush()

    def _record(self, event: str, match: Match, at: int, is_suppressed: bool, message: str | None = None) -> None:
        rule, payload = self._rule, match.payload
        if message is None:
            values = rule.values_of_payload(payload) if self._uses_row else rule.values
            message = render(rule.settings["message"], values)
        if payload is not None and len(payload) > MAX_PAYLOAD_LENGTH:
            payload, message = None, f"(the row is too large to record) {message}"
        self.cursor.count += 1
        self._rows.append(
            {
                "AlertID": f"{rule.identity}-{self.cursor.count}",
                "Created": at,
                "AlertRuleName": rule.name,
                "Event": event,
                "Severity": rule.settings["severity"],
                "Message": message[:MAX_MESSAGE_LENGTH],
                "AlertKey": match.key,
                "Payload": payload,
                "Late": at < self.live_since,
                "Suppressed": is_suppressed,
                "Recipient": rule.settings["recipient"],
                "SourceTable": rule.source,
                "SourceInternalID": match.row,
                "LastModified": time_ns(),
                "AlertRuleGUID": rule.identity,
                "Number": self.cursor.count,
            }
        )
        self._size += 256 + len(payload or "") + len(match.key or "") + len(self._rows[-1]["Message"])
        if self._size >= _CHARACTERS_PER_BATCH:
            self.flush()
