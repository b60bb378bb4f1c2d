"""Which of a source's rows a replication wants."""

from __future__ import annotations

from typing import Any

from tickplant.project.replication.spec import ReplicationSpec
from tickplant.query.kernel.arithmetic import Comparison
from tickplant.query.kernel.expression import Constant, Expression, Junction, Member, Reference
from tickplant.query.kernel.pipeline import Filter
from tickplant.tuples.convert import from_values
from tickplant.tuples.errors import HaltError
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import STRING, TIMESTAMP, Field, find_field


class Selection:
    """A keyed stream is filtered by its key alone, since its deletes and partial rows hold nothing else."""

    def __init__(self, spec: ReplicationSpec, newest: Schema) -> None:
        self._times = spec.interval_start, spec.interval_end
        self._time = self._symbol = self._type = None
        # By type, with "" for any.
        self._symbols: dict[str, list[str]] = {}
        if self._times != (None, None):
            self._time = _filterable(newest, newest.time, "time", "an interval")
        if spec.instruments:
            self._symbol = _filterable(newest, newest.symbol, "symbol", "a list of instruments")
            if not newest.key or newest.instrument_type in newest.key:
                self._type = newest.instrument_type
        for each in spec.instruments or ():
            type_, colon, symbol = each.partition(":")
            self._symbols.setdefault(type_ if colon and self._type else "", []).append(symbol or type_)

    @property
    def options(self) -> dict[str, Any]:
        """For the source, which then keeps back the records that hold no wanted row."""
        symbols = sorted({symbol for listed in self._symbols.values() for symbol in listed})
        return {"from_time": self._times[0], "until_time": self._times[1], "symbols": symbols or None}

    @property
    def needed_fields(self) -> list[str]:
        return [name for name in (self._time, self._symbol, self._type) if name is not None]

    def filter_for(self, fields: tuple[Field, ...]) -> Filter | None:
        def column(name: str | None) -> Reference:
            at = find_field(fields, str(name), "field")
            return Reference(fields[at].type, at)

        def among(name: str | None, texts: list[str]) -> Expression:
            return Member(column(name), from_values(texts, Field("", STRING)))

        tests: list[Expression] = [
            Comparison(operator, column(self._time), Constant(TIMESTAMP, from_values([bound], Field("", TIMESTAMP))))
            for operator, bound in zip((">=", "<"), self._times, strict=True)
            if bound is not None
        ]
        choices = [
            Junction([among(self._symbol, symbols), among(self._type, [type_, type_.lower(), type_.title()])], False)
            if type_
            else among(self._symbol, symbols)
            for type_, symbols in self._symbols.items()
        ]
        if choices:
            tests.append(Junction(choices, True))
        return Filter(Junction(tests, False)) if tests else None


def _filterable(schema: Schema, name: str | None, role: str, filter_: str) -> str:
    if name is None:
        raise HaltError(f"the source names no {role} field, which {filter_} needs; copy it without one")
    if schema.key and name not in schema.key:
        raise HaltError(
            f"the source's key lacks {name}, so {filter_} could not be applied to its deletes; copy it without one"
        )
    return name
