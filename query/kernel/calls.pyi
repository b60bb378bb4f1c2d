from collections.abc import Callable
from typing import Any

from tickplant.query.kernel.expression import Expression
from tickplant.tuples.types import Type

UNARY_NAMES: tuple[str, ...]

class Maths(Expression):
    def __init__(self, name: str, operands: list[Expression]) -> None: ...

class Call(Expression):
    def __init__(self, type_: Type, function: Callable[..., Any], operands: list[Expression], what: str) -> None: ...

class Hash(Expression):
    def __init__(self, operand: Expression) -> None: ...

class Choose(Expression):
    def __init__(self, operands: list[Expression], greatest: bool) -> None: ...
