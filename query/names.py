"""What the names in a query stand for. A joined row is its sources' columns end to end, the hidden ones too."""

from dataclasses import dataclass, replace

from tickplant.query.functions import is_aggregate
from tickplant.query.layout import Layout
from tickplant.query.syntax import Item, PlacedError, Source, Term, call
from tickplant.tuples.errors import suggest
from tickplant.tuples.types import Field

# LiveQL's words for a window with an open end.
_OPEN_ENDS = {"BEGIN": -(1 << 63), "END": (1 << 63) - 1}


@dataclass
class _Column:
    alias: str
    name: str
    index: int
    # A join has made it equal to an earlier column of its name, which the bare name and * then mean.
    is_merged: bool = False


def narrowed(aggregate: Term, condition: Term) -> Term:
    """Of only the rows that pass, since aggregates skip nulls."""
    first, *rest = aggregate.operands or [Term("integer", 1)]
    return replace(aggregate, operands=(Term("case", None, (condition, first), aggregate.at), *rest))


def _compares_a_column(term: Term) -> bool:
    """As in `field = "bid"`, where the text may well be a column's name too."""
    is_test = term.kind == "member" or (term.kind == "binary" and term.value in ("=", "!="))
    return is_test and any(each.kind in ("column", "field") for each in term.operands)


class Names:
    def __init__(self) -> None:
        self.fields: list[Field] = []
        self._aliases: list[str] = []
        self._columns: list[_Column] = []
        self._by_name: dict[str, list[_Column]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def add(self, source: Source, layout: Layout) -> None:
        if source.alias in self._aliases:
            raise PlacedError(
                f"{source.alias} is named twice; give one an alias, as in JOIN {source.name} b", source.at
            )
        self._aliases.append(source.alias)
        for index, field in enumerate(layout.fields[: layout.visible], len(self.fields)):
            self._columns.append(_Column(source.alias, field.name, index))
            self._by_name.setdefault(field.name, []).append(self._columns[-1])
        self.fields += layout.fields

    def merge(self, earlier: int, later: int) -> None:
        if self.fields[earlier].name == self.fields[later].name:
            for column in self._by_name[self.fields[later].name]:
                column.is_merged |= column.index == later

    def resolve(self, term: Term) -> Term:
        """Columns become inputs, and calls of aggregates are marked as such."""
        return term.rewritten(self._resolve)

    def expand(self, star: Term) -> list[Item]:
        """A column whose name is taken gets its source's alias in front, as in `q_time`."""
        columns = (
            self._of(star.operands[0]) if star.operands else [each for each in self._columns if not each.is_merged]
        )
        items: dict[str, Item] = {}
        for column in columns:
            name = column.name
            while name in items:
                name = f"{column.alias}_{name}"
            items[name] = Item(Term("input", column.index, at=star.at), name)
        return list(items.values())

    def _resolve(self, term: Term) -> Term | None:
        if is_aggregate(term):
            return Term("aggregate", term.value, tuple(map(self.resolve, term.operands)), term.at)
        if term.kind == "call" and term.value == "nullif" and len(term.operands) == 2:
            equal, null = Term("binary", "=", term.operands, term.at), Term("null")
            return self.resolve(Term("case", None, (equal, null, Term("boolean", True), term.operands[0]), term.at))
        if term.kind == "filtered":
            if not is_aggregate(term.operands[0]):
                raise PlacedError("FILTER follows an aggregate", term.at)
            return self.resolve(narrowed(*term.operands))
        if term.kind == "quoted":
            if term.value in self:
                raise PlacedError(f"double quotes make text; write `{term.value}` or '{term.value}'", term.at)
            return replace(term, kind="string")
        if _compares_a_column(term):
            texts = [replace(each, kind="string") if each.kind == "quoted" else each for each in term.operands]
            return replace(term, operands=tuple(map(self.resolve, texts)))
        if term.kind == "column":
            return self._bare(term)
        owner = term.operands[0] if term.kind == "field" else None
        if owner is None or owner.kind != "column":
            return None
        columns = {each.name: each for each in self._columns if each.alias == owner.value}
        if term.value in columns:
            return Term("input", columns[term.value].index, at=term.at)
        if owner.value in self:
            return None
        self._of(owner)
        raise PlacedError(f"{owner.value} has no column {term.value!r}{suggest(term.value, columns)}", term.at)

    def _bare(self, term: Term) -> Term:
        found = [each for each in self._by_name.get(term.value, ()) if not each.is_merged]
        if len(found) > 1:
            choices = " or ".join(f"{each.alias}.{each.name}" for each in found)
            raise PlacedError(f"{term.value!r} could be {choices}; say which", term.at)
        if found:
            return Term("input", found[0].index, at=term.at)
        if term.value in _OPEN_ENDS:
            return call("timestamp", Term("integer", _OPEN_ENDS[term.value]), at=term.at)
        aliases = list(dict.fromkeys(each.alias for each in self._columns if not each.is_merged))
        owners = f"{aliases[0]} has" if len(aliases) == 1 else f"{' and '.join(aliases)} have"
        raise PlacedError(f"{owners} no column {term.value!r}{suggest(term.value, self._by_name)}", term.at)

    def _of(self, owner: Term) -> list[_Column]:
        if owner.kind != "column" or owner.value not in self._aliases:
            known = [*self._aliases, *self._by_name]
            raise PlacedError(f"the query has no table {owner.value!r}{suggest(owner.value, known)}", owner.at)
        return [each for each in self._columns if each.alias == owner.value]
