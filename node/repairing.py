"""`tickplant fsck --repair`: the remedies that give up rows, for one stream of a stopped node."""

import os
from contextlib import ExitStack
from pathlib import Path
from time import gmtime, strftime, time_ns
from typing import Literal, NamedTuple

from tickplant.node.catalogue import Catalogue
from tickplant.node.fsck import audit_of
from tickplant.storage.files import lock_folder
from tickplant.storage.mending import Mender, Salvage, set_aside
from tickplant.storage.reaches import read_reach
from tickplant.tuples.errors import DamageError, DefinitionError, NotFoundError, UnavailableError, suggest


class Repair(NamedTuple):
    aside: Path
    # None if the log itself was sound.
    salvage: Salvage | None
    # Whether rows that the stream keeps may have replaced the saved ones, by their keys.
    is_outdated: bool


def repair_stream(folder: Path, name: str, keep: Literal["earlier", "later"] | None) -> Repair | None:
    """None if there is nothing to repair."""
    with ExitStack() as stack:
        try:
            stack.callback(os.close, lock_folder(folder, wait=False))
        except BlockingIOError:
            raise UnavailableError(f"a node is using {folder}; stop it before a repair") from None
        catalogue = Catalogue(folder, only_read=True)
        if (owner := (folder / "catalogue.json").stat().st_uid) != os.geteuid():
            raise UnavailableError(
                f"repair {folder} as the user who owns it ({owner}), or the node could not write there"
            )
        if (stream := (own := catalogue.own()).streams.get(name)) is None:
            raise NotFoundError(f"{folder} holds no stream {name!r}{suggest(name, own.streams)}")
        audit, salvage = audit_of(catalogue, stream).run(), None
        reaches = [path for path in audit.folder.glob("*.reach") if _is_damaged(path)]
        if not audit.holes and not reaches:
            return None
        aside = _unused(folder.absolute() / "set-aside", f"{name[:40]}-{strftime('%Y%m%dT%H%M%SZ', gmtime())}")
        if audit.holes:
            if doubtful := next((hole for hole in audit.holes if hole.is_in_doubt), None):
                raise DamageError(f"{doubtful.path} {doubtful.problem}. It may be sound, so nothing was changed")
            if keep is None:
                raise DefinitionError("say which rows to keep: --keep earlier or --keep later. Nothing was changed")
            if keep == "later" and not Mender.later_start(audit):
                raise DefinitionError("no sound segment follows the damage, so use --keep earlier. Nothing was changed")
            # They hold rows that the log is about to lose, and a table must equal what its stream gives afresh.
            for table in own.tables.values():
                if f"stream/{name}" in catalogue.roots_of(table.spec.name):
                    set_aside(catalogue.checkpoint_path(table), aside)
            mender = Mender(audit, stream.identity, stream.spec.schema(), aside)
            salvage = (mender.keep_later if keep == "later" else mender.keep_earlier)(stream.spec.fsync, time_ns())
        for path in reaches:
            set_aside(path, aside)
        return Repair(aside, salvage, keep == "later" and bool(stream.spec.schema().key))


def _is_damaged(reach: Path) -> bool:
    try:
        read_reach(reach)
    except DamageError:
        return True
    return False


def _unused(parent: Path, name: str) -> Path:
    while (parent / name).exists():
        name += "+"
    return parent / name
