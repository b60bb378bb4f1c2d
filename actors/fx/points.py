"""Outrights and forward points, in exact decimals."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple


class Sides(NamedTuple):
    bid: Decimal
    ask: Decimal


def pip_of(pair: str, pips: Mapping[str, Decimal]) -> Decimal:
    return pips.get(pair) or Decimal("0.01" if pair.endswith("JPY") else "0.0001")


def outright(spot: Decimal, points: Decimal, pip: Decimal) -> Decimal:
    """`points` run from spot to the value date. For a date before spot, `before_spot` gives them."""
    return spot + points * pip


def before_spot(*swaps: Sides) -> Sides:
    """From the points of the swaps that lead up to spot: TN for tomorrow, and ON as well for today."""
    return Sides(-sum((swap.ask for swap in swaps), Decimal()), -sum((swap.bid for swap in swaps), Decimal()))


def swap_points(near: Sides, far: Sides, ends_before_spot: bool) -> Sides:
    """From each leg's points. Two legs before spot both hold TN's spread, which must cancel."""
    if ends_before_spot:
        return Sides(far.ask - near.ask, far.bid - near.bid)
    return Sides(far.bid - near.ask, far.ask - near.bid)
