"""Aggregates. Each is given the rows' sequence numbers too, which say which row came first."""

from collections.abc import Callable
from functools import partial

from tickplant.query.coercion import as_type, wide_decimal
from tickplant.query.functions.invocation import Invocation, ordered
from tickplant.query.kernel.distinct import CountDistinct
from tickplant.query.kernel.expression import Expression
from tickplant.query.kernel.extremes import Extreme
from tickplant.query.kernel.grouping import Accumulator
from tickplant.query.kernel.moments import Deviation, WeightedMean
from tickplant.query.kernel.sums import Count, DoubleSum, IntegerSum
from tickplant.query.syntax import Term
from tickplant.tuples import types


def _sum(mean: bool, call: Invocation, sequence: Expression) -> Accumulator:
    operand = call.expect(1).number(0)
    if operand.type == types.DOUBLE:
        return DoubleSum(operand, mean)
    exact = wide_decimal(operand.type.scale, call.at) if operand.type.is_decimal else types.LONG
    return IntegerSum(types.DOUBLE if mean else exact, operand)


def _extreme(greatest: bool, call: Invocation, sequence: Expression) -> Accumulator:
    return Extreme([ordered(call.expect(1).any(0), call.at)], greatest)


def _by_arrival(latest: bool, call: Invocation, sequence: Expression) -> Accumulator:
    return Extreme([sequence, call.expect(1).any(0)], latest)


def _by_argument(greatest: bool, call: Invocation, sequence: Expression) -> Accumulator:
    return Extreme([ordered(call.expect(2).any(1), call.at), sequence, call.any(0)], greatest)


def _factor(call: Invocation, index: int) -> Expression:
    """Products are exact for cells of 64 bits."""
    operand = call.number(index)
    return as_type(operand, types.DOUBLE, call.at) if operand.type.kind is types.Kind.WIDE_DECIMAL else operand


def _stdev(call: Invocation, sequence: Expression) -> Accumulator:
    return Deviation(_factor(call.expect(1), 0))


AGGREGATES: dict[str, Callable[[Invocation, Expression], Accumulator]] = {
    "arg_max": partial(_by_argument, True),
    "arg_min": partial(_by_argument, False),
    "avg": partial(_sum, True),
    "count": lambda call, sequence: Count(call.any(0) if call.expect(0, 1).operands else None),
    "count_distinct": lambda call, sequence: CountDistinct(call.expect(1).any(0)),
    "firstval": partial(_by_arrival, False),
    "lastval": partial(_by_arrival, True),
    "max": partial(_extreme, True),
    "min": partial(_extreme, False),
    "stddev": _stdev,
    "stdev": _stdev,
    "sum": partial(_sum, False),
    "vwap": lambda call, sequence: WeightedMean(_factor(call.expect(2), 0), _factor(call, 1)),
}


def is_aggregate(term: Term) -> bool:
    return term.kind in ("call", "aggregate") and term.value in AGGREGATES
