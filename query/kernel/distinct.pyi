from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.grouping import Accumulator

class CountDistinct(Accumulator):
    def __init__(self, operand: Expression) -> None: ...
