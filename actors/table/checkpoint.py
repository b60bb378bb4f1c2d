"""A table's saved state, which spares it most of the log when it restarts. It is only a cache."""

import logging
from collections.abc import Iterator
from pathlib import Path

from tickplant.query.changes import Piece
from tickplant.query.engine import Engine
from tickplant.storage import framed
from tickplant.storage.files import distrusting
from tickplant.supervision.host import Host
from tickplant.tuples.errors import QueryError

# In rows. A record costs about as much to replay as this many of its rows do.
WORK_PER_RECORD = 100
_LEAST_WORK = 2_000_000
# A checkpoint must spare several times its own cost, going by the table's rows and by the last one's size.
_WORK_PER_ROW = 4
_WORK_PER_BYTE = 0.1

log = logging.getLogger(__name__)


class Checkpoint:
    def __init__(self, path: Path, host: Host) -> None:
        self._path, self._host = path, host
        self._work_saved = self._size = 0
        self._is_writing = False

    def restore(self, engine: Engine) -> bool:
        if not self._path.exists():
            return False
        with self._host.pulse, distrusting(self._path):
            for frame in framed.read_frames(self._path, framed.SNAPSHOT):
                engine.restore(Piece(*frame))
        self._size = self._path.stat().st_size
        return True

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def begin_if_due(self, engine: Engine, work: int) -> None:
        """`work` is what this process has taken from its streams so far."""
        due = max(_LEAST_WORK, _WORK_PER_ROW * engine.rows_held, _WORK_PER_BYTE * self._size)
        if self._is_writing or work - self._work_saved < due:
            return
        self._work_saved = work
        try:
            file = framed.FramedWriter(self._path, framed.SNAPSHOT)
        except OSError as error:
            log.warning("cannot write a checkpoint: %s", error)
            return
        self._is_writing = True
        self._write_page(engine.save(), file)

    def _write_page(self, pieces: Iterator[Piece], file: framed.FramedWriter) -> None:
        """A page per turn, while the table goes on."""
        try:
            with self._host.pulse:
                if (piece := next(pieces, None)) is not None:
                    file.add(piece)
                    self._host.reactor.soon(lambda: self._write_page(pieces, file))
                    return
                file.finish(durable=False)
                self._size = self._path.stat().st_size
        except (OSError, QueryError) as error:
            log.warning("cannot write a checkpoint: %s", error)
            file.abandon()
        self._is_writing = False
