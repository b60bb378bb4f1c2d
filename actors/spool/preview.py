"""What each line of each group matches now, with nothing written."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tickplant.actors.spool.copies import quoted
from tickplant.actors.spool.matching import Matcher
from tickplant.client.plant import Plant
from tickplant.project.files import FileError
from tickplant.project.spool.lines import ALL_COLUMNS, Wish
from tickplant.project.spool.mapping import Mapping, mapping_of
from tickplant.project.spool.settings import SpoolSpec
from tickplant.project.spool.subscriptions import check_subscriber, read_subscription, subscribers_in
from tickplant.tuples.types import parse_fields

PREVIEW_FIELDS = parse_fields(
    "subscriber string, group string, line long, relation string, column string, low long, high long, "
    "relations long, series long, examples string, note string"
)
_EXAMPLES = 5


@dataclass(slots=True)
class _Tally:
    wish: Wish
    relations: int = 0
    series: int = 0
    examples: list[str] = field(default_factory=list)
    # Whether any relation matched, with the column or without it.
    has_relation: bool = False


def preview(plant: Plant, spec: SpoolSpec, subscriber: str | None) -> list[dict[str, Any]]:
    """A subscriber whose files are bad has one row, with no group, and the fault as its note."""
    config = Path(spec.config)
    names = subscribers_in(config) if subscriber is None else [check_subscriber(config, subscriber)]
    columns_of = _series(plant, mapping_of(spec, plant.describe))
    rows: list[dict[str, Any]] = []
    tallies: dict[Wish, _Tally] = {}
    for name in names:
        try:
            groups = read_subscription(config / name).groups
        except FileError as error:
            rows.append(dict.fromkeys(each.name for each in PREVIEW_FIELDS) | {"subscriber": name, "note": str(error)})
            continue
        for title, group in groups.items():
            for line, wish in group.wishes.items():
                row: dict[str, Any] = {"subscriber": name, "group": title, "line": line, "relation": wish.relation}
                row |= {"column": wish.column or ALL_COLUMNS, "low": group.low, "high": group.high}
                rows.append(row | {"tally": tallies.setdefault(wish, _Tally(wish))})
    _count(tallies, columns_of)
    spellings = {each.casefold(): each for path, own in columns_of.items() for each in (path.rpartition(":")[2], *own)}
    for row in rows:
        if tally := row.pop("tally", None):
            row |= {"relations": tally.relations, "series": tally.series, "examples": " ".join(tally.examples)}
            row["note"] = _note(tally, len(columns_of), spellings)
    return rows


def _series(plant: Plant, mapping: Mapping) -> dict[str, set[str]]:
    """Each relation's columns."""
    names = ", ".join(quoted(each.name) for each in (mapping.relation, mapping.column) if each)
    found: dict[str, set[str]] = {}
    for row in plant.query(f"SELECT DISTINCT {names} FROM {quoted(mapping.source)}"):
        if None not in row.values():
            relation, *column = row.values()
            found.setdefault(relation, set()).update(column or mapping.column_names)
    return found


def _count(tallies: dict[Wish, _Tally], columns_of: dict[str, set[str]]) -> None:
    matcher = Matcher(tallies.items())
    for relation, columns in sorted(columns_of.items()):
        for tally in matcher.tags(relation):
            tally.has_relation = True
            if series := len(columns) if tally.wish.column is None else tally.wish.column in columns:
                tally.relations, tally.series = tally.relations + 1, tally.series + series
                tally.examples += [relation] * (tally.relations <= _EXAMPLES)


def _note(tally: _Tally, relations: int, spellings: dict[str, str]) -> str | None:
    if tally.relations:
        return "it matches every relation" if tally.relations == relations > 1 else None
    kind, name = ("column", tally.wish.column or "") if tally.has_relation else ("relation", tally.wish.relation)
    spelling = spellings.get(name.casefold(), name)
    return f"no {kind} matches" + f"; did you mean {spelling!r}?" * (spelling != name)
