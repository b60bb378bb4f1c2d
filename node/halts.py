"""The actors of a job that have stopped for good reason, and that a restart of the node must not start."""

import json
import logging
from pathlib import Path

from tickplant.node.catalogue import Catalogue
from tickplant.storage.files import make_folder, too_new, write_whole
from tickplant.tuples.errors import DamageError

MEMBER_SEPARATOR = ":"

_FORMAT = 1

log = logging.getLogger(__name__)


def read_halts(path: Path) -> dict[str, str | None]:
    stored = json.loads(path.read_bytes())
    if stored["format"] != _FORMAT:
        raise too_new(path, f"format version {stored['format']}")
    return dict(stored["halted"])


class Halts:
    """They are in the job's own file. The reason is None for an actor that has finished its work."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def of(self, actor: str) -> dict[str, str | None]:
        """By actor, those of this actor's job."""
        if (path := self._path(actor)) is None or not path.exists():
            return {}
        try:
            return read_halts(path)
        except DamageError as error:
            return {actor: str(error)}
        except (ValueError, LookupError, TypeError):
            return {actor: f"{path} is damaged, so it is not known whether this had stopped; start it if it should run"}

    def add(self, actor: str, reason: str | None) -> None:
        self._store(actor, self.of(actor) | {actor: reason})

    def clear(self, actor: str) -> None:
        if actor in (halted := self.of(actor)):
            self._store(actor, {name: reason for name, reason in halted.items() if name != actor})

    def _store(self, actor: str, halted: dict[str, str | None]) -> None:
        if (path := self._path(actor)) is not None:
            try:
                make_folder(path.parent)
                write_whole(path, json.dumps({"format": _FORMAT, "halted": halted}, indent=1).encode())
            except OSError as error:
                log.warning("cannot note in %s whether %s has stopped: %s", path, actor, error.strerror)

    def _path(self, actor: str) -> Path | None:
        job = self._catalogue.jobs.get(actor.partition(MEMBER_SEPARATOR)[0])
        # Other kinds of job have their own use for the file.
        return self._catalogue.state_path(job) if job is not None and job.kind == "replication" else None
