"""A data folder as it was at one moment, held open while its node runs on. The node need not know."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from time import sleep, time_ns

from tickplant.node.catalogue import Catalogue
from tickplant.storage.copying import HeldFile, HeldLog
from tickplant.storage.files import damage
from tickplant.tuples.errors import DamageError, UnavailableError

CATALOGUE = "catalogue.json"

_ATTEMPTS = 50
_PAUSE_SECONDS = 0.02
# Each of these is replaced whole, and never changed in place.
_BESIDE_A_LOG = ("*.base", "*.reach", "*.feed")
_ELSEWHERE = ("jobs/*.state", "tables/*.checkpoint", "tables/compiled.cache")
_DATABASES = "jobs/*.state/messages.sqlite"


class Moment:
    """The order of the steps is what makes it consistent."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder = folder
        self.catalogue = (folder / CATALOGUE).read_bytes()
        listed = Catalogue(folder, only_read=True)
        # The logs' starts come before the bases, which then cover all that retention has removed.
        self._logs = [HeldLog(listed.stream_path(each), stack) for each in listed.own().streams.values()]
        # A reach is written before its base, and so is taken after it.
        self._files = [HeldFile(path, stack) for pattern in _BESIDE_A_LOG for path in self._beside_logs(pattern)]
        self._files += [HeldFile(path, stack) for each in _ELSEWHERE for path in folder.glob(each) if path.is_file()]
        self._databases = {path: _begin_reading(path, stack) for path in folder.glob(_DATABASES)}
        # The logs' ends come last, so nothing that was made from a stream is ahead of it. One stream may be made from
        # another, so they are all cut at one commit time, which lies between two looks at their ends.
        for log in self._logs:
            log.extend()
        self.time = time_ns()
        for log in self._logs:
            log.extend()
        # A log may by now say that it needs a table's first base, or be in a schema that the catalogue lacked.
        has_new_base = not set(self._beside_logs("*.base")) <= {each.path for each in self._files}
        if has_new_base or (folder / CATALOGUE).read_bytes() != self.catalogue:
            raise UnavailableError(f"the definitions in {folder} keep changing; try again when they have settled")

    def copy_to(self, target: Path) -> None:
        """All but the catalogue."""
        for held in self._files:
            held.copy_to(target / held.path.relative_to(self._folder))
        for path, database in self._databases.items():
            (copy := target / path.relative_to(self._folder)).parent.mkdir(parents=True, exist_ok=True)
            with _reporting(path), closing(sqlite3.connect(copy)) as other:
                database.backup(other)
            # Its journal grows for as long as it is being read.
            database.close()
        for log in self._logs:
            log.copy_to(target / log.folder.relative_to(self._folder), self.time)

    def _beside_logs(self, pattern: str) -> list[Path]:
        return [path for log in self._logs for path in log.folder.glob(pattern)]


@contextmanager
def held_moment(folder: Path) -> Iterator[Moment]:
    """What is wrong at every attempt is no longer taken for a change that was under way."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        with ExitStack() as stack:
            try:
                moment = Moment(folder, stack)
            except (FileNotFoundError, DamageError, UnavailableError) as error:
                if attempts_left:
                    sleep(_PAUSE_SECONDS)
                    continue
                raise damage(f"{error.filename} is missing") if isinstance(error, OSError) else error from None
            yield moment
            return


def _begin_reading(path: Path, stack: ExitStack) -> sqlite3.Connection:
    """A transaction sees the database as it was at its first read."""
    with _reporting(path):
        database = stack.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)))
        database.execute("BEGIN")
        database.execute("SELECT count(*) FROM sqlite_master").fetchall()
    return database


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise UnavailableError(f"cannot copy {path}: {error}. Run as the node's user, and check its feed") from None
