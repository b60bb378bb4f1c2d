"""What a page has been sent of a result, and the net change that brings it up to date."""

from __future__ import annotations

from collections.abc import Collection
from itertools import count, zip_longest
from typing import Any

from tickplant.actors.gateway.page.ranking import Batch
from tickplant.query.layout import Layout
from tickplant.tuples.column import Column
from tickplant.tuples.convert import to_values
from tickplant.tuples.encoding import weigh
from tickplant.tuples.rendering import as_text
from tickplant.tuples.types import Kind, Type

# These bound a message. A text that is cut goes as its start and its length, and the page shows it so.
MAX_CELLS = 250_000
MAX_TEXT = 1000
_MAX_CHARACTERS = 4 << 20
# About what a value takes as a Python object, apart from its text.
_CELL_BYTES = 100


def rows_that_fit(layout: Layout) -> int:
    return MAX_CELLS // layout.visible


class Window:
    """Every value goes as text or null, since a JSON number would become a double."""

    def __init__(self, layout: Layout, wanted: Collection[str] | None) -> None:
        """Columns that are not wanted go as nulls, which cost little."""
        self.layout = layout
        names = [field.name for field in layout.fields[: layout.visible]]
        self._wanted = [at for at, name in enumerate(names) if wanted is None or name in wanted]
        self._numbers = count()
        # By key: the number by which the page knows a row, and the values that it holds.
        self._sent: dict[tuple[Any, ...], tuple[int, tuple[Any, ...]]] = {}
        self._order: list[int] | None = None

    def weight_of(self, rows: Batch) -> int:
        """The bytes that it would keep of them."""
        values, keys = [rows[at] for at in self._wanted], [rows[at] for at in self.layout.key]
        texts = min(sum(weigh([each]) for each in values), _MAX_CHARACTERS) + weigh(keys)
        return _CELL_BYTES * rows[0].size * (len(values) + len(keys)) + texts

    def change_to(self, rows: Batch) -> dict[str, Any]:
        layout, changed, sent = self.layout, [], {}
        types = [field.type for field in layout.fields]
        text_cells = rows[0].size * sum(types[at].kind >= Kind.STRING for at in self._wanted)
        longest = min(MAX_TEXT, _MAX_CHARACTERS // max(text_cells, 1))
        values = zip(*(_comparable(rows[at], types[at], longest) for at in self._wanted), strict=True)
        keys = zip(*(_comparable(rows[at], types[at], None) for at in layout.key), strict=True)
        for key, row in zip_longest(keys, values, fillvalue=()):
            number, before = self._sent.get(key) or (next(self._numbers), None)
            sent[key] = number, row
            if row != before:
                changed.append(cells := [number, *[None] * layout.visible])
                for at, value in zip(self._wanted, row, strict=True):
                    cells[1 + at] = _cell(value, types[at])
        change: dict[str, Any] = {"rows": changed}
        if self._order is None:
            change["fields"] = [[field.name, str(field.type)] for field in layout.fields[: layout.visible]]
            change["key"] = self._visible_key()
        if (order := [number for number, _ in sent.values()]) != self._order:
            change["order"] = order
        self._sent, self._order = sent, order
        return change

    def _visible_key(self) -> tuple[int, ...] | None:
        return self.layout.key if max(self.layout.key) < self.layout.visible else None


def _comparable(column: Column, type_: Type, longest: int | None) -> list[Any]:
    """Values that are equal just when their texts are. Most are left to be written only if they have changed."""
    values = to_values(column, type_)
    if type_.kind is not Kind.DOUBLE and type_.kind < Kind.STRING:
        return values
    if type_.kind is not Kind.STRING:
        values = [None if each is None else as_text(each, type_) for each in values]
    if longest is None or type_.kind is Kind.DOUBLE:
        return values
    return [each if each is None or len(each) <= longest else (each[:longest], len(each)) for each in values]


def _cell(value: Any, type_: Type) -> Any:
    return value if value is None or isinstance(value, str | tuple) else as_text(value, type_)
