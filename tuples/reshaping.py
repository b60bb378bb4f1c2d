"""Rows that were written under one schema, as the columns of a later one. Fields are matched by name."""

from tickplant.tuples.column import Column, omitted_column
from tickplant.tuples.convert import from_values, widen
from tickplant.tuples.decoding import decode
from tickplant.tuples.schema import CLASS_COLUMN, Schema
from tickplant.tuples.types import STRING, Field


class Shape:
    """The fields that some batches were written with. Whoever asks for others has seen that there is no objection."""

    def __init__(self, fields: tuple[Field, ...], class_name: str | None = None) -> None:
        self.fields, self.class_name = fields, class_name
        # The fields last asked for, and where each is among these; None if they are the same.
        self._plan: tuple[tuple[Field, ...], list[int | None] | None] = fields, None

    def decode(self, batch: bytes | memoryview, wanted: tuple[Field, ...]) -> list[Column]:
        return self.convert(decode(batch, self.fields), wanted)

    def convert(self, columns: list[Column], wanted: tuple[Field, ...]) -> list[Column]:
        """A field that the rows lack is omitted, but for `_class`."""
        planned, sources = self._plan
        if wanted is not planned:
            places = {field.name: at for at, field in enumerate(self.fields)}
            sources = None if wanted == self.fields else [places.get(field.name) for field in wanted]
            self._plan = wanted, sources
        if sources is None:
            return columns
        return [
            self._absent(field, columns[0].size) if at is None else widen(columns[at], field.type)
            for at, field in zip(sources, wanted, strict=True)
        ]

    def _absent(self, field: Field, size: int) -> Column:
        if field.name == CLASS_COLUMN and field.type == STRING and self.class_name is not None:
            return from_values((self.class_name,) * size, field)
        return omitted_column(field.type, size)


def shapes_of(schema: Schema) -> list[Shape]:
    """By the number of the class."""
    return [Shape(each.fields, each.name) for each in schema.classes]
