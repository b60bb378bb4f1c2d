"""A project's simulation adapter."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tickplant.actors.simulation.playing import Sender, open_tracks, play_due
from tickplant.client.actor import Actor
from tickplant.project.simulation.parts import plan
from tickplant.project.simulation.spec import SimulationSpec
from tickplant.tuples.errors import (
    DamageError,
    DefinitionError,
    DiskFullError,
    LockedError,
    OutcomeUnknownError,
    ReconnectError,
    RowError,
    UnavailableError,
)

_LONGEST_WAIT_SECONDS = 3600


class SimulationActor(Actor):
    """It stops once it has played everything."""

    def __init__(self, settings: dict[str, Any], folder: str) -> None:
        super().__init__()
        self._spec, self._folder = SimulationSpec(**settings), Path(folder)
        self._working_copies = ExitStack()
        self._senders: list[Sender] = []

    def on_start(self) -> None:
        # The node would otherwise not be ready until a large file had been read.
        self.after(0, self._open)

    def _open(self) -> None:
        parts, _ = plan(self._spec, self._folder, self.plant.describe)
        with self.busy(), _telling_the_supervisor():
            tracks = open_tracks(self._spec, parts, self._folder, self.plant, self._working_copies)
            self._senders = [Sender(track, self.plant, f"{self.name}/{at}") for at, track in enumerate(tracks)]
        self._play()

    def _play(self) -> None:
        with _telling_the_supervisor():
            if (wait := play_due(self._senders)) is not None:
                self.after(min(wait, _LONGEST_WAIT_SECONDS), self._play)
                return
            for sender in self._senders:
                sender.writer.close()
        self.log.info("has played all its %s rows", f"{sum(each.player.place.sent for each in self._senders):,}")
        self.stop()


@contextmanager
def _telling_the_supervisor() -> Iterator[None]:
    try:
        yield
    except (UnavailableError, OutcomeUnknownError, LockedError, DiskFullError) as error:
        # A stream that is stopped, locked or full for a while is no failure, and the cursor says where to go on.
        raise ReconnectError(str(error)) from None
    except (RowError, DefinitionError) as error:
        # The one error that is not restarted. A large file with a bad row would be read again for ever.
        raise DamageError(str(error)) from None
