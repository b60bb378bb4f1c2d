"""The node's process from start to stop."""

import logging
import os
import resource
import shutil
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.definitions import STREAM_ACTOR, TABLE_ACTOR, Definitions
from tickplant.node.inputs import Inputs
from tickplant.node.operations import Operations
from tickplant.node.pending import Pending, has_settled, is_down
from tickplant.node.queries import Queries
from tickplant.storage.files import lock_folder, make_folder
from tickplant.supervision.directory import Directory
from tickplant.supervision.logs import log_as, parse_level
from tickplant.supervision.processes import Launcher
from tickplant.supervision.tree import Worker
from tickplant.transport.call import Call, Callee
from tickplant.transport.link import NODE, QUERIES
from tickplant.transport.reactor import Reactor
from tickplant.transport.server import Handler, Server, Session
from tickplant.tuples.errors import DefinitionError, Error, NotFoundError, ProtocolError, UnavailableError

_PRELOAD = [STREAM_ACTOR.partition(":")[0], TABLE_ACTOR.partition(":")[0]]
# A socket's path holds about 100 bytes.
_LONGEST_TEMPORARY_FOLDER = 60
# Other actors stop before these, however old they are, so that what they publish as they stop is stored.
_STOPPING_RANK = {"table": -1, "stream": -2}

log = logging.getLogger(__name__)


@dataclass
class Settings:
    data: str
    port: int
    host: str = "127.0.0.1"
    name: str = "local"
    log_level: str = "info"
    # Known only to the program that embeds the node.
    owner_secret: str | None = None

    def __post_init__(self) -> None:
        # ZeroMQ resolves no names when it binds, and would take port 70,000 for 4,464.
        self.host = "127.0.0.1" if self.host == "localhost" else self.host
        if not isinstance(self.port, int) or not 0 <= self.port < 65_536:
            raise DefinitionError(f"a port is a number from 0 to 65535; got {self.port!r}")


def run(settings: Settings, on_ready: Callable[[str], None], owner_pipe: int | None = None) -> None:
    """Returns after SIGTERM, SIGINT or SIGHUP, or when the owner's pipe closes, once every actor has stopped."""
    log_as(f"node/{settings.name}", level := parse_level(settings.log_level))
    _allow_many_files()
    reactor, folder = Reactor(), Path(settings.data).absolute()
    with ExitStack() as stack:
        stack.callback(os.close, _claim(folder))
        catalogue = Catalogue(folder)
        short = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
        stack.callback(shutil.rmtree, runtime := tempfile.mkdtemp(prefix="tickplant-", dir=short), ignore_errors=True)
        # systemd clears old files out of /tmp, but not out of a folder that is locked.
        stack.callback(os.close, lock_folder(Path(runtime), wait=False))
        stack.callback((launcher := Launcher(reactor, runtime, _PRELOAD)).close)
        stack.callback((server := Server(reactor, lambda session, hello: node.accept(session, hello))).close)
        url = _url(settings.host, server.listener.bind_tcp(settings.host, settings.port))
        node = _Node(Directory(reactor, launcher, url, settings.host, level), reactor, catalogue, settings)
        _stop_on_request(reactor, node.close, owner_pipe)
        tree = node.directory.tree
        reactor.run_until(lambda: tree.is_closing or all(map(has_settled, tree.by_name.values())))
        if not tree.is_closing:
            on_ready(url)
        reactor.run_until(lambda: tree.is_closing and all(map(is_down, tree.by_name.values())))


class _Node:
    def __init__(self, directory: Directory, reactor: Reactor, catalogue: Catalogue, settings: Settings) -> None:
        self.directory = directory
        self._definitions = definitions = Definitions(catalogue, inputs := Inputs(catalogue), directory)
        self._queries = Queries(inputs, directory, reactor)
        operations = Operations(directory, catalogue, settings.name, settings.owner_secret)
        self._methods: dict[str, Callable[..., Any]] = {"ping": lambda: None}
        for owner, names in (
            (
                definitions,
                [
                    "create_stream",
                    "create_table",
                    "create_derived",
                    "drop",
                    "describe",
                    "route",
                    "table_to_delete_from",
                    "tables_of",
                ],
            ),
            (
                operations,
                ["spawn", "supervise", "lookup", "state", "start", "stop", "restart", "set_log_level", "status"],
            ),
        ):
            self._methods |= {name: getattr(owner, name) for name in names}

    def close(self) -> None:
        self.directory.tree.close(lambda child: _STOPPING_RANK.get(child.name.partition("/")[0], 0))
        self.directory.advance()

    def accept(self, session: Session, hello: dict[str, Any]) -> Handler | None:
        if session.target == NODE and session.conversation == "call":
            return Callee(session, self._on_call)
        kind, _, name = session.target.partition("/")
        target = f"stream/{self._definitions.stream_for(name).spec.name}" if kind == "stream" else session.target
        if target == QUERIES:
            if self.directory.tree.is_closing:
                session.close(["retry", True])
                return None
            target = self._queries.actor_for(hello)
        worker = self.directory.find(target)
        if not isinstance(worker, Worker):
            raise NotFoundError(f"{target} is a supervisor, and takes no messages")
        self.directory.route(session, worker)
        return None

    def _on_call(self, call: Call) -> None:
        def begin() -> Any:
            method, arguments = call.unpack()
            if method not in self._methods:
                raise ProtocolError(f"this node has no method {method!r}; upgrade it")
            if self.directory.tree.is_closing and method in (
                "spawn",
                "create_stream",
                "create_table",
                "create_derived",
            ):
                raise UnavailableError("the node is stopping")
            return self._methods[method](**arguments)

        self._answer(call, begin)

    def _answer(self, call: Call, step: Callable[[], Any]) -> None:
        try:
            result = step()
        except Error as error:
            return call.refuse(error)
        except Exception as error:
            # One bad request must not take down the node, and with it every actor.
            log.exception("a call failed")
            return call.refuse(Error(f"the node could not do that: {error!r}"))
        if not isinstance(result, Pending):
            return call.answer(result)

        def answer_if_due() -> bool:
            if is_due := result.is_due():
                self._answer(call, result.result)
            return is_due

        return self.directory.when(answer_if_due)


def _claim(folder: Path) -> int:
    try:
        make_folder(folder)
        return lock_folder(folder, wait=False)
    except BlockingIOError:
        raise UnavailableError(f"another node is using {folder}; stop it, or choose another data folder") from None
    except OSError as error:
        raise UnavailableError(f"cannot use {folder} as a data folder: {error.strerror}") from None


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "*": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


def _allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536) if hard > 0 else 10_240), hard))


def _stop_on_request(reactor: Reactor, stop: Callable[[], None], owner_pipe: int | None) -> None:
    def on_readable(descriptor: int) -> None:
        reactor.unwatch(descriptor)
        stop()

    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *([] if is_under_nohup else [signal.SIGHUP])):
        signal.signal(number, lambda *_: None)
    reactor.watch(signalled, lambda: on_readable(signalled))
    if owner_pipe is not None:
        reactor.watch(owner_pipe, lambda: on_readable(owner_pipe))
