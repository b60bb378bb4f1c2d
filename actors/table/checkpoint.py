"""A table's saved state, which spares it most of the log when it restarts. It is only a cache."""

import logging
from pathlib import Path

from tickplant.query.changes import COMPLETE, Piece
from tickplant.query.subscription import Subscription
from tickplant.query.table import Table
from tickplant.storage import framed
from tickplant.supervision.host import Host

# In rows. A record costs about as much to replay as this many of its rows do.
_WORK_PER_RECORD = 100
_LEAST_WORK = 2_000_000
_WORK_PER_ROW_SAVED = 4

log = logging.getLogger(__name__)


class Checkpoint:
    def __init__(self, path: Path, host: Host) -> None:
        self._path, self._host = path, host
        self._work = 0
        self._is_writing = False

    def restore(self, table: Table) -> bool:
        if not self._path.exists():
            return False
        with self._host.pulse:
            table.restore(Piece(*frame) for frame in framed.read_frames(self._path, framed.SNAPSHOT))
        return True

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def note_work(self, rows: int) -> None:
        self._work += rows + _WORK_PER_RECORD

    def begin_if_due(self, table: Table) -> None:
        if self._is_writing or self._work < max(_LEAST_WORK, _WORK_PER_ROW_SAVED * len(table)):
            return
        self._work = 0
        try:
            file = framed.FramedWriter(self._path, framed.SNAPSHOT)
        except OSError as error:
            log.warning("cannot write a checkpoint: %s", error)
            return
        self._is_writing = True
        self._write_page(table, table.subscribe_to_state(), file)

    def _write_page(self, table: Table, state: Subscription, file: framed.FramedWriter) -> None:
        """A page per turn, while the table goes on."""
        try:
            with self._host.pulse:
                piece = state.next_piece()
                assert piece is not None
                file.add(piece)
                if not piece.flags & COMPLETE:
                    self._host.reactor.soon(lambda: self._write_page(table, state, file))
                    return
                file.finish(durable=False)
        except OSError as error:
            log.warning("cannot write a checkpoint: %s", error)
            file.abandon()
        table.unsubscribe(state)
        self._is_writing = False
