"""What a pair does to its target besides appending rows: creating it, migrating it, and finding where to cut it."""

from __future__ import annotations

import logging

from tickplant.actors.replication.cursor import Cursor
from tickplant.actors.replication.ends import ANEW, End
from tickplant.actors.replication.errands import Errands, Steps
from tickplant.client.standing import Standing
from tickplant.client.track import Track
from tickplant.project.specs import settings_of
from tickplant.supervision import host
from tickplant.transport.guard import holder_of
from tickplant.transport.lease import RENEW_SECONDS, Lease
from tickplant.transport.link import speaker
from tickplant.tuples.errors import DefinitionError, HaltError, LockedError, NotFoundError
from tickplant.tuples.schema import Schema

log = logging.getLogger(__name__)


class Target:
    def __init__(self, errands: Errands, end: End) -> None:
        self._errands, self.end = errands, end

    def find_or_create(self, schema: Schema) -> Steps[Standing]:
        try:
            return (yield from self._errands.standing(self.end.url, self.end.stream))
        except NotFoundError:
            log.info("creating %s", self.end)
            yield from self._errands.call(
                self.end.url, "create_stream", name=self.end.stream, settings=settings_of(schema)
            )
            return (yield from self._errands.standing(self.end.url, self.end.stream))

    def make_hold(self, wanted: Schema, reload_mode: str) -> Steps[None]:
        """Afterwards the target's schema holds this one."""
        standing = yield from self._errands.standing(self.end.url, self.end.stream)
        try:
            joined = standing.schema.joined_with(wanted)
        except DefinitionError as error:
            raise HaltError(f"the target cannot hold the source's rows: {error}. {ANEW}") from None
        if not (lacks := lacking(standing.schema, joined)):
            return
        if reload_mode != "allow":
            raise HaltError(
                f"the source's schema has changed, or differs: the target lacks {', '.join(lacks[:10])}, and the "
                f"reload mode is {reload_mode}. Alter the target to match, or choose allow; then start the pair"
            )
        log.info("migrating %s, which lacks %s", self.end, ", ".join(lacks))
        try:
            yield from self._alter_under_lock(joined)
        except (LockedError, DefinitionError) as error:
            raise HaltError(
                f"the target's schema cannot be migrated to take {', '.join(lacks[:10])}: {error}"
            ) from None

    def wait_out_own_lock(self) -> Steps[None]:
        """An earlier run of this pair may have died with it, which is no reason to stop."""
        errands, url, stream = self._errands, self.end.url, self.end.stream
        while (token := (yield from errands.standing(url, stream)).lock) and _is_own(token):
            errands.trouble = "waiting: the write lock that it took before it was restarted has yet to lapse"
            yield from errands.pause(RENEW_SECONDS)
        errands.trouble = None

    def row_for(self, source_row: int) -> Steps[int]:
        """The target's first row that came from this row of the source, or from a later one."""
        standing = yield from self._errands.standing(self.end.url, self.end.stream)
        low, high = standing.first_row, standing.end.row
        while low < high:
            middle = (low + high) // 2
            copied_until = yield from self._cursor_from(middle)
            if copied_until is None or copied_until > source_row:
                high = middle
            else:
                low = middle + 1
        # Rows that retention has removed may be among them, and only the stream knows whether a table holds those.
        return low if low > standing.first_row else 0

    def _cursor_from(self, row: int) -> Steps[int | None]:
        """Where in the source the first record that is left from this row on ends."""
        track = Track(row, {"once": True}, self._errands.wake)
        with self._errands.link(self.end.url, f"stream/{self.end.stream}", track.follower):
            while not track.has_ended:
                if taken := (yield from self._errands.until(track.take)):
                    return cursor.row if (cursor := Cursor.of_record(taken[0].meta)) else None
        return None

    def _alter_under_lock(self, schema: Schema) -> Steps[None]:
        errands, url, stream = self._errands, self.end.url, self.end.stream
        yield from self.wait_out_own_lock()
        lease = Lease(errands.wake)
        renewing = host.current().reactor.every(RENEW_SECONDS, lease.renew)
        try:
            with errands.link(url, f"stream/{stream}", lease):
                yield from errands.until(lambda: lease.error or lease.is_granted or None)
                if lease.error is not None:
                    raise lease.error
                yield from errands.call(url, "alter_stream", name=stream, settings=settings_of(schema))
                lease.release()
                yield from errands.until(lambda: lease.error or lease.has_ended or None)
        finally:
            renewing.cancel()


def _is_own(lock_token: bytes) -> bool:
    return holder_of(lock_token).rpartition(": ")[2] == speaker()[:100]


def holds(has: Schema, wanted: Schema) -> bool:
    try:
        return not lacking(has, has.joined_with(wanted))
    except DefinitionError:
        return False


def lacking(has: Schema, joined: Schema) -> list[str]:
    """The classes and fields that the one would have to gain or widen."""
    fields = {each.name: each.fields for each in has.classes}
    return [
        *(f"the class {each.name}" for each in joined.classes if each.name not in fields),
        *dict.fromkeys(
            f"the field {field}"
            for each in joined.classes
            for field in each.fields
            if field not in fields.get(each.name, (field,))
        ),
    ]
