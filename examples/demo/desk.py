"""The demo's feed: venues that quote around a random walk."""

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


class SimulatedDesk(tickplant.Actor):
    def __init__(self, table: str) -> None:
        super().__init__()
        self._writer = self.plant.writer(table)
        self._random = random.Random()
        self._mids = {symbol: ticks for symbol, (ticks, _) in _PAIRS.items()}

    def on_start(self) -> None:
        for symbol in _PAIRS:
            self._quote(symbol)
        self.every(_QUOTE_SECONDS, lambda: self._quote(self._random.choice(list(_PAIRS))))

    def _quote(self, symbol: str) -> None:
        draw, places = self._random.randint, _PAIRS[symbol][1]
        mid = self._mids[symbol] = self._mids[symbol] + draw(-3, 3)
        prices = [[Decimal(mid + side * draw(1, 12)).scaleb(-places) for side in (-1, 1)] for _ in _VENUES]
        self._writer.write(
            [
                (symbol, venue, *sides, draw(1, 20) * 500_000, time_ns())
                for venue, sides in zip(_VENUES, prices, strict=True)
            ]
        )
