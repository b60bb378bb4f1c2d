"""A simulation's settings, checked against its files and tables: one part for each table that it feeds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tickplant.project.simulation import plausible, recipes
from tickplant.project.simulation.sbfs import Pace, SimStream, read_sbfs
from tickplant.project.specs import blaming
from tickplant.tuples.controls import CONTROL_FIELDS, is_control
from tickplant.tuples.errors import NotFoundError, SettingError, suggest
from tickplant.tuples.files.dialect import Dialect
from tickplant.tuples.schema import CLASS_COLUMN, COMMITTED_COLUMN
from tickplant.tuples.types import DOUBLE, TIMESTAMP, Field, parse_fields

if TYPE_CHECKING:
    from tickplant.project.simulation.spec import SimulationSpec

Describe = Callable[[str], dict[str, Any]]

DEFAULT_RATE = 10
RESOURCES = Path("src/main/resources")


@dataclass(frozen=True)
class Table:
    """Or a stream."""

    name: str
    fields: tuple[Field, ...]
    key: list[str]
    time: str | None
    symbol: str | None
    stream: str


@dataclass(frozen=True)
class Part:
    """Its rows come from `recipe`, `path` or `captured`."""

    into: str | None
    # None if it is yet to be created.
    table: Table | None
    # None is the original timing if the rows have times, and otherwise the default rate.
    pace: Pace | None
    rows: int | None
    loops: bool
    stamp: list[str]
    # Of its stream in an .sbfs file.
    name: str = ""
    # Empty where only reading the file can tell.
    fields: tuple[Field, ...] = ()
    recipe: recipes.Record | None = None
    path: Path | None = None
    dialect: Dialect | None = None
    captured: Table | None = None


def find(name: str, *folders: Path) -> Path:
    """In the first folder that has it. A bare name may also be among the last folder's resources."""
    paths = [folder / name for folder in folders] + [folders[-1] / RESOURCES / name] * (Path(name).name == name)
    return next((path for path in paths if path.exists()), paths[0])


def sim_streams(spec: SimulationSpec, folder: Path) -> tuple[list[SimStream], list[str]]:
    with blaming("file"):
        nodes, warnings = read_sbfs(spec.path(folder))
    if spec.sim_stream is not None and spec.sim_stream not in nodes:
        raise SettingError(
            f"{spec.file} has no stream {spec.sim_stream!r}{suggest(spec.sim_stream, nodes)}", "sim_stream"
        )
    with blaming("file"):
        return [SimStream(node) for name, node in nodes.items() if spec.sim_stream in (None, name)], warnings


def data_path(sim: SimStream, folder: Path) -> Path | None:
    return find(sim.source.name("DataSourceURI"), sim.node.path.parent, folder) if sim.source else None


def plan(
    spec: SimulationSpec, folder: Path, describe: Describe, new_key: list[str] | None = None
) -> tuple[list[Part], list[str]]:
    """Returns warnings too. With a `new_key`, even an empty one, a table may be yet to create. Raises SettingError."""
    may_create = new_key is not None
    if spec.file is not None and not spec.path(folder).is_file():
        raise SettingError(f"there is no file {spec.path(folder)}", "file")
    pace = Pace(spec.rate, spec.speed) if spec.rate or spec.speed or spec.flat_out else None
    bare = Part(spec.into, None, pace, spec.rows, spec.loop, spec.stamp)
    if spec.is_sbfs:
        sims, warnings = sim_streams(spec, folder)
        if spec.into is not None and len(sims) > 1:
            names = ", ".join(sim.name for sim in sims)
            raise SettingError(f"{spec.file} has several streams; choose one of {names} with sim-stream", "into")
        parts = []
        for sim in sims:
            advice = "" if spec.into else f". {spec.file} names that stream; give into to name the table for it"
            table = _target(into := spec.into or sim.name, describe, may_create, advice)
            with blaming("file"):
                parts.append(
                    _sim_part(replace(bare, into=into, table=table, name=sim.name), sim, spec, folder, new_key or [])
                )
        return _stamped(parts), warnings
    is_made_up = spec.file is None and spec.stream is None
    if spec.into is None and (is_made_up or not may_create):
        raise SettingError("give into, the table or stream that takes the rows")
    table = None if spec.into is None else _target(spec.into, describe, may_create and not is_made_up)
    part = replace(bare, table=table)
    if spec.file is not None:
        _check_types(spec, table)
        part = replace(part, path=spec.path(folder))
    elif spec.stream is not None:
        part = _captured_part(part, spec.stream, spec.time, describe)
    elif table is not None:
        part = replace(part, fields=table.fields, recipe=plausible.for_row(table.fields, table.key, table.symbol))
    return _stamped([part]), []


def check_stamp(names: Sequence[str], fields: Sequence[Field]) -> None:
    timestamps = [field.name for field in fields if field.type == TIMESTAMP]
    for name in names:
        if name not in timestamps:
            raise _not_a_timestamp(name, fields, timestamps, "stamp")


