"""Which of a file's columns goes to which field."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tickplant.tuples.controls import CONTROL_FIELDS, is_control
from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.files.cells import Cells, Origin, Sheet
from tickplant.tuples.files.meaning import as_text
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.stamps import join_date_and_time
from tickplant.tuples.types import TIMESTAMP, Field, Type


@dataclass(frozen=True)
class Target:
    """A table or stream that exists already."""

    name: str
    fields: tuple[Field, ...]
    key: list[str]
    time: str | None

    def check(self, settings: Settings) -> None:
        """Settings for a new table must not be passed over in silence."""
        types = {field.name: field.type for field in self.fields}
        if settings.key and {_find(name, types) for name in settings.key} != set(self.key):
            has = f"the key {','.join(self.key)}" if self.key else "no key"
            raise DefinitionError(f"{self.name} exists and has {has}; leave --key out, or load into a new table")
        for name, type_ in settings.types.items():
            if (found := _find(name, types)) and types[found] != type_:
                raise DefinitionError(
                    f"{self.name} has {found!r} as {types[found]}; leave --type out, or load into a new table"
                )


@dataclass(frozen=True)
class Plan:
    """The columns bear the names of their fields. A type of None is for the values to show."""

    types: dict[Cells, Type | None]
    key: list[str]
    # The one that --time named.
    time: Cells | None


def plan(sheet: Sheet, settings: Settings, target: Target | None) -> Plan:
    columns = _named_columns(sheet, settings.columns, target)
    given = {_choose(name, columns, "--type"): type_ for name, type_ in settings.types.items()}
    parts = [_choose(name, columns, "--time") for name in settings.time]
    time = parts[0] if parts else None
    if len(parts) == 2:
        if parts[0] is parts[1]:
            raise DefinitionError(f"--time names {parts[0].name!r} twice; name it once")
        time = join_date_and_time(as_text(parts[0]), as_text(parts[1]))
        time.name = parts[1].name
        columns = [time if cells is parts[0] else cells for cells in columns if cells is not parts[1]]
    if time is not None and given.setdefault(time, TIMESTAMP) != TIMESTAMP:
        raise DefinitionError(f"--time makes {time.name!r} a timestamp, so --type cannot make it a {given[time]}")
    if target is None:
        key = [
            time if (cells := _choose(name, [*parts, *columns], "--key")) in parts else cells for name in settings.key
        ]
        return Plan(
            {cells: given.get(cells) for cells in columns}, list(dict.fromkeys(each.name for each in key if each)), time
        )

    types = {field.name: field.type for field in target.fields}
    if time is not None:
        time.name = _time_field([each.name for each in reversed(parts)], types, target)
    controls = {field.name: field.type for field in CONTROL_FIELDS}
    known = [cells for cells in columns if _find(cells.name, types) or _find(cells.name, controls)]
    columns = [cells for cells in columns if cells in known or not _is_dropped(cells.name)] or columns
    for cells in columns:
        if (found := _find(cells.name, types) or _find(cells.name, controls)) is None:
            raise DefinitionError(
                f"{target.name} has no column {cells.name!r}{suggest(cells.name, types).removesuffix('?')}. "
                "Rename the file's columns with --columns, where an empty name leaves one out"
            )
        cells.name = found
    _refuse_twins(columns)
    for name in set(target.key) - {cells.name for cells in columns}:
        raise DefinitionError(f"the file has no column {name!r}, which is in the key of {target.name}")
    return Plan({cells: (controls | types)[cells.name] for cells in columns}, target.key, time)


def _is_dropped(name: str) -> bool:
    """LiveView's other control fields, also in another letter case, unless the name is one such as `cqs_bid`."""
    return is_control(name) or (_folded(name).startswith("cqs") and _folded(name).isalpha())


def _named_columns(sheet: Sheet, names: list[str], target: Target | None) -> list[Cells]:
    columns = list(sheet.columns)
    # A separator at the end of each line makes a column with no name and no values.
    while len(columns) > max(len(names), 1) and _is_blank(columns[-1]):
        columns.pop()
    if names:
        if len(names) != len(columns):
            raise DefinitionError(f"--columns has {len(names)} names, and the file has {len(columns)} columns")
        for cells, name in zip(columns, names, strict=True):
            cells.name = name
        columns = [cells for cells in columns if cells.name]
    elif not sheet.has_names and target is not None:
        example = ",".join(field.name for field in target.fields)
        raise DefinitionError(f"the file has no header; name its columns in their order, as in --columns {example}")
    else:
        columns = [cells for cells in columns if not _is_blank(cells)]
        for cells in columns:
            cells.name = cells.name or f"column{sheet.columns.index(cells) + 1}"
    if not columns:
        raise DefinitionError("there are no columns to load")
    _refuse_twins(columns)
    return columns


def _is_blank(cells: Cells) -> bool:
    return not cells.name and cells.origin is Origin.CSV and cells.holds_only(b" \t")


def _refuse_twins(columns: list[Cells]) -> None:
    for name, count in Counter(cells.name for cells in columns).items():
        if count > 1:
            raise DefinitionError(f"{count} columns are named {name!r}; give them other names with --columns")


def _time_field(names: list[str], types: dict[str, Type], target: Target) -> str:
    """A column that --time names needs no namesake, if the target has an evident place for it."""
    timestamps = [name for name, type_ in types.items() if type_ == TIMESTAMP]
    namesakes = [found for name in names if (found := _find(name, types))]
    evident = [target.time] if target.time else timestamps if len(timestamps) == 1 else []
    for name in namesakes or evident:
        if name in timestamps:
            return name
    raise DefinitionError(f"{target.name} has no timestamp column {names[0]!r} for --time to fill")


def _choose(name: str, columns: list[Cells], option: str) -> Cells:
    by_name = {cells.name: cells for cells in columns}
    if (found := _find(name, by_name)) is None:
        raise DefinitionError(f"{option} names {name!r}, and the file has no such column{suggest(name, by_name)}")
    return by_name[found]


def _find(name: str, known: Iterable[str]) -> str | None:
    """Letter case matters only where it tells two names apart."""
    if name in known:
        return name
    alike = [each for each in known if _folded(each) == _folded(name)]
    return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
