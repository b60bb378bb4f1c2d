from collections.abc import Callable
from datetime import date, tzinfo

from tickplant.query.kernel.expression import Expression

class Bucket(Expression):
    def __init__(self, width: int, operand: Expression, zone: tzinfo) -> None: ...

class TimePart(Expression):
    def __init__(
        self,
        operand: Expression,
        zone: tzinfo,
        unit: int = ...,
        period: int = ...,
        of_date: Callable[[date], int] | None = None,
    ) -> None: ...
