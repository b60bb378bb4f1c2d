from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.grouping import Accumulator

class WeightedMean(Accumulator):
    def __init__(self, operand: Expression, weight: Expression) -> None: ...

class Deviation(Accumulator):
    def __init__(self, operand: Expression) -> None: ...
