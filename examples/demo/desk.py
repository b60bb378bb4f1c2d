"""The demo's feed: venues that quote around a random walk, and trades at their prices."""

import random
from decimal import Decimal
from time import time_ns

import tickplant

# Each pair's opening price in ticks, and the places of a tick.
_PAIRS = {
    "AUDUSD": (65_500, 5),
    "EURGBP": (85_400, 5),
    "EURUSD": (108_500, 5),
    "GBPUSD": (127_000, 5),
    "USDCAD": (136_200, 5),
    "USDCHF": (88_300, 5),
    "USDJPY": (150_250, 3),
}
_VENUES = ("Alpha", "Bravo", "Charlie", "Delta", "Echo")
_QUOTE_SECONDS = 0.02
_TRADES_PER_QUOTE = 0.4
_HISTORY_SECONDS = 20 * 60

Row = tuple[object, ...]


class SimulatedDesk(tickplant.Actor):
    def __init__(self, quotes: str, trades: str) -> None:
        super().__init__()
        self._quotes, self._trades = self.plant.writer(quotes), self.plant.writer(trades)
        self._random = random.Random()
        self._mids = {symbol: ticks for symbol, (ticks, _) in _PAIRS.items()}
        self._since = time_ns() - _HISTORY_SECONDS * 10**9
        # After a restart it carries on from its last quotes.
        for last in self.plant.query(
            f"SELECT symbol, max(bid) AS bid, max(time) AS time FROM {quotes} GROUP BY symbol"
        ):
            if last["symbol"] in _PAIRS:
                self._mids[last["symbol"]] = int(last["bid"].scaleb(_PAIRS[last["symbol"]][1]))
                self._since = max(self._since, last["time"])

    def on_start(self) -> None:
        # Some history, so that the bars are not empty at first.
        times = range(self._since, time_ns(), int(_QUOTE_SECONDS * 10**9))
        self._trades.write([trade for time in times for trade in self._step(time)[1]])
        for symbol in _PAIRS:
            self._quote(symbol)
        self.every(_QUOTE_SECONDS, self._tick)

    def _tick(self) -> None:
        symbol, trades = self._step(time_ns())
        self._quote(symbol)
        self._trades.write(trades)

    def _step(self, time: int) -> tuple[str, list[Row]]:
        """Moves one pair, which may trade."""
        symbol, draw = self._random.choice(list(_PAIRS)), self._random.randint
        self._mids[symbol] += draw(-3, 3)
        if self._random.random() >= _TRADES_PER_QUOTE:
            return symbol, []
        side, sign = self._random.choice([("buy", 1), ("sell", -1)])
        size = int(self._random.lognormvariate(1.5, 1) + 1) * 100_000
        return symbol, [
            (time, symbol, self._random.choice(_VENUES), side, self._price(symbol, sign * draw(1, 2)), size)
        ]

    def _quote(self, symbol: str) -> None:
        draw = self._random.randint
        prices = [[self._price(symbol, side * draw(1, 12)) for side in (-1, 1)] for _ in _VENUES]
        self._quotes.write(
            [
                (symbol, venue, *sides, draw(1, 20) * 500_000, time_ns())
                for venue, sides in zip(_VENUES, prices, strict=True)
            ]
        )

    def _price(self, symbol: str, ticks_from_mid: int) -> Decimal:
        return Decimal(self._mids[symbol] + ticks_from_mid).scaleb(-_PAIRS[symbol][1])
