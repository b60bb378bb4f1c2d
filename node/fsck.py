"""Checks every file of a data folder, alone and against the others, and says what to do about each finding."""

import shlex
import sqlite3
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tickplant.actors.replay.numbering import Numbering
from tickplant.actors.replay.store import verify_store
from tickplant.actors.stream.trimmer import base_path
from tickplant.node.catalogue import Catalogue
from tickplant.node.compiler import CACHE_MAGIC
from tickplant.node.contents import Entry, Job
from tickplant.node.halts import read_halts
from tickplant.query.changes import COMPLETE, NOTE, Piece
from tickplant.storage import framed
from tickplant.storage.audit import Audit, Hole, problem_of
from tickplant.storage.files import distrusting
from tickplant.storage.mending import Mender
from tickplant.storage.reaches import read_reach
from tickplant.tuples.errors import DamageError, NotFoundError, PositionError
from tickplant.tuples.position import Position

DAMAGE, NOTICE = "damage", "notice"

_MAKE_AGAIN = "drop the table and create it again; it will lack whatever only the base held."


class Finding(NamedTuple):
    """A notice is of something that tickplant deals with by itself, and that costs no row."""

    severity: str
    actor: str | None
    file: str
    byte: int | None
    problem: str
    remedy: str
    # Of a log: the sound rows next to it end just before the one and begin again at the other.
    sound_until: int | None = None
    sound_from: int | None = None


class Report(NamedTuple):
    findings: list[Finding]
    streams: int
    sound_rows: int


def check_folder(folder: Path) -> Report:
    """It takes no lock. What a running node is just writing or removing looks like damage, but not twice alike."""
    if not (folder / "catalogue.json").exists() and not (folder / "streams").is_dir():
        raise NotFoundError(f"{folder} is not a data folder: it has no catalogue.json. Name the one given to --data")
    first = Checker(folder)
    found = list(first.findings())
    if found:
        again = {each[:5]: each for each in Checker(folder, {each.actor for each in found}).findings()}
        found = [again[each[:5]] for each in found if each[:5] in again]
    return Report(found, first.streams, first.sound_rows)


def audit_of(catalogue: Catalogue, stream: Entry[Any]) -> Audit:
    return Audit(catalogue.stream_path(stream), stream.identity, stream.spec.schema())


