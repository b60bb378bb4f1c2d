"""StreamBase's feed simulation files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tickplant.project.simulation import distributions, plausible, recipes
from tickplant.project.simulation.elements import Node
from tickplant.project.simulation.java_times import to_strptime
from tickplant.project.xml import read_xml
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.files.dialect import Dialect, Places, dated
from tickplant.tuples.files.formats import checked_format
from tickplant.tuples.limits import MAX_FIELDS
from tickplant.tuples.types import Field, Kind

MAX_STREAMS = 64
MAX_ROW_CELLS = 500_000


@dataclass(frozen=True)
class Pace:
    """With neither a rate nor a speed, it is flat out."""

    rate: float | None = None
    speed: float | None = None

    def __str__(self) -> str:
        if self.speed:
            return "at the original timing" if self.speed == 1 else f"at {self.speed:,.10g} times the original speed"
        return f"at {self.rate:,.10g} row{'s' * (self.rate != 1)} a second" if self.rate else "flat out"


class SimStream:
    """One SimStreams element. Its methods raise FileError."""

    def __init__(self, node: Node) -> None:
        self.name, self.node = node.name(), node
        self._options, self._schema = node.required("ProcessingOptions"), node.required("Schema")
        self.fields = distributions.fields_of(self._schema)
        self._method = self._options.one_of("DataGenerationMethod", "Default", "DataFile", "Custom")
        self._timing = self._options.one_of("DataGenRateMethod", "DataRate", "AsFastAsPossible", "TimestampFromColumn")
        self.rows = max(self._options.whole("MaxTuples", 0, -1, (1 << 63) - 1), 0) or None
        self.loops = self._options.flag("LoopOnTupleBuffer")
        self.source = self._options.required("DataSource") if self._method == "DataFile" else None
        if self._timing == "TimestampFromColumn" and self.source is None:
            raise self._options.fault("TimestampFromColumn needs a data file; give DataRatePerSecond in its place")

    def pace(self, default_rate: float) -> Pace:
        if self._timing != "DataRate":
            return Pace(speed=1) if self._timing == "TimestampFromColumn" else Pace()
        if (rate := self._options.number("DataRatePerSecond")) is not None and not 1e-6 <= float(rate) <= 1e9:
            raise self._options.fault(f"DataRatePerSecond is from 0.000001 to 1000000000; got {rate}")
        return Pace(rate=float(rate or default_rate))

    def recipe(self, fields: tuple[Field, ...], key: list[str]) -> recipes.Record:
        """`fields` are its own, with the types that they are to have."""
        is_custom = self._method == "Custom"
        record = distributions.record_of(self._schema, fields) if is_custom else plausible.for_row(fields, key)
        if recipes.weight(record) > MAX_ROW_CELLS:
            raise self._schema.fault(f"a made-up row holds at most {MAX_ROW_CELLS:,} values; shorten its lists")
        return record

    def dialect(self, time_format: str | None) -> Dialect:
        """A `time_format` takes the place of the file's own."""
        assert self.source is not None
        try:
            if time_format := time_format or to_strptime(self.source.text("TimestampFormat")) or None:
                checked_format(dated(time_format))
        except DefinitionError as error:
            raise self.source.fault(str(error).replace("--time-format", "TimestampFormat")) from None
        if (quote := chr(self.source.whole("QuoteChar", 34, 0, 127))).isalnum() or quote in ",;|\t\r\n ":
            raise self.source.fault(f"QuoteChar cannot be {quote!r}; 34 is a double quote, and 39 a single one")
        is_timed = self._timing == "TimestampFromColumn"
        return Dialect(
            self._places(),
            self.source.whole("SkipLineCount", 0, 0, 1 << 31),
            quote,
            time_format,
            self._options.whole("TimeStampColumn", 1, 1, MAX_FIELDS) if is_timed else None,
        )

    def _places(self) -> Places:
        leaves = dict(_leaves(self._schema, self.fields))
        mappings = {path: node.child("DataSourceMapping") for path, node in leaves.items()}
        if self._schema.one_of("ColumnMappingMethod", "ORDINAL", "NAME") == "NAME":
            return {path: (each and each.text("DestFieldName")) or path[-1] for path, each in mappings.items()}
        is_numbered = any(each and each.text("DestFieldNum") for each in mappings.values())
        return {
            path: each.whole("DestFieldNum", 1, 1, MAX_FIELDS) if each and is_numbered else position
            for position, (path, each) in enumerate(mappings.items(), 1)
        }


def _leaves(schema: Node, fields: tuple[Field, ...], *above: str) -> Iterator[tuple[tuple[str, ...], Node]]:
    for node, field in zip(schema.children("Fields"), fields, strict=True):
        if field.type.kind is Kind.TUPLE:
            yield from _leaves(distributions.members_of(node), field.type.members, *above, field.name)
        else:
            yield (*above, field.name), node


def read_sbfs(path: Path) -> tuple[Mapping[str, Node], list[str]]:
    """Its SimStreams elements by name, and warnings. Raises FileError."""
    root = Node(read_xml(path), path)
    if root.tag != "Simulation":
        raise root.fault(f"the root is {root.tag}, not Simulation; files from StreamBase 3.5 and before are not read")
    streams: dict[str, Node] = {}
    for node in root.children("SimStreams"):
        if streams.setdefault(node.name(), node) is not node:
            raise node.fault(f"two SimStreams are named {node.name()!r}; rename one")
    if not 0 < len(streams) <= MAX_STREAMS:
        raise root.fault(f"it has {len(streams)} SimStreams, and a simulation plays from 1 to {MAX_STREAMS}")
    return streams, list(root.unheeded())
