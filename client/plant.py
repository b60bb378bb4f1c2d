"""A connection to a node, and everything that can be done through it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, Self, TypeVar

import pykka

from tickplant.client.answers import Answers, Route
from tickplant.client.connection import address_from
from tickplant.client.feeds import FeedCalls
from tickplant.client.guards import GuardCalls, Lock
from tickplant.client.history import History, Incidents
from tickplant.client.replications import ReplicationCalls
from tickplant.client.result import Result
from tickplant.client.spools import SpoolCalls
from tickplant.client.streams import StreamCalls
from tickplant.client.subscriptions import Follow, Live
from tickplant.client.wire import Wire
from tickplant.client.writer import Writer
from tickplant.project.specs import column_names
from tickplant.storage.record import RecordKind
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.host import refuse_while_importing
from tickplant.supervision.reference import RemoteRef, call_node
from tickplant.transport.background import finish_calls
from tickplant.transport.follower import Follower
from tickplant.transport.guard import RESERVED
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS, QUERIES
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import (
    ActorError,
    NotFoundError,
    QueryError,
    WriteError,
)
from tickplant.tuples.limits import MAX_RESULT_ROWS

_CONNECT_SECONDS = 3.0
_MAX_IDLE = 32

Kept = TypeVar("Kept", Wire, Writer)
Answer = TypeVar("Answer", Result, Live)


def connect(
    url: str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    key_file: str | os.PathLike[str] | None = None,
    user: str | None = None,
    password: str | None = None,
    token: str | None = None,
) -> Plant:
    """Connects to the node at `url`, or at TICKPLANT_URL, or on this host.

    `timeout` is how many seconds a later call waits for a node or an actor that is out of reach. A node with keys
    needs a `key_file`, and one with users a `user` and `password`, or a `token`, unless the key is a user's. The
    defaults are TICKPLANT_KEY_FILE, TICKPLANT_USER, TICKPLANT_PASSWORD and TICKPLANT_TOKEN.
    """
    plant = Plant(address := address_from(url, key_file, user, password, token), timeout)
    call_node(address, min(timeout, _CONNECT_SECONDS), "ping")
    return plant


class Plant(StreamCalls, GuardCalls, ReplicationCalls, FeedCalls, SpoolCalls):
    """It may be shared between threads."""

    def __init__(self, url: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        super().__init__(url, timeout)
        self._lock = threading.Lock()
        # Connections that `publish` and `query` keep for their next call, by process and by what they lead to.
        self._idle: list[tuple[tuple[int, str], Any]] = []
        self._routes = lru_cache(maxsize=1024)(lambda sql: Route(sql, *self._call("route", sql=sql)))

    def create_table(
        self,
        name: str,
        fields: Sequence[str] | str | None = None,
        key: Sequence[str] | str | None = None,
        *,
        stream: str | None = None,
        query: str | None = None,
        keep_rows: int | None = None,
        keep_for: timedelta | float | None = None,
        **settings: Any,
    ) -> None:
        """From fields, an existing stream or a query.

        With fields it gets a stream of the same name, and takes the settings of `create_stream`. docs/settings.md lists
        the others.
        """
        settings |= {"fields": fields, "stream": stream, "query": query, "keep_rows": keep_rows, "keep_for": keep_for}
        settings["key"] = None if key is None else column_names(key)
        self._define("create_table", name, settings)

    def create_alert(self, name: str, *, replace: bool = False, **settings: Any) -> None:
        """Adds the rule `alert/NAME`, which sees every write that follows. docs/alerts.md lists its settings.

        Creating what exists with the same definition does nothing, and with another needs `replace`.
        """
        self._call("create_job", kind="alert", name=name, settings=settings, replace=bool(replace))

    def alerts(self) -> list[dict[str, Any]]:
        """Each rule's settings, with secrets masked, and its `name`, `id`, `origin` and when it was `created`."""
        return list(self._call("jobs", kind="alert"))

    def drop(self, name: str) -> None:
        """Removes a table with its own stream, a stream with all its rows, an alert rule or a spawned actor."""
        self._call("drop", name=name)
        self._close_idle()

    def reload(self, *, discard: Sequence[str] | str = ()) -> dict[str, list[str]]:
        """Applies the edits to the node's project, or raises an error that lists their faults and changes nothing.

        An edit that would lose stored rows is refused, unless `discard` names their stream or table. Returns the lists
        `compiled`, `started`, `restarted`, `stopped`, `warnings` and `failures`.
        """
        return dict(self._call("reload", discard=column_names(discard)))

    def describe(self, name: str | None = None) -> Any:
        """The definition of a table or stream as a dict, or with no name a list of them all."""
        return self._call("describe", name=name)

    def publish(self, name: str, rows: Any) -> None:
        """Upserts the rows, and returns once they are on disk."""
        self._write(name, RecordKind.UPSERT, rows)

    def delete(self, name: str, keys: Any) -> None:
        self._write(name, RecordKind.DELETE, keys)

    def delete_where(self, sql: str, params: Mapping[str, Any] | None = None) -> int:
        """Deletes, by key, the rows that a SELECT on one table gives. Returns how many there were."""
        table = self._call("table_to_delete_from", sql=sql)
        answers = Answers(self._route(sql), params, self._timeout, allow_stale=False, once=True, key_names=table["key"])
        keys = self._fetch(f"table/{table['name']}", answers.follower, answers.poll_whole)
        self.delete(table["name"], keys.to_arrow())
        return len(keys)

    def load(
        self,
        path: str | os.PathLike[str],
        into: str,
        *,
        key: Sequence[str] | str = (),
        columns: Sequence[str] | str = (),
        time: Sequence[str] | str = (),
        time_format: str | None = None,
        tz: str | None = None,
        decimal_comma: bool | None = None,
        types: Mapping[str, str] | None = None,
        encoding: str | None = None,
        again: bool = False,
    ) -> int:
        """Loads a CSV, JSON Lines or Parquet file, creating the table if needed. Returns how many rows it added."""
        from tickplant.client.loading import load
        from tickplant.tuples.files.settings import Settings

        settings = Settings.of(key, columns, time, time_format, tz, decimal_comma, types, encoding)
        return load(self, path, into, settings, again).added

    def writer(self, name: str, *, producer: str | None = None) -> Writer:
        """A producer's name fences any earlier writer with that name, and recalls its last cursor."""
        if isinstance(producer, str) and producer.startswith(RESERVED):
            raise WriteError(f"producers' names that begin with {RESERVED!r} are tickplant's own; choose another")
        self._open.add(
            writer := Writer(self._checked_url(), name, self._timeout, producer, self._lock_tokens.get(name))
        )
        return writer

    def query(
        self,
        sql: str,
        params: Mapping[str, Any] | None = None,
        *,
        allow_stale: bool = False,
        max_rows: int = MAX_RESULT_ROWS,
    ) -> Result:
        """Sees every write that was acknowledged before the call."""

        def ask(route: Route) -> Result:
            answers = Answers(route, params, self._timeout, allow_stale, once=True, max_rows=max_rows)
            return self._fetch(route.target, answers.follower, answers.poll_whole)

        return self._routed(sql, ask)

    def live(
        self,
        sql: str,
        params: Mapping[str, Any] | None = None,
        *,
        snapshot: bool = True,
        allow_stale: bool = False,
        max_rows: int = MAX_RESULT_ROWS,
    ) -> Live:
        """The first change is the whole result, unless `snapshot` is false."""

        def ask(route: Route) -> Live:
            answers = Answers(route, params, self._timeout, allow_stale, once=False, max_rows=max_rows)
            return Live(Wire(self._checked_url(), route.target), answers, self._timeout, snapshot)

        self._open.add(live := self._routed(sql, ask))
        return live

    def read(
        self,
        name: str,
        start: int | str | None = None,
        *,
        from_time: Any = None,
        until_time: Any = None,
        symbols: Iterable[str] | str | None = None,
        details: bool = False,
    ) -> Result:
        """A stream's rows so far, from a row number or a position. `details` adds `_row` and `_committed`."""
        history = History(start, from_time, until_time, symbols, details, once=True)
        return self._fetch(f"stream/{name}", history.follower, history.poll_whole)

    def follow(
        self,
        name: str,
        start: int | str | None = None,
        *,
        from_time: Any = None,
        until_time: Any = None,
        symbols: Iterable[str] | str | None = None,
        details: bool = False,
    ) -> Follow:
        """Like `read`, in batches that run on into live ones. `start="now"` leaves the history out."""
        return self._follow(name, History(start, from_time, until_time, symbols, details, once=False))

    def incidents(self, name: str) -> Result:
        """The repairs and unclean stops that a stream has recorded, as `time`, `row` and `what`."""
        incidents = Incidents()
        return self._fetch(f"stream/{name}", incidents.follower, incidents.poll)

    def spawn(
        self,
        actor_class: type[ProcessActor] | str,
        name: str | None = None,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        supervisor: str | None = None,
        restart: str = "transient",
        reconnect_interval: float = 1,
        hang_timeout: float = 10,
        log_level: str | None = None,
        node: str | None = None,
    ) -> pykka.ActorRef[Any]:
        """Runs an actor in a supervised process of its own. The class may be given as `module:Class`."""
        refuse_while_importing("spawn()")
        if not isinstance(actor_class, str) and not (
            isinstance(actor_class, type) and issubclass(actor_class, ProcessActor)
        ):
            raise ActorError(f"{actor_class!r} is not a subclass of tickplant.Actor")
        path = actor_class if isinstance(actor_class, str) else f"{actor_class.__module__}:{actor_class.__qualname__}"
        spec = {
            "arguments": pack_value([list(args), dict(kwargs or {})]),
            "restart": str(restart),
            "reconnect_interval": reconnect_interval,
            "hang_timeout": hang_timeout,
            "log_level": log_level,
        }
        name = name or f"{path.replace(':', '.').rpartition('.')[2]}-{os.urandom(3).hex()}"
        located, secret = self._locate(path)
        full_name = self._call("spawn", name=name, supervisor=supervisor, spec=spec | located, secret=secret, node=node)
        return RemoteRef(
            self._address, full_name, ProcessActor if isinstance(actor_class, str) else actor_class, self._timeout
        )

    def supervise(
        self,
        name: str,
        strategy: str = "one-for-one",
        *,
        max_restarts: int = 10,
        within: float = 10,
        max_backoff: float = 0.5,
        supervisor: str | None = None,
    ) -> str:
        """Adds a supervisor, and returns its name for `supervisor=`."""
        policy = {"strategy": str(strategy), "max_restarts": max_restarts, "within": within, "max_backoff": max_backoff}
        return str(self._call("supervise", name=name, supervisor=supervisor, policy=policy))

    def lookup(self, name: str) -> pykka.ActorRef[Any]:
        return RemoteRef(self._address, self._call("lookup", name=name), timeout=self._timeout)

    def status(self) -> list[dict[str, Any]]:
        return list(self._call("status"))

    def start_actor(self, name: str) -> None:
        self._call("start", name=name)

    def stop_actor(self, name: str) -> None:
        self._call("stop", name=name)

    def restart_actor(self, name: str) -> None:
        self._call("restart", name=name)

    def suspend_actor(self, name: str) -> None:
        """It keeps its process and its state, but does no work of its own until it is resumed."""
        self._call("suspend", name=name, is_suspended=True)

    def resume_actor(self, name: str) -> None:
        self._call("suspend", name=name, is_suspended=False)

    def set_log_level(self, name: str, level: str) -> None:
        """One of off, error, warning, info, debug and trace."""
        self._call("set_log_level", name=name, level=level)

    def close(self) -> None:
        """Flushes its writers, and ends its live queries."""
        self._is_closed = True
        self._close_idle()
        errors = []
        # Locks go last, since writers may be flushing under them.
        for each in sorted(self._open, key=lambda each: isinstance(each, Lock)):
            try:
                each.close()
            except WriteError as error:
                errors.append(error)
        finish_calls(self.url)
        if errors:
            raise errors[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            self.close()
        except WriteError as failure:
            if error is None:
                raise
            error.add_note(f"A writer could not finish either: {failure}")

    def _locate(self, path: str) -> tuple[dict[str, Any], str | None]:
        """Where the node finds a class, and the secret that entitles this client to say so."""
        if path.startswith("__main__:"):
            raise ActorError(f"the node cannot import {path} from your script; move the class to a module that it can")
        return {"actor_class": path}, None

    def _route(self, sql: str) -> Route:
        if not isinstance(sql, str):
            raise QueryError(f"a query is text; got {type(sql).__name__}")
        return self._routes(sql)

    def _routed(self, sql: str, ask: Callable[[Route], Answer]) -> Answer:
        """The table that answered last time may have been dropped, and its name given to a stream."""
        route = self._route(sql)
        try:
            return ask(route)
        except NotFoundError:
            self._routes.cache_clear()
            if self._route(sql) == route:
                raise
            return ask(self._route(sql))

    def _follow(self, name: str, history: History) -> Follow:
        self._open.add(follow := Follow(Wire(self._checked_url(), f"stream/{name}"), history, self._timeout))
        return follow

    def _write(self, name: str, kind: RecordKind, rows: Any) -> None:
        token = self._lock_tokens.get(name)
        writer: Writer | None = self._reuse(purpose := f"writer/{name}/{token!r}")
        if writer is None or not writer._is_still_connected():
            writer = Writer(self._checked_url(), name, self._timeout, lock=token)
        try:
            writer._write_and_wait(kind, rows)
        except BaseException:
            writer._wire.close()
            raise
        self._keep(purpose, writer)

    def _fetch(self, target: str, follower: Follower, poll: Callable[[], Result | None]) -> Result:
        wire: Wire = self._reuse(target) or Wire(self._checked_url(), target)
        try:
            wire.link.begin(follower, self._timeout)
            result = wire.wait_for(poll)
        except BaseException:
            wire.close()
            raise
        assert result is not None
        if target == QUERIES:
            wire.close()
        else:
            self._keep(target, wire)
        return result

    def _reuse(self, target: str) -> Any:
        with self._lock:
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] == (os.getpid(), target):
                    return self._idle.pop(index)[1]
        return None

    def _keep(self, target: str, connection: Kept) -> None:
        with self._lock:
            self._idle.append(((os.getpid(), target), connection))
        if len(self._idle) > _MAX_IDLE or self._is_closed:
            self._close_idle(keep=0 if self._is_closed else _MAX_IDLE)

    def _close_idle(self, keep: int = 0) -> None:
        with self._lock:
            split = max(len(self._idle) - keep, 0)
            surplus, self._idle = self._idle[:split], self._idle[split:]
        for (pid, _), connection in surplus:
            if pid == os.getpid():
                connection.close()
