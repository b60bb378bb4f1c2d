"""A rule's saved state: which alerts are raised, and what it holds of its inputs, both at one mark."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from tickplant.actors.alerts.ledger import Ledger
from tickplant.query.changes import Piece, Place
from tickplant.query.watching import Mark
from tickplant.storage import framed
from tickplant.storage.files import make_folder
from tickplant.tuples.errors import DamageError, ReconnectError

_LEAST_SECONDS_BETWEEN = 2.0
# So saving takes a small share of the rule's time, however much it holds.
_PAUSE_PER_SECOND_TAKEN = 30
_RAISED_PER_FRAME = 1000

log = logging.getLogger(__name__)


class Saved(NamedTuple):
    position: Place
    mark: Mark
    more: Any
    pieces: Iterable[Piece]


class StateFile:
    def __init__(self, path: Path, ledger: Ledger) -> None:
        self._path, self._ledger = path, ledger
        self._due = 0.0

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._due

    def load(self) -> Saved | None:
        """Brings the ledger up to date. Returns the rest, if it can still be used."""
        ledger, count, saved = self._ledger, 0, None
        try:
            frames = list(framed.read_frames(self._path, framed.SNAPSHOT)) if self._path.exists() else []
        except (DamageError, OSError) as error:
            log.warning("the saved state cannot be used: %s", error)
            frames = []
        if frames:
            head, count = frames[0], frames[0]["count"]
            rest = 1 + head["raised_frames"]
            ledger.raised = {key: (payload, quiet) for frame in frames[1:rest] for key, payload, quiet in frame}
            if head["epoch"] == ledger.cursor.epoch:
                saved = Saved(head["position"], head["mark"], head["more"], [Piece(*each) for each in frames[rest:]])
        ledger.catch_up(count)
        return saved

    def save(self, saved: Saved) -> None:
        """It is never ahead of LVAlerts. It is synced, since that stream does not keep its rows for ever."""
        started, ledger = monotonic(), self._ledger
        ledger.flush()
        head = {"count": ledger.cursor.count, "epoch": ledger.cursor.epoch, "position": saved.position}
        head |= {"mark": saved.mark, "more": saved.more, "raised_frames": -(-len(ledger.raised) // _RAISED_PER_FRAME)}
        try:
            make_folder(self._path.parent)
            file = framed.FramedWriter(self._path, framed.SNAPSHOT)
            try:
                for frames in ([head], self._raised_frames(), saved.pieces):
                    for frame in frames:
                        file.add(frame)
                file.finish(durable=True)
            finally:
                file.abandon()
        except OSError as error:
            raise ReconnectError(f"cannot save its state in {self._path.parent}: {error.strerror}") from None
        self._due = monotonic() + max(_LEAST_SECONDS_BETWEEN, _PAUSE_PER_SECOND_TAKEN * (monotonic() - started))

    def _raised_frames(self) -> Iterator[list[Any]]:
        entries = ((key, *rest) for key, rest in self._ledger.raised.items())
        return iter(lambda: list(islice(entries, _RAISED_PER_FRAME)), [])
