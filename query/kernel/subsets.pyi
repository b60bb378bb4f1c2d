from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.pipeline import Operator
from tickplant.query.kernel.store import Store
from tickplant.tuples.column import Indices

class Subset(Operator):
    def spent_slots(self) -> Indices: ...

class Top(Subset):
    def __init__(
        self, source: Store, keys: list[Expression], descending: list[bool], limit: int, only_grows: bool
    ) -> None: ...

class Window(Subset):
    def __init__(self, source: Store, time: Expression, sticky: bool) -> None: ...
    def times(self) -> list[tuple[int, int]]: ...
    def move_to(self, earliest: int, latest: int) -> None: ...
