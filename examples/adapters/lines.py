"""An input adapter and an output adapter, for a feed whose lines read `SYMBOL PRICE`."""

import socket
from dataclasses import dataclass
from decimal import Decimal
from time import time_ns

import tickplant

PRICES = tickplant.Port("time timestamp, symbol string, price decimal(4)", time="time", symbol="symbol")


@dataclass
class Address:
    port: int
    host: str = "127.0.0.1"


class LinesIn(tickplant.Adapter):
    Settings = Address
    outputs = {"Prices": PRICES}
    idle_timeout = 30

    def connect(self):
        feed = socket.create_connection((self.settings.host, self.settings.port))
        # A line that the feed never finished could hold half a price.
        self.read_in_thread(line for line in feed.makefile("rb") if line.endswith(b"\n"))

    def on_message(self, line):
        if line.strip():  # An empty line is a heartbeat.
            symbol, price = line.decode().split()
            self.emit("Prices", [(time_ns(), symbol, Decimal(price))])


class LinesOut(tickplant.Adapter):
    Settings = Address
    inputs = {"Prices": PRICES}

    def connect(self):
        self.connection = self.open(self.settings.host, self.settings.port, on_bytes=lambda _: None)

    def on_input(self, port, rows):
        self.connection.send("".join(f"{row['symbol']} {row['price']}\n" for row in rows).encode())
