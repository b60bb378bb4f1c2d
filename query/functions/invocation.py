"""One use of a function, and the checks on its arguments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tickplant.query.coercion import Literal, Operand, as_expression, as_type, types_of, value_of
from tickplant.query.kernel.calls import Call
from tickplant.query.kernel.expression import Expression
from tickplant.query.syntax import PlacedError, Term
from tickplant.tuples import types
from tickplant.tuples.types import Type

Function = Callable[["Invocation"], Operand]


@dataclass
class Invocation:
    term: Term
    operands: list[Operand]

    @property
    def at(self) -> int:
        return self.term.at

    @property
    def title(self) -> str:
        name = str(self.term.value)
        return f"{name}()" if name.islower() else name

    def error(self, reason: str, index: int | None = None) -> PlacedError:
        return PlacedError(
            f"{self.title} {reason}", self.at if index is None else self.term.operands[index].at or self.at
        )

    def expect(self, least: int, most: float | None = None) -> Invocation:
        """Checks the number of arguments."""
        most = least if most is None else most
        if not least <= len(self.operands) <= most:
            count = f"{least}" if most == least else f"{least} or more" if most > 99 else f"{least} to {most}"
            raise self.error(f"takes {count} argument{'s' * (count != '1')}, not {len(self.operands)}")
        return self

    def any(self, index: int) -> Expression:
        return as_expression(self.operands[index], self.at)

    def number(self, index: int) -> Expression:
        if not (operand := self.any(index)).type.is_number:
            raise self.error(f"takes a number, not a {operand.type}", index)
        return operand

    def typed(self, index: int, type_: Type) -> Expression:
        """Any number will do for a double, an int for a long, and text or whole nanoseconds for a literal time."""
        operand = self.operands[index]
        if type_ == types.DOUBLE:
            self.number(index)
        elif isinstance(operand, Literal) and (operand.value is None or type_ in (types.TIMESTAMP, types.STRING)):
            pass
        elif (found := types_of([operand], self.at)[0]) != type_ and (found, type_) != (types.INT, types.LONG):
            raise self.error(f"takes a {'whole number' if type_ == types.LONG else type_}, not a {found}", index)
        return as_type(operand, type_, self.term.operands[index].at)

    def constant(self, index: int, type_: Type) -> Any:
        if self.term.operands[index].contains(reads_rows) or (value := value_of(self.typed(index, type_))) is None:
            raise self.error("takes a constant here", index)
        return value

    def apply(self, type_: Type, function: Callable[..., Any], *operands: Expression) -> Expression:
        return Call(type_, function, list(operands), self.title)


def reads_rows(term: Term) -> bool:
    return term.kind in ("input", "aggregate")


def ordered(operand: Expression, at: int) -> Expression:
    if operand.type.is_nested:
        raise PlacedError(f"values of {operand.type} have no order", at)
    return operand
