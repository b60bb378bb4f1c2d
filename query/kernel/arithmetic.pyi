from tickplant.query.kernel.expression import Expression
from tickplant.tuples.types import Type

class Arithmetic(Expression):
    def __init__(self, type_: Type, operator: str, left: Expression, right: Expression) -> None: ...

class Magnitude(Expression):
    def __init__(self, operand: Expression) -> None: ...

class Comparison(Expression):
    def __init__(self, operator: str, left: Expression, right: Expression) -> None: ...

class Cast(Expression):
    def __init__(self, type_: Type, operand: Expression) -> None: ...
