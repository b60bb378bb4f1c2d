"""Compiling a table is parsing and checking it. The outcome is cached by content, so a start repeats none of it."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from time import time_ns
from typing import Any, NamedTuple

import msgpack

import tickplant.query
from tickplant.query.compiling import new_engine, with_parsed
from tickplant.query.declared import check_declared
from tickplant.query.layout import Relation
from tickplant.query.parsed import select_of
from tickplant.query.syntax import Select
from tickplant.storage import framed
from tickplant.tuples.errors import DamageError
from tickplant.tuples.types import parse_fields

CACHE_MAGIC = b"TPCOMP\r\n"

log = logging.getLogger(__name__)


class Compiled(NamedTuple):
    # Of its definition, and of those of all that it is made from.
    digest: bytes
    # As its process takes them.
    settings: dict[str, Any]
    # Its rows, as other queries see them.
    relation: Relation

    def pack(self) -> bytes:
        return bytes(msgpack.packb([self.digest, self.settings, self.relation.to_wire()]))

    @staticmethod
    def unpack(packed: bytes) -> "Compiled":
        digest, settings, relation = msgpack.unpackb(packed)
        return Compiled(digest, settings, Relation.from_wire(relation))


class Compiler:
    def __init__(self, cache_path: Path | None = None) -> None:
        self._path = cache_path
        self._remember([])
        if cache_path is not None and cache_path.exists():
            try:
                frames = framed.read_frames(cache_path, CACHE_MAGIC)
                if next(frames, None) == _own_digest():
                    self._remember(map(Compiled.unpack, frames))
            except (DamageError, OSError):
                log.warning("compiling every table, since %s cannot be read", cache_path)

    def parse(self, sql: str) -> Select:
        return select_of(sql, self._parsed.get(sql, b""))

    def compile(
        self, name: str, settings: dict[str, Any], relations: Sequence[Relation], upstream: Sequence[Compiled]
    ) -> Compiled:
        content = [name, settings, [each.to_wire() for each in relations], [each.digest for each in upstream]]
        digest = hashlib.sha256(msgpack.packb(content)).digest()
        if digest in self._cached:
            return self._cached[digest]
        settings = with_parsed(settings)
        if settings.get("fields"):
            as_written = new_engine(relations, settings | {"fields": [], "indices": []}, time_ns()).table.layout
            check_declared(as_written.fields[: as_written.visible], parse_fields(settings["fields"]))
        layout = new_engine(relations, settings, time_ns()).table.layout
        # By way of bytes, so that it equals what the cache will give, down to lists and tuples.
        return Compiled.unpack(Compiled(digest, settings, Relation(layout)).pack())

    def keep(self, in_use: dict[str, Compiled]) -> list[str]:
        """Caches these and no others. Returns the names of those that were not cached before."""
        new = [name for name, each in in_use.items() if each.digest not in self._cached]
        self._remember(in_use.values())
        if new and self._path is not None:
            try:
                file = framed.FramedWriter(self._path, CACHE_MAGIC)
                try:
                    for frame in [_own_digest(), *(each.pack() for each in in_use.values())]:
                        file.add(frame)
                    file.finish(durable=False)
                finally:
                    file.abandon()
            except OSError as error:
                log.warning("cannot cache the compiled tables: %s", error)
        return new

    def _remember(self, tables: Iterable[Compiled]) -> None:
        self._cached = {each.digest: each for each in tables}
        derived = [each.settings for each in self._cached.values() if "sql" in each.settings]
        self._parsed: dict[str, bytes] = {settings["sql"]: settings["parsed"] for settings in derived}


@cache
def _own_digest() -> bytes:
    """Of the planner's source. What another build has compiled is not trusted, whatever its version number."""
    folder = Path(tickplant.query.__path__[0])
    sources = sorted([*folder.rglob("*.py"), *folder.glob("*.lark")])
    return hashlib.sha256(b"".join(each.read_bytes() for each in sources)).digest()