def _not_a_timestamp(name: str, fields: Sequence[Field], choices: list[str], setting: str) -> SettingError:
    """`check` knows "no column" for the echo of an error in that field's definition."""
    what = "timestamp column" if any(field.name == name for field in fields) else "column"
    return SettingError(f"there is no {what} {name!r} for {setting}{suggest(name, choices)}", setting)


def _check_types(spec: SimulationSpec, table: Table | None) -> None:
    given = {name.casefold(): type_ for name, type_ in spec.file_settings().types.items()}
    for field in table.fields if table else ():
        if given.get(field.name.casefold(), field.type) != field.type:
            raise SettingError(f"{spec.into} has {field.name!r} as {field.type}; leave its type out", "types")


def _stamped(parts: list[Part]) -> list[Part]:
    """With several tables, each is stamped in those of the columns that it has."""
    columns = [part.table.fields if part.table else part.fields for part in parts]
    if not all(columns):
        return parts
    check_stamp(parts[0].stamp, [field for fields in columns for field in fields])
    return [
        replace(part, stamp=[name for name in part.stamp if Field(name, TIMESTAMP) in fields])
        for part, fields in zip(parts, columns, strict=True)
    ]


@contextmanager
def _finding(setting: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise SettingError(f"{str(error).removesuffix('?') if advice else error}{advice}", setting) from None


def _table(name: str, describe: Describe, setting: str) -> Table:
    if (found := describe(name)).get("query"):
        raise SettingError(f"{name} is computed by a query; name a table or stream that it reads", setting)
    if found.get("system"):
        raise SettingError(f"{name} is a system table, which can only be queried; name another", setting)
    classes = list(found.get("classes", {}).values())
    if len(classes) > 1 and (setting == "stream" or CLASS_COLUMN in found["key"]):
        raise SettingError(
            f"{name} has several classes, and a simulation plays one; use load or a replication", setting
        )
    # Rows go to the first class.
    fields = parse_fields(classes[0] if classes else found["fields"])
    return Table(name, fields, found["key"], found.get("time"), found.get("symbol"), found.get("stream") or name)


def _target(name: str, describe: Describe, may_create: bool, advice: str = "") -> Table | None:
    with _finding("into", advice):
        try:
            return _table(name, describe, "into")
        except NotFoundError:
            if may_create:
                return None
            raise


def _sim_part(part: Part, sim: SimStream, spec: SimulationSpec, folder: Path, new_key: list[str]) -> Part:
    fields = _fitted(sim.fields, part, f"{sim.node.place}: {sim.name}", converts=True)
    pace = sim.pace(DEFAULT_RATE)
    if spec.speed:
        if pace == Pace():
            raise sim.node.fault(f"{sim.name} plays flat out, so speed has nothing to multiply; give rate")
        pace = Pace(pace.rate and pace.rate * spec.speed, pace.speed and spec.speed)
    pace = pace if spec.speed or part.pace is None else part.pace
    part = replace(part, fields=fields, pace=pace, rows=part.rows or sim.rows, loops=part.loops or sim.loops)
    if (path := data_path(sim, folder)) is None:
        # A count stays whole in a column of doubles.
        pairs = zip(sim.fields, fields, strict=True)
        drawn = tuple(own if own.type.is_integer and fitted.type == DOUBLE else fitted for own, fitted in pairs)
        return replace(part, recipe=sim.recipe(drawn, part.table.key if part.table else new_key))
    if not path.is_file():
        raise sim.node.fault(f"{sim.name} plays the data file {path.name}, which is missing; put it at {path}")
    return replace(part, path=path, dialect=sim.dialect(spec.time_format))


def _captured_part(part: Part, name: str, time: list[str], describe: Describe) -> Part:
    with _finding("stream"):
        captured = _table(name, describe, "stream")
    times = [field.name for field in captured.fields if field.type == TIMESTAMP] + [COMMITTED_COLUMN]
    if time and (len(time) > 1 or time[0] not in times):
        raise _not_a_timestamp(",".join(time), captured.fields, times, "time")
    with blaming("into"):
        return replace(part, fields=_fitted(captured.fields, part, name, converts=False), captured=captured)


def _fitted(fields: tuple[Field, ...], part: Part, giver: str, converts: bool) -> tuple[Field, ...]:
    """With the table's types. If it `converts`, any type of number will do for another."""
    own = tuple(field for field in fields if not (converts and is_control(field.name)))
    table = part.table or Table(str(part.into), own, [], None, None, "")
    types = {field.name: field.type for field in (*(CONTROL_FIELDS if converts else ()), *table.fields)}
    for field in fields:
        if (type_ := types.get(field.name, field.type if converts and is_control(field.name) else None)) is None:
            names = [each.name for each in table.fields]
            raise SettingError(f"{giver} has {field.name!r}, which {table.name} lacks{suggest(field.name, names)}")
        if type_ != field.type and not (converts and type_.is_number and field.type.is_number):
            raise SettingError(f"{giver} has {field}, and {table.name} has it as {type_}; make them the same")
    for name in table.key:
        if name not in part.stamp and all(field.name != name for field in fields):
            raise SettingError(f"{giver} lacks {name!r}, which is in the key of {table.name}; add it")
    return tuple(Field(field.name, types.get(field.name, field.type)) for field in fields)
