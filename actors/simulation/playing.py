"""A simulation put together: for each of its parts a feed, a player and a writer."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic_ns, time_ns

import msgpack

from tickplant.actors.simulation.feeds import Captured, Filed, MadeUp
from tickplant.actors.simulation.noise import salted
from tickplant.actors.simulation.player import Delivery, Place, Player
from tickplant.client.plant import Plant
from tickplant.project.files import read_bytes
from tickplant.project.simulation.parts import DEFAULT_RATE, Part, check_stamp
from tickplant.project.simulation.sbfs import Pace
from tickplant.project.simulation.spec import SimulationSpec
from tickplant.storage.files import check_cursor_version
from tickplant.tuples.column import omitted_column
from tickplant.tuples.controls import CONTROL_FIELDS, is_control
from tickplant.tuples.errors import SettingError
from tickplant.tuples.inputs import Converted

_CURSOR_FORMAT = 1
# These change when rows are sent and how many, but not the rows. Starting again for them would store each twice.
_PLAYING = ("rate", "speed", "flat_out", "loop", "rows")
# Rows that fall due closer together than this go in one batch.
_SHORTEST_WAIT_NS = 1_000_000


@dataclass(frozen=True)
class Track:
    """A part, ready to play."""

    part: Part
    feed: MadeUp | Filed | Captured
    pace: Pace
    # Of the files, and the settings that decide the rows.
    fingerprint: bytes

    def player(self, place: Place, pace: Pace | None = None) -> Player:
        part = self.part
        return Player(self.feed, pace or self.pace, place, part.rows, part.loops, part.stamp)

    def create_table(self, plant: Plant, key: Sequence[str]) -> None:
        """A file of data gives what `load` would make of it."""
        part, fields = self.part, self.feed.fields
        if part.captured is not None:
            fields, key = part.captured.fields, key or part.captured.key
        elif isinstance(self.feed, Filed) and part.dialect is None:
            key = self.feed.key
        else:
            fields = tuple(field for field in fields if not is_control(field.name))
        plant.create_table(str(part.into), [str(field) for field in fields], key, time=self.feed.time)


def open_tracks(
    spec: SimulationSpec,
    parts: list[Part],
    folder: Path,
    plant: Plant | None,
    stack: ExitStack,
    key: Sequence[str] = (),
) -> list[Track]:
    """It reads each data file whole. Only a captured stream needs the plant."""
    script = read_bytes(spec.path(folder)) if spec.is_sbfs else b""
    # Settings at their defaults are left out, so that a new setting in a later version starts nothing again.
    defaults = asdict(SimulationSpec())
    settings = {name: value for name, value in asdict(spec).items() if value != defaults[name] and name not in _PLAYING}
    tracks = []
    for part in parts:
        feed: MadeUp | Filed | Captured
        if part.path is not None:
            feed = Filed(part, spec.file_settings(list(key)), stack)
        elif part.captured is not None:
            assert plant is not None
            feed = Captured(plant, part.captured, spec.time[0] if spec.time else None)
        else:
            feed = MadeUp(part, salted(spec.seed, part.name))
        check_stamp(part.stamp, part.table.fields if part.table else feed.fields)
        pace = part.pace or (Pace(speed=1) if feed.has_times else Pace(rate=DEFAULT_RATE))
        if pace.speed and not feed.has_times:
            raise SettingError(f"{spec.file} has no time column for speed to go by; name one with time, or give rate")
        fingerprint = hashlib.sha256(msgpack.packb([settings, script, feed.identity])).digest()[:16]
        tracks.append(Track(part, feed, pace, fingerprint))
    return tracks


class Sender:
    """With a producer's name it goes on from where that producer last was."""

    def __init__(self, track: Track, plant: Plant, producer: str | None = None) -> None:
        part, self.track = track.part, track
        self.writer = plant.writer(part.table.stream if part.table else str(part.into), producer=producer)
        self._is_named, place = producer is not None, Place()
        if self.writer.cursor is not None:
            check_cursor_version(saved := msgpack.unpackb(self.writer.cursor), _CURSOR_FORMAT, str(producer))
            _, fingerprint, size, *earlier = saved
            if fingerprint == track.fingerprint:
                track.feed.size, place = size, Place(*earlier[: len(Place._fields)])
        self.player = track.player(place)
        own = self.writer._fields
        names = {field.name for field in own}
        has_controls = any(is_control(field.name) and field.name not in names for field in track.feed.fields)
        self._layout = [(field.name, field.type) for field in own]
        self._layout += [("" if each.name in names else each.name, each.type) for each in CONTROL_FIELDS * has_controls]

    def send_due(self) -> int | None:
        """Returns when there will be more, if there will."""
        for delivery in self.player.due(monotonic_ns(), time_ns()):
            self._send(delivery)
        return self.player.next_at(monotonic_ns())

    def _send(self, delivery: Delivery) -> None:
        given, track = delivery.columns, self.track
        size = next(iter(given.values())).size
        rows = Converted(
            [given[name] if name in given else omitted_column(type_, size) for name, type_ in self._layout]
        )
        # Loops with a stamped time can go on for longer than 64 bits hold.
        place = delivery.place._replace(shift=min(delivery.place.shift, 1 << 63))
        cursor = msgpack.packb([_CURSOR_FORMAT, track.fingerprint, track.feed.size, *place]) if self._is_named else None
        (self.writer.delete if delivery.is_delete else self.writer.write)(rows, cursor=cursor)


def play_due(senders: Sequence[Sender]) -> float | None:
    """Sends a bounded share of what is due. Returns the seconds until it should be called again, or None at the end."""
    if not (times := [at for sender in senders if (at := sender.send_due()) is not None]):
        return None
    wait = min(times) - monotonic_ns()
    is_behind = wait < -_SHORTEST_WAIT_NS or any(sender.track.pace == Pace() for sender in senders if wait <= 0)
    return 0 if is_behind else max(wait, _SHORTEST_WAIT_NS) / 1e9
