from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.grouping import Accumulator
from tickplant.query.kernel.pipeline import Operator
from tickplant.query.kernel.store import Store

class Extreme(Accumulator):
    def __init__(self, operand: Expression, greatest: bool) -> None: ...

class Top(Operator):
    def __init__(self, source: Store, keys: list[Expression], descending: list[bool], limit: int) -> None: ...
