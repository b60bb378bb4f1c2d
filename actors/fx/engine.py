"""A simulated pricing engine that speaks the FX adapter's FIX."""

from __future__ import annotations

import logging
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from time import time

from tickplant.actors.fix.message import Message
from tickplant.actors.fix.session import REJECT, VALUE_INCORRECT, Session, Terms
from tickplant.actors.fx.calendars import Calendars
from tickplant.actors.fx.market import Market
from tickplant.actors.fx.quoting import Quoter
from tickplant.actors.fx.settlement import ENGINE_ID
from tickplant.client.actor import Actor
from tickplant.supervision import host as actor_host
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import DefinitionError, UnavailableError

_SLOWEST, _FASTEST = 0.001, 1000
_MOST_CLIENTS = 200
_MOST_UNSENT = 8 << 20
_TICK_SECONDS = 0.1
_QUOTES_PER_TURN = 200
_UNSUPPORTED_TYPE = 3
_log = logging.getLogger("fx engine")


class Engine:
    """Each subscription gets `rate` prices a second. The market stands still while there is none."""

    def __init__(
        self,
        reactor: Reactor,
        address: tuple[str, int],
        seed: int,
        rate: float,
        trade_date: date | None = None,
        calendars: Calendars | None = None,
    ) -> None:
        if not _SLOWEST <= rate <= _FASTEST:
            raise DefinitionError(f"the rate is from {_SLOWEST} to {_FASTEST} prices a second; got {rate}")
        try:
            family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
            self._listener = socket.create_server(address, family=family)
        except OSError as error:
            raise UnavailableError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror or error}") from None
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._reactor, self._market = reactor, Market(seed, 1 / rate)
        self._new_quoter = partial(Quoter, self._market, calendars or Calendars(), trade_date)
        self._clients: list[_Client] = []
        self.is_paused = False
        reactor.watch(self._listener.fileno(), self._accept)
        reactor.every(1 / rate, self._step)
        reactor.every(_TICK_SECONDS, self._tick)

    def close(self) -> None:
        for client in self._clients[:]:
            client.session.log_out(time(), "the engine is stopping")
            client.session.end("the engine is stopping")
        self._reactor.unwatch(self._listener.fileno())
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            connection, _ = self._listener.accept()
            if len(self._clients) < _MOST_CLIENTS:
                self._clients.append(_Client(self._reactor, connection, self._new_quoter(), self._clients.remove))
            else:
                connection.close()

    def _step(self) -> None:
        if not self.is_paused and any(client.quoter.requests for client in self._clients):
            self._market.step()
            for client in self._clients[:]:
                client.begin_round()

    def _tick(self) -> None:
        for client in self._clients[:]:
            client.session.tick(time())
            client.work()


class _Client:
    """One that is slow misses rounds of prices, and holds up nobody."""

    def __init__(
        self, reactor: Reactor, connection: socket.socket, quoter: Quoter, on_gone: Callable[[_Client], object]
    ) -> None:
        self._reactor, self._socket, self.quoter, self._on_gone = reactor, connection, quoter, on_gone
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unsent = bytearray()
        self._due: deque[str] = deque()
        self.session = Session(Terms(ENGINE_ID, ""), self, is_acceptor=True)
        self.session.start(time())
        reactor.watch(connection.fileno(), self._read)

    def begin_round(self) -> None:
        if not self._due:
            self._due.extend(self.quoter.requests)
        self.work()

    def work(self) -> None:
        if self.session.has_ended:
            return
        for _ in range(0 if self._unsent else min(len(self._due), _QUOTES_PER_TURN)):
            if (id_ := self._due.popleft()) in self.quoter.requests:
                self.session.send(*self.quoter.quote(id_), time())
        if fault := self._flush():
            self.session.end(fault)
        elif self._due and not self._unsent:
            self._reactor.soon(self.work)

    def transmit(self, data: bytes) -> None:
        self._unsent += data

    def on_logon(self) -> None:
        _log.info("a client has logged on")

    def on_message(self, message: Message) -> None:
        try:
            if message.type == "V":
                if reply := self.quoter.answer(message):
                    self.session.send(*reply, time())
            elif message.type not in (REJECT, "j"):
                fields = [(45, message[34]), (372, message.type), (380, _UNSUPPORTED_TYPE)]
                self.session.send("j", [*fields, (58, "the engine takes only MarketDataRequest (V)")], time())
        except ValueError as error:
            self.session.reject(message, VALUE_INCORRECT, str(error), time())

    def on_garbled(self, text: str, reason: str) -> None:
        _log.debug("a message is garbled: %s", reason)

    def on_gap(self, first: int, last: int, reason: str) -> None:
        _log.debug("messages %d to %d are missing: %s", first, last, reason)

    def on_end(self, reason: str) -> None:
        _log.info("a client has gone: %r", reason)
        self._flush()
        self._reactor.unwatch(self._socket.fileno())
        self._socket.close()
        self._on_gone(self)

    def _read(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self.session.receive(data, time())
            self.work()
        else:
            self.session.end("it closed the connection")

    def _flush(self) -> str | None:
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError as error:
            return str(error)
        return "it asks, and does not read the answers" if len(self._unsent) > _MOST_UNSENT else None


class SimulatedEngine(Actor):
    """The engine as one of a project's actors, on a free port, which an adapter's `server-actor` asks for."""

    def __init__(self, seed: int = 0, rate: float = 5) -> None:
        super().__init__()
        self._engine = Engine(actor_host.current().reactor, ("127.0.0.1", 0), seed, rate)

    def port(self) -> int:
        return self._engine.port

    def on_suspend(self) -> None:
        self._engine.is_paused = True

    def on_resume(self) -> None:
        self._engine.is_paused = False

    def on_stop(self) -> None:
        self._engine.close()
