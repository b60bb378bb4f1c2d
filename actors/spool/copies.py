"""Changes to a source that has no log of its facts, found by comparing it with a copy of what was last sent."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from time import monotonic

import pyarrow as pa
import pyarrow.compute as pc

from tickplant.actors.spool.facts import DELETED, FACTS, FACTS_PER_PAGE, NO_VALUE, TEXT, facts_of, rows_per_page
from tickplant.actors.spool.outbox import FORMAT_VERSION, PRIVATE, Mark
from tickplant.actors.spool.sources import RECREATED, Notice, Unusable
from tickplant.client.plant import Plant
from tickplant.project.spool.mapping import Mapping
from tickplant.project.spool.settings import BEGINNING, NOW
from tickplant.storage.files import make_folder, too_new, write_whole
from tickplant.tuples.errors import DefinitionError, PositionError
from tickplant.tuples.position import Position, parse_position_token
from tickplant.tuples.times import format_timestamp

NO_HISTORY = "has no log of its facts, so it can be redelivered only whole, from the beginning, or from now"
# A query with a moving window changes while its streams stand still.
_LOOK_AGAIN_SECONDS = 60
_STORED = FACTS.with_metadata({"tickplant-format": str(FORMAT_VERSION)})


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class CopiedSource:
    """Subscribers at one position share a copy, whose name is its checksum."""

    def __init__(self, plant: Plant, mapping: Mapping, spool: Path) -> None:
        self.mapping, self._plant, self._folder = mapping, plant, spool / PRIVATE / "copies"
        self.end, self._looked_at, self._unusable = Mark(()), 0.0, 0
        fields = ", ".join(f"{quoted(each.name)} AS f{at}" for at, each in enumerate(mapping.fields))
        self._sql = f"SELECT {fields} FROM {quoted(mapping.source)}"

    def look(self) -> None:
        is_recent = self.end.places and monotonic() - self._looked_at < _LOOK_AGAIN_SECONDS
        if is_recent and _places(self._plant.query(f"{self._sql} LIMIT 1").position) == self.end.places:
            return
        result, step = self._plant.query(self._sql), rows_per_page(self.mapping)
        pages = [facts_of(result._slice(at, at + step)._batch(), self.mapping) for at in range(0, len(result), step)]
        facts = self._in_order(pa.Table.from_batches([page for page, _ in pages], FACTS))
        self._unusable = sum(unusable for _, unusable in pages)
        self.end, self._looked_at = Mark(_places(result.position), self._save(facts)), monotonic()

    def find(self, start: str) -> Mark:
        if start not in (BEGINNING, NOW):
            raise PositionError(f"{self.mapping.source} {NO_HISTORY}")
        return self.end if start == NOW else self.end._replace(copy="")

    def changes(self, since: Mark) -> Iterator[pa.RecordBatch | Notice | Unusable | Mark]:
        # An empty source that was made anew would otherwise delete all that its subscribers have.
        if since.copy is None or not {each[0] for each in since.places} <= {each[0] for each in self.end.places}:
            raise PositionError(RECREATED)
        if since.copy != self.end.copy:
            old, new = self._load(since.copy), self._load(self.end.copy)
            old_keys, new_keys = _keys(old), _keys(new)
            if self.mapping.deletions:
                gone = old.filter(pc.invert(pc.is_in(old_keys, new_keys)))
                gone = gone.filter(pc.not_equal(gone["value"], self._absence))
                yield from gone.set_column(3, "value", pa.repeat(DELETED, len(gone))).to_batches(FACTS_PER_PAGE)
            before = old["value"].take(pc.index_in(new_keys, old_keys)).fill_null(self._absence)
            yield from new.filter(pc.not_equal(new["value"], before)).to_batches(FACTS_PER_PAGE)
            if self._unusable:
                yield Unusable(self._unusable)
        yield self.end

    def keep_only(self, copies: set[str | None]) -> None:
        for path in self._folder.iterdir():
            if path.name.removesuffix(".arrow") not in {*copies, self.end.copy}:
                path.unlink()

    @property
    def _absence(self) -> pa.Scalar:
        """What a fact that is not there counts as. A wide table's empty cell is none."""
        return NO_VALUE if self.mapping.column is None else pa.scalar("", TEXT)

    def _in_order(self, facts: pa.Table) -> pa.Table:
        """And each once, so that equal sets of facts make equal files."""
        facts = facts.sort_by([(name, "ascending") for name in FACTS.names[:3]]).combine_chunks()
        if len(facts) < 2:
            return facts
        *is_alike, is_equal = (pc.equal(column[1:], column[:-1]) for column in facts.columns)
        is_repeat = pc.and_(pc.and_(is_alike[0], is_alike[1]), is_alike[2])
        for clash in facts[1:].filter(pc.and_not(is_repeat, is_equal))[:1].to_pylist():
            raise DefinitionError(
                f"{self.mapping.source} has two values for {clash['relation']}, {clash['column']} at "
                f"{format_timestamp(clash['date'])}; publish a table that groups by those, with lastval of the value"
            )
        return pa.concat_tables([facts[:1], facts[1:].filter(pc.invert(is_repeat))]).combine_chunks()

    def _save(self, facts: pa.Table) -> str:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, _STORED, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(facts.replace_schema_metadata(_STORED.metadata))
        content = sink.getvalue().to_pybytes()
        make_folder(self._folder)
        name = hashlib.sha256(content).hexdigest()
        if not (path := self._folder / f"{name}.arrow").exists() or name != self.end.copy:
            write_whole(path, content)
        return name

    def _load(self, name: str | None) -> pa.Table:
        if not name:
            return FACTS.empty_table()
        path = self._folder / f"{name}.arrow"
        if not path.exists() or hashlib.sha256(content := path.read_bytes()).hexdigest() != name:
            raise PositionError(f"{path}, the copy of what it has been sent, is missing or damaged")
        facts = pa.ipc.open_file(content).read_all()
        if facts.schema.metadata != _STORED.metadata:
            raise too_new(path, "another format")
        return facts


def _places(token: str) -> tuple[Position, ...]:
    return tuple(parse_position_token(token))


def _keys(facts: pa.Table) -> pa.Array:
    """The length says where the relation ends, whatever it holds."""
    numbers = (each.cast(TEXT) for each in (facts["date"], pc.binary_length(facts["relation"])))
    joined = pc.binary_join_element_wise(*numbers, facts["relation"], facts["column"], pa.scalar(",", TEXT))
    return joined.combine_chunks()
