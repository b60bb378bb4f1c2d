"""Whatever a user publishes, turned into checked columns a bounded piece at a time."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tickplant.tuples import convert
from tickplant.tuples.column import Column, omitted_column
from tickplant.tuples.controls import CONTROL_FIELDS, check_controls, is_control
from tickplant.tuples.encoding import page_end, weigh
from tickplant.tuples.errors import RowError, suggest
from tickplant.tuples.limits import MAX_ROW_BYTES
from tickplant.tuples.schema import CLASS_COLUMN, CLASS_FIELD
from tickplant.tuples.types import STRING, Field, Kind

# An input of up to this many rows is checked whole before any of it is sent.
PIECE_ROWS = 65_536

# NumPy arrays whose memory already is what these kinds of column hold.
_NATIVE_DTYPES = {(Kind.DOUBLE, "<f8"), (Kind.LONG, "<i8"), (Kind.TIMESTAMP, "<i8")}
_COARSE_TIMES = {f"datetime64[{unit}]" for unit in "YMWDhm"}
_ACCEPTED = "a list of dicts or tuples, a dict of columns, or a pandas, polars or Arrow frame"


@dataclass(frozen=True)
class Converted:
    """Rows that already are a column for each field of one class, and perhaps one for each control field."""

    columns: list[Column]
    class_index: int = 0


def to_pieces(
    rows: Any, fields: tuple[Field, ...], key: tuple[int, ...], only_class: str | None = None
) -> Iterator[list[Column]]:
    """Raises RowError at the piece that holds a bad row, counting rows from the start of the input.

    A piece whose rows have control fields has their columns after its own. Rows may give `only_class` as `_class`.
    """
    done = 0
    try:
        for columns in _convert(rows, fields, only_class):
            check_rows(columns, fields, key)
            done += columns[0].size
            yield columns
    except RowError as error:
        raise RowError(error.reason, None if error.row is None else done + error.row, error.field) from None


def to_key_pieces(
    rows: Any, fields: tuple[Field, ...], key: tuple[int, ...], only_class: str | None = None
) -> Iterator[list[Column]]:
    """For a delete: rows may be whole, and a tuple as long as the key is the key. Only the key's columns are kept."""
    for columns in to_pieces(naming_tuples(rows, [fields[index].name for index in key]), fields, key, only_class):
        yield only_keys(columns, fields, key)


def naming_tuples(rows: Any, names: list[str]) -> Any:
    """The same rows, with a dict for each tuple that has a value for each of these names."""
    if not isinstance(rows, Iterable) or isinstance(rows, Mapping | str | bytes) or _frame_columns(rows) is not None:
        return rows
    return (
        dict(zip(names, row, strict=True)) if isinstance(row, tuple | list) and len(row) == len(names) else row
        for row in rows
    )


def only_keys(columns: list[Column], fields: tuple[Field, ...], key: tuple[int, ...]) -> list[Column]:
    size = columns[0].size
    own = [columns[at] if at in key else omitted_column(field.type, size) for at, field in enumerate(fields)]
    return own + columns[len(fields) :]


def _convert(rows: Any, fields: tuple[Field, ...], only_class: str | None) -> Iterable[list[Column]]:
    if type(rows) is list and len(rows) <= PIECE_ROWS:
        return [_from_rows(rows, fields, only_class)] if rows else []
    if isinstance(rows, Converted):
        return [rows.columns]
    if isinstance(rows, Mapping):
        return _from_columns(rows, fields, only_class)
    if (columns := _frame_columns(rows)) is not None:
        _check_index(rows, columns, fields)
        return _from_columns(columns, fields, only_class)
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise RowError(f"rows are {_ACCEPTED}; got {type(rows).__name__}")
    remaining = iter(rows)
    return (_from_rows(piece, fields, only_class) for piece in iter(lambda: list(islice(remaining, PIECE_ROWS)), []))


def _from_rows(rows: list[Any], fields: tuple[Field, ...], only_class: str | None) -> list[Column]:
    try:
        return convert.from_rows(rows, fields)
    except RowError as error:
        if not is_control(error.field) and error.field != CLASS_COLUMN:
            raise
    named = [row if type(row) is dict or isinstance(row, Mapping) else {} for row in rows]
    others = set().union(*named) - {field.name for field in fields}
    controls = set(filter(is_control, others))
    if only_class is None or CLASS_COLUMN not in others:
        own = convert.from_rows(rows, fields, controls)
    else:
        _check_only_class([row.get(CLASS_COLUMN, only_class) for row in named], only_class)
        own = convert.from_rows(rows, fields, {*controls, CLASS_COLUMN})
    if not controls:
        return own
    return own + [
        convert.from_values([row.get(field.name) for row in named], field)
        if field.name in controls
        else omitted_column(field.type, len(rows))
        for field in CONTROL_FIELDS
    ]


def _check_only_class(names: list[Any], only_class: str) -> None:
    for row, name in enumerate(names):
        if not isinstance(name, str) or name != only_class:
            raise RowError(f"the stream's one class is {only_class}, not {name!r:.300}", row, CLASS_COLUMN)


