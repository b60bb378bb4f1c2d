from tickplant.query.kernel.delta import Delta, Selection
from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.pipeline import Operator
from tickplant.query.kernel.store import Store
from tickplant.tuples.column import Column
from tickplant.tuples.types import Type

class Accumulator:
    @property
    def type(self) -> Type: ...

class Grouping(Operator):
    def __init__(self, source: Store, keys: list[Expression], accumulators: list[Accumulator]) -> None: ...
    def save(self, rows: Selection) -> list[list[Column]]: ...
    def load(self, saved: list[list[Column]]) -> Delta: ...
