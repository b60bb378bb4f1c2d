from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.grouping import Accumulator
from tickplant.tuples.types import Type

class Count(Accumulator):
    def __init__(self, operand: Expression | None) -> None: ...

class IntegerSum(Count):
    def __init__(self, type_: Type, operand: Expression) -> None: ...

class DoubleSum(Count):
    def __init__(self, operand: Expression, mean: bool) -> None: ...
