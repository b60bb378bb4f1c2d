"""The work of a spool, a turn at a time. The command and the node's actor both run this."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import pyarrow as pa

from tickplant.actors.spool.copies import CopiedSource
from tickplant.actors.spool.logs import Log, LogSource
from tickplant.actors.spool.outbox import (
    FULL,
    HIGH,
    LOW,
    NOTICES,
    PRIVATE,
    Delivery,
    Mark,
    Outbox,
    State,
    private_folder,
    read_state,
)
from tickplant.actors.spool.pages import Calendar, Page
from tickplant.actors.spool.routing import Router
from tickplant.actors.spool.sources import Notice, Source, Unusable
from tickplant.actors.spool.watch import Watch
from tickplant.client.plant import Plant
from tickplant.project.spool.mapping import mapping_of
from tickplant.project.spool.settings import BEGINNING, NOW, SpoolSpec
from tickplant.project.spool.subscriptions import Subscription, subscribers_in
from tickplant.storage.files import lock_folder, make_folder
from tickplant.tuples.errors import DamageError, DefinitionError, Error, PositionError, UnavailableError

log = logging.getLogger(__name__)


@dataclass
class Turn:
    deliveries: list[Delivery] = field(default_factory=list)
    # Why each subscriber that is held back is.
    held: dict[str, str] = field(default_factory=dict)
    # Those whose files have only just changed.
    settling: list[str] = field(default_factory=list)
    # Of what lines could not carry.
    warnings: list[str] = field(default_factory=list)
    has_more: bool = False
    # The source's end, and by how many rows the hindmost subscriber is short of it.
    row: int = 0
    lag: int = 0


class Publisher:
    def __init__(self, plant: Plant, spec: SpoolSpec) -> None:
        self._plant, self._spec, self._spool = plant, spec, Path(spec.spool)
        self._watch, self._calendar = Watch(Path(spec.config), spec.settle), Calendar(spec.tz, spec.intraday)
        self._router = Router({})
        self._outboxes: dict[str, Outbox] = {}
        self._copied: CopiedSource | None = None
        self._turn, self._today = Turn(), ""
        self._has_warned_of_midnight = spec.tz == "UTC"
        try:
            make_folder(self._spool / PRIVATE)
            self._lock = lock_folder(self._spool / PRIVATE, wait=False)
        except BlockingIOError:
            raise UnavailableError(
                f"another publisher is writing to {self._spool}; stop it, or choose another spool folder"
            ) from None
        except OSError as error:
            raise DefinitionError(f"the spool folder cannot be used: {_reason(error)}") from None

    def close(self) -> None:
        os.close(self._lock)

    def place_newcomers(self) -> None:
        """So that `now` is when the spool starts, and not when its schedule first falls due."""
        if self._spec.start == NOW:
            names = subscribers_in(Path(self._spec.config))
            if new := [name for name in names if not private_folder(self._spool, name).exists()]:
                source = self._look()
                for name in new:
                    self._place(Outbox(self._spool, name), source, None)

    def take_turn(self) -> Turn:
        """Commits once for each subscriber who is behind. An error that it raises holds back all of them."""
        self._today = self._spec.today or self._calendar.today().isoformat()
        names = subscribers_in(Path(self._spec.config))
        source = self._look()
        turn = self._turn = Turn(row=source.end.row)
        self._watch.keep_only(names)
        self._outboxes = {name: self._outboxes[name] for name in names if name in self._outboxes}
        ready = {name: found for name in names if (found := self._prepare(name, source)) is not None}
        cohorts: dict[Mark, list[Outbox]] = {}
        for name in ready:
            cohorts.setdefault(_state(self._outboxes[name]).mark, []).append(self._outboxes[name])
        if any(self._router.subscriptions.get(name) is not found for name, found in ready.items()):
            for name, found in ready.items():
                for warning in found.warnings if self._router.subscriptions.get(name) is not found else ():
                    log.warning("%s", warning)
            self._router = Router(ready)
        for mark in sorted(cohorts, key=lambda each: -each.row):
            if mark != source.end:
                self._publish(source, mark, cohorts[mark])
        for name in [*turn.held, *turn.settling]:
            self._note_holding(name)
        for name in ready.keys() - {*turn.held, *turn.settling}:
            self._note_catching_up(self._outboxes[name], source.end)
        self._take_stock(names, source)
        turn.warnings += self._router.take_doubts()
        return turn

    def _look(self) -> Source:
        mapping = mapping_of(self._spec, self._plant.describe)
        if mapping.stream is None:
            if self._copied is None or self._copied.mapping != mapping:
                self._copied = CopiedSource(self._plant, mapping, self._spool)
            self._copied.look()
            return self._copied
        end = (stream := Log(self._plant.url, mapping.stream, self._plant._timeout)).place(NOW)
        # Only fields that were asked for after the end are sure to be as wide as those of every row before it.
        if mapping_of(self._spec, self._plant.describe) != mapping:
            return self._look()
        return LogSource(stream, mapping, end)

    def _prepare(self, name: str, source: Source) -> Subscription | None:
        """A subscriber gets its position even if its files are bad, and so misses nothing from then on."""
        try:
            outbox = self._outboxes.get(name) or Outbox(self._spool, name)
            if (request := outbox.request()) is not None or outbox.state is None:
                self._place(outbox, source, request)
            if name not in self._outboxes:
                self._turn.deliveries += outbox.recover()
                self._outboxes[name] = outbox
            if (subscription := self._watch.subscription(name)) is None:
                self._turn.settling.append(name)
            return subscription
        except OSError as error:
            self._hold(name, error)
        except (DamageError, DefinitionError, PositionError) as error:
            self._turn.held[name] = str(error)
        return None

    def _place(self, outbox: Outbox, source: Source, request: dict[str, str] | None) -> None:
        mark = source.find(start := self._spec.start if request is None else request["start"])
        state = replace(outbox.state or State(mark), mark=mark, request=(request and request["id"]) or None)
        where = (
            f"row {mark.row}" if mark.copy is None else "all that there is" if start == BEGINNING else "what changes"
        )
        news = f"{outbox.name} {'is new, and starts' if request is None else 'starts again'} with {where}"
        if start == BEGINNING and mark.copy is None and mark.row:
            self._turn.warnings.append(f"{news}, since retention has removed the rows before it")
        else:
            log.info("%s", news)
        outbox.save(state)

    def _publish(self, source: Source, since: Mark, outboxes: list[Outbox]) -> None:
        turn, unusable = self._turn, 0
        try:
            for item in source.changes(since):
                if isinstance(item, Mark):
                    self._commit(outboxes, item, source.end)
                elif isinstance(item, Unusable):
                    unusable += item.rows
                elif isinstance(item, Notice):
                    self._tell(outboxes, item)
                elif len(item):
                    self._write(outboxes, item)
                if not outboxes:
                    break
        except PositionError as error:
            cause = str(error).partition("; start from")[0].partition(". Start again")[0]
            turn.held |= {each.name: f"{cause}; say where it goes on, with redeliver" for each in outboxes}
        except DamageError as error:
            turn.held |= {each.name: str(error) for each in outboxes}
        finally:
            for outbox in outboxes:
                with suppress(OSError):
                    outbox.abandon()
        if unusable:
            turn.warnings.append(f"left out for lack of a relation, a column or a date: {unusable:,} of the rows")

    def _write(self, outboxes: list[Outbox], facts: pa.RecordBatch) -> None:
        page = Page(facts, self._calendar)
        slots = self._router.slots(page.relations)
        for outbox in list(outboxes):
            rows, widths = self._router.route(outbox.name, slots, page.columns)
            if not len(rows):
                continue
            today = date.fromisoformat(min(_state(outbox).held_on or self._today, self._today))
            ages = today.toordinal() - page.days[rows]
            try:
                for band, own in ((FULL, rows), (HIGH, rows[ages <= widths[:, 1]]), (LOW, rows[ages <= widths[:, 0]])):
                    if len(own):
                        outbox.add(band, page.text(own), len(own))
            except OSError as error:
                self._drop(outboxes, outbox, error)
            if not self._has_warned_of_midnight and page.may_have_mistaken_a_time_for_a_day:
                self._has_warned_of_midnight = True
                log.warning("some facts have times, and those at midnight are taken as daily; if none is, set intraday")

    def _tell(self, outboxes: list[Outbox], notice: Notice) -> None:
        self._turn.warnings.append(f"{notice.text}; see the notices of {', '.join(each.name for each in outboxes)}")
        for outbox in list(outboxes):
            later = ", ".join(f"{band}/{outbox.next_file(band)}" for band in (FULL, HIGH, LOW))
            try:
                outbox.add(NOTICES, f"{notice.text}.\nThe first files after it are {later}.\n".encode(), 2)
            except OSError as error:
                self._drop(outboxes, outbox, error)

    def _commit(self, outboxes: list[Outbox], mark: Mark, end: Mark) -> None:
        for outbox in list(outboxes):
            if not self._watch.is_unchanged(outbox.name):
                self._turn.settling.append(outbox.name)
                continue
            try:
                self._turn.deliveries += outbox.commit(replace(_state(outbox), mark=mark))
                self._turn.has_more |= mark != end
            except OSError as error:
                self._drop(outboxes, outbox, error)

    def _drop(self, outboxes: list[Outbox], outbox: Outbox, error: OSError) -> None:
        outboxes.remove(outbox)
        with suppress(OSError):
            outbox.abandon()
        self._hold(outbox.name, error)

    def _hold(self, name: str, error: OSError) -> None:
        self._outboxes.pop(name, None)
        self._turn.held[name] = f"its files cannot be written: {_reason(error)}"

    def _note_holding(self, name: str) -> None:
        try:
            outbox = self._outboxes.get(name) or Outbox(self._spool, name)
            if outbox.state is not None and outbox.state.held_on is None:
                outbox.save(replace(outbox.state, held_on=self._today))
        except (OSError, Error):
            self._outboxes.pop(name, None)

    def _note_catching_up(self, outbox: Outbox, end: Mark) -> None:
        if _state(outbox).held_on is not None and _state(outbox).mark == end:
            try:
                outbox.save(replace(_state(outbox), held_on=None))
            except OSError as error:
                self._hold(outbox.name, error)

    def _take_stock(self, names: list[str], source: Source) -> None:
        """A subscriber who has left the config keeps its copy, since it may come back."""
        states = {name: outbox.state for name, outbox in self._outboxes.items()}
        with suppress(OSError, Error):
            for name in set(os.listdir(private_folder(self._spool))) - states.keys():
                states[name] = read_state(private_folder(self._spool, name))
            if isinstance(source, CopiedSource):
                source.keep_only({state.mark.copy for state in states.values() if state})
        rows = [state.mark.row for name in names if (state := states.get(name))]
        self._turn.lag = max(source.end.row - min(rows, default=source.end.row), 0)


def _state(outbox: Outbox) -> State:
    assert outbox.state is not None
    return outbox.state


def _reason(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
