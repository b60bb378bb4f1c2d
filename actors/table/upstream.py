"""All of a table's inputs together: which to read next, and when they make a state that may be shown."""

from collections.abc import Callable
from itertools import count, permutations

from tickplant.actors.table.feeds import Feed
from tickplant.query.changes import Place
from tickplant.tuples.errors import Error

# More than this at once would keep subscribers waiting. Less would conflate less when the table is behind.
_BYTES_PER_COMMIT = 2 << 20


class Upstream:
    """Inputs that come from one stream are shown only at one position in it. The one that is ahead waits."""

    def __init__(self, feeds: list[Feed], find_laggard: Callable[[], int] | None = None) -> None:
        self.feeds = feeds
        # Whether the table holds the rows of some position, however old.
        self.has_state = False
        # Whether the engine has been given anything since its last commit.
        self.is_dirty = False
        self.barriers_passed = 0
        # What has ended a single query, for its readers.
        self.failure: Error | None = None
        # Why the table itself takes nothing.
        self.own_trouble: tuple[str, bool] | None = None
        self._uncommitted_bytes = 0
        self._find_laggard = find_laggard
        self._share_a_stream = False
        # They take turns, so that a busy feed cannot keep the others out.
        self._last_turn, self._turns = dict.fromkeys(feeds, 0), count(1)
        self.ask_barrier()

    @property
    def trouble(self) -> tuple[str, bool] | None:
        return self.own_trouble or next(filter(None, (feed.trouble for feed in self.feeds)), None)

    @property
    def is_catching_up(self) -> bool:
        """Whether some input has yet to give all that it had when this process started."""
        return not self.barriers_passed and not all(feed.follower.barriers_passed for feed in self.feeds)

    def ask_barrier(self) -> int:
        """Once `barriers_passed` reaches this number, the table holds all that was acknowledged before now."""
        return min([feed.follower.ask_barrier() for feed in self.feeds])

    def take(self) -> bool:
        """Gives the engine a commit's worth. Says whether more is waiting."""
        weight = 0
        while (feed := self._next_feed()) is not None:
            if weight >= _BYTES_PER_COMMIT or (weight and self._share_a_stream and self._is_good_to_stop()):
                return True
            weight += (taken := feed.take())
            self._uncommitted_bytes += taken
            self.is_dirty, self._last_turn[feed] = True, next(self._turns)
        return False

    @property
    def position(self) -> Place | None:
        """None while the inputs do not make a state that may be shown."""
        if len(self.feeds) == 1:
            return self.feeds[0].position
        if any(feed.position is None for feed in self.feeds) or self._ahead():
            return None
        by_stream = {each[0]: tuple(each) for feed in self.feeds for each in feed.position or ()}
        return tuple(by_stream[identity] for identity in sorted(by_stream))

    def note_commit(self) -> None:
        self.has_state, self.is_dirty, self._uncommitted_bytes = True, False, 0
        self.barriers_passed = min([feed.follower.barriers_passed for feed in self.feeds])

    def _is_good_to_stop(self) -> bool:
        """Inputs that are in step may not be so again for a while, unless all have more waiting."""
        is_behind = self._uncommitted_bytes < _BYTES_PER_COMMIT and all(feed.follower.has_news for feed in self.feeds)
        return not is_behind and self.position is not None

    def _next_feed(self) -> Feed | None:
        feeds = self.feeds
        if len(feeds) > 1:
            pairs = self._ahead()
            waiting = {ahead for ahead, _ in pairs} - {behind for _, behind in pairs}
            feeds = [feed for feed in feeds if feed not in waiting or not feed.follower.barriers_passed]
            feeds.sort(key=self._last_turn.__getitem__)
            if self._find_laggard is not None and not self._share_a_stream:
                # Histories are read side by side in time, or the one that is ahead would fill the memory.
                laggard = self.feeds[self._find_laggard()]
                if laggard.follower.has_news or not laggard.follower.barriers_passed:
                    feeds = [laggard]
            elif behind := [feed for feed in self.feeds[1:] if not feed.follower.barriers_passed]:
                # The left's history comes last, so that its rows are joined once and need no repair.
                feeds = behind
        for feed in feeds:
            if feed.follower.has_news:
                return feed
        return None

    def _ahead(self) -> list[tuple[Feed, Feed]]:
        """Each pair of which the first has come further in a stream that they share."""
        found = []
        for one, other in permutations(self.feeds, 2):
            theirs = {each[0]: tuple(each[2:]) for each in other.position or ()}
            shared = [(tuple(each[2:]), theirs[each[0]]) for each in one.position or () if each[0] in theirs]
            self._share_a_stream |= bool(shared)
            if any(mine > their for mine, their in shared):
                found.append((one, other))
        return found
