"""The demo's desk: venues that quote around the FX adapter's spot prices, and trades at their prices."""

import random
from decimal import Decimal
from time import time_ns

import tickplant

_VENUES = ("Alpha", "Bravo", "Charlie", "Delta", "Echo")
_TRADES_PER_QUOTE = 0.4
_HISTORY_SECONDS = 20 * 60
_HISTORY_STEP_SECONDS = 0.15

Row = tuple[object, ...]


class SimulatedDesk(tickplant.Actor):
    def __init__(self, rates: str, symbols: list[str], quotes: str, trades: str) -> None:
        super().__init__()
        self._quotes, self._trades = self.plant.writer(quotes), self.plant.writer(trades)
        self._random = random.Random()
        self._spots = [symbol for symbol in symbols if symbol.endswith("SP")]
        # By pair, in ticks.
        self._mids: dict[str, int] = {}
        self._has_opened = False
        last = [row["time"] for row in self.plant.query(f"SELECT time FROM {quotes}")]
        self._since = max([time_ns() - _HISTORY_SECONDS * 10**9, *last])
        self.follow(rates, self._on_rates, "now", symbols=self._spots)

    def _on_rates(self, rates: tickplant.Result) -> None:
        # Not those that piled up while it was suspended.
        fresh = [rate for rate in rates if rate["Bid"] and rate["Ask"] and time_ns() - rate["time"] < 2 * 10**9]
        moved = {rate["Symbol"][:6]: (rate["Bid"] + rate["Ask"]) / 2 for rate in fresh}
        self._mids |= {pair: int(mid.scaleb(_places(pair))) for pair, mid in moved.items()}
        if self._has_opened:
            self._quotes.write([quote for pair in moved for quote in self._quote(pair)])
            self._trades.write([trade for pair in moved for trade in self._trade(time_ns(), pair, self._mids[pair])])
        elif len(self._mids) == len(self._spots):
            self._has_opened = True
            self._quotes.write([quote for pair in self._mids for quote in self._quote(pair)])
            self._quotes.flush()
            self._trades.write(self._history())

    def _history(self) -> list[Row]:
        """Made up backwards from the first prices, so that the bars are not empty at first."""
        mids, trades = dict(self._mids), []
        for time in range(time_ns(), self._since, -int(_HISTORY_STEP_SECONDS * 10**9)):
            for offset, pair in enumerate(mids):
                mids[pair] += self._random.randint(-3, 3)
                trades += self._trade(time - offset * 10**7, pair, mids[pair])
        return trades[::-1]

    def _trade(self, time: int, pair: str, mid: int) -> list[Row]:
        if self._random.random() >= _TRADES_PER_QUOTE:
            return []
        side, sign = self._random.choice([("buy", 1), ("sell", -1)])
        size = int(self._random.lognormvariate(1.5, 1) + 1) * 100_000
        price = _price(pair, mid + sign * self._random.randint(1, 2))
        return [(time, pair, self._random.choice(_VENUES), side, price, size)]

    def _quote(self, pair: str) -> list[Row]:
        draw = self._random.randint
        prices = [[_price(pair, self._mids[pair] + side * draw(1, 12)) for side in (-1, 1)] for _ in _VENUES]
        return [
            (pair, venue, *sides, draw(1, 20) * 500_000, time_ns())
            for venue, sides in zip(_VENUES, prices, strict=True)
        ]


def _places(pair: str) -> int:
    return 3 if pair.endswith("JPY") else 5


def _price(pair: str, ticks: int) -> Decimal:
    return Decimal(ticks).scaleb(-_places(pair))
