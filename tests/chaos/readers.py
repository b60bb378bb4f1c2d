"""Clients that read: followers, live queries, snapshots and a feed's customers."""

from contextlib import suppress

import httpx

import tickplant
from tests.chaos.clients import Client
from tests.chaos.reference import QUERIES
from tests.chaos.rows import ACCOUNTS
from tests.gateway.clients import Watcher, client_of
from tickplant.tuples.position import parse_position_token


def places(position):
    return {each.identity: each.row for each in parse_position_token(position)}


class Reader(Client):
    def __init__(self, subject, site, history, seed):
        super().__init__(f"{type(self).__name__.lower()} of {subject} at {site.name}", site, history, seed)
        self.subject, self.position = subject, None

    def stays(self):
        """It leaves now and then, to come back by its position."""
        return not self.stopping.is_set() and self.random.random() > 0.005

    def note_result(self, query, position, rows, **more):
        self.history.note("result", reader=self.name, query=query, places=places(position), rows=rows, **more)


class Follower(Reader):
    def run_once(self):
        try:
            with self.plant.follow(self.subject, self.position, details=True) as follow:
                while self.stays():
                    if batch := follow.next(0.2):
                        self.history.note("followed", reader=self.name, stream=self.subject, rows=batch.to_dicts())
                        self.position = batch.position
        except tickplant.PositionError as error:
            self.history.note("followed", reader=self.name, stream=self.subject, rows=[], error=str(error))
            self.position = None


class Live(Reader):
    def run_once(self):
        with self.plant.live(self.subject) as live:
            while self.stays():
                if change := live.next(0.2):
                    self.note_result(self.subject, change.position, live.to_dicts())


class Events(Reader):
    def run_once(self):
        with (
            suppress(httpx.TransportError, StopIteration),
            client_of(self.site.http_url) as http,
            http.stream("GET", "/tables/any/tuples/live", params={"query": self.subject}, timeout=2) as response,
        ):
            assert response.status_code in (200, 503), response.read()
            watcher = Watcher(response.iter_lines())
            while response.status_code == 200 and self.stays():
                if position := watcher.next()[1].get("position"):
                    self.note_result(self.subject, position, list(watcher.rows.values()))


class Snapshots(Reader):
    """The subject is a named writer. A query must see all that was acknowledged to it before."""

    def __init__(self, writer, *common):
        super().__init__(writer.stream, *common)
        self._writer = writer

    def run_once(self):
        self.goes_on(0.3)
        query = self.random.choice([sql for sql, (streams, _) in QUERIES.items() if self.subject in streams][:3])
        acknowledged = {self.subject: self._writer.acknowledged}
        result = self.plant.query(query)
        self.note_result(query, result.position, result.to_dicts(), acknowledged=acknowledged)


class Customer(Reader):
    def run_once(self):
        with self.plant.replay_session(self.subject) as session:
            session.resume("fills", self.position)
            while self.stays():
                if (event := session.next(0.2)) and event.kind == "message":
                    note_message(self.history, self.name, self.subject, event)
                    self.position = event.position


def note_message(history, reader, account, event):
    history.note("message", reader=reader, account=account, number=(event.week, event.sequence), row=event.row)


def readers(sites, history, seed, writers):
    a, *replicas = sites
    found = [Follower(stream, site, history, seed) for site in sites for stream in ("Trades", "Quotes")]
    found += [Live("SELECT * FROM Quotes", site, history, seed) for site in sites]
    for b in replicas:
        at_a = [sql for sql in QUERIES if sql not in ("SELECT * FROM Quotes", "SELECT * FROM Volume")]
        found += [Live(sql, a, history, seed) for sql in at_a] + [Live("SELECT * FROM Volume", b, history, seed)]
        found += [Follower("Ticks", a, history, seed), Events("SELECT * FROM Best", a, history, seed)]
        found += [Customer(account, a, history, seed) for account in ACCOUNTS]
        found += [Snapshots(each, a, history, seed) for each in writers if each.name in ("quoter", "ticker")]
    return found
