"""Rules on joins and on derived and system tables, which see their inputs as a derived table does."""

from functools import partial
from time import time_ns

from tickplant.actors.alerts.saving import Saved
from tickplant.actors.alerts.transitions import Transitions, recipe_of
from tickplant.actors.alerts.trigger import Surroundings, Trigger
from tickplant.actors.table.feeds import Feed, StreamFeed, TableFeed
from tickplant.actors.table.upstream import Upstream
from tickplant.query.watching import DerivedWatch
from tickplant.transport.link import Link


class NettedTrigger(Trigger):
    def __init__(self, around: Surroundings, saved: Saved | None) -> None:
        self._around, self._watch = around, DerivedWatch(recipe := recipe_of(around.rule))
        self._transitions = Transitions(around.ledger, self._watch)
        self._watch.restore(saved.pieces if saved else [], None)
        self._saved_at: object = None
        self.has_begun = False
        feeds: list[Feed] = []
        engine = self._watch.engine
        for at, ((actor, identity, _), relation) in enumerate(zip(around.rule.inputs, recipe.relations, strict=True)):
            link = Link(around.host.reactor, around.host.url, actor)
            if relation.is_stream:
                feeds.append(StreamFeed(link, identity, relation, partial(engine.append, at), {}, around.wake))
            else:
                feeds.append(TableFeed(link, identity, partial(engine.receive, at), around.wake, relation))
        self._holds_streams = any(each.is_stream for each in recipe.relations)
        self._upstream = Upstream(feeds)
        for feed in feeds:
            feed.begin(saved.position if saved else ())

    @property
    def is_timed(self) -> bool:
        return self._watch.needs_clock

    def step(self) -> None:
        upstream = self._upstream
        if upstream.take():
            self._around.wake()
        self.trouble = upstream.trouble and upstream.trouble[0]
        if (position := upstream.position) is None or upstream.is_catching_up:
            return
        if upstream.is_dirty or self.is_timed:
            self._watch.advance(time_ns())
            upstream.note_commit()
            self._around.host.pulse.set_row(sum(each[3] for each in position))
        if not self.has_begun:
            self.has_begun = True
            self.save(only_if_due=False)
            self._transitions.begin()

    def save(self, only_if_due: bool) -> None:
        position, file = self._upstream.position, self._around.file
        if not self.has_begun or position is None or self._upstream.is_dirty:
            return
        state = self._holds_streams and position, self._around.ledger.cursor.count
        if not only_if_due or (file.is_due and state != self._saved_at):
            file.save(Saved(position, (0, self._watch.now, True), None, self._watch.save(position)[0]))
            self._saved_at = state
