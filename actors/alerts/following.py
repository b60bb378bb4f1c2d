"""Rules that follow one stream, and see every write to it."""

from time import monotonic, time_ns

from tickplant.actors.alerts.saving import Saved
from tickplant.actors.alerts.transitions import Transitions, recipe_of
from tickplant.actors.alerts.trigger import Surroundings, Trigger
from tickplant.actors.table.feeds import StreamFeed
from tickplant.client.answers import item_to_piece
from tickplant.query.changes import COMPLETE, Piece, Place
from tickplant.query.compiling import new_engine
from tickplant.query.plain import PlainEngine
from tickplant.query.reshaping import reshape_saved
from tickplant.query.watching import DerivedWatch, Mark, Sieve, TableWatch, Watch
from tickplant.transport.follower import Follower
from tickplant.transport.link import Link
from tickplant.tuples.column import Column
from tickplant.tuples.errors import QueryError, ReconnectError

_SECONDS_PER_STEP = 0.02
# A stream that is out of reach for longer than this is silent. One that is only restarting is back well within it.
_SILENT_AFTER_SECONDS = 1.0


class _Following(Trigger):
    def __init__(self, around: Surroundings) -> None:
        self._around, self._ledger, self._recipe = around, around.ledger, recipe_of(around.rule)
        actor, identity, _ = around.rule.inputs[0]
        link = Link(around.host.reactor, around.host.url, actor)
        self._feed = StreamFeed(link, identity, self._recipe.relations[0], self._append, {}, around.wake)
        self._saved_at: object = None
        self.has_begun = False

    def _append(self, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        raise NotImplementedError

    def _on_message(self, position: Place) -> None:
        raise NotImplementedError

    def _state(self, position: Place) -> Saved:
        raise NotImplementedError

    def step(self) -> None:
        feed, deadline = self._feed, monotonic() + _SECONDS_PER_STEP
        while feed.follower.has_news and monotonic() < deadline:
            feed.take()
            if feed.position is not None:
                self._on_message(feed.position)
                self._around.host.pulse.set_row(feed.position[0][3])
        if feed.follower.has_news:
            self._around.wake()
        self.trouble = feed.trouble and feed.trouble[0]

    def save(self, only_if_due: bool) -> None:
        position = self._feed.position
        if self.has_begun and position is not None and (not only_if_due or self._is_worth_saving(position)):
            self._around.file.save(self._state(position))
            self._saved_at = position, self._ledger.cursor.count

    def _is_worth_saving(self, position: Place) -> bool:
        return self._around.file.is_due and self._saved_at != (position, self._ledger.cursor.count)


class EventTrigger(_Following):
    """Each row that passes is an event, which raises and never clears."""

    def __init__(self, around: Surroundings, saved: Saved | None) -> None:
        super().__init__(around)
        self._feed.ignores_truncation = True
        self._sieve, cursor = Sieve(self._recipe), around.ledger.cursor
        self._first_unseen = cursor.mark[0] if cursor.mark else 0
        self.has_begun = saved is not None
        takes_history = cursor.must_start == "new" and around.rule.takes_history
        if takes_history:
            around.ledger.live_since = 0
        if saved is None and not takes_history and not (cursor.must_start == "gap" and cursor.mark):
            self._feed.begin_at_end()
        else:
            self._feed.begin(saved.position if saved else ())

    def _on_message(self, position: Place) -> None:
        if not self.has_begun:
            self.has_begun, ledger = True, self._ledger
            ledger.clear_all()
            self.save(only_if_due=False)
            ledger.cursor.mark, ledger.cursor.must_start = (max(self._first_unseen, position[0][3]), 0, False), None
            ledger.flush(even_if_empty=True)

    def _append(self, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        ledger, size = self._ledger, columns[0].size
        try:
            rows = self._sieve.passing(columns, first_row)
        except QueryError as error:
            if size > 1:
                for start, stop in ((0, size // 2), (size // 2, size)):
                    self._append([each.slice(start, stop) for each in columns], first_row + start, commit_time, False)
            elif first_row >= self._first_unseen:
                ledger.cursor.mark = first_row + 1, 0, False
                ledger.note_gap(f"its query failed on row {first_row}: {error}")
            return
        for match in ledger.matches(rows) if rows else ():
            if match.row is not None and match.row >= self._first_unseen:
                ledger.cursor.mark = match.row + 1, 0, False
                ledger.fire(match, commit_time)

    def _state(self, position: Place) -> Saved:
        return Saved(position, (position[0][3], 0, False), None, [])


class StateTrigger(_Following):
    """Starts from its saved state, or else from its table's rows or its stream's history, none of which it reports."""

    def __init__(self, around: Surroundings, saved: Saved | None) -> None:
        super().__init__(around)
        self._watch = self._new_watch()
        self._transitions = Transitions(around.ledger, self._watch)
        self._asked_at, self._barrier, self._is_asking = time_ns(), 0, False
        self._has_caught_up, self._reached_at = False, monotonic()
        self._snapshot: tuple[Link, Follower, list[Piece]] | None = None
        if saved is not None:
            self._resume(saved)
        elif (table := around.rule.table) is not None:
            follower = Follower(lambda: {"state": True, "once": True}, around.wake)
            self._snapshot = Link(around.host.reactor, around.host.url, table["actor"]), follower, []
            self._snapshot[0].begin(follower, None)
        else:
            self._follow(())

    @property
    def is_timed(self) -> bool:
        return self._watch.needs_clock

    def step(self) -> None:
        if self._snapshot is not None:
            self._take_snapshot(*self._snapshot)
            return
        super().step()
        if self._feed.link.is_open:
            self._reached_at = monotonic()
        elif self._has_caught_up and monotonic() - self._reached_at > _SILENT_AFTER_SECONDS:
            self._watch.advance(time_ns())
        if not self._is_asking and self.is_timed and time_ns() - self._asked_at >= _SECONDS_PER_STEP * 1e9:
            self._ask_barrier()

    def _new_watch(self) -> Watch:
        relations, table = self._recipe.relations, self._around.rule.table
        if table is None and relations[0].is_append_only:
            return DerivedWatch(self._recipe)
        engine = PlainEngine(relations[0]) if table is None else new_engine(relations, table["settings"], 0)
        assert isinstance(engine, PlainEngine)
        return TableWatch(self._recipe, engine)

    def _take_snapshot(self, link: Link, follower: Follower, pieces: list[Piece]) -> None:
        self.trouble = None if link.is_open else link.trouble
        while (item := follower.take()) is not None:
            if item[0][0] == "welcome":
                pieces.clear()
                if item[0][1]["table"] != (self._around.rule.table or {})["identity"]:
                    raise ReconnectError(f"{link.target} has been defined anew")
            elif item[0][0] == "data":
                pieces.append(piece := item_to_piece(*item))
                if piece.flags & COMPLETE:
                    link.close()
                    self._snapshot, self._watch.row = None, piece.position[0][3]
                    self._watch.restore(pieces, None)
                    self._watch.advance(self._asked_at)
                    self._follow(piece.position)
                    self._begin()
                    return

    def _resume(self, saved: Saved) -> None:
        watch, cursor = self._watch, self._ledger.cursor
        pieces, relations = saved.pieces, list(self._recipe.relations)
        if isinstance(watch, TableWatch):  # Its stream may have gained fields since.
            pieces = reshape_saved(list(pieces), relations, {0: relations[0].layout.fields[:-1]})
        watch.restore(pieces, saved.more)
        watch.row, self.has_begun = saved.mark[0], True
        self._transitions.resume_at(max(saved.mark, cursor.mark or saved.mark))
        watch.advance(saved.mark[1])
        self._follow(saved.position)

    def _follow(self, position: Place) -> None:
        self._feed.begin(position)
        self._ask_barrier()

    def _ask_barrier(self) -> None:
        """The clock may pass a time only once every row stored by then is in, or a backlog would look like silence."""
        self._asked_at, self._barrier = time_ns(), self._feed.follower.ask_barrier()
        self._is_asking = True

    def _append(self, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        self._watch.append(columns, first_row, commit_time, is_delete)

    def _on_message(self, position: Place) -> None:
        if self._is_asking and self._feed.follower.barriers_passed >= self._barrier:
            self._is_asking, self._has_caught_up, self._watch.row = False, True, position[0][3]
            if self.has_begun and self._asked_at > self._ledger.live_since > self._watch.now:
                # What fell due while the rule was down is thereby late.
                self._watch.advance(self._ledger.live_since - 1)
            self._watch.advance(self._asked_at)
            if not self.has_begun:
                self._begin()

    def _begin(self) -> None:
        self.has_begun = True
        self.save(only_if_due=False)
        self._transitions.begin()

    def _state(self, position: Place) -> Saved:
        pieces, more = self._watch.save(position)
        mark: Mark = (position[0][3], self._watch.now, True)
        return Saved(position, mark, more, pieces)