class Checker:
    """One pass, over all actors' files or only some."""

    def __init__(self, folder: Path, actors: set[str | None] | None = None) -> None:
        self._folder, self._actors = folder, actors
        self.streams = self.sound_rows = 0
        # By the table's identity, the positions of each of its sound bases.
        self._bases: defaultdict[str, dict[Path, list[Position]]] = defaultdict(dict)

    def findings(self) -> Iterator[Finding]:
        path = self._folder / "catalogue.json"
        try:
            catalogue = Catalogue(self._folder, only_read=True)
            with distrusting(path):
                for table in catalogue.tables.values():
                    catalogue.streams_of(table.spec)
                catalogue.tables_elsewhere()
                for stream in catalogue.streams.values():
                    stream.spec.schema()
        except (DamageError, OSError) as error:
            problem = problem_of(error, path).removesuffix("; restore it from a copy")
            yield self._finding(DAMAGE, None, path, None, problem, "Restore it from a copy, or mend it by hand.")
            for folder in sorted(self._folder.glob("streams/*-*")):
                name, _, identity = folder.name.rpartition("-")
                yield from self._log(name, Audit(folder, identity, None))
            return
        # The bases are read before the logs, which can only grow past them meanwhile.
        for name, stream in (own := catalogue.own()).streams.items():
            yield from self._read_bases(catalogue, name, stream)
        for name, stream in own.streams.items():
            yield from self._stream(catalogue, name, stream)
        for name, table in own.tables.items():
            if self._wants(actor := f"table/{name}") and (path := catalogue.checkpoint_path(table)).exists():
                yield from self._try(NOTICE, actor, path, _saved_at, "The table is rebuilt from its streams.")
        for job in own.jobs.values():
            if self._wants(job.actor) and (path := catalogue.state_path(job)).exists():
                yield from self._job(job, path)
        if catalogue.cache_path.exists():
            remedy = "The tables are compiled again."
            yield from self._try(NOTICE, None, catalogue.cache_path, lambda path: _last(path, CACHE_MAGIC), remedy)
        listed = set(map(catalogue.stream_path, own.streams.values()))
        for folder in sorted(set(self._folder.glob("streams/*")) - listed):
            remedy = "It was being created or dropped, or the catalogue is an older copy. No stream reads it."
            yield self._finding(NOTICE, None, folder, None, "is not in the catalogue", remedy)

    def _read_bases(self, catalogue: Catalogue, name: str, stream: Entry[Any]) -> Iterator[Finding]:
        def read(base: Path) -> None:
            self._bases[base.stem][base] = _saved_at(base)

        remedy = f"Put back a copy, if the log has every row since. Otherwise {_MAKE_AGAIN}"
        for each, identity in _followers(catalogue, name, stream).items():
            if self._wants(f"table/{each}") and (base := base_path(catalogue.stream_path(stream), identity)).exists():
                yield from self._try(DAMAGE, f"table/{each}", base, read, remedy)

    def _stream(self, catalogue: Catalogue, name: str, stream: Entry[Any]) -> Iterator[Finding]:
        actor, folder, tables = f"stream/{name}", catalogue.stream_path(stream), _followers(catalogue, name, stream)
        if not any(map(self._wants, [actor, *(f"table/{each}" for each in tables)])):
            return
        yield from self._log(name, audit := audit_of(catalogue, stream))
        for path in sorted(folder.glob("*.reach")):
            remedy = f"Truncation and retention fail until it is removed, by {self._command(name)}"
            yield from self._try(DAMAGE, actor, path, read_reach, remedy)
        for path in sorted(folder.glob("*.feed")):
            remedy = "The feed writes it again if its own folder is sound. Otherwise put back a copy."
            yield from self._try(DAMAGE, actor, path, Numbering.load, remedy)
        if (state := audit.state) is None or audit.holes:
            return
        if objections := state.schema.objections_to(stream.spec.schema()):
            problem = f"defines the stream so that its rows cannot be read: {' and '.join(objections)}"
            remedy = "Put back the definition that they were stored under, or drop the stream."
            yield self._finding(DAMAGE, actor, self._folder / "catalogue.json", None, problem, remedy)
        for each, identity in tables.items():
            base, problem, saved = base_path(folder, identity), "", self._bases[identity]
            if base in saved:
                problem = _misfit(saved[base], audit)
            elif identity in state.bases and not base.exists():
                problem = f"is missing, and it alone held the table's rows from before row {audit.first_row:,}"
            # The table starts from its newest base, which may lie beside another of its streams.
            newest = max(saved, key=lambda path: sum(place.row for place in self._bases[path.stem][path]), default=base)
            if not problem and newest != base and (misfit := _misfit(saved[newest], audit)):
                base, problem = newest, f"does not fit the stream {name}: it {misfit}"
            if problem:
                remedy = f"Put back a copy that fits, or {_MAKE_AGAIN}"
                yield self._finding(DAMAGE, f"table/{each}", base, None, problem, remedy)

    def _log(self, name: str, audit: Audit) -> Iterator[Finding]:
        self.streams += 1
        self.sound_rows += audit.run().sound_rows
        for hole in audit.holes:
            finding = self._finding(DAMAGE, f"stream/{name}", hole.path, hole.offset, hole.problem, "")
            rows = {"sound_until": hole.after and hole.after.row, "sound_from": hole.sound_from}
            yield finding._replace(remedy=self._remedy(name, audit, hole), **rows)  # type: ignore[arg-type]
        for remark in audit.remarks:
            yield self._finding(NOTICE, f"stream/{name}", *remark)

    def _remedy(self, name: str, audit: Audit, hole: Hole) -> str:
        if hole.is_in_doubt:
            return "It may be sound: check it with the release and as the user that wrote it, or put back a copy."
        is_full = bool(audit.paths) and hole.path < audit.paths[-1]
        copy = "this file from any copy made since it was full" if is_full else "the stream's folder from a copy"
        end = audit.holes[0].after
        kept = f"the rows before {end.row:,}" if end and end.row > (audit.first_row or 0) else "no rows"
        remedy = f"Restore {copy}. Or keep {kept}, by {self._command(name)} --keep earlier"
        if later := Mender.later_start(audit):
            remedy += f"; or those from {later[1]:,} on, with --keep later"
        return f"{remedy}. The other sound rows are then saved to a file."

    def _job(self, job: Job, path: Path) -> Iterator[Finding]:
        if job.kind == "alert":
            remedy = "Put back a copy. Otherwise the rule records a gap, and goes on from the present rows."
            yield from self._try(DAMAGE, job.actor, path, lambda at: _last(at, framed.SNAPSHOT), remedy)
        elif job.kind == "replication":
            remedy = "Its pairs stay stopped until you start them. Start those that should run."
            yield from self._try(DAMAGE, job.actor, path, read_halts, remedy)
        elif job.kind == "feed":
            remedy = "The feed makes its copy again from the stream, with the same numbers."
            yield from self._try(NOTICE, job.actor, path, verify_store, remedy)

    def _try(
        self, severity: str, actor: str | None, path: Path, read: Callable[[Path], Any], remedy: str
    ) -> Iterator[Finding]:
        try:
            with distrusting(path):
                read(path)
        except (DamageError, OSError) as error:
            yield self._finding(severity, actor, path, getattr(error, "offset", None), problem_of(error, path), remedy)
        except sqlite3.DatabaseError as error:
            yield self._finding(severity, actor, path, None, f"is damaged ({error})", remedy)

    def _finding(
        self, severity: str, actor: str | None, path: Path, byte: int | None, problem: str, remedy: str
    ) -> Finding:
        problem = problem.removesuffix(f" at byte {byte}")
        return Finding(severity, actor, str(path.relative_to(self._folder)), byte, problem, remedy)

    def _wants(self, actor: str) -> bool:
        return self._actors is None or actor in self._actors

    def _command(self, stream: str) -> str:
        return shlex.join(["tickplant", "fsck", str(self._folder), "--repair", stream])


