"""A rule's process. Its own thread evaluates and records, and each action has another that delivers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic, time_ns
from typing import Any

from tickplant.actors.alerts.following import EventTrigger, StateTrigger
from tickplant.actors.alerts.lanes import Lanes
from tickplant.actors.alerts.ledger import Ledger
from tickplant.actors.alerts.netted import NettedTrigger
from tickplant.actors.alerts.rule import Rule
from tickplant.actors.alerts.saving import Saved, StateFile
from tickplant.actors.alerts.trigger import ScheduleTrigger, Surroundings, Trigger
from tickplant.client.plant import Plant
from tickplant.project.alerts.alerting import Alerting
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.messages import Report
from tickplant.tuples.errors import PositionError, QueryError, ReconnectError, UnavailableError, WriteError

_TICK_SECONDS = 0.025
_TEND_SECONDS = 0.25
# For how long a source may be out of reach before the status says so, or a new rule stops waiting to begin.
_PATIENCE_SECONDS = 2.0
_LONGEST_START_SECONDS = 30.0


class AlertActor(ProcessActor):
    def __init__(self, rule: dict[str, Any], alerting: dict[str, Any], state_path: str) -> None:
        super().__init__()
        self._rule, self._alerting, self._path = Rule(**rule), Alerting(**alerting), Path(state_path)
        self._reactor, self._plant = self._host.reactor, Plant(self._host.url)
        self._trigger = Trigger()
        self._untroubled_at = self._started_at = monotonic()

    def on_start(self) -> None:
        try:
            self._ledger = ledger = Ledger(self._plant, self._rule)
        except (UnavailableError, WriteError) as error:
            raise ReconnectError(f"cannot record alerts: {error}") from None
        with self._guard():
            self._lanes = Lanes(self._plant, self._rule, self._alerting, ledger.cursor)
            self._trigger = self._new_trigger(*self._load())
        self._reactor.every(_TEND_SECONDS, self._tend)
        if self._trigger.is_timed:
            self._reactor.every(_TICK_SECONDS, self._step)
        # Whoever made the rule is told that it runs only now, so it sees all that they write next.
        if ledger.cursor.must_start in ("new", "edit"):
            self._reactor.run_until(lambda: self._trigger.has_begun or self._is_cut_off, _LONGEST_START_SECONDS)
            self._tend()
        self._reactor.soon(lambda: self._lanes.start(self._host.is_suspended))

    def on_stop(self) -> None:
        self._lanes.stop()
        with self._host.pulse:
            self._trigger.save(only_if_due=False)

    def on_suspend(self) -> None:
        self._lanes.pause(True)

    def on_resume(self) -> None:
        self._ledger.live_since = time_ns()
        self._lanes.pause(False)

    def _load(self) -> tuple[StateFile, Saved | None]:
        ledger, cursor = self._ledger, self._ledger.cursor
        if cursor.basis != self._rule.basis:
            ledger.start_over("new" if cursor.must_start == "new" else "edit")
            cursor.basis, cursor.mark = self._rule.basis, None
        saved = (file := StateFile(self._path, ledger)).load()
        if saved is None and cursor.must_start is None and self._rule.settings["cron"] is None:
            ledger.start_over("gap")
            ledger.note_gap("its saved state is lost, so it starts again from the rows that there are now")
        ledger.flush(even_if_empty=True)
        return file, saved

    def _new_trigger(self, file: StateFile, saved: Saved | None) -> Trigger:
        rule = self._rule
        around = Surroundings(self._host, self._plant, rule, self._ledger, file, lambda: self._reactor.soon(self._step))
        if not rule.settings["enabled"]:
            return Trigger()
        if rule.settings["cron"] is not None:
            return ScheduleTrigger(around, saved)
        if len(rule.inputs) > 1 or rule.inputs[0][0].startswith("table/"):
            return NettedTrigger(around, saved)
        return (EventTrigger if rule.only_enter else StateTrigger)(around, saved)

    def _step(self) -> None:
        if not self._host.hold(self._step):
            with self._guard():
                self._trigger.step()
                self._ledger.flush()
                self._trigger.save(only_if_due=True)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._host.pulse:
                try:
                    yield
                except (PositionError, QueryError) as error:
                    # One that fails on the rows that it starts from would only meet them again.
                    if isinstance(error, QueryError) and not self._trigger.has_begun:
                        raise
                    cause = "its query failed" if isinstance(error, QueryError) else "it cannot go on where it was"
                    text = f"{cause} ({str(error).partition('; start from')[0]}), so it may have missed transitions"
                    # In an older copy of the stream, the rule's last row number would mean another row.
                    self._ledger.cursor.mark = self._ledger.cursor.mark if "retention" in str(error) else None
                    self._ledger.start_over("gap")
                    self._ledger.note_gap(f"{text}; it starts again from the rows that there are now")
                    self._ledger.flush()
                    raise ReconnectError(text) from None
        except (UnavailableError, WriteError) as error:
            raise ReconnectError(f"cannot record alerts: {error}") from None

    @property
    def _is_cut_off(self) -> bool:
        return monotonic() - self._untroubled_at > _PATIENCE_SECONDS

    def _tend(self) -> None:
        self._step()
        if self._trigger.trouble is None:
            self._untroubled_at = monotonic()
        cut_off = self._is_cut_off and f"cannot reach a source: {self._trigger.trouble}"
        is_slow = not self._trigger.has_begun and monotonic() - self._started_at > _LONGEST_START_SECONDS
        waiting = "it is still waiting for the rows to start from" if is_slow else None
        self._host.notify(cut_off or waiting or self._lanes.trouble)

    def _system_report(self, request: Report) -> dict[str, Any]:
        ledger = self._ledger
        own = {"LastFired": ledger.cursor.last_fired, "AlertsPerMinute": ledger.raised_in_last_minute}
        own |= {"Raised": len(ledger.raised), "Suppressed": ledger.cursor.suppressed}
        return super()._system_report(request) | {
            "rule": own | {"Undelivered": self._lanes.behind(ledger.cursor.count)}
        }
