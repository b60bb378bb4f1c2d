"""JSON Lines, split into texts by Python's json module: DuckDB's reader passes every fraction through a float."""

import base64
import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa

from tickplant.tuples import convert
from tickplant.tuples.arrow import to_array, type_of
from tickplant.tuples.errors import DefinitionError, RowError
from tickplant.tuples.files.cells import Cells, Misfit, Origin, Progress, Sheet, present, show
from tickplant.tuples.files.formulas import unguard
from tickplant.tuples.files.source import NOT_UTF8, Source, is_utf8
from tickplant.tuples.limits import MAX_FIELDS
from tickplant.tuples.types import STRING, Field, Kind, Type

_ROWS_PER_PIECE = 16_384
_BYTES_PER_PIECE = 4 << 20


class _Number(str):
    """A number as it was written."""


_decode = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number).decode


def is_jsonl(source: Source) -> bool:
    with source.lines() as text:
        return begins_as_jsonl(text.read(4096), source.name)


def begins_as_jsonl(start: str, name: str) -> bool:
    return "".join(start.split()).startswith(('{"', '[{"', "{}")) or name.lower().removesuffix(".gz").endswith(
        (".jsonl", ".ndjson", ".json")
    )


def read_jsonl(source: Source, spool: IO[bytes], progress: Progress) -> Sheet:
    columns = split_objects(_pieces(source, progress), source.name, spool)
    return Sheet(columns, lambda row: f"line {next(islice(_lines(source), row, None))[0]}")


def split_objects(pieces: Iterable[list[dict[str, Any]]], file_name: str, spool: IO[bytes]) -> list[Cells]:
    columns: dict[str, Cells] = {}
    kinds: dict[str, set[type]] = {}
    sizes: list[int] = []

    def append(cells: Cells, texts: pa.Array, is_omitted: list[bool]) -> None:
        assert cells.omitted is not None
        cells.append(texts)
        cells.omitted.append(pa.array(is_omitted, pa.bool_()))

    for rows in pieces:
        for name in dict.fromkeys(chain.from_iterable(rows)):
            if name not in columns:
                if len(columns) == MAX_FIELDS:
                    raise RowError(f"{file_name} has more than {MAX_FIELDS:,} different keys, which is the limit")
                columns[name], kinds[name] = Cells(spool, name, Origin.JSON_STRINGS), set()
                columns[name].omitted = Cells(spool, name, Origin.TYPED)
                for size in sizes:
                    append(columns[name], pa.nulls(size, pa.string()), [True] * size)
        for name, cells in columns.items():
            values = [row.get(name) for row in rows]
            kinds[name].update(map(type, values))
            if kinds[name] & {bool, list, dict}:
                values = [each if each is None or isinstance(each, str) else _encode(each) for each in values]
            append(cells, pa.array(values, pa.string()), [name not in row for row in rows])
        sizes.append(len(rows))
    if not columns:
        raise RowError(f"{file_name} is empty")
    for name, cells in columns.items():
        if kinds[name] & {list, dict, bool, _Number}:
            cells.origin = Origin.JSON_NESTED if kinds[name] & {list, dict} else Origin.JSON_SCALARS
    return list(columns.values())


def nested_type(cells: Cells) -> Type:
    """Values of no one type, such as ["1.5", 2], are kept as JSON text."""
    try:
        return type_of(pa.array([json.loads(text) for text in cells.sample.to_pylist()]).type)
    except (pa.ArrowException, ValueError, OverflowError, DefinitionError):
        return STRING


def read_nested(piece: pa.Array, type_: Type) -> pa.Array:
    """Lists, tuples and blobs, from the JSON and base64 in which we write them."""
    values = []
    for row, text in enumerate((present(piece) if type_.is_nested else piece).to_pylist()):
        try:
            values.append(_restore(json.loads(text, parse_float=Decimal) if text and type_.is_nested else text, type_))
        except (ValueError, ArithmeticError, RecursionError):
            raise Misfit(row, f"{show(text)} is not a {type_} in {'JSON' if type_.is_nested else 'base64'}") from None
    try:
        return to_array(convert.from_values(values, Field("", type_)), type_)
    except RowError as error:
        raise Misfit(error.row or 0, error.reason) from None


def _restore(value: Any, type_: Type) -> Any:
    match type_.kind, value:
        case Kind.BLOB, str():
            return base64.b64decode(unguard(value), validate=True)
        case Kind.DOUBLE, "NaN" | "Infinity" | "-Infinity":
            return float(value)
        case Kind.LIST, list():
            return [_restore(each, type_.members[0].type) for each in value]
        case Kind.TUPLE, dict():
            return value | {each.name: _restore(value.get(each.name), each.type) for each in type_.members}
    return value


def _lines(source: Source) -> Iterator[tuple[int, str]]:
    with source.lines() as lines:
        yield from ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())


def _pieces(source: Source, progress: Progress) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    done = cut_at = 0
    for number, line in _lines(source):
        try:
            rows.append(parse_object(line))
        except (ValueError, RecursionError) as error:
            raise RowError(f"{source.name}, line {number}: {error}") from None
        done += len(line)
        if len(rows) == _ROWS_PER_PIECE or done - cut_at > _BYTES_PER_PIECE:
            progress("Reading", done / source.size)
            yield rows
            rows, cut_at = [], done
    if rows:
        yield rows


def parse_object(line: str) -> dict[str, Any]:
    if not is_utf8(line) or "\0" in line:
        raise ValueError(NOT_UTF8)
    advice = "JSON Lines has one whole object on each line, as `jq -c '.[]'` makes of an array"
    try:
        row = _decode(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, at character {error.pos + 1}); {advice}") from None
    if not isinstance(row, dict):
        raise ValueError(f"it is not an object; {advice}")
    if "\\ud" in line or "\\uD" in line:
        _encode(row).encode()  # Half a surrogate pair is not text.
    return row


def _encode(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_encode, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_encode(key)}: {_encode(each)}' for key, each in value.items())}}}"
    return value if type(value) is _Number else json.dumps(value, ensure_ascii=False)
