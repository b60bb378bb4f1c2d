"""Made-up FX prices that agree with one another: each currency has one value in dollars, and one interest rate."""

import math
import random
from datetime import date
from decimal import Decimal
from itertools import pairwise

from tickplant.actors.fx.dates import Schedule
from tickplant.actors.fx.points import Sides, before_spot, pip_of

# Each currency's opening value in dollars, and its yearly rate of interest.
CURRENCIES = {
    "AUD": (0.655, 0.041),
    "CAD": (1 / 1.362, 0.03),
    "CHF": (1 / 0.883, 0.005),
    "EUR": (1.085, 0.025),
    "GBP": (1.27, 0.046),
    "JPY": (1 / 150.25, 0.005),
    "MXN": (1 / 18.4, 0.09),
    "NOK": (1 / 10.7, 0.044),
    "NZD": (0.605, 0.035),
    "PLN": (1 / 3.98, 0.055),
    "SEK": (1 / 10.5, 0.022),
    "USD": (1.0, 0.043),
    "ZAR": (1 / 18.1, 0.075),
}
_MOVE_IN_A_SECOND = 4e-5
# So that an engine which runs for weeks keeps plausible prices.
_SECONDS_TO_REVERT = 20_000
_HALF_SPREAD = 2e-5
_HALF_SPREAD_OF_RATES = 2e-4
_POINT = Decimal("0.01")


class Market:
    def __init__(self, seed: int, seconds_per_step: float) -> None:
        self._random, self._seconds = random.Random(seed), seconds_per_step
        self._drifts = dict.fromkeys(CURRENCIES, 0.0)

    def step(self) -> None:
        kept, move = math.exp(-self._seconds / _SECONDS_TO_REVERT), _MOVE_IN_A_SECOND * math.sqrt(self._seconds)
        for currency, drift in self._drifts.items():
            if currency != "USD":
                self._drifts[currency] = drift * kept + self._random.gauss(0, move)

    def spot(self, pair: str) -> Sides:
        tick = pip_of(pair, {}) / 10
        ticks = self._mid(pair) / float(tick)
        return Sides(math.floor(ticks * (1 - _HALF_SPREAD)) * tick, math.ceil(ticks * (1 + _HALF_SPREAD)) * tick)

    def points(self, schedule: Schedule, day: date) -> Sides:
        """In pips, from spot to that day."""
        if day >= schedule.spot:
            return self._swap(schedule.pair, (day - schedule.spot).days)
        days = [day, *[schedule.tomorrow] * (day < schedule.tomorrow < schedule.spot), schedule.spot]
        return before_spot(*(self._swap(schedule.pair, (end - start).days) for start, end in pairwise(days)))

    def _mid(self, pair: str) -> float:
        base, terms = (CURRENCIES[each][0] * math.exp(self._drifts[each]) for each in (pair[:3], pair[3:]))
        return base / terms

    def _swap(self, pair: str, days: int) -> Sides:
        """By covered interest parity."""
        rate, pips = (
            CURRENCIES[pair[3:]][1] - CURRENCIES[pair[:3]][1],
            self._mid(pair) / float(pip_of(pair, {}) * _POINT),
        )
        bid, ask = (pips * math.expm1((rate + side * _HALF_SPREAD_OF_RATES) * days / 360) for side in (-1, 1))
        return Sides(math.floor(bid) * _POINT, math.ceil(ask) * _POINT)