def _followers(catalogue: Catalogue, name: str, stream: Entry[Any]) -> dict[str, str]:
    """By name, the identities of the tables that follow it, on any node."""
    tables = {
        each["name"]: each["identity"] for each in catalogue.tables_elsewhere() if stream.identity in each["reads"]
    }
    actor = f"stream/{name}"
    return tables | {each: table.identity for each, table in catalogue.tables.items() if actor in table.spec.inputs}


def _last(path: Path, magic: bytes) -> Any:
    [frame] = deque(framed.read_frames(path, magic), maxlen=1)
    return frame


def _saved_at(path: Path) -> list[Position]:
    last = Piece(*_last(path, framed.SNAPSHOT))
    if not last.flags & NOTE or not last.flags & COMPLETE:
        raise DamageError("ends before the table's state does")
    return [Position(str(a), str(b), int(c), int(d)) for a, b, c, d in last.position]


def _misfit(positions: list[Position], audit: Audit) -> str:
    state = audit.state
    assert state is not None
    if (own := next((each for each in positions if each.identity == state.identity), None)) is None:
        return "belongs to another stream"
    try:
        state.check_position(own)
    except PositionError:
        return f"holds the rows up to {own.row:,} of a history that the log no longer has"
    if own.row < (audit.first_row or 0):
        return f"holds the rows before {own.row:,}, and the log only those from {audit.first_row:,}"
    if any(each.first_removed < own.row for each in state.truncations_after(own.events)):
        return "holds rows that have since been truncated"
    return ""
