"""Clients that write. A `written` event says what they were told of a span of their rows."""

import json
from contextlib import suppress
from functools import partial

import httpx

import tickplant
from tests.chaos import rows
from tests.chaos.clients import Client
from tests.chaos.definer import Definer
from tests.gateway.clients import client_of


class Anonymous(Client):
    """It never writes a row twice, whatever became of it."""

    stream, is_pipelined, count = "Trades", True, 0

    def row(self, n):
        return rows.trade(self.name, n)

    def take(self):
        first, self.count = self.count, self.count + self.random.randint(1, 4)
        return [self.row(n) for n in range(first, self.count)]

    def note(self, first, stored, rest):
        for span, outcome in (((first, first + stored), "stored"), ((first + stored, self.count), rest)):
            self.history.note("written", stream=self.stream, writer=self.name, span=span, outcome=outcome)

    def run_once(self):
        first = self.count
        try:
            self.write()
        except tickplant.Error as error:
            rest = "unknown" if isinstance(error, tickplant.OutcomeUnknownError) else "refused"
            self.note(first, getattr(error, "rows_stored", 0), rest)
            raise
        self.note(first, self.count - first, "refused")

    def write(self):
        with self.plant.writer(self.stream) as writer:
            while self.goes_on() and self.random.random() > 0.02:
                for _ in range(self.random.randint(1, 3)):
                    writer.write(self.take())


class Synchronous(Anonymous):
    def write(self):
        self.goes_on()
        self.plant.publish(self.stream, self.take())


class Loose(Anonymous):
    stream = "Loose"

    def row(self, n):
        return {"n": n}


class Poster(Anonymous):
    def run_once(self):
        with client_of(self.site.http_url) as http:
            while self.goes_on(0.3):
                first, trades = self.count, self.take()
                try:
                    status = http.post("/tables/Trades/tuples", json=trades).status_code
                except httpx.TransportError:
                    status = 504
                assert status in (200, 503, 504, 507), status
                self.note(first, len(trades) * (status == 200), "unknown" if status == 504 else "refused")


class Named(Client):
    """Its cursor is its count of rows. Now and then it replaces its writer in mid-flight, as a restart would."""

    def __init__(self, name, site, history, seed, stream, row):
        super().__init__(name, site, history, seed)
        self.stream, self.row, self.acknowledged = stream, row, 0

    def run_once(self):
        replaced = []
        try:
            while not self.stopping.is_set():
                if self.stream == "Trades":
                    replaced.append(self.plant.writer(self.stream, producer=self.name))
                replaced.append(writer := self.plant.writer(self.stream, producer=self.name))
                self.history.note("resumed", writer=self.name, cursor=_count(writer), acknowledged=self.acknowledged)
                while len(replaced) > 1:
                    self._try_fenced(replaced.pop(0))
                self._write(writer)
        finally:
            for writer in replaced:
                with suppress(tickplant.WriteError):
                    writer.close()
                self.acknowledged = max(self.acknowledged, _count(writer))
            span = 0, self.acknowledged
            self.history.note("written", stream=self.stream, writer=self.name, span=span, outcome="stored")

    def _try_fenced(self, writer):
        with suppress(tickplant.WriteError), writer:
            if self.stream == "Trades":
                self.history.note("fenced", writer=self.name)
                writer.write([rows.trade("fenced", 0)])

    def _write(self, writer):
        count = _count(writer)
        while self.goes_on():
            for n in range(count, count := count + self.random.randint(1, 4)):
                row, cursor = self.row(n), b"%d" % (n + 1)
                (writer.delete if row.pop("_deleted", False) else writer.write)([row], cursor=cursor)
            self.acknowledged = max(self.acknowledged, _count(writer))
            if self.random.random() < 0.04:
                return


def _count(writer):
    return int(writer.cursor or 0)


class Lines(Client):
    """Grows the adapter's file. Some lines are bad, and must show in its ErrorOut."""

    count = 0

    def run_once(self):
        with (self.site.log.parent / "trades.jsonl").open("a", buffering=1) as file:
            while self.goes_on():
                if self.count % 20 == 0:
                    print(json.dumps(rows.trade("file", 0) | {"n": f"bad {self.count}."}), file=file)
                    self.history.note("bad line", text=f"bad {self.count}.")
                print(json.dumps(rows.trade("file", self.count)), file=file)
                self.count += 1
        self.history.note("written", stream="Trades", writer="file", span=(0, self.count), outcome="stored")


def writers(site, history, seed, is_whole):
    common = site, history, seed
    found = [Anonymous("pipelined", *common), Synchronous("synchronous", *common)]
    found += [Named("named", *common, "Trades", partial(rows.trade, "named"))]
    found += [Named("quoter", *common, "Quotes", rows.quote)]
    if is_whole:
        found += [Named("ticker", *common, "Ticks", rows.tick), Loose("loose", *common)]
        found += [Poster("poster", *common), Lines("file", *common), Definer("definer", *common)]
    return found
