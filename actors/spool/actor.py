"""A spool that a node runs."""

import logging
from contextlib import suppress
from time import sleep
from typing import Any

from tickplant.actors.spool.pace import Pace, check_none_held, describe_held
from tickplant.actors.spool.preview import preview
from tickplant.actors.spool.publisher import Publisher, Turn
from tickplant.actors.spool.redelivery import redeliver
from tickplant.client.plant import Plant
from tickplant.project.spool.settings import SpoolSpec
from tickplant.supervision.actor import ProcessActor
from tickplant.tuples.errors import ActorError, Error

log = logging.getLogger(__name__)


class SpoolActor(ProcessActor):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self._spec, self._plant = SpoolSpec(**settings), Plant(self._host.url)
        self._publisher, self._pace = Publisher(self._plant, self._spec), Pace(self._spec)
        self._warning: str | None = None

    def on_start(self) -> None:
        # Whoever made the spool is told that it runs only after this, so `start = now` leaves out nothing of theirs.
        with suppress(Error, OSError), self._host.pulse:  # The first turn meets the same, and reports it.
            self._publisher.place_newcomers()
        self._host.reactor.soon(self._run_once if self._spec.once else self._step)

    def on_suspend(self) -> None:
        pass

    def run(self) -> list[dict[str, Any]]:
        if self._host.is_suspended:
            raise ActorError(f"{self._host.name} is suspended; resume it first")
        pace, deliveries = Pace(self._spec), []
        with self._host.pulse:
            while True:
                is_over = pace.after(turn := self._take_turn())
                deliveries += [each._asdict() for each in turn.deliveries]
                if is_over:
                    self._show(turn)
                    check_none_held(turn)
                    return deliveries
                sleep(0 if turn.has_more else min(pace.wait, 0.2))

    def redeliver(self, subscriber: str, start: Any, from_time: Any) -> None:
        with self._host.pulse:
            redeliver(self._plant, self._spec, subscriber, start, from_time)

    def preview(self, subscriber: str | None) -> list[dict[str, Any]]:
        with self._host.pulse:
            return preview(self._plant, self._spec, subscriber)

    def _run_once(self) -> None:
        if not self._host.hold(self._run_once):
            self.run()
            self.stop()

    def _step(self) -> None:
        if self._host.hold(self._step):
            return
        if not self._pace.wait:
            try:
                with self._host.pulse:
                    self._pace.after(turn := self._take_turn())
                self._show(turn)
            except (Error, OSError) as error:
                self._pace.after_failure()
                self._host.notify(f"nothing can be published: {error}")
        self._host.reactor.after(self._pace.wait, self._step)

    def _take_turn(self) -> Turn:
        turn = self._publisher.take_turn()
        self._host.pulse.set_row(turn.row - turn.lag)
        self._host.pulse.set_lag(turn.lag)
        for self._warning in turn.warnings:
            log.warning("%s", self._warning)
        return turn

    def _show(self, turn: Turn) -> None:
        self._host.notify(describe_held(turn.held).replace("\n", ". ")[:2000] or self._warning)
