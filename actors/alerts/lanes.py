"""Delivery. Each action follows its rule's rows in LVAlerts, in order, in a thread of its own."""

import hashlib
import json
import logging
import threading
from time import monotonic, time_ns
from typing import Any, NamedTuple

from tickplant.actors.alerts.ledger import Cursor, pack_cursor, unpack_cursor
from tickplant.actors.alerts.rule import Row, Rule
from tickplant.actors.alerts.senders import HopelessError, Sender
from tickplant.client.plant import Plant
from tickplant.client.writer import Writer
from tickplant.project.alerts.alerting import Alerting
from tickplant.project.alerts.kinds import Action, kind_of, target_of
from tickplant.project.alerts.tables import ALERTS, DELIVERIES, RAISED
from tickplant.supervision.logs import without_secrets
from tickplant.tuples.errors import DefinitionError, PositionError, QueryError, RowError

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 60.0
_POLL_SECONDS = 0.1
_STOP_SECONDS = 2.0

log = logging.getLogger(__name__)


class Slot(NamedTuple):
    """An action's place among its rule's, which it keeps when the rule is edited."""

    number: int
    kind: str
    digest: str
    # The first of the rule's rows that it is for.
    first: int


class Lanes:
    def __init__(self, plant: Plant, rule: Rule, alerting: Alerting, cursor: Cursor) -> None:
        """Notes the slots in the cursor, which must be stored before any alert is."""
        actions, spare = rule.settings["actions"], [Slot(*each) for each in cursor.lanes]
        wanted = [Slot(0, kind_of(each), _digest(each), cursor.count + 1) for each in actions]
        slots: dict[int, Slot] = {}
        for at, new in enumerate(wanted):
            if same := [old for old in spare if old.digest == new.digest]:
                slots[at] = spare.pop(spare.index(same[0]))
        # What was waiting for a wrong address goes to the corrected one. Other actions are not run on old alerts.
        for kind in ("webhook", "email"):
            before = [old for old in spare if old.kind == kind]
            after = [at for at, new in enumerate(wanted) if new.kind == kind and at not in slots]
            for old, at in zip(before, after, strict=True) if len(before) == len(after) else ():
                spare.remove(old)
                slots[at] = old._replace(digest=wanted[at].digest)
        for old in spare:
            with (record := Record(plant, rule, old, None)).writer:
                record.skip_to(cursor.count, "the action was changed or removed")
        for at, new in enumerate(wanted):
            taken = {each.number for each in slots.values()}
            slots.setdefault(at, new._replace(number=min(set(range(1, len(wanted) + 2)) - taken)))
        cursor.lanes = [list(slots[at]) for at in sorted(slots)]
        self._may_run, self._must_stop = threading.Event(), threading.Event()
        self._lanes = [
            _Lane(plant, rule, slots[at], Sender(plant, rule, each, alerting), self._may_run, self._must_stop)
            for at, each in enumerate(actions)
        ]

    @property
    def trouble(self) -> str | None:
        return next(filter(None, (each.trouble for each in self._lanes)), None)

    def behind(self, count: int) -> int:
        return max((count - each.done for each in self._lanes), default=0)

    def start(self, is_paused: bool) -> None:
        self.pause(is_paused)
        for lane in self._lanes:
            lane.start()

    def pause(self, is_paused: bool) -> None:
        (self._may_run.clear if is_paused else self._may_run.set)()

    def stop(self) -> None:
        """A delivery that is still under way after this is made again by the next process."""
        self._must_stop.set()
        self._may_run.set()
        deadline = monotonic() + _STOP_SECONDS
        for lane in self._lanes:
            if lane.is_alive():
                lane.join(max(deadline - monotonic(), 0))
            lane.sender.abort()


def _digest(action: Action) -> str:
    return hashlib.sha256(json.dumps(action).encode()).hexdigest()[:16]


