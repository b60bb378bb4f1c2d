"""How far into a stream each table's base snapshot reaches. No truncation may go back that far."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tickplant.storage import framed
from tickplant.storage.files import distrusting
from tickplant.storage.record import NO_TIMES
from tickplant.tuples.errors import ProtocolError

_MAGIC = b"TPRECH\r\n"


class Reach(NamedTuple):
    name: str
    # The base holds the effect of the rows before this one.
    row: int
    # The latest among them, by the time that a truncation goes by. Retention may since have removed that row.
    greatest_time: int


NO_REACH = Reach("", 0, NO_TIMES[1])


def reach_path(folder: Path, table_identity: str) -> Path:
    if not str(table_identity).isalnum():
        raise ProtocolError("malformed table identity")
    return folder / f"{table_identity}.reach"


def read_reaches(folder: Path) -> dict[str, Reach]:
    """By the table's identity."""
    found = {}
    for path in folder.glob("*.reach"):
        with suppress(FileNotFoundError):  # The node deletes that of a table that is dropped.
            found[path.stem] = read_reach(path)
    return found


def read_reach(path: Path) -> Reach:
    with distrusting(path):
        [frame] = framed.read_frames(path, _MAGIC)
        return Reach(*frame)


def write_reach(folder: Path, table_identity: str, reach: Reach) -> None:
    writer = framed.FramedWriter(reach_path(folder, table_identity), _MAGIC)
    try:
        writer.add(reach)
        writer.finish(durable=True)
    except OSError:
        writer.abandon()
        raise