def _frame_columns(frame: Any) -> dict[str, Any] | None:
    named: list[tuple[str, Any]]
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        # A named index, such as a time index, is data. An unnamed one only numbers the rows.
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        named = list((frame.reset_index(levels) if levels else frame).items())
    elif hasattr(frame, "to_arrow") or hasattr(frame, "__arrow_c_stream__"):
        import pyarrow as pa

        try:
            table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
            table = table if isinstance(table, pa.Table | pa.RecordBatch) else pa.table(table)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise RowError(f"rows are {_ACCEPTED}; got {type(frame).__name__} ({error})") from None
        named = list(zip(table.column_names, table.columns, strict=True))
    elif getattr(getattr(frame, "dtype", None), "names", None):
        named = [(name, frame[name]) for name in frame.dtype.names]
    else:
        return None
    if len(columns := dict(named)) < len(named):
        raise RowError("the frame has two columns of one name")
    return columns


def _check_index(frame: Any, columns: dict[str, Any], fields: tuple[Field, ...]) -> None:
    """An unnamed index is left out, which must not leave the rows without their times."""
    index = getattr(frame, "index", None)
    if type(index).__name__ == "DatetimeIndex" and index.name is None:  # type: ignore[union-attr]
        for field in fields:
            if field.type.kind is Kind.TIMESTAMP and field.name not in columns:
                raise RowError(f"the frame's time index has no name; give it one with rename_axis({field.name!r})")


def _from_columns(
    given: Mapping[str, Any], fields: tuple[Field, ...], only_class: str | None
) -> Iterator[list[Column]]:
    names = [field.name for field in fields]
    size, has_controls = None, False
    names_the_class = only_class is not None and CLASS_COLUMN in given and CLASS_COLUMN not in names
    for name, values in given.items():
        is_known = name in names or (name == CLASS_COLUMN and names_the_class)
        if not is_known and not (has_controls := is_control(name)):
            raise RowError(f"there is no such column{suggest(name, names)}", None, name)
        if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__getitem__") or _is_scalar(values):
            raise RowError("a dict holds columns, each a list or an array; put a single row in a list", None, name)
        if size is not None and len(values) != size:
            raise RowError(f"the column has {len(values)} values, and those before it {size}", None, name)
        size = len(values)
    given = {name: list(values) if isinstance(values, deque) else values for name, values in given.items()}
    if names_the_class:
        _check_only_class(convert.to_values(_to_column(given[CLASS_COLUMN], CLASS_FIELD), STRING), str(only_class))
    sources = [given.get(name) for name in names]
    if has_controls:
        fields += CONTROL_FIELDS
        sources += [None if field.name in names else given.get(field.name) for field in CONTROL_FIELDS]
    for start in range(0, size or 0, PIECE_ROWS):
        stop = min(start + PIECE_ROWS, size or 0)
        parts = sources if stop - start == size else [_slice(values, start, stop) for values in sources]
        yield [
            omitted_column(field.type, stop - start) if values is None else _to_column(values, field)
            for field, values in zip(fields, parts, strict=True)
        ]


def _slice(values: Any, start: int, stop: int) -> Any:
    return None if values is None else getattr(values, "iloc", values)[start:stop]


def _is_scalar(values: Any) -> bool:
    return getattr(values, "ndim", 1) == 0


def _to_column(values: Any, field: Field) -> Column:
    if isinstance(values, list | tuple | range):
        return convert.from_values(values, field)
    if type(values).__name__ == "ndarray":
        if values.ndim == 1 and (field.type.kind, values.dtype.str) in _NATIVE_DTYPES:
            contiguous = values if values.flags.c_contiguous and values.flags.aligned else values.copy()
            return convert.from_buffer(contiguous.view("i8"), None, field.type)
        if values.dtype.kind in "OUST":
            return convert.from_values(values.tolist(), field)
    # Arrow would guess one type for all the objects, and in doing so drop nanoseconds and take naive times for UTC.
    if str(getattr(values, "dtype", "")) == "object" and hasattr(values, "isna"):
        return convert.from_values(values.to_numpy(object, copy=True, na_value=None), field)
    if (array := _to_array(values)) is None:
        return convert.from_values(values, field)

    from tickplant.tuples.arrow import from_array

    return from_array(array, field)


def _to_array(values: Any) -> Any:
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if not hasattr(values, "dtype"):
        return None
    try:
        if type(values).__name__ == "ndarray" and values.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.size else None
        return pa.array(values.astype("M8[s]") if str(values.dtype) in _COARSE_TIMES else values)
    except (pa.ArrowException, OverflowError, TypeError):
        return None


def check_rows(columns: list[Column], fields: tuple[Field, ...], key: tuple[int, ...]) -> None:
    for index in key:
        states = columns[index].states()
        if states and (rest := states.lstrip(b"\0")):
            raise RowError("a key cannot be null or missing", len(states) - len(rest), fields[index].name)
    if len(columns) > len(fields):
        check_controls(columns[len(fields) :], bool(key))
        columns = columns[: len(fields)]
    if weigh(columns) <= MAX_ROW_BYTES:
        return
    row = 0
    while row < columns[0].size:
        stop = page_end(columns, row)
        if (size := weigh(columns, row, stop)) > MAX_ROW_BYTES:
            weights = [weigh([column], row, stop) for column in columns]
            heaviest = fields[weights.index(max(weights))]
            raise RowError(f"the row takes {size:,} bytes, and the limit is {MAX_ROW_BYTES:,}", row, heaviest.name)
        row = stop