class Record:
    """One action's rows in the table of deliveries, and its cursor there."""

    def __init__(self, plant: Plant, rule: Rule, slot: Slot, target: str | None) -> None:
        self.writer: Writer = plant.writer(DELIVERIES, producer=f"alert/{rule.name}/{slot.number}")
        self._rule, self._slot, self._target = rule, slot, target
        stored = unpack_cursor(self.writer.cursor, rule.identity)
        stored = stored if stored and stored["first"] == slot.first else {}
        # The last of the rule's rows that it has finished with, a row of the stream no later than the next, and how
        # often it has tried the next.
        self.done: int = stored.get("done", slot.first - 1)
        self.row: int | None = stored.get("row")
        self.attempts: int = stored.get("attempts", 0)

    def id_of(self, number: int) -> str:
        return f"{self._rule.identity}-{number}-{self._slot.number}"

    def note(self, number: int, state: str, error: str | None, done: int | None = None) -> None:
        row = {"DeliveryID": self.id_of(number), "AlertID": f"{self._rule.identity}-{number}", "State": state}
        row |= {"AlertRuleName": self._rule.name, "AlertRuleGUID": self._rule.identity, "Action": self._slot.kind}
        outcome = {"Attempts": self.attempts, "Error": error and error[:1000]}
        shown = {} if self._target is None else {"Target": without_secrets(self._target)[:1000]}
        if state != "retrying":
            self.done, self.attempts = done or number, 0
        self.store([row | outcome | shown | {"LastModified": time_ns()}])

    def skip_to(self, number: int, reason: str) -> None:
        if number > self.done:
            text = f"{reason} before it had dealt with the rule's alerts {self.done + 1} to {number}"
            self.note(self.done + 1, "failed", text, done=number)

    def store(self, rows: list[dict[str, Any]]) -> None:
        place = {"first": self._slot.first, "done": self.done, "row": self.row, "attempts": self.attempts}
        self.writer.write(rows, cursor=pack_cursor({"identity": self._rule.identity} | place))


class _Lane(threading.Thread):
    def __init__(
        self, plant: Plant, rule: Rule, slot: Slot, sender: Sender, may_run: threading.Event, must_stop: threading.Event
    ) -> None:
        super().__init__(daemon=True)
        self._plant, self._rule, self._slot, self.sender = plant, rule, slot, sender
        self._may_run, self._must_stop = may_run, must_stop
        self.trouble: str | None = None
        self.done = slot.first - 1

    def run(self) -> None:
        while not self._must_stop.is_set():
            try:
                with (record := Record(self._plant, self._rule, self._slot, target_of(self.sender.action))).writer:
                    try:
                        self._follow(record)
                    except PositionError:
                        # Its alerts are numbered, and so show whether retention has taken any of them.
                        record.row = None
                        record.store([])
            except Exception as error:
                self.trouble = f"cannot deliver: {error}"
                self._must_stop.wait(1)

    def _follow(self, record: Record) -> None:
        with self._plant.follow(ALERTS, record.row, symbols=[self._rule.identity], details=True) as alerts:
            self.trouble = None
            while not self._must_stop.is_set():
                self.done = record.done
                batch = alerts.next(_POLL_SECONDS) or ()
                for alert in [each for each in batch if each["Number"] > record.done]:
                    record.row = alert["_row"]
                    record.skip_to(alert["Number"] - 1, f"retention trimmed {ALERTS}")
                    is_wanted = alert["Event"] == RAISED or self.sender.action["on_clear"]
                    if is_wanted and not alert["Suppressed"] and not self._deliver(alert, record):
                        return
                    self.done = record.done = alert["Number"]
                if batch:
                    record.store([])
                    record.writer.flush()

    def _deliver(self, alert: Row, record: Record) -> bool:
        """Says whether it has finished with the alert. It is tried at least once, however old it is."""
        number, deadline = alert["Number"], alert["LastModified"] / 1e9 + self.sender.action["give_up_after"]
        while self._may_run.wait() and not self._must_stop.is_set():
            record.attempts += 1
            try:
                self.sender.send(alert, record.id_of(number))
            except Exception as error:
                # Masked before it is cut, or part of a secret would be left.
                reason, left = without_secrets(str(error) or type(error).__name__), deadline - time_ns() / 1e9
                self.trouble = f"a delivery by {self._slot.kind} failed: {reason[:300]}; see {DELIVERIES}"
                if left <= 0 or isinstance(error, HopelessError | DefinitionError | QueryError | RowError):
                    record.note(number, "failed", reason)
                    return True
                record.note(number, "retrying", reason)
                pause = _FIRST_PAUSE_SECONDS * 2 ** min(record.attempts - 1, 10)
                self._must_stop.wait(min(pause, _LONGEST_PAUSE_SECONDS, left))
            else:
                self.trouble = None
                record.note(number, "delivered", None)
                return True
        return False
