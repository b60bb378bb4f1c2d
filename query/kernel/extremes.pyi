from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.grouping import Accumulator

class Extreme(Accumulator):
    def __init__(self, keys: list[Expression], greatest: bool) -> None: ...
