"""Functions that test for null, or choose one of their arguments."""

from functools import partial
from math import inf

from tickplant.query.coercion import as_type, common_type
from tickplant.query.functions.invocation import Function, Invocation, ordered
from tickplant.query.kernel.calls import Choose
from tickplant.query.kernel.expression import Case, Expression, IsNull, Not


def _alike(call: Invocation) -> list[Expression]:
    type_ = common_type(call.operands, call.at)
    return [as_type(each, type_, call.at) for each in call.operands]


def _coalesce(call: Invocation) -> Expression:
    operands = _alike(call.expect(1, inf))
    return Case(operands[0].type, [(None, each) for each in operands])


def _extreme(greatest: bool, call: Invocation) -> Expression:
    return Choose([ordered(each, call.at) for each in _alike(call.expect(1, inf))], greatest)


FUNCTIONS: dict[str, Function] = {
    "coalesce": _coalesce,
    "greatest": partial(_extreme, True),
    "isnull": lambda call: IsNull(call.expect(1).any(0)),
    "least": partial(_extreme, False),
    "notnull": lambda call: Not(IsNull(call.expect(1).any(0))),
}
